"""The frames that pass between the host and a worker.

A frame is two little-endian 32-bit lengths, a JSON object (the head) and raw bytes (the body).
The head's `op` says what it is.

    host to worker                            worker to host
    load {tool, entry, loader, derive, server} records + a JSON array
    records + a JSON array                    progress {done, total, message}
    call {tool, documents, step} + arguments  get {key}, keys {prefix}, put {key} + JSON
                                              secret {name}, debug + pdb's output
    value + the answer to a question          document {name, media_type}, then chunk + bytes
                                              end {error, partial, view, logged, retire} + result

    host to fork server                       fork server to host
    run + its secrets                         exit {code, modules, sources, retire}
    preload {modules, sources}                preloaded {refused}

The first frame of either is `ready {abi}`, and `end` closes each `load` and `call`.
An empty `put` or `value` body means "no value".
"""

import os
import struct
import threading
from typing import Any

import orjson

Head = dict[str, Any]
LENGTHS = struct.Struct("<II")
MAX_HEAD_BYTES = 4 * 1024 * 1024

# A sandbox writes this line to the logs, and the host turns it into a hint if the call fails.
NETWORK_REFUSED = "plugbay: a network socket was refused\n"


def frame(head: Head, body: bytes = b"") -> bytes:
    text = orjson.dumps(head)
    return LENGTHS.pack(len(text), len(body)) + text + body


class Channel:
    """The worker's blocking end of the wire. Any of a tool's threads may send."""

    def __init__(self, requests: int, replies: int) -> None:
        self._fd = replies
        self._read = open(requests, "rb", buffering=65536).read  # noqa: SIM115
        self.lock = threading.RLock()

    def send(self, head: Head, body: bytes = b"") -> None:
        data = frame(head, body)
        with self.lock:
            sent = os.write(self._fd, data)
            while sent < len(data):
                sent += os.write(self._fd, memoryview(data)[sent:])

    def receive(self) -> tuple[Head, bytes]:
        lengths = self._read(LENGTHS.size)
        if not lengths:
            raise EOFError
        head_size, body_size = LENGTHS.unpack(lengths)
        return orjson.loads(self._read(head_size)), self._read(body_size)
