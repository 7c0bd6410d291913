"""The provider that gives a host its apps, and the pages that show them."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from plugbay.calls import Receipt
from plugbay.errors import PlugbayError


class Page:
    """One open browser tab."""

    def __init__(self, send: Callable[[dict[str, Any]], None]) -> None:
        self._send = send

    def receive(self, message: dict[str, Any]) -> None:
        if isinstance(message, dict) and message.get("type") == "hello":
            self._send({"type": "desk", "apps": []})

    def close(self) -> None:
        self._send = lambda message: None


class Desk:
    def connect(self, send: Callable[[dict[str, Any]], None]) -> Page:
        return Page(send)

    def assets(self) -> dict[str, Path]:
        return {}

    def can_revert(self, receipt: Receipt) -> bool:
        return False

    def revert(
        self,
        call_id: str,
        *,
        track: str = "local",
        account: str = "default",
        conversation: str | None = None,
    ) -> None:
        """Undo all that a call changed, or raise `PlugbayError` and change nothing."""
        raise PlugbayError("invalid_option", f"the call {call_id!r} changed no app")

    def close(self) -> None:
        pass
