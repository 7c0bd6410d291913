"""`plugbay call`."""

import codecs
import dataclasses
import os
import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from plugbay import CallError, Host, Receipt, Request, Status, Tool
from plugbay.cli import output, receipts
from plugbay.cli.progress import Activity
from plugbay.cli.shared import Exit, account_option, can_ask, json_option, open_host, track_option
from plugbay.errors import PackageError
from plugbay_abi.limits import VALUE_BYTES

if TYPE_CHECKING:
    from plugbay.records import RecordsFile

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)

out_option = click.option(
    "--out", type=click.Path(file_okay=False, path_type=Path), help="Save its documents here."
)
overwrite_option = click.option("--overwrite", is_flag=True, help="Let --out replace files.")


@click.command()
@click.argument("tool", metavar="PACKAGE/TOOL")
@click.argument("arguments", metavar="[JSON]", default="{}")
@click.option("--records", type=_FILE, help="Records, as JSON, JSON Lines, CSV, TSV or xlsx.")
@click.option("--sheet", help="The workbook's sheet to read.")
@click.option("--decimal", type=click.Choice([".", ","]), help="The records' decimal mark.")
@click.option(
    "--dates", type=click.Choice(["dmy", "mdy"]), help="The order in dates like 01/02/26."
)
@click.option("--encoding", default="utf-8-sig", help="The records' encoding. [default: UTF-8]")
@click.option("--document", "documents", type=_FILE, multiple=True, help="An input file.")
@out_option
@overwrite_option
@click.option("--id", "call_id", help="The same id again returns the same receipt.")
@click.option("--timeout", type=click.FloatRange(0, min_open=True), help="In seconds.")
@click.option("--conversation", help="Calls in one conversation run one at a time.")
@track_option
@account_option
@json_option
def call(
    tool: str,
    arguments: str,
    records: Path | None,
    out: Path | None,
    overwrite: bool,
    as_json: bool,
    **options: Any,
) -> None:
    """Call a tool with a JSON object of arguments (or @FILE, or - for stdin).

    PACKAGE is an installed name, NAME@VERSION, or a working folder such as ./my-package.
    """
    reading = {name: options.pop(name) for name in ("sheet", "decimal", "dates", "encoding")}
    text = _read_arguments(arguments)
    host = open_host()
    with Activity("Starting") as activity:
        tool = _resolve_folder(host, tool, activity)
        table = None
        if records:
            from plugbay.records import read_records

            activity.update(f"Reading {records}")
            declared = _declared(host, tool)
            table = read_records(records, declared.records if declared else None, **reading)
        activity.update(f"Calling {tool}")
        receipt = host.call(
            tool,
            text,
            records=table.records if table else None,
            on_progress=lambda p: activity.update(p.message or tool, p.done, p.total),
            **options,
        )
    if receipt.status is Status.PENDING and can_ask():
        answer = {"approved": approved(receipt.request)}
        receipt = host.answer(receipt.id, answer, track=receipt.track, account=options["account"])
    finish(_located(receipt, table) if table else receipt, out, overwrite, as_json)
    if receipt.exit_code:
        sys.exit(Exit.FAILED)
    sys.exit(Exit.__members__.get(receipt.status.name, Exit.PENDING))


def finish(receipt: Receipt, out: Path | None, overwrite: bool, as_json: bool) -> None:
    if out:
        receipts.save_documents(receipt, out, overwrite)
    if as_json:
        output.json_line(receipt.to_json())
    else:
        receipts.show(receipt, out)


def _read_arguments(arguments: str) -> bytes:
    if arguments != "-" and not arguments.startswith("@"):
        return os.fsencode(arguments)
    try:
        with click.open_file(arguments.removeprefix("@"), "rb") as file:
            text: bytes = file.read(VALUE_BYTES + 4)
    except OSError as error:
        raise click.FileError(arguments[1:], error.strerror) from None
    return text.removeprefix(codecs.BOM_UTF8)


def _resolve_folder(host: Host, tool: str, activity: Activity) -> str:
    folder, _, name = tool.rpartition("/")
    if "/" not in folder and not tool.startswith((".", "/", "~")):
        return tool
    return f"{host.develop(folder, on_step=activity.update).ref}/{name}"


def _declared(host: Host, tool: str) -> Tool | None:
    """None if there is no such tool, which the call itself will report."""
    ref, _, name = tool.rpartition("/")
    try:
        return host.package(ref).tools.get(name)
    except PackageError:
        return host.tools().get(tool)


def _located(receipt: Receipt, table: "RecordsFile") -> Receipt:
    """Put a record's place in its file beside its JSON pointer."""
    error = receipt.error
    found = (
        error
        and error.code == "invalid_records"
        and re.match(r"/(\d+)(?:/([^/]*?))?[/:]", error.message)
    )
    if not error or not found or int(found[1]) >= len(table.records):
        return receipt
    field = found[2] and found[2].replace("~1", "/").replace("~0", "~")
    message = f"{table.locate(int(found[1]), field)}: {error.message}"
    hint = "Fill it in." if error.hint.startswith("Add the key") else error.hint
    return dataclasses.replace(receipt, error=CallError(error.code, message, hint))


def approved(request: Request) -> bool:
    output.say(f"{request.tool} ({request.risk} risk) needs your approval to run with:", err=True)
    output.say(output.pretty(request.arguments), err=True)
    if request.frozen_stdin:
        text = request.stdin[:4000].decode(errors="replace")
        output.say(f"stdin ({len(request.stdin):,} bytes): {text}", err=True)
    if records := request.records:
        receipts.show_records(records)
    for document in request.documents:
        output.say(f"document {document.name} ({document.size:,} bytes)", err=True)
    return click.confirm("Run it?", err=True)
