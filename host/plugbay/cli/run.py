"""`plugbay run`."""

import os
import re
import signal
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import click

from plugbay import Host, PlugbayError, Receipt, Status
from plugbay.cli import asking, output, receipts, stdin
from plugbay.cli.progress import Activity
from plugbay.cli.shared import call_options, can_ask, json_option, open_host, out_options

# As in timeout(1), so that they are unlikely to be a script's own.
_TIMED_OUT, _NOT_RUN = 124, 125
_AFTER_DASHES = "Put the script's own arguments after --."


class _WithScriptArguments(click.Command):
    """An option that was meant for the script must not be taken for one of Plugbay's."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        given = list(args)
        try:
            rest = super().parse_args(ctx, args)
        except click.NoSuchOption as error:
            raise click.UsageError(f"No such option {error.option_name}. {_AFTER_DASHES}") from None
        own = list(ctx.params["command"][not ctx.params["module"] :])
        if own and given[-len(own) :] != own and "--" not in given:
            raise click.UsageError(f"An option follows the script's arguments. {_AFTER_DASHES}")
        return rest


@click.command(cls=_WithScriptArguments)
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
@out_options
@click.option(
    "--stdin/--no-stdin", " /-n", "with_stdin", default=None, help="Always, or never, read stdin."
)
@call_options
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
    args = [_as_the_script_sees(arg, options["files"]) for arg in args]
    options["call_id"] = options["call_id"] or os.urandom(10).hex()
    try:
        host = open_host(approve=asking.approves if can_ask() else None)
        where = {name: options[name] for name in ("call_id", "track", "account")}
        relay = _Relay(None if out else partial(host.cancel, **where))
        if not as_json:
            options |= {"on_output": relay, "line_buffered": sys.stdout.isatty()}
        skill = _resolve_folder(host, skill)
        given = stdin.read(host, skill, script, args, with_stdin)
        receipt = host.run(skill, script, args, stdin=given, **options)
        if as_json:
            output.json_line(receipt.to_json())
        elif receipt.replayed:
            relay("stdout", receipt.stdout)
            relay("stderr", receipt.stderr)
        if out:
            receipts.save_documents(receipt, out, overwrite)
        for note in [] if as_json else _notes(receipt, out):
            output.say(f"plugbay: {note}", err=True, fg="yellow")
        sys.exit(_code(receipt, relay))
    except PlugbayError as error:
        output.failure(error, as_json, "plugbay: ")
        sys.exit(_NOT_RUN)


class _Relay:
    """Passes output on as it comes. When its reader has gone, `on_closed` can end the script."""

    def __init__(self, on_closed: Callable[[], object] | None) -> None:
        self.failures: dict[str, OSError] = {}
        self._on_closed = on_closed

    def __call__(self, stream: str, data: bytes) -> None:
        try:
            if stream not in self.failures:
                output.raw(data, err=stream == "stderr")
        except OSError as error:
            self.failures[stream] = error
            if isinstance(error, BrokenPipeError) and self._on_closed:
                self._on_closed()


def _as_the_script_sees(arg: str, files: tuple[str, ...]) -> str:
    """A --file from outside the current folder is known inside by its own name."""
    option, value = (
        re.split(r"(?<==)", arg, maxsplit=1) if re.match(r"-[\w-]+=", arg) else ("", arg)
    )
    for file in map(os.path.normpath, files):
        if file.startswith(("/", "../")) and f"{value}/".startswith(f"{file}/"):
            return option + os.path.basename(os.path.abspath(file)) + value[len(file) :]
    return arg


def _resolve_folder(host: Host, skill: str) -> str:
    if not skill.startswith((".", "/", "~")):
        return skill
    with Activity(f"Preparing {skill}") as activity:
        return host.develop(skill, on_step=activity.update).ref


def _notes(receipt: Receipt, out: Path | None) -> list[str]:
    notes = receipts.left_behind(receipt)
    if receipt.documents and not out:
        names = receipts.listed([document.name for document in receipt.documents])
        notes.append(f"it wrote {names}. {receipts.how_to_save(receipt)}")
    if receipt.status is Status.PENDING:
        notes.append(f"its id is {receipt.id}")
    if receipt.error and receipt.error.code != "cancelled":
        notes.append(str(receipt.error))
    elif receipt.exit_code and (forgotten := _not_given(receipt)):
        notes.append(f"the script cannot see {forgotten}. To copy it in, add --file {forgotten}.")
    return notes


def _not_given(receipt: Receipt) -> str | None:
    """An argument that names a file here, which the script then complained of."""
    given = {part for each in receipt.request.documents for part in each.name.split("/")}
    if re.search(rb"(?i)no such|not found|not exist|ENOENT", receipt.stdout + receipt.stderr):
        for arg in receipt.request.arguments["args"]:
            if os.path.exists(arg) and os.path.basename(os.path.normpath(arg)) not in given | {"."}:
                return str(arg)
    return None


def _code(receipt: Receipt, relay: _Relay) -> int:
    for stream, error in relay.failures.items():
        if isinstance(error, BrokenPipeError):
            return 128 + signal.SIGPIPE
        message = f"cannot write {stream}: {error.strerror}"
        raise PlugbayError("not_saved", message, f"`plugbay journal show {receipt.id}` has it.")
    if receipt.exit_code is None:
        return _TIMED_OUT if receipt.error and receipt.error.code == "timeout" else _NOT_RUN
    if "stdin" in receipt.request.arguments and b"Bad file descriptor" in receipt.stderr:
        message = "the script read stdin, though its text shows no sign of that"
        raise PlugbayError("missing_input", message, "Run it again with --stdin.")
    return receipt.exit_code if receipt.exit_code >= 0 else 128 - receipt.exit_code
