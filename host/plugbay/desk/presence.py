"""What the person and the caller are told while a run goes on."""

import math

from plugbay.calls import Control, Request
from plugbay.desk.space import Space
from plugbay.desk.windows import Message

TTL_MS = 8000  # A page puts out the halo of a run that it has not heard from for so long.

_SHORTEST_GAP_S, _HEARTBEAT_S = 0.2, 3.0


class Presence:
    def __init__(
        self, space: Space, resource_id: str, request: Request, control: Control, total: int
    ) -> None:
        self._space = space
        self._id = resource_id
        self._control = control
        self._total = total
        self._run = {"run": request.id, "track": request.track, "total": total, "ttl_ms": TTL_MS}
        self._shown: Message = {}
        self._reported: tuple[float, str] | None = None
        self._shown_at = self._reported_at = -math.inf

    def update(self, status: str, step: int, label: str, part: float = 0, **more: object) -> None:
        """The strip shows a new status at once. All else is held to five times a second.

        `part` is how much of the step in hand is done.
        """
        now, state = self._space.clock.monotonic(), {"status": status, "step": step, "label": label}
        gap = _HEARTBEAT_S if state | more == self._shown else _SHORTEST_GAP_S
        if status != self._shown.get("status") or now - self._shown_at >= gap:
            self._shown, self._shown_at = {**state, **more}, now
            self._space.show(self._id, self._run | self._shown)
        told = f"Paused for the person: {label}" if status.startswith("paused") else label
        report = round(step + part, 2), told
        if report != self._reported and now - self._reported_at >= _SHORTEST_GAP_S:
            self._reported, self._reported_at = report, now
            self._control.progress(report[0], self._total, told)

    def end(self, status: str, step: int, label: str, revertible: bool) -> None:
        state = {"status": status, "step": step, "label": label, "revertible": revertible}
        self._space.show(self._id, self._run | state)
