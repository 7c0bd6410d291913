"""All that a run needs of the place where its conversation lives."""

from collections.abc import Callable, Mapping
from typing import Any, Protocol

from plugbay.calls import Progress, Receipt
from plugbay.loop.orders import Order
from plugbay.models import Model, Prompt, Reply

OnProgress = Callable[[Progress], None] | None
Doubts = Mapping[str, set[str]]  # Digests of calls whose outcome is unknown, by package digest.


class Track(Protocol):
    """`start` and `wait` may raise anything to suspend the run. A new `Run` then goes on."""

    fence: Any  # What the run goes on under, after it has waited for a person.

    def watch(self) -> None:
        """Raises `Ended` if the run must end. It is called very often."""

    def ask(self, model: Model, prompt: Prompt, on_text: Callable[[str], None]) -> Reply: ...

    def start(self, call_id: str, order: Order, doubts: Doubts, on_progress: OnProgress) -> Receipt:
        """Raises `PlugbayError` for an order that cannot become a call."""

    def receipt(self, call_id: str) -> Receipt | None:
        """Of one of this conversation's calls."""

    def wait(self) -> None:
        """For a running call to move on."""

    def cancel(self, call_id: str) -> None: ...

    def skill(self, ref: str) -> tuple[str, str]:
        """Its package's name, and a name that means only this skill."""
