"""Settling what a dead host left open. A dispatched call never runs again."""

import contextlib

from plugbay import flow
from plugbay.calls import CallError, Request, Status
from plugbay.errors import JournalError
from plugbay.flow.waits import Write
from plugbay.home.home import Home
from plugbay.home.schema import UNCOMMON
from plugbay.journal import rows, spool
from plugbay.journal.rows import Outcome, Row
from plugbay.journal.scopes import Scope, Scopes


def recover(home: Home, scopes: Scopes) -> None:
    for track, database in home.tracks.items():
        writes = [
            spool.removal_if_loose(name)
            for name, owner in database.query("SELECT spool, owner FROM loose_spools")
            if not home.is_alive(owner)
        ]
        sql = f"SELECT {rows.COLUMNS} FROM calls WHERE {UNCOMMON} AND status = 'running'"
        for row in (Row(*values) for values in database.query(sql)):
            # One damaged row must not keep the rest from opening; `verify` reports it.
            with contextlib.suppress(JournalError):
                if is_orphan(home, row):
                    writes.append(flow.run_inline(settlement(scopes[track, row.account], row)))
        if writes:
            database.commit(writes)


def is_orphan(home: Home, row: Row) -> bool:
    return row.status == Status.RUNNING and not home.is_alive(row.owner or 0)


async def settlement(scope: Scope, row: Row) -> Write:
    approved = row.open_receipt(scope).head.get("approved")
    request = row.request(scope)
    return await rows.transition(scope, request, Status.RUNNING, interrupted(request, approved))


def interrupted(request: Request, approved: bool | None) -> Outcome:
    """Store writes commit with a receipt, so only an outside effect can leave a doubt."""
    if request.outside_effects:
        status, hint = Status.UNKNOWN, "Check whether it took effect before you call it again."
    else:
        status, hint = Status.FAILED, "It had no effect. To run it again, use a new call id."
    error = CallError("interrupted", "the host stopped before this call had a receipt", hint)
    return Outcome.of(status, error, approved=approved)
