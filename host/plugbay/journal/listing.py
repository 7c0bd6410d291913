"""Finding calls, as quickly under a filter that few of them meet as under none."""

import heapq
import itertools
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from plugbay.calls import Status
from plugbay.errors import PlugbayError
from plugbay.flow import Write
from plugbay.home.database import Database
from plugbay.home.home import Home
from plugbay.home.schema import BLOCK, PACKAGE, UNCOMMON, contents
from plugbay.journal.rows import COLUMNS, PRUNED, Row

_PAGE = 64
_CURSOR = re.compile(r"[a-z]+:[0-9]{1,18}(,[a-z]+:[0-9]{1,18})?")


class Filter(NamedTuple):
    """None means any."""

    account: str | None = None
    package: str | None = None
    status: str | None = None

    def check(self) -> None:
        if self.status is not None and self.status not in (*Status, PRUNED):
            message = f"there is no status {self.status!r}"
            raise PlugbayError("invalid_option", message, f"Use {', '.join(Status)} or pruned.")

    def of_calls(self) -> str:
        """SQL, with this filter's fields as named parameters."""
        is_indexed = self.status not in (Status.COMPLETED, PRUNED)
        status = f"{UNCOMMON} AND status = :status" if is_indexed else "status = :status"
        return self._terms(f"{PACKAGE} = :package", status)

    def of_blocks(self) -> str:
        return self._terms("package = :package", f"is_pruned = (:status = '{PRUNED}')")

    def _terms(self, package: str, status: str) -> str:
        terms = zip(self, ("account = :account", package, status), strict=True)
        return " AND ".join(term for value, term in terms if value is not None) or "1"


def end(database: Database) -> int:
    """The `seq` that the next call will have."""
    return int(database.query("SELECT coalesce(max(seq), 0) + 1 FROM calls")[0][0])


def places(home: Home, tracks: Iterable[str], before: str | None) -> dict[str, int]:
    """Where to read back from on each track: from a `cursor`, or else from its end."""
    found = {track: end(home.tracks[track]) for track in tracks}
    if before is None:
        return found
    if not isinstance(before, str) or not _CURSOR.fullmatch(before):
        raise PlugbayError("invalid_option", f"before must be a call's cursor, not {before!r:.60}")
    given = dict(each.split(":") for each in before.split(","))
    return {track: int(given.get(track, seq)) for track, seq in found.items()}


def cursor(places: Mapping[str, int]) -> str:
    return ",".join(f"{track}:{seq}" for track, seq in places.items())


def newest(home: Home, wanted: Filter, before: Mapping[str, int]) -> Iterator[tuple[str, Row]]:
    """Each row with its track. `before` names the tracks, and the `seq` to read back from."""
    scans = (
        zip(itertools.repeat(track), _backwards(home.tracks[track], wanted, seq))
        for track, seq in before.items()
    )
    return heapq.merge(*scans, key=lambda found: found[1].at, reverse=True)


def remapping(block: int) -> Write:
    """For after a prune. It does nothing to the block that is still being filled."""
    return [
        ("DELETE FROM blocks WHERE block = ?", (block,)),
        (f"INSERT INTO blocks {contents('?1', '?1')}", (block,)),
    ]


def is_mapped(database: Database) -> bool:
    """Whether a listing can find every call."""
    full = contents("0", f"(SELECT max(seq) FROM calls) / {BLOCK} - 1")
    return not database.query(f"{full} EXCEPT SELECT * FROM blocks LIMIT 1")


def _backwards(database: Database, wanted: Filter, before: int) -> Iterator[Row]:
    """A page at a time, so that a slow reader never holds up a checkpoint."""
    within = f"""FROM calls WHERE {wanted.of_calls()}
        AND seq >= {{0}} * {BLOCK} AND seq < min(({{0}} + 1) * {BLOCK}, :before)"""
    find = f"""WITH RECURSIVE earlier (number) AS (
            SELECT (:before - 1) / {BLOCK} UNION ALL SELECT number - 1 FROM earlier WHERE number > 0
        ) SELECT number FROM earlier WHERE CASE
            WHEN number = :unmapped
                OR EXISTS (SELECT 1 FROM blocks WHERE block = number AND {wanted.of_blocks()})
            THEN EXISTS (SELECT 1 {within.format("number")})
        END LIMIT 1"""
    read = f"SELECT {COLUMNS} {within.format(':block')} ORDER BY seq DESC LIMIT {_PAGE}"
    last = end(database) - 1
    given: dict[str, Any] = wanted._asdict() | {"unmapped": last // BLOCK}
    given["before"] = min(before, last + 1)
    while found := database.query(find, **given):
        given["block"] = found[0][0]
        for row in itertools.starmap(Row, database.query(read, **given)):
            given["before"] = row.seq
            yield row
