"""What a worker writes to its descriptors 1 and 2."""

import contextlib
import os

from plugbay.redaction import Redactor, Stream
from plugbay_abi.limits import LOG_BYTES

_HALF = LOG_BYTES // 2


class Logs:
    """Keeps the start and the end of a call's output."""

    def __init__(self, fd: int) -> None:
        os.set_blocking(fd, False)
        self._fd = fd
        self._kept = bytearray()
        self._dropped = 0
        self._redacting: Stream | None = None

    def redact(self, redactor: Redactor) -> None:
        """As they come, since a cut could leave half of a secret."""
        self._redacting = Stream(redactor)

    def drain(self) -> None:
        with contextlib.suppress(BlockingIOError):
            data = os.read(self._fd, LOG_BYTES)
            self._kept += self._redacting.feed(data) if self._redacting else data
        if (excess := len(self._kept) - LOG_BYTES) > 0:
            del self._kept[_HALF : _HALF + excess]
            self._dropped += excess

    def note(self, text: str) -> None:
        self.drain()
        self._kept += f"plugbay: {text}\n".encode()

    def take(self) -> str:
        if self._redacting:
            self._kept += self._redacting.finish()
        if not self._kept:
            return ""
        if self._dropped:
            self._kept[_HALF:_HALF] = f"\n[{self._dropped:,} bytes left out]\n".encode()
        text = self._kept.decode(errors="replace")
        self._kept, self._dropped = bytearray(), 0
        return text
