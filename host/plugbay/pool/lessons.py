"""What each script is known to import, and getting that into a fork server.

Importing a library can change how others behave. So a fork server holds one set of libraries, and
serves only the scripts that import exactly those.
"""

import sys
from dataclasses import dataclass, field

from plugbay.calls import Ended, Status
from plugbay.pool import frames, loading
from plugbay.pool.worker import Watch, Worker
from plugbay_abi import limits
from plugbay_abi.wire import frame

_KEPT = 10_000


@dataclass(frozen=True)
class Lesson:
    modules: tuple[str, ...] = ()  # in the order of their import
    sources: tuple[str, ...] = ()
    refused: str = ""  # A module that could not be preloaded, so that none after it may be.
    libraries: str = field(init=False)

    def __post_init__(self) -> None:
        tops = {name.partition(".")[0] for name in self.modules} - sys.stdlib_module_names
        object.__setattr__(self, "libraries", " ".join(sorted(tops)))

    def is_empty(self) -> bool:
        return not self.modules and not self.sources


_NOTHING = Lesson()


class Lessons:
    """A key names one script in one scope."""

    def __init__(self) -> None:
        self._known: dict[object, Lesson] = {}

    def of(self, key: object) -> Lesson:
        return self._known.get(key, _NOTHING)

    def learn(self, key: object, was: Lesson, modules: list[str], sources: list[str]) -> Lesson:
        """What `was` becomes after a run that loaded more."""
        lesson = Lesson(_joined(was.modules, modules), _joined(was.sources, sources))
        if lesson == was or self.of(key).refused:
            return was
        if len(self._known) >= _KEPT:
            self._known.clear()
        self._known[key] = lesson
        return lesson

    async def teach(self, worker: Worker, key: object, lesson: Lesson, watch: Watch) -> None:
        """The server works on it in the background, until `settle`."""
        order = {"op": "preload", "modules": lesson.modules, "sources": lesson.sources}
        await worker.send(frame(order), watch)
        worker.taught[key] = lesson
        worker.preloading, worker.reusable = key, True

    async def settle(self, worker: Worker, watch: Watch) -> bool:
        """Wait for the preload. False if it spoilt the server."""
        key, worker.preloading, worker.reusable = worker.preloading, None, False
        lesson: Lesson = worker.taught[key]
        try:
            op, head, _ = await worker.receive(loading.with_allowance(watch, worker.shelved))
            if op != "preloaded":
                raise frames.protocol_error(f"an unasked-for {op} frame")
        except Ended as ended:
            if ended.status is Status.CANCELLED:
                raise
            self._known[key] = Lesson(refused="a library")
            return False
        if (refused := head["refused"]) is None:
            worker.logs.drain()
            worker.logs.take()
            worker.reusable = True
            return True
        sound = lesson.modules.index(refused) if refused in lesson.modules else 0
        sources = lesson.sources if sound else ()
        self._known[key] = Lesson(lesson.modules[:sound], sources, refused or "a library")
        return False


def _joined(old: tuple[str, ...], new: list[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys((*old, *new)))[: limits.PRELOADS]
