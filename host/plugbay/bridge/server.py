"""Serving the methods as JSON-RPC 2.0, one message to a line.

The thread that reads a request also answers it, and another takes over the reading. So a lone call
is handed to nobody, and a `cancel` is still read while it runs.
"""

import os
import threading
from functools import partial
from typing import IO, Any

from plugbay import PlugbayError
from plugbay.bridge import messages
from plugbay.bridge.messages import Emit
from plugbay.bridge.methods import Methods
from plugbay_abi.limits import MIB

_LINE_BYTES = 512 * MIB
_MOST_IN_FLIGHT = 512
_ALWAYS_SERVED = ("cancel", "stop", "new_epoch")


class Server:
    def __init__(self, methods: Methods, requests: IO[bytes], replies: int) -> None:
        self._methods = methods
        self._requests = requests
        self._replies = replies
        self._reading = threading.Lock()
        self._writing = threading.Lock()
        self._threads: list[threading.Thread] = []
        self._idle: list[None] = []  # One entry for each thread that waits to read.
        self._ended = threading.Event()
        self._initialized = False

    def serve(self) -> None:
        """Until the end of input, which cancels what is in flight."""
        self._add_thread()
        self._ended.wait()
        self._methods.close()
        for thread in self._threads:
            thread.join(1)

    def _add_thread(self) -> None:
        self._idle.append(None)
        self._threads.append(thread := threading.Thread(target=self._work, daemon=True))
        thread.start()

    def _work(self) -> None:
        while True:
            with self._reading:
                if self._ended.is_set() or not (line := self._requests.readline(_LINE_BYTES)):
                    return self._ended.set()
                if len(line) == _LINE_BYTES:
                    while (line := self._requests.readline(MIB)) and not line.endswith(b"\n"):
                        pass
                    error = PlugbayError("too_large", "a message is at most 512 MiB")
                    self._send(messages.failure(None, error))
                    continue
                is_full = len(self._idle) == 1 and len(self._threads) > _MOST_IN_FLIGHT
                if is_full or not self._initialized:  # So that nothing overtakes the handshake.
                    self._handle(line, is_full)
                    continue
                self._idle.pop()
                if not self._idle:
                    self._add_thread()
            self._handle(line, False)
            self._idle.append(None)

    def _handle(self, line: bytes, is_full: bool) -> None:
        if not line.isspace():
            messages.respond(line, partial(self._result, is_full), self._send)

    def _result(self, is_full: bool, method: str, params: dict[str, Any], emit: Emit) -> Any:
        if not self._initialized and method != "initialize":
            hint = 'Send {"method": "initialize", "params": {"protocol": 1}} first.'
            raise PlugbayError("not_initialized", "the handshake has not been made", hint)
        if is_full and method not in _ALWAYS_SERVED:
            raise PlugbayError("too_many", f"{_MOST_IN_FLIGHT} requests are already in flight")
        result = self._methods.request(method, params, emit)
        self._initialized = True
        return result

    def _send(self, message: dict[str, Any]) -> None:
        rest = memoryview(messages.as_line(message))
        try:
            with self._writing:
                while rest:
                    rest = rest[os.write(self._replies, rest) :]
        except OSError:
            self._ended.set()
