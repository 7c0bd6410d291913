"""`plugbay run`."""

import os
import re
import signal
import sys
from pathlib import Path
from typing import Any

import click

from plugbay import Host, PlugbayError, Receipt, Status
from plugbay.cli import output, receipts, stdin
from plugbay.cli.call import approved, out_option, overwrite_option
from plugbay.cli.progress import Activity
from plugbay.cli.shared import account_option, can_ask, json_option, open_host, track_option

# As in timeout(1), so that they are unlikely to be a script's own.
_TIMED_OUT, _NOT_RUN = 124, 125


@click.command()
@click.argument("skill")
@click.argument("command", metavar="SCRIPT [-- ARGS...]", nargs=-1)
@click.option("-m", "module", metavar="MODULE", help="Run a Python module instead of a SCRIPT.")
@click.option(
    "--file",
    "files",
    type=click.Path(exists=True),
    multiple=True,
    help="A file or folder to copy in.",
)
@out_option
@overwrite_option
@click.option(
    "--stdin/--no-stdin", " /-n", "with_stdin", default=None, help="Always, or never, read stdin."
)
@click.option("--id", "call_id", help="The same id again returns the same receipt.")
@click.option("--timeout", type=click.FloatRange(0, min_open=True), help="In seconds.")
@click.option("--conversation", help="Calls in one conversation run one at a time.")
@track_option
@account_option
@json_option
def run(
    skill: str,
    command: tuple[str, ...],
    module: str | None,
    out: Path | None,
    overwrite: bool,
    with_stdin: bool | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Run a skill's script in the sandbox, with its stdin, stdout, stderr and exit code.

    SKILL is a name, PACKAGE/NAME, or a working folder such as ./my-skill. The script works among
    copies of each --file. Exit code 124 is a timeout, and 125 any other failure of Plugbay's.
    """
    script, *args = (f"-m {module}", *command) if module else command or ("",)
    if not script:
        raise click.UsageError("Name a SCRIPT, or -m MODULE. `plugbay skills SKILL` lists them.")
    options["call_id"] = options["call_id"] or os.urandom(10).hex()
    try:
        host = open_host(approve=approved if can_ask() else None)
        relay = _Relay(host, options)
        if not as_json:
            options |= {"on_output": relay, "line_buffered": sys.stdout.isatty()}
        skill = _resolve_folder(host, skill)
        given = stdin.read(host, skill, script, args, with_stdin)
        receipt = host.run(skill, script, args, stdin=given, **options)
        _finish(receipt, out, overwrite, as_json)
    except PlugbayError as error:
        output.failure(error, as_json)
        sys.exit(_NOT_RUN)
    sys.exit(128 + signal.SIGPIPE if relay.broken else _code(receipt))


class _Relay:
    """Passes output on as it comes. When its reader has gone the script ends, as in a pipeline."""

    broken = False

    def __init__(self, host: Host, options: dict[str, Any]) -> None:
        self._host = host
        self._call = {name: options[name] for name in ("call_id", "track", "account")}

    def __call__(self, stream: str, data: bytes) -> None:
        try:
            output.raw(data, err=stream == "stderr")
        except OSError:
            self.broken = True
            self._host.cancel(**self._call)


def _resolve_folder(host: Host, skill: str) -> str:
    if not skill.startswith((".", "/", "~")):
        return skill
    with Activity(f"Preparing {skill}") as activity:
        return host.develop(skill, on_step=activity.update).ref


def _finish(receipt: Receipt, out: Path | None, overwrite: bool, as_json: bool) -> None:
    if as_json:
        output.json_line(receipt.to_json())
    elif receipt.replayed:
        output.raw(receipt.stdout)
        output.raw(receipt.stderr, err=True)
    if out:
        receipts.save_documents(receipt, out, overwrite)
    if as_json:
        return
    notes = receipts.left_behind(receipt)
    if receipt.documents and not out:
        names = receipts.listed([document.name for document in receipt.documents])
        notes.append(f"it wrote {names}. {receipts.how_to_save(receipt)}")
    if re.search(rb"Bad file descriptor|EBADF", receipt.stderr) and _left_unread(receipt):
        notes.append("stdin was silent, so it was not waited for. --stdin always waits.")
    if receipt.status is Status.PENDING:
        notes.append(f"its id is {receipt.id}")
    if receipt.error and receipt.error.code != "cancelled":
        notes.append(str(receipt.error))
    for note in notes:
        output.say(f"plugbay: {note}", err=True, fg="yellow")


def _left_unread(receipt: Receipt) -> bool:
    return "stdin" in receipt.request.arguments


def _code(receipt: Receipt) -> int:
    if receipt.exit_code is None:
        return _TIMED_OUT if receipt.error and receipt.error.code == "timeout" else _NOT_RUN
    return receipt.exit_code if receipt.exit_code >= 0 else 128 - receipt.exit_code
