"""`plugbay call`."""

import dataclasses
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from plugbay import CallError, Host, Instruments, Receipt, Tool
from plugbay.cli import asking, receipts
from plugbay.cli.progress import Activity
from plugbay.cli.shared import (
    call_options,
    can_ask,
    json_option,
    open_host,
    out_options,
    read_json_argument,
)
from plugbay.errors import PackageError

if TYPE_CHECKING:
    from plugbay.records import RecordsFile

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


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
@click.option("--debug", is_flag=True, help="Step through the tool in pdb.")
@out_options
@call_options
@json_option
def call(
    tool: str,
    arguments: str,
    records: Path | None,
    out: Path | None,
    overwrite: bool,
    as_json: bool,
    debug: bool,
    **options: Any,
) -> None:
    """Call a tool with a JSON object of arguments (or @FILE, or - for stdin).

    PACKAGE is an installed name, NAME@VERSION, or a working folder such as ./my-package.
    """
    reading = {name: options.pop(name) for name in ("sheet", "decimal", "dates", "encoding")}
    text = read_json_argument(arguments)
    activity = Activity("Starting")

    def prompt(shown: str) -> str:
        from plugbay.authoring import debugging

        activity.stop()
        return debugging.prompt(shown)

    host = open_host(instruments=Instruments(debugger=prompt if debug else None))
    with activity:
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
    receipt = asking.settle(host, receipt) if can_ask() else receipt
    receipts.conclude(_located(receipt, table) if table else receipt, out, overwrite, as_json)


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
