"""`plugbay admin`."""

import contextlib
import sys
from collections.abc import Sequence
from datetime import datetime

import click

from plugbay.cli import output
from plugbay.cli.moments import before_options, confirm_pruning, since_option
from plugbay.cli.shared import json_option
from plugbay.home.location import locate
from plugbay.relay.audit import checked
from plugbay.server import accounts, allowed, audit, credits
from plugbay.server.accounts import ROLES, Account, Token
from plugbay.server.credits import Entry
from plugbay.server.store import Store, stamp

_MOST_CREDITS = 10**12

database_option = click.option(
    "--database",
    envvar="PLUGBAY_DATABASE",
    metavar="URL",
    help="A PostgreSQL URL, in place of SQLite in the home. [default: $PLUGBAY_DATABASE]",
)


@click.group()
@database_option
@click.pass_context
def admin(context: click.Context, database: str | None) -> None:
    """Manage a server's accounts, tokens, credits and allow-lists, even while it runs."""
    context.meta["database"] = database


@admin.group()
def account() -> None:
    """Add and list accounts, and give them roles."""


@account.command("add")
@click.argument("name")
@click.option("--org", help="The organisation that it joins, which is made if new.")
@click.option("--role", "roles", multiple=True, type=click.Choice(ROLES))
@json_option
def add_account(name: str, org: str | None, roles: tuple[str, ...], as_json: bool) -> None:
    """Add an account, with no credits and no token.

    With no --org it has an organisation of its own, every role there, and every package allowed.
    """
    _show_account(accounts.add(_open_store(create=True), name, org, roles), as_json)


@account.command("roles")
@click.argument("name")
@click.argument("roles", nargs=-1, required=True, type=click.Choice([*ROLES, "none"]))
@json_option
def set_roles(name: str, roles: tuple[str, ...], as_json: bool) -> None:
    """Give an account exactly these roles."""
    _show_account(accounts.set_roles(_open_store(), name, set(roles) - {"none"}), as_json)


@account.command("list")
@json_option
def list_accounts(as_json: bool) -> None:
    """List the accounts, with their balances and roles."""
    _show(Account._fields, accounts.every(_open_store()), as_json)


@admin.group()
def token() -> None:
    """Make, list and revoke tokens."""


@token.command("new")
@click.argument("name")
@json_option
def new_token(name: str, as_json: bool) -> None:
    """Print a new token for an account. Only its hash is kept."""
    token_id, secret = accounts.new_token(_open_store(), name)
    if as_json:
        output.json_line({"id": token_id, "account": name, "token": secret})
    else:
        output.say(secret)
        output.say(f"It is shown only once. Its id is {token_id}.", err=True)


@token.command("list")
@click.argument("name", required=False)
@json_option
def list_tokens(name: str | None, as_json: bool) -> None:
    """List the tokens of one account, or of all."""
    _show(Token._fields, accounts.tokens(_open_store(), name), as_json)


@token.command("revoke")
@click.argument("token_id", metavar="ID")
@json_option
def revoke_token(token_id: str, as_json: bool) -> None:
    """Refuse a token from the next request on, and remove the devices that it enrolled."""
    accounts.revoke(_open_store(), token_id)
    if as_json:
        output.json_line({"revoked": token_id})
    else:
        output.say(f"Revoked {token_id}.")


@admin.command(context_settings={"ignore_unknown_options": True})
@click.argument("name")
@click.argument("amount", type=click.IntRange(-_MOST_CREDITS, _MOST_CREDITS))
@json_option
def credit(name: str, amount: int, as_json: bool) -> None:
    """Give an account credits, each worth one model token. A negative amount takes them away."""
    _show_account(credits.give(_open_store(), name, amount), as_json)


@admin.command()
@click.argument("name", required=False)
@json_option
def ledger(name: str | None, as_json: bool) -> None:
    """List the credits and charges of one account, or of all, oldest first."""
    _show(Entry._fields, credits.ledger(_open_store(), name), as_json)


@admin.command()
@click.argument("org")
@click.argument("packages", nargs=-1)
@click.option("--remove", is_flag=True, help="Take them off the list.")
@json_option
def allow(org: str, packages: tuple[str, ...], remove: bool, as_json: bool) -> None:
    """Show an organisation's allow-list, after adding each NAME, NAME@DIGEST or '*' to it."""
    change = ((), packages) if remove else (packages, ())
    output.allow_list(allowed.change(_open_store(), org, *change), as_json)


@admin.command("audit")
@click.argument("org")
@since_option
def print_audit(org: str, since: datetime | None) -> None:
    """Print an organisation's audit entries as JSON lines, oldest first."""
    allowed.check_organisation(store := _open_store(), org)
    sys.stdout.buffer.writelines(checked(audit.pages(store, org, stamp(since) if since else "")))


@admin.command()
@before_options
def prune(before: datetime, yes: bool) -> None:
    """Erase old conversations, calls and documents for good. What has not ended stays."""
    from plugbay.server import conversations

    confirm_pruning("every account", before, yes)
    conversations.prune(_open_store(), stamp(before))
    output.say("Erased the ended conversations, calls and documents from before then.")


def _open_store(create: bool = False) -> Store:
    context = click.get_current_context()
    return open_store(context.meta["database"], create)


def open_store(database: str | None, create: bool) -> Store:
    """It is closed when the command ends."""
    context = click.get_current_context()
    home = locate(context.obj)

    def on_new(key_place: str) -> None:
        where = "the database" if database else home
        output.say(f"Made a new server in {where}. Back up its key: {key_place}", err=True)

    store = Store(home, database, create=create, on_new=on_new)
    return context.with_resource(contextlib.closing(store))


def _show_account(shown: Account, as_json: bool) -> None:
    if as_json:
        output.json_line(shown._asdict())
    else:
        roles = f" Its roles: {', '.join(shown.roles)}." * bool(shown.roles)
        output.say(f"{shown.name} of {shown.organisation} has {shown.balance:,} credits.{roles}")


def _show(fields: Sequence[str], rows: Sequence[Account | Token | Entry], as_json: bool) -> None:
    if as_json:
        output.json_line([row._asdict() for row in rows])
    else:
        headings = [name.replace("_", " ").upper() for name in fields]
        output.table(headings, [[*map(_cell, row)] for row in rows])


def _cell(value: object) -> object:
    return " ".join(value) if isinstance(value, list) else "" if value is None else value
