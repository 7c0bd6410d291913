"""Stop, cancellation and the login epoch, as counters that every host on a home can see."""

from collections.abc import Callable

from plugbay.calls import Ended, Request, Status
from plugbay.home.home import Home

_RAISE = "INSERT INTO fences VALUES (?, 1) ON CONFLICT DO UPDATE SET generation = generation + 1"


class Fences:
    def __init__(self, home: Home, on_change: Callable[[], None]) -> None:
        self._on_change = on_change
        self._spread = b""
        self.bell = home.locks.bell
        self._home = home
        self._sealer = home.sealer("fences")
        self._known: tuple[bytes, dict[tuple[str, str, str | None], tuple[int, int]]] = b"", {}

    def current(self, track: str, account: str, conversation: str | None) -> tuple[int, int]:
        """The account's epoch, and how often this conversation has been stopped."""
        rung, known = self._known
        if rung != self.bell[:] or len(known) > 10_000:
            rung, known = self._known = self.bell[:], {}
        key = track, account, conversation
        if key not in known:
            stops = self._read("stop", track, account)
            if conversation:
                stops += self._read("stop", track, account, conversation)
            known[key] = self._read("epoch", account), stops
        return known[key]

    def crossed(self, request: Request, *, running: bool) -> Ended | None:
        """Why the call must not go on. A new epoch lets a running call finish and be recorded."""
        epoch, stops = self.current(request.track, request.account, request.conversation)
        if stops != request.stops:
            return stopped()
        if epoch != request.epoch and not running:
            return cancelled("stale_epoch", "the account signed in or out after this call was made")
        return cancelled() if self._read("cancel", request.key) else None

    def spread(self, rung: bytes) -> None:
        if rung != self._spread:
            self._spread = rung
            self._on_change()

    def new_epoch(self, account: str) -> int:
        self._raise("epoch", account)
        return self._read("epoch", account)

    def stop(self, track: str, account: str, conversation: str | None) -> None:
        self._raise("stop", track, account, *filter(None, [conversation]))

    def cancel(self, key: str) -> None:
        self._raise("cancel", key)

    def _read(self, *name: str) -> int:
        sql = "SELECT generation FROM fences WHERE name = ?"
        found = self._home.catalog.query(sql, self._sealer.digest("\n".join(name)))
        return int(found[0][0]) if found else 0

    def _raise(self, *name: str) -> None:
        self._home.catalog.commit([[(_RAISE, (self._sealer.digest("\n".join(name)),))]])
        self._home.locks.ring()


def cancelled(code: str = "cancelled", message: str = "the call was cancelled") -> Ended:
    return Ended(code, message, status=Status.CANCELLED)


def stopped() -> Ended:
    return cancelled("stopped", "the call was stopped")
