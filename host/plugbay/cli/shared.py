"""What the commands have in common."""

import codecs
import enum
import functools
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from plugbay import HomeError, Host
from plugbay.home.home import TRACKS
from plugbay.home.location import locate
from plugbay_abi.limits import VALUE_BYTES

_Command = Callable[..., None]


class Exit(enum.IntEnum):
    COMPLETED = 0
    FAILED = 1
    USAGE = 2
    HOST = 3
    PENDING = 4
    PARTIAL = 5
    UNKNOWN = 6
    CANCELLED = 7
    INTERRUPTED = 130


TRACK = click.Choice(TRACKS)

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON for programs.")
account_option = click.option("--account", default="default", help="The person or tenant.")
track_option = click.option("--track", type=TRACK, default="local", show_default=True)


def together(*options: Callable[[_Command], _Command]) -> Callable[[_Command], _Command]:
    return lambda command: functools.reduce(lambda c, option: option(c), reversed(options), command)


scope_options = together(track_option, account_option)
out_options = together(
    click.option(
        "--out", type=click.Path(file_okay=False, path_type=Path), help="Save its documents here."
    ),
    click.option("--overwrite", is_flag=True, help="Let --out replace files."),
)
call_options = together(
    click.option("--id", "call_id", help="The same id again returns the same receipt."),
    click.option("--timeout", type=click.FloatRange(0, min_open=True), help="In seconds."),
    click.option("--conversation", help="Calls in one conversation run one at a time."),
    scope_options,
)


def read_json_argument(text: str) -> bytes:
    """JSON itself, @FILE, or - for stdin."""
    if text != "-" and not text.startswith("@"):
        return os.fsencode(text)
    try:
        with click.open_file(text.removeprefix("@"), "rb") as file:
            content: bytes = file.read(VALUE_BYTES + 4)
    except OSError as error:
        raise click.FileError(text[1:], error.strerror) from None
    return content.removeprefix(codecs.BOM_UTF8)


def open_host(**options: Any) -> Host:
    """A host on the chosen home, closed when the command ends."""
    context = click.get_current_context()
    return context.with_resource(Host(context.obj, **options))


def open_existing_host(**options: Any) -> Host:
    """For commands where a new, empty home at a mistyped path would pass for success."""
    if not (home := locate(click.get_current_context().obj)).joinpath("home.db").exists():
        hint = "Check --home and PLUGBAY_HOME."
        if home.joinpath("server.db").exists():
            hint = "It has only a server: use `plugbay admin`, and SQLite's .backup to copy it."
        raise HomeError("home_unusable", f"there is no home at {home}", hint)
    return open_host(**options)


def can_ask() -> bool:
    return os.isatty(0) and os.isatty(2)
