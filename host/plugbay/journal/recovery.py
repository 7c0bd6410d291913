"""Settling what a dead host left open. A dispatched call never runs again."""

import contextlib

from plugbay import flow
from plugbay.calls import CallError, Request, Status
from plugbay.errors import JournalError
from plugbay.home.home import Home
from plugbay.home.schema import UNCOMMON
from plugbay.journal import rows, spool
from plugbay.journal.rows import Outcome, Row
from plugbay.journal.scopes import Scope, Scopes
from plugbay_abi import folders


def recover(home: Home, scopes: Scopes) -> None:
    for track, database in home.tracks.items():
        sql = f"SELECT {rows.COLUMNS} FROM calls WHERE {UNCOMMON} AND status = 'running'"
        for row in (Row(*values) for values in database.query(sql)):
            # Neither a damaged row nor a full disk may keep the rest from being read.
            with contextlib.suppress(JournalError):
                if is_orphan(home, row):
                    flow.run_inline(settle(scopes[track, row.account], row))


def clear_after_dead_hosts(home: Home) -> bool:
    """Remove their workspaces and unfinished spools. Returns whether there were any."""
    dead = home.dead_owners(home.scratch.parent)
    for owner in dead:
        spool.remove_leftovers(home, owner)
        with contextlib.suppress(OSError):  # Others may be removing it too.
            folders.remove(home.scratch.parent / str(owner))
    return bool(dead)


def is_orphan(home: Home, row: Row) -> bool:
    return row.status == Status.RUNNING and not home.is_alive(row.owner or 0)


async def settle(scope: Scope, row: Row) -> None:
    request = row.request(scope)
    await rows.advance(scope, request, row, interrupted(request).after(row.open_receipt(scope)))


def interrupted(request: Request) -> Outcome:
    """Store writes commit with a receipt, so only an outside effect can leave a doubt."""
    if request.outside_effects:
        status, hint = Status.UNKNOWN, "Check whether it took effect before you call it again."
    else:
        status, hint = Status.FAILED, "It had no effect. To run it again, use a new call id."
    error = CallError("interrupted", "the host stopped before this call had a receipt", hint)
    return Outcome.of(status, error)
