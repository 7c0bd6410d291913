"""What a worker writes to its descriptors 1 and 2."""

import contextlib
import os

from plugbay_abi.limits import LOG_BYTES

_HALF = LOG_BYTES // 2


class Logs:
    """Keeps the start and the end of a call's output."""

    def __init__(self, fd: int) -> None:
        os.set_blocking(fd, False)
        self._fd = fd
        self._kept = bytearray()
        self._dropped = 0

    def drain(self) -> None:
        with contextlib.suppress(BlockingIOError):
            self._kept += os.read(self._fd, LOG_BYTES)
        if (excess := len(self._kept) - LOG_BYTES) > 0:
            del self._kept[_HALF : _HALF + excess]
            self._dropped += excess

    def take(self) -> str:
        if not self._kept:
            return ""
        if self._dropped:
            self._kept[_HALF:_HALF] = f"\n[{self._dropped:,} bytes left out]\n".encode()
        text = self._kept.decode(errors="replace")
        self._kept, self._dropped = bytearray(), 0
        return text
