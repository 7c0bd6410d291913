"""Writing for people and for programs. Results go to stdout, and everything else to stderr."""

import contextlib
import os
import re
import select
import sys
import unicodedata
from collections.abc import Sequence
from typing import Any

import click
import orjson

from plugbay import PlugbayError
from plugbay.text import pretty as pretty
from plugbay.text import visible as visible

# Others can write to the clipboard, or have the terminal type a reply into the shell.
_TERMINAL_CONTROL = re.compile(rb"\x1b(?!\[[0-9;]*[mK])|\xc2[\x80-\x9f]|[\x05\x0e\x0f]")


def say(text: str = "", *, err: bool = False, **style: Any) -> None:
    click.secho(visible(text), err=err, **style)


def raw(data: bytes, *, err: bool = False) -> None:
    """A script's own bytes. A terminal gets its text and colours, and no other control sequence."""
    stream = sys.stderr if err else sys.stdout
    if stream.isatty():
        data = _TERMINAL_CONTROL.sub(lambda found: b"\\x%02x" % found[0][-1], data)
    stream.flush()
    rest = memoryview(data)
    while rest:
        select.select([], [stream], [])  # The caller may have left it non-blocking.
        with contextlib.suppress(BlockingIOError):
            rest = rest[os.write(stream.fileno(), rest) :]


def json_line(value: Any) -> None:
    # Each member is written alone, so that a value at the nesting limit still fits.
    if isinstance(value, dict):
        value = {name: orjson.Fragment(orjson.dumps(member)) for name, member in value.items()}
    line = orjson.dumps(value)
    click.echo(visible(line.decode()) if sys.stdout.isatty() else line)


def table(headings: Sequence[str], rows: Sequence[Sequence[object]], *, err: bool = False) -> None:
    cells = [[visible(str(cell), keep="") for cell in row] for row in (headings, *rows)]
    widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]
    for number, row in enumerate(cells):
        padded = (
            cell + " " * (width - _width(cell)) for cell, width in zip(row, widths, strict=True)
        )
        click.secho("  ".join(padded).rstrip(), err=err, bold=number == 0 or None)


def _width(text: str) -> int:
    return sum(2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in text)


def failure(error: PlugbayError, as_json: bool, prefix: str = "") -> None:
    if as_json:
        parts = {name: visible(getattr(error, name)) for name in ("code", "message", "hint")}
        json_line({"error": parts})
    for note in getattr(error, "__notes__", ()):
        say(note.rstrip(), err=True, dim=True)
    say(prefix + str(error), err=True, fg="red")


def allow_list(items: list[str], as_json: bool) -> None:
    if as_json:
        json_line(items)
    else:
        say("\n".join(items) or "No package is allowed.")
