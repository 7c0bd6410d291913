"""`plugbay connect`, and `plugbay cloud`."""

import signal
import sys
from datetime import datetime
from typing import Any

import click

import plugbay
from plugbay import PlugbayError, Receipt
from plugbay.cli import asking, output
from plugbay.cli.chat import check_installed
from plugbay.cli.moments import since_option
from plugbay.cli.shared import (
    account_option,
    can_ask,
    json_option,
    open_host,
    read_json_argument,
)
from plugbay.cloud.link import quote
from plugbay.relay.audit import checked


@click.command()
@click.option("--only", multiple=True, metavar="PACKAGE", help="Serve only these packages.")
@click.option("--name", help="What the server calls it, when it enrols. [default: the host name]")
@account_option
def connect(only: tuple[str, ...], name: str | None, account: str) -> None:
    """Serve the calls of the server that you are signed in to, until Ctrl-C.

    They run here on the cloud track, in the sandbox, with this home's grants.
    """

    def on_state(state: str) -> None:
        output.say(f"device {device.id}: {state}")
        if state == "connected" and device.refused:
            output.say(f"The organisation does not allow: {', '.join(device.refused)}", err=True)

    def on_receipt(receipt: Receipt) -> None:
        output.say(f"{receipt.id} {receipt.tool} {receipt.status}", err=True, dim=True)

    host = open_host()
    check_installed(host, only)
    hooks: dict[str, Any] = {"on_state": on_state, "on_receipt": on_receipt}
    device = plugbay.Device(host, account=account, name=name, only=only or None, **hooks)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with device:
        try:
            device.wait()
        except KeyboardInterrupt:
            output.say("Finishing the calls that are running. Ctrl-C again cancels them.", err=True)


@click.group()
def cloud() -> None:
    """Use the server that you are signed in to: devices, approvals, the allow-list, the audit."""


@cloud.command()
@click.option("--remove", metavar="ID", help="Refuse this one from now on.")
@account_option
@json_option
def devices(remove: str | None, account: str, as_json: bool) -> None:
    """List your devices."""
    server = _open(account)
    if remove:
        server.request("DELETE", f"devices/{quote(remove)}")
    listed = server.request("GET", "devices")["devices"]
    if as_json:
        return output.json_line(listed)
    rows = [
        (
            each["id"],
            each["name"],
            "online" if each["online"] else _local(each["seen"]),
            _names(each),
        )
        for each in listed
    ]
    return output.table(("Device", "Name", "Seen", "Allowed packages"), rows)


@cloud.command()
@account_option
@json_option
def approvals(account: str, as_json: bool) -> None:
    """List the organisation's calls that wait for an approver."""
    listed = _open(account).request("GET", "approvals")["approvals"]
    if as_json:
        return output.json_line(listed)
    rows = [
        (_local(each["time"]), f"{each['account']}/{each['id']}", each["tool"]) for each in listed
    ]
    return output.table(("Time", "Call", "Tool"), rows)


@cloud.command()
@click.argument("call", metavar="[ACCOUNT/]ID")
@click.option(
    "--deny", is_flag=True, help="Refuse it instead. For your own call, that needs no role."
)
@click.option("--digest", help="Do not ask: approve it if it has this digest.")
@account_option
def approve(call: str, deny: bool, digest: str | None, account: str) -> None:
    """Show a call of the organisation that waits, and approve it."""
    server = _open(account)
    if deny and "/" not in call and (own := server.receipt(call)) and not own.view:
        server.post_answer(call, {"approved": False}, 0)
        return output.say("Denied.")
    if "/" not in call:
        listed = server.request("GET", "approvals")["approvals"]
        if len(owners := [each["account"] for each in listed if each["id"] == call]) != 1:
            message = f"{len(owners) or 'no'} calls with the id {call} wait for an approval"
            raise PlugbayError("not_pending", message, "`plugbay cloud approvals` lists them.")
        call = f"{owners[0]}/{call}"
    path = "/".join(map(quote, ("approvals", *call.split("/", 1))))
    waiting = server.request("GET", path)
    if not deny and not digest:
        output.say(f"Asked by:\n  {waiting['account']}\n{waiting['summary']}", err=True)
        if not can_ask():
            raise click.UsageError("There is no terminal to ask on. Pass the --digest above.")
        if not click.confirm("Approve this call?", err=True):
            return output.say("It still waits. --deny refuses it.", err=True)
    decision = {"approved": not deny, "digest": digest or waiting["digest"]}
    server.request("POST", path, decision)
    return output.say("Denied." if deny else "Approved. It runs when its device hears of it.")


@cloud.command()
@click.argument("call_id", metavar="ID")
@click.argument("text", metavar="[JSON]", required=False)
@click.option("--step", type=int, help="The step that the answer is for.")
@account_option
def answer(call_id: str, text: str | None, step: int | None, account: str) -> None:
    """Answer the view of one of your calls, on the terminal or with JSON (or @FILE, or -)."""
    server = _open(account)
    if not (pending := server.receipt(call_id)) or not pending.view:
        raise PlugbayError("not_pending", f"no call {call_id!r} shows a view")
    if text is None and not can_ask():
        raise click.UsageError(
            f"Give the answer as JSON that fits {output.pretty(pending.view.schema)}"
        )
    if text is None:
        server.post_answer(call_id, asking.answer_to(pending), pending.step)
    else:
        server.post_answer(call_id, read_json_argument(text), step)
    output.say("Answered. It goes on when its device hears of it.")


@cloud.command()
@click.argument("packages", nargs=-1)
@click.option("--remove", is_flag=True, help="Take them off the list.")
@account_option
@json_option
def allow(packages: tuple[str, ...], remove: bool, account: str, as_json: bool) -> None:
    """Show the organisation's allow-list, after adding each NAME, NAME@DIGEST or '*' to it."""
    change = {"remove" if remove else "add": packages} if packages else None
    listed = _open(account).request("PATCH" if change else "GET", "allowed", change)
    output.allow_list(listed["allowed"], as_json)


@cloud.command()
@since_option
@account_option
def audit(since: datetime | None, account: str) -> None:
    """Print the organisation's audit entries as JSON lines, oldest first."""
    path = f"audit?since={quote(since.astimezone().isoformat())}" if since else "audit"
    sys.stdout.buffer.writelines(checked(_open(account)._link.download(path)))


def _open(account: str) -> "plugbay.Cloud":
    return click.get_current_context().with_resource(plugbay.Cloud(open_host(), account=account))


def _local(time: str) -> str:
    return f"{datetime.fromisoformat(time).astimezone():%Y-%m-%d %H:%M}"


def _names(device: dict[str, Any]) -> str:
    return " ".join(dict.fromkeys(each["name"] for each in device["packages"] if each["allowed"]))
