"""`plugbay journal`."""

import contextlib
import sys
from datetime import datetime
from pathlib import Path
from typing import Any

import click

from plugbay import PlugbayError, Receipt, Status
from plugbay.calls import bytes_to_json
from plugbay.cli import output, receipts
from plugbay.cli.moments import before_options, confirm_pruning
from plugbay.cli.progress import Activity
from plugbay.cli.shared import (
    TRACK,
    Exit,
    account_option,
    json_option,
    open_existing_host,
    open_host,
    out_options,
    together,
    track_option,
)
from plugbay.journal.journal import Summary

_scope_options = together(
    click.option("--track", type=TRACK, help="[default: both]"),
    account_option,
    click.option("--all-accounts", is_flag=True, help="Not only one account's."),
)
_filter_options = together(
    _scope_options,
    click.option("--package", help="Only calls to this package."),
    click.option("--status", type=click.Choice([*(status.value for status in Status), "pruned"])),
)


def _filters(all_accounts: bool, **filters: Any) -> dict[str, Any]:
    return filters | {"account": None} if all_accounts else filters


class _ListByDefault(click.Group):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if not args or (args[0].startswith("-") and args[0] not in ctx.help_option_names):
            args = ["list", *args]
        return super().parse_args(ctx, args)


@click.group(cls=_ListByDefault)
def journal() -> None:
    """Read and keep the record of calls. Alone, it lists the latest."""


@journal.command("list")
@_filter_options
@click.option("--limit", "-n", type=click.IntRange(1), default=20, show_default=True)
@json_option
def list_(as_json: bool, **filters: Any) -> None:
    """List calls, newest first."""
    summaries = open_host().journal.list(**_filters(**filters))
    if as_json:
        output.json_line(summaries)
    elif summaries:
        show_summaries(summaries, accounts=filters["all_accounts"])
    else:
        output.say("No calls.", err=True)


def show_summaries(summaries: list[Summary], accounts: bool = False) -> None:
    rows = [
        (
            f"{entry.time.astimezone():%Y-%m-%d %H:%M:%S}",
            f"{entry.track}:{entry.account}" if accounts else entry.track,
            entry.id,
            entry.tool,
            entry.status + (f" ({entry.error.code})" if entry.error else ""),
            f"{entry.duration_ms:.1f} ms" if entry.duration_ms else "",
        )
        for entry in summaries
    ]
    output.table(("Time", "Track", "Call", "Tool", "Status", "Ran"), rows)


@journal.command()
@click.argument("call_id", metavar="ID")
@track_option
@account_option
@out_options
@json_option
def show(
    call_id: str, track: str, account: str, out: Path | None, overwrite: bool, as_json: bool
) -> None:
    """Show one call: what was asked, and its receipt."""
    receipt = _find(call_id, track, account, as_json)
    if out:
        receipts.save_documents(receipt, out, overwrite)
    if as_json:
        output.json_line(_with_inputs(receipt))
        return
    request = receipt.request
    when = f"{request.time.astimezone():%Y-%m-%d %H:%M:%S}"
    output.say(f"{request.tool} {request.version or ''} at {when}", err=True, bold=True)
    output.say(f"arguments: {(request.raw or output.pretty(request.arguments))[:4000]}", err=True)
    if request.frozen_stdin:
        output.say(f"stdin: {len(request.stdin):,} bytes", err=True)
    if records := request.records:
        output.say(f"records: {len(records):,}", err=True)
    for document in request.documents:
        output.say(f"input document: {document.name} ({document.size:,} bytes)", err=True)
    if request.plan.preview:
        output.say(request.plan.preview, err=True)
    for step in receipt.answers:
        output.say(f"{step['view']['title']}: {output.pretty(step['answer'])}", err=True)
    receipts.show(receipt, out)


