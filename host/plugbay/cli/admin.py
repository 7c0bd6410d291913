"""`plugbay admin`."""

import contextlib
from collections.abc import Sequence

import click

from plugbay.cli import output
from plugbay.cli.shared import json_option
from plugbay.home.location import locate
from plugbay.server.store import Account, Entry, Store, Token

_MOST_CREDITS = 10**12


@click.group()
def admin() -> None:
    """Manage the gateway's accounts, tokens and credits, even while it runs."""


@admin.group()
def account() -> None:
    """Add and list accounts."""


@account.command("add")
@click.argument("name")
@click.option("--org", help="Its primary organisation, which is made if new. [default: NAME]")
@json_option
def add_account(name: str, org: str | None, as_json: bool) -> None:
    """Add an account, with no credits and no token."""
    _show_account(_open_store(create=True).add_account(name, name if org is None else org), as_json)


@account.command("list")
@json_option
def list_accounts(as_json: bool) -> None:
    """List the accounts, with their balances."""
    _show(Account._fields, _open_store().accounts(), as_json)


@admin.group()
def token() -> None:
    """Make, list and revoke tokens."""


@token.command("new")
@click.argument("name")
@json_option
def new_token(name: str, as_json: bool) -> None:
    """Print a new token for an account. Only its hash is kept."""
    token_id, secret = _open_store().new_token(name)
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
    _show(Token._fields, _open_store().tokens(name), as_json)


@token.command("revoke")
@click.argument("token_id", metavar="ID")
@json_option
def revoke_token(token_id: str, as_json: bool) -> None:
    """Refuse a token from the next request on."""
    _open_store().revoke(token_id)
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
    _show_account(_open_store().credit(name, amount), as_json)


@admin.command()
@click.argument("name", required=False)
@json_option
def ledger(name: str | None, as_json: bool) -> None:
    """List the credits and charges of one account, or of all, oldest first."""
    _show(Entry._fields, _open_store().ledger(name), as_json)


def _open_store(create: bool = False) -> Store:
    context = click.get_current_context()
    return context.with_resource(contextlib.closing(Store(locate(context.obj), create=create)))


def _show_account(shown: Account, as_json: bool) -> None:
    if as_json:
        output.json_line(shown._asdict())
    else:
        output.say(f"{shown.name} of {shown.organisation} has {shown.balance:,} credits.")


def _show(fields: Sequence[str], rows: Sequence[Account | Token | Entry], as_json: bool) -> None:
    if as_json:
        output.json_line([row._asdict() for row in rows])
    else:
        headings = [name.replace("_", " ").upper() for name in fields]
        output.table(headings, [["" if cell is None else cell for cell in row] for row in rows])
