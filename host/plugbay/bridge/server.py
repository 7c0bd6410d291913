"""Serving the methods as JSON-RPC 2.0, one message to a line.

The thread that reads a request also answers it, and another takes over the reading. So a lone call
is handed to nobody, and a `cancel` is still read while it runs.
"""

import contextlib
import json
import logging
import os
import threading
from typing import IO, Any

import orjson

from plugbay import PlugbayError
from plugbay.bridge.methods import Methods
from plugbay_abi import values
from plugbay_abi.limits import MIB

_LINE_BYTES = 512 * MIB
_MOST_IN_FLIGHT = 512
_ALWAYS_SERVED = ("cancel", "stop", "new_epoch")
_CODES = {
    "parse_error": -32700,
    "invalid_request": -32600,
    "unknown_method": -32601,
    "invalid_params": -32602,
    "internal_error": -32603,
}
_HOST_ERROR = -32000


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
                    self._fail(None, PlugbayError("too_large", "a message is at most 512 MiB"))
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
        if line.isspace():
            return
        number, wants_reply = None, True
        try:
            message = _parse(line)
            number, wants_reply = message.get("id"), "id" in message
            result = self._result(message["method"], message.get("params", {}), number, is_full)
            if wants_reply:
                self._send({"id": number, "result": result})
        except PlugbayError as error:
            if wants_reply:
                self._fail(_id_of(line) if number is None else number, error)
        except Exception as error:
            logging.getLogger("plugbay").exception("a request to the bridge failed")
            if wants_reply:
                message_text = f"{type(error).__name__}: {error}"
                self._fail(number, PlugbayError("internal_error", message_text))

    def _result(self, method: str, params: dict[str, Any], number: Any, is_full: bool) -> Any:
        if not self._initialized and method != "initialize":
            hint = 'Send {"method": "initialize", "params": {"protocol": 1}} first.'
            raise PlugbayError("not_initialized", "the handshake has not been made", hint)
        if is_full and method not in _ALWAYS_SERVED:
            raise PlugbayError("too_many", f"{_MOST_IN_FLIGHT} requests are already in flight")

        def emit(event: str, fields: dict[str, Any]) -> None:
            self._send({"method": event, "params": {"request": number, **fields}})

        result = self._methods.request(method, params, emit)
        self._initialized = True
        return result

    def _fail(self, number: Any, error: PlugbayError) -> None:
        data = {
            part: values.encodable(getattr(error, part)) for part in ("code", "message", "hint")
        }
        shown = {"code": _CODES.get(error.code, _HOST_ERROR), "message": values.encodable(error)}
        self._send({"id": number, "error": shown | {"data": data}})

    def _send(self, message: dict[str, Any]) -> None:
        rest = memoryview(_line({"jsonrpc": "2.0", **message}))
        try:
            with self._writing:
                while rest:
                    rest = rest[os.write(self._replies, rest) :]
        except OSError:
            self._ended.set()


def _line(message: dict[str, Any]) -> bytes:
    try:
        return orjson.dumps(message, option=orjson.OPT_APPEND_NEWLINE)
    except orjson.JSONEncodeError:  # A value may be as deep as orjson goes, before it is wrapped.
        return json.dumps(message, separators=(",", ":")).encode() + b"\n"


def _parse(line: bytes) -> dict[str, Any]:
    try:
        message = values.parse(line.rstrip())  # Its quick way needs the bare text.
    except values.InexactValue as error:
        raise PlugbayError("parse_error", str(error), error.hint) from None
    match message:
        case {"jsonrpc": "2.0", "method": str()} if isinstance(message.get("params", {}), dict):
            if isinstance(message.get("id"), str | int | None):
                return dict(message)
    hint = 'Send one {"jsonrpc": "2.0", "id", "method", "params": {…}} to a line, and no batch.'
    raise PlugbayError("invalid_request", "that is not a JSON-RPC request", hint)


def _id_of(line: bytes) -> Any:
    """Of a request that was refused as inexact, so that its caller does not wait for ever."""
    with contextlib.suppress(ValueError, LookupError, TypeError, RecursionError):
        number = json.loads(line)["id"]
        return number if orjson.dumps(number) and isinstance(number, str | int) else None
    return None
