"""The OS keyring and, for machines without one, a file in the user's config folder."""

import contextlib
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

from plugbay import KeyFile

_SERVICE = "plugbay"
_PATIENCE_S = 3


class Keyring:
    name = "keyring"

    def load(self, key_id: str) -> bytes | None:
        return _ask(lambda ring: bytes.fromhex(ring.get_password(_SERVICE, key_id)))

    def store(self, key_id: str, key: bytes) -> bool:
        def store_and_read_back(ring: Any) -> bytes:
            ring.set_password(_SERVICE, key_id, key.hex())
            return bytes.fromhex(ring.get_password(_SERVICE, key_id))

        return _ask(store_and_read_back) == key

    def path(self, key_id: str) -> None:
        return None


class ConfigFolder:
    name = "config folder"

    def load(self, key_id: str) -> bytes | None:
        return KeyFile(self.path(key_id)).load(key_id)

    def store(self, key_id: str, key: bytes) -> bool:
        return KeyFile(self.path(key_id)).store(key_id, key)

    def path(self, key_id: str) -> Path:
        import platformdirs

        return platformdirs.user_config_path("plugbay") / "keys" / f"{key_id}.key"


def _ask(question: Callable[[Any], bytes]) -> bytes | None:
    """A locked keyring waits for a person who may not be there, so it gets a thread and a limit."""
    answers: list[bytes] = []

    def ask() -> None:
        # Each back end fails in its own way, and every failure means "not here".
        with contextlib.suppress(Exception):
            import keyring

            answers.append(question(keyring))

    thread = threading.Thread(target=ask, daemon=True)
    thread.start()
    thread.join(_PATIENCE_S)
    return answers[0] if answers else None
