"""`plugbay demo`."""

import importlib.metadata
import tempfile
from pathlib import Path

import click

from plugbay import Host, Receipt
from plugbay.cli import journal, output, receipts
from plugbay.cli.progress import Activity
from plugbay.cli.shared import out_options

_TOOL, _MONTH = "attendance-tally/tally", {"month": "2026-11"}
_TIMESHEET = "samples/timesheet.csv"


@click.command()
@out_options
def demo(out: Path | None, overwrite: bool) -> None:
    """Run a timesheet through a package and a skill, in a throwaway home."""
    shipped = importlib.metadata.distribution("plugbay").locate_file("plugbay/_demo")
    source = Path(str(shipped), "attendance-tally")
    with (
        tempfile.TemporaryDirectory(prefix="plugbay-demo-") as folder,
        Host(f"{folder}/home", key_file=f"{folder}/key") as host,
    ):
        made = _call_on_both_tracks(host, source, folder), _run_a_skill(host, source)

        _step("7. The encrypted journal")
        journal.show_summaries(host.journal.list())
        checked = host.journal.verify()
        output.say(f"{checked.calls} calls verified, {len(checked.problems)} problems")
        if out:
            for receipt in made:
                receipts.save_documents(receipt, out, overwrite)
                output.say(f"Saved {out / receipt.documents[0].name}")


def _call_on_both_tracks(host: Host, source: Path, folder: str) -> Receipt:
    from plugbay import Cloud, Device, SignIn, read_records
    from plugbay.server.running import serving

    _step("1. Install attendance-tally, with its dependency locked")
    with Activity("Installing") as activity:
        package = host.install(source, on_step=activity.update)
    output.say(f"{package.ref}, digest {package.digest[:12]}")

    _step("2. Read timesheet.csv, typed by the tool's schema")
    rows = read_records(source / _TIMESHEET, package.tools["tally"].records).records
    receipts.show_records(rows, err=False)

    _step("3. Call it in the sandbox, on the local track")
    _show(local := host.call(_TOOL, _MONTH, records=rows, call_id="nov"))

    _step("4. Start a server, connect this host to it as a device, and call it from there")
    with serving(folder) as server:
        SignIn(server.url, server.token("demo")).keep(host)
        with Device(host, name="demo") as device, Cloud(host) as cloud:
            output.say(f"device {device.id} is connected to {server.url}")
            _show(cloud.call(_TOOL, _MONTH, records=rows, call_id="nov"))

    _step('5. Send "8" where a number belongs: nothing is coerced')
    output.say(str(host.call(_TOOL, {"day_hours": "8"}, records=rows, call_id="typo").error))
    return local


def _run_a_skill(host: Host, source: Path) -> Receipt:
    _step("6. Install the hours-report skill, and run its script on a copy of the file")
    with Activity("Installing") as activity:
        host.install(source.with_name("hours-report"), on_step=activity.update)
    timesheet = source / _TIMESHEET
    ran = host.run("hours-report", "scripts/report.py", [timesheet.name], files=[timesheet])
    output.say(ran.result().decode().strip())
    return ran


def _show(receipt: Receipt) -> None:
    receipt.result()
    receipts.show_records(receipt.records, err=False)
    output.say(f"and {receipt.documents[0].name} ({receipt.documents[0].size:,} bytes)")


def _step(title: str) -> None:
    output.say(f"\n{title}", bold=True)
