"""`plugbay call`."""

from pathlib import Path
from typing import Any

import click

from plugbay import Host, Instruments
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
            declared = host.tool(tool)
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
    receipts.conclude(table.located(receipt) if table else receipt, out, overwrite, as_json)


def _resolve_folder(host: Host, tool: str, activity: Activity) -> str:
    folder, _, name = tool.rpartition("/")
    if "/" not in folder and not tool.startswith((".", "/", "~")):
        return tool
    if (
        Path(tool, "plugin.json").expanduser().is_file()
        and not Path(folder, "plugin.json").is_file()
    ):
        raise click.UsageError(f"Name a tool of that folder: {tool.rstrip('/')}/TOOL.")
    return f"{host.develop(folder, on_step=activity.update).ref}/{name}"
