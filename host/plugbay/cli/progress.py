"""Showing that long work is going on. Quick work shows nothing."""

import sys
import threading
from typing import Self

from plugbay.cli import output

_QUIET_S = 0.3
_PLAIN_INTERVAL_S = 2


class Activity:
    """A bar on a terminal, and elsewhere a plain line every two seconds when there is news."""

    def __init__(self, text: str) -> None:
        self._state: tuple[str, float, float | None] = text, 0, None
        self._ended = threading.Event()

    def update(self, text: str, done: float = 0, total: float | None = None) -> None:
        self._state = output.visible(text, keep=""), done, total

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def start(self) -> None:
        self._ended.clear()
        self._thread = threading.Thread(target=self._bar if sys.stderr.isatty() else self._lines)
        self._thread.start()

    def stop(self) -> None:
        self._ended.set()
        self._thread.join()

    def _bar(self) -> None:
        if self._ended.wait(_QUIET_S):
            return
        from rich import console, progress

        columns = (
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.TaskProgressColumn(),
            progress.TimeElapsedColumn(),
        )
        screen = console.Console(stderr=True)
        with progress.Progress(
            *columns, console=screen, transient=True, redirect_stdout=False
        ) as bar:
            task = bar.add_task("", total=None)
            while not self._ended.is_set():
                text, done, total = self._state
                bar.update(task, description=text, completed=done, total=total)
                self._ended.wait(0.1)

    def _lines(self) -> None:
        shown = None
        while not self._ended.wait(_PLAIN_INTERVAL_S):
            if shown != (state := self._state):
                text, done, total = shown = state
                output.say(f"{text} ({done / total:.0%})" if total else text, err=True)
