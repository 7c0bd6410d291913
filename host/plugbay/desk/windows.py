"""A window, and what each open page knows about it."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Protocol

import orjson

Message = dict[str, Any]

MESSAGE_BYTES = 8000


class Clock(Protocol):
    def monotonic(self) -> float: ...

    def sleep(self, seconds: float, /) -> None: ...


@dataclass
class Window:
    """It shows one resource, and has that resource's id."""

    id: str
    app: str
    minimised: bool = False
    unseen: bool = False  # The model changed it while it was minimised.
    last_input: float = -math.inf
    presence: Message | None = None


@dataclass
class Lease:
    """A run's hold on a resource, through which the person's buttons reach it."""

    paused: bool = False
    stopped: bool = False
    instant: bool = False  # The page cannot keep up with the animation.
    animating: bool = False


@dataclass(eq=False)
class Viewer:
    """One browser tab. After it is gone, its unsaved edits still count for a while."""

    deliver: Callable[[Message], None]
    id: str = ""
    visible: bool = True
    reduced_motion: bool = False
    dirty: set[str] = field(default_factory=set)
    hot: dict[str, set[str]] = field(default_factory=dict)  # What has the keyboard, by window.
    typing: str | None = None  # The window with the keyboard in a field that holds text.
    gone_at: float | None = None

    def send(self, message: Message) -> None:
        """A long message goes in parts, so that none holds up the page's other messages."""
        if self.gone_at is not None:
            return
        if len(encoded := orjson.dumps(message)) < MESSAGE_BYTES:
            self.deliver(message)
            return
        text, at = encoded.decode(), 0
        while at < len(text):
            size = MESSAGE_BYTES * 3 // 4
            while len(orjson.dumps(text[at : at + size])) > MESSAGE_BYTES - 100:
                size //= 2
            part, at = text[at : at + size], at + size
            self.deliver({"type": "part", "text": part, "last": at >= len(text)})