@journal.command()
@click.argument("call_id", metavar="ID")
@click.option(
    "--into",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    default=".",
    help="The package's folder.",
)
@click.option("--name", help="The case's name.")
@track_option
@account_option
def case(call_id: str, into: Path, name: str | None, track: str, account: str) -> None:
    """Write a call and its receipt, unsealed, as a case of its package."""
    from plugbay.authoring import playing, recording
    from plugbay.testing.workshop import Workshop

    file = recording.write_case(_find(call_id, track, account, False), into, name)
    output.say(str(file))
    output.say("It holds the call's data in the clear, and is packed with the package.", err=True)
    with contextlib.closing(Workshop(covers=False, debugs=False)) as shop, Activity("Trying it"):
        problem = playing.failure(
            shop.open(into.resolve())[1].fresh(), file.resolve(), into.resolve()
        )
    if problem:
        output.say(
            f"It does not pass in a new home, so edit or delete it:\n{problem}", err=True, fg="red"
        )
        sys.exit(Exit.FAILED)


@journal.command()
@_filter_options
@click.option(
    "--documents",
    "folder",
    type=click.Path(file_okay=False, path_type=Path),
    help="Also save each call's documents, under this folder by line number.",
)
def export(folder: Path | None, **filters: Any) -> None:
    """Print every call, unsealed, as JSON Lines, oldest first."""
    for line, receipt in enumerate(open_existing_host().journal.export(**_filters(**filters)), 1):
        output.json_line(_with_inputs(receipt))
        if folder:
            _export_documents(receipt, folder / str(line))


def _export_documents(receipt: Receipt, folder: Path) -> None:
    try:
        for side, documents in (("in", receipt.request.documents), ("out", receipt.documents)):
            for number, document in enumerate(documents, 1):
                document.save(folder / f"{side}-{number}")
    except OSError as error:
        raise PlugbayError("not_saved", str(error), "Name a new folder.") from None


@journal.command()
@json_option
def verify(as_json: bool) -> None:
    """Check that no row was altered, moved or removed."""
    host = open_existing_host()
    with Activity("Verifying") as activity:
        result = host.journal.verify(lambda count: activity.update(f"Verified {count:,} calls"))
    if as_json:
        output.json_line(result)
    else:
        for problem in result.problems:
            output.say(problem, fg="red")
        output.say(f"{result.calls:,} calls checked, {len(result.problems):,} problems")
    sys.exit(Exit.FAILED if result.problems else 0)


@journal.command()
@before_options
@_scope_options
@json_option
def prune(before: datetime, yes: bool, as_json: bool, **filters: Any) -> None:
    """Erase old calls and conversations for good. The calls' ids still never run again."""
    whose = "every account" if filters["all_accounts"] else f"the account {filters['account']!r}"
    confirm_pruning(whose, before, yes)
    host = open_existing_host()
    with Activity("Pruning") as activity:
        count = host.journal.prune(
            before, on_progress=lambda n: activity.update(f"Pruned {n:,}"), **_filters(**filters)
        )
    if as_json:
        output.json_line({"pruned": count})
    else:
        output.say(f"Pruned {count:,} calls of {whose}")


def _find(call_id: str, track: str, account: str, as_json: bool) -> Receipt:
    receipt = open_host().journal.show(call_id, track=track, account=account)
    if receipt is None:
        message = f"there is no call {call_id!r} on the {track} track for the account {account!r}"
        output.failure(
            PlugbayError("unknown_call", message, "Check --track and --account."), as_json
        )
        sys.exit(Exit.FAILED)
    return receipt


def _with_inputs(receipt: Receipt) -> dict[str, Any]:
    request = receipt.request
    return receipt.to_json() | {
        "arguments": request.arguments,
        "raw_arguments": request.raw,
        **bytes_to_json("stdin", request.stdin),
        "grants": request.grants,
        "preview": request.plan.preview,
        "input_records": request.records,
        "input_documents": [document.to_json() for document in request.documents],
    }
