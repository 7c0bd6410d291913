"""`plugbay pending`, `approve`, `answer`, `cancel` and `stop`."""

import sys
from pathlib import Path
from typing import Any

import click

import plugbay
from plugbay import Host, PlugbayError, Receipt, Status
from plugbay.cli import asking, output, receipts
from plugbay.cli.shared import (
    Exit,
    can_ask,
    json_option,
    open_existing_host,
    open_host,
    out_options,
    read_json_argument,
    scope_options,
)

_id_argument = click.argument("call_id", metavar="ID")


@click.command()
@click.argument("call_id", metavar="[ID]", required=False)
@click.option("--all-accounts", is_flag=True, help="Not only one account's.")
@scope_options
@json_option
def pending(call_id: str | None, all_accounts: bool, as_json: bool, **scope: str) -> None:
    """List the calls that wait for a person, or show one."""
    host = open_host()
    whose: dict[str, Any] = {
        "track": scope["track"],
        "account": None if all_accounts else scope["account"],
    }
    waiting = [_waiting(host, call_id, scope)] if call_id else host.pending(**whose)
    if as_json:
        output.json_line([each.to_json() | {"summary": each.request.summary} for each in waiting])
    elif call_id:
        output.say(waiting[0].request.summary)
        if view := waiting[0].view:
            asking.show(view)
            output.say(f"Step {waiting[0].step} takes: {output.pretty(view.schema)}")
    elif waiting:
        rows = [(each.id, each.request.account, each.tool, _awaited(each)) for each in waiting]
        output.table(("Call", "Account", "Tool", "Waits for"), rows)
    else:
        others = len(host.pending(track=scope["track"], account=None))
        more = f" --all-accounts lists {others:,} of other accounts." * bool(others)
        other = "local" if scope["track"] == "cloud" else "cloud"
        if count := len(host.pending(**whose | {"track": other})):
            more += f" --track {other} lists {count:,} of that track."
        output.say(f"No calls are pending.{more}", err=True)


def _awaited(pending: Receipt) -> str:
    return f"an answer: {pending.view.title}" if pending.view else "approval"


@click.command()
@_id_argument
@click.option("--yes", "-y", is_flag=True, help="Approve without asking.")
@click.option("--deny", is_flag=True, help="Refuse it.")
@click.option("--digest", help="Approve it only if this is its digest.")
@out_options
@scope_options
@json_option
def approve(
    call_id: str,
    yes: bool,
    deny: bool,
    digest: str | None,
    out: Path | None,
    overwrite: bool,
    as_json: bool,
    **scope: Any,
) -> None:
    """Show a pending call and, if you approve, run it here."""
    host = open_existing_host()
    receipt = _waiting(host, call_id, scope)
    if receipt.view:
        raise click.UsageError(f"{call_id} waits for an answer. Use `plugbay answer`.")
    if yes == deny and (yes or not can_ask()):
        raise click.UsageError("Pass either --yes or --deny, or run this on a terminal.")
    if yes:
        output.say(receipt.request.summary, err=True)
    approved = yes or (not deny and asking.approves(receipt.request))
    decision = {"approved": approved, "digest": digest or receipt.request.digest}
    _go_on(host, host.answer(call_id, decision, step=0, **scope), out, overwrite, as_json)


@click.command()
@_id_argument
@click.argument("text", metavar="[JSON]", required=False)
@click.option("--step", type=int, help="The step that the answer is for.")
@out_options
@scope_options
@json_option
def answer(
    call_id: str,
    text: str | None,
    step: int | None,
    out: Path | None,
    overwrite: bool,
    as_json: bool,
    **scope: Any,
) -> None:
    """Answer a pending call's view, on the terminal or with JSON (or @FILE, or - for stdin)."""
    host = open_existing_host()
    if text is not None:
        receipt = host.answer(call_id, read_json_argument(text), step=step, **scope)
    elif can_ask():
        receipt = _waiting(host, call_id, scope)
    else:
        raise click.UsageError(
            f"Give the answer as JSON. `plugbay pending {call_id}` has its schema."
        )
    _go_on(host, receipt, out, overwrite, as_json)


@click.command()
@_id_argument
@scope_options
def cancel(call_id: str, **scope: str) -> None:
    """Cancel a queued, running or pending call."""
    found = open_existing_host().cancel(call_id, **scope)
    output.say(
        f"Cancelled {call_id}" if found else f"{call_id} is not an unfinished call", err=True
    )
    sys.exit(0 if found else Exit.FAILED)


@click.command()
@click.option("--conversation", help="Only this conversation's.")
@scope_options
def stop(conversation: str | None, **scope: str) -> None:
    """End a conversation's run and its calls or, with none named, every call of the account."""
    host, account = open_existing_host(), scope["account"]
    try:
        if scope["track"] == "cloud" and conversation and plugbay.SignIn.read(host, account):
            plugbay.CloudConversation(host, conversation, account=account).stop()
    finally:
        host.stop(conversation=conversation, **scope)
    output.say(f"Stopped whatever was unfinished on the {scope['track']} track", err=True)


def _waiting(host: Host, call_id: str, scope: dict[str, str]) -> Receipt:
    receipt = host.receipt(call_id, **scope)
    if receipt is None or receipt.status is not Status.PENDING:
        state = (
            f"it is {receipt.status}"
            if receipt
            else f"the account {scope['account']} has none with that id"
        )
        message = f"no call {call_id!r} is waiting on the {scope['track']} track: {state}"
        raise PlugbayError("not_pending", message, "`plugbay pending --all-accounts` lists them.")
    return receipt


def _go_on(host: Host, receipt: Receipt, out: Path | None, overwrite: bool, as_json: bool) -> None:
    receipts.conclude(
        asking.settle(host, receipt) if can_ask() else receipt, out, overwrite, as_json
    )
