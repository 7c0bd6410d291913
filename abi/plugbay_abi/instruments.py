"""For authors: which lines of the package ran, and stepping through a tool."""

import io
import os
import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

import orjson

from plugbay_abi.errors import ToolError
from plugbay_abi.wire import Channel


class Lines:
    def __init__(self, root: str, folder: str) -> None:
        import threading

        self._root = root + "/"
        self._folder = folder
        self._seen: dict[str, set[int]] = {}
        threading.settrace(self._enter)
        sys.settrace(self._enter)

    def save(self) -> None:
        """Append what has run since the last time, as one line of JSON."""
        seen, self._seen = self._seen, {}
        if seen:
            lines = {name.removeprefix(self._root): [*numbers] for name, numbers in seen.items()}
            with open(f"{self._folder}/{os.getpid()}.jsonl", "ab") as file:
                file.write(orjson.dumps(lines) + b"\n")

    def _enter(self, frame: FrameType, event: str, argument: Any) -> Any:
        return self._note if frame.f_code.co_filename.startswith(self._root) else None

    def _note(self, frame: FrameType, event: str, argument: Any) -> Any:
        if event == "line":
            self._seen.setdefault(frame.f_code.co_filename, set()).add(frame.f_lineno)
        return self._note


class _Console(io.StringIO):
    """What pdb writes is sent with its next prompt, and the host answers with a line."""

    def __init__(self, channel: Channel) -> None:
        super().__init__()
        self._channel = channel

    def readline(self, size: int | None = -1) -> str:  # type: ignore[override]
        lines = self.getvalue().splitlines(keepends=True)
        text = "".join(line for line in lines if not line.startswith("Deleted breakpoint"))
        shown = text.encode(errors="backslashreplace")
        self.seek(0)
        self.truncate()
        with self._channel.lock:
            self._channel.send({"op": "debug"}, shown)
            return self._channel.receive()[1].decode() + "\n"


def debugged(function: Callable[..., Any], channel: Channel) -> Callable[..., Any]:
    """It stops at its first line, and at each `breakpoint()`."""
    import bdb
    import inspect
    import pdb

    console = _Console(channel)
    debugger = pdb.Pdb(stdin=console, stdout=console, nosigint=True, readrc=False)
    sys.breakpointhook = lambda *_, **__: debugger.set_trace(sys._getframe(1))

    def run(**arguments: Any) -> Any:
        code = inspect.unwrap(function).__code__
        first = next((n for *_, n in code.co_lines() if n and n > code.co_firstlineno), 0)
        debugger.reset()
        debugger.set_break(code.co_filename, first or code.co_firstlineno, temporary=True)
        debugger.botframe = sys._getframe()
        debugger.set_continue()
        sys.settrace(debugger.trace_dispatch)
        try:
            return function(**arguments)
        except bdb.BdbQuit:
            raise ToolError("you quit the debugger") from None

    return run
