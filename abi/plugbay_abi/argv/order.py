"""What the host tells the process of one run.

It is a file that holds a length, the order as JSON and then the script's stdin. The fork server
has the kernel copy it into the run's descriptor 0, so none of it enters the server's memory, which
every later run inherits. Before it come the package's secrets, which must not touch the disk.
"""

import os
import struct
from typing import Any, NamedTuple

import orjson

FILE_NAME = "order"

_LENGTH = struct.Struct("<I")


class Order(NamedTuple):
    command: list[str]  # As on a command line. Python's is ["python", PATH or "-m", ...].
    path: list[str]  # Where Python looks for modules first.
    own_modules: list[str]  # The script's own top-level names, which nothing loaded may hide.
    stdin: str  # "pipe", "empty" or "unreadable"
    line_buffered: bool


def read_order(fd: int) -> tuple[dict[str, str], Order]:
    """Reads no further, since the rest belongs to the script."""
    secrets = _read_part(fd)
    return secrets, Order(*_read_part(fd))


def part(value: object) -> bytes:
    text = orjson.dumps(value)
    return _LENGTH.pack(len(text)) + text


def _read_part(fd: int) -> Any:
    (length,) = _LENGTH.unpack(_read(fd, _LENGTH.size))
    return orjson.loads(_read(fd, length))


def _read(fd: int, size: int) -> bytes:
    data = b""
    while len(data) < size:
        if not (piece := os.read(fd, size - len(data))):
            raise EOFError
        data += piece
    return data
