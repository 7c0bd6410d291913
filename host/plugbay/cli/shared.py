"""What the commands have in common."""

import enum
import sys
from typing import Any

import click

from plugbay import HomeError, Host
from plugbay.home.location import locate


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


TRACK = click.Choice(["local", "cloud"])

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON for programs.")
account_option = click.option("--account", default="default", help="The person or tenant.")
track_option = click.option("--track", type=TRACK, default="local", show_default=True)


def open_host(**options: Any) -> Host:
    """A host on the chosen home, closed when the command ends."""
    context = click.get_current_context()
    return context.with_resource(Host(context.obj, **options))


def open_existing_host(**options: Any) -> Host:
    """For commands where a new, empty home at a mistyped path would pass for success."""
    if not (home := locate(click.get_current_context().obj)).joinpath("home.db").exists():
        raise HomeError(
            "home_unusable", f"there is no home at {home}", "Check --home and PLUGBAY_HOME."
        )
    return open_host(**options)


def can_ask() -> bool:
    return sys.stdin.isatty() and sys.stderr.isatty()
