"""Options that name a moment."""

import re
import sys
from datetime import UTC, datetime, timedelta

import click

from plugbay.cli.shared import Exit, can_ask, together

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
_HELP = "A date, a time, or an age such as 30d or 12h."


def _moment(text: str) -> datetime:
    try:
        if age := re.fullmatch(r"(\d+)([smhdw])", text):
            return datetime.now(UTC) - timedelta(**{_UNITS[age[2]]: int(age[1])})
        return datetime.fromisoformat(text).astimezone()
    except (ValueError, OverflowError):
        message = f"{text!r} is neither a date such as 2026-11-30 nor an age such as 30d"
        raise ValueError(message) from None


since_option = click.option("--since", type=_moment, metavar="WHEN", help=_HELP)
before_options = together(
    click.option("--before", type=_moment, required=True, metavar="WHEN", help=_HELP),
    click.option("--yes", "-y", is_flag=True, help="Do not ask first."),
)


def confirm_pruning(whose: str, before: datetime, yes: bool) -> None:
    when = f"{before.astimezone():%Y-%m-%d %H:%M}"
    question = f"Erase the calls and conversations of {whose} before {when}?"
    if not yes and not can_ask():
        raise click.UsageError(f"{question} Pass --yes to confirm.")
    if not yes and not click.confirm(question, err=True):
        sys.exit(Exit.CANCELLED)
