"""Copying, ahead of time, the pages of the server's memory that a run will write to.

Python writes a reference count into nearly every object that it uses, so most of a short run's time
goes on faults that copy one shared page each. A waiting fork can make those copies first.
"""

import ctypes
import mmap
import os
import re

_POPULATE_WRITE = 23  # Linux 5.14. On an older kernel the call fails, and costs only speed.
_MOST_PAGES = 4096
_MAPPING = re.compile(rb"^(\w+)-(\w+) rw-p", re.M)
# The top byte of a page's entry: it is present (0x80), and mapped by this process alone (0x01).
_EXCLUSIVE = re.compile(rb"\x81+")
_ENTRY_BYTES = 8
_LARGEST_MAPPING = 1 << 30

_madvise = ctypes.CDLL(None).madvise
_madvise.argtypes = ctypes.c_size_t, ctypes.c_size_t, ctypes.c_int


class HotPages:
    wanted = False  # Whether the next run is to be measured.

    def __init__(self) -> None:
        """Before confinement, which hides /proc."""
        self._maps = open("/proc/self/maps", "rb", buffering=0)  # noqa: SIM115
        self._pagemap = os.open("/proc/self/pagemap", os.O_RDONLY) if _has_pagemap() else None
        self._spans: list[tuple[int, int]] = []

    def measure(self) -> None:
        """While the server's only fork is a finished run: what it copied is no longer shared."""
        self.wanted, self._spans, left = False, [], _MOST_PAGES
        self._maps.seek(0)
        for mapping in _MAPPING.finditer(self._maps.readall()):
            start, stop = (int(address, 16) for address in mapping.groups())
            if self._pagemap is None or stop - start > _LARGEST_MAPPING:
                continue
            at, size = (n // mmap.PAGESIZE * _ENTRY_BYTES for n in (start, stop - start))
            flags = os.pread(self._pagemap, size, at)[_ENTRY_BYTES - 1 :: _ENTRY_BYTES]
            for pages in _EXCLUSIVE.finditer(flags):
                if (count := len(pages[0])) <= left:
                    left -= count
                    self._spans.append(
                        (start + pages.start() * mmap.PAGESIZE, count * mmap.PAGESIZE)
                    )

    def copy(self) -> None:
        for start, size in self._spans:
            _madvise(start, size, _POPULATE_WRITE)


def _has_pagemap() -> bool:
    return os.access("/proc/self/pagemap", os.R_OK)
