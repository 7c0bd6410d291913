"""The two ways for a tool to end on purpose without a result."""

from collections.abc import Iterable

from plugbay_abi.values import encodable


class ToolError(Exception):
    """Fail the call with your own message. Its store writes are dropped."""

    def __init__(self, message: str, *, code: str = "tool_error", hint: str = "") -> None:
        super().__init__(message)
        self.message = message
        self.code = code
        self.hint = hint


class Partial(Exception):
    """End the call as `partial`. What it stored and emitted so far is kept."""

    def __init__(self, message: str, *, done: Iterable[str], undone: Iterable[str]) -> None:
        super().__init__(message)
        self.message = message
        self.done = list(map(encodable, done))
        self.undone = list(map(encodable, undone))
