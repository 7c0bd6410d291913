"""The journal, a page at a time."""

import itertools
from typing import Any

from plugbay import Host
from plugbay.bridge.methods import to_json
from plugbay.home.home import TRACKS
from plugbay.journal import journal, listing, recovery
from plugbay.journal.rows import Row
from plugbay.journal.scopes import Scope

_ERROR_CHARS = 300


def page(
    host: Host,
    track: str | None = None,
    package: str | None = None,
    status: str | None = None,
    before: str | None = None,
    limit: int = 50,
) -> dict[str, Any]:
    """The newest `calls` and, unless they are the last, what to give as `before` for more."""
    core = host._core
    scopes = {name: core.scope(name, "default") for name in ([track] if track else TRACKS)}
    recovery.recover(core.home, core.scopes)
    places = listing.places(core.home, scopes, before)
    found = listing.newest(core.home, listing.Filter("default", package, status), places)
    shown = list(itertools.islice(found, int(limit)))
    reached = places | {name: row.seq for name, row in shown}
    older = listing.cursor(reached) if next(found, None) else None
    return {"calls": [_line(scopes[name], row) for name, row in shown], "older": older}


def _line(scope: Scope, row: Row) -> dict[str, Any]:
    summary = journal.summarise(scope, row)
    head = row.open_receipt(scope).head if summary.status == "completed" else {}
    error = summary.error and str(summary.error)[:_ERROR_CHARS]
    return dict(to_json(summary), seq=row.seq, error=error, exit_code=head.get("exit_code"))
