"""The context that a tool receives in its `call` parameter."""

import io
import os
import time
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import orjson

from plugbay_abi import limits, values
from plugbay_abi.errors import ToolError
from plugbay_abi.names import document_name_problem
from plugbay_abi.wire import Channel, Head

if TYPE_CHECKING:
    import socket

_PROGRESS_INTERVAL_S = 0.05

_secrets: set[str] = set()


@dataclass(frozen=True)
class Document:
    """An input file. It is read-only, and gone when the call ends."""

    name: str
    media_type: str
    path: Path

    def read_bytes(self) -> bytes:
        return self.path.read_bytes()

    def read_text(self, encoding: str = "utf-8") -> str:
        return self.path.read_text(encoding)


class Call:
    """One call's inputs, and its ways to hand back more than a result."""

    def __init__(
        self,
        channel: Channel,
        records: list[dict[str, Any]],
        documents: list[Document],
        may_store: bool,
        answer: dict[str, Any] | None = None,
        state: Any = None,
    ) -> None:
        self.answer = answer  # to the last view, or None if the call has shown none
        self.state = state
        self.records = records
        self.documents = documents
        self._channel: Channel | None = channel
        self._may_store = may_store
        self._emitted: list[bytes] = []
        self._emitted_bytes = 0
        self._unsent_progress: Head | None = None
        self._progress_due = 0.0

    @property
    def store(self) -> "Store":
        if not self._may_store:
            raise ToolError(
                "this package may not use call.store",
                code="permission_denied",
                hint='It needs the "store" grant. To allow it, run `plugbay grant PACKAGE store`.',
            )
        return Store(self)

    def secret(self, name: str) -> str:
        """The value that the person set for this package."""
        reply = orjson.loads(self._ask({"op": "secret", "name": _checked(name)}))
        if isinstance(reply, dict):
            raise ToolError(reply["message"], code=reply["code"], hint=reply["hint"])
        _secrets.add(reply)
        return str(reply)

    def connect(self, host: str, port: int, timeout: float | None = 30) -> "socket.socket":
        """A TCP connection to a granted destination. Close it before the call ends."""
        import socket

        self._open()
        return socket.create_connection((host, port), timeout)

    def emit_record(self, record: dict[str, Any]) -> None:
        """Add a record to the receipt, as it is now."""
        if not isinstance(record, dict):
            raise TypeError(f"a record is a dict, not {type(record).__name__}")
        text = bounded(values.dump(record), "a record")
        with self._open().lock:
            self._emitted.append(text)
            self._emitted_bytes += len(text)
            if self._emitted_bytes > limits.CHUNK_BYTES:
                self._send_records()

    def emit_records(self, records: Iterable[dict[str, Any]]) -> None:
        for record in records:
            self.emit_record(record)

    def emit_document(
        self, name: str, content: bytes | str | os.PathLike[str], media_type: str | None = None
    ) -> None:
        """Add a file to the receipt. `content` is its bytes, its text, or a `Path` to copy."""
        if problem := document_name_problem(name):
            raise ValueError(problem)
        if isinstance(content, str):
            content = content.encode()
        channel = self._open()
        with (
            open(content, "rb")
            if isinstance(content, os.PathLike)
            else io.BytesIO(content) as file,
            channel.lock,
        ):
            channel.send({"op": "document", "name": name, "media_type": media_type})
            while chunk := file.read(limits.CHUNK_BYTES):
                channel.send({"op": "chunk"}, chunk)

    def progress(self, done: float, total: float | None = None, message: str = "") -> None:
        """Say how far the work is. Cheap to call in a loop: the host hears 20 a second at most."""
        self._unsent_progress = {
            "op": "progress",
            "done": float(done),
            "total": None if total is None else float(total),
            "message": without_secrets(str(message))[:500],
        }
        if time.monotonic() >= self._progress_due:
            self._send_progress()

    def _send_progress(self) -> None:
        report, self._unsent_progress = self._unsent_progress, None
        self._progress_due = time.monotonic() + _PROGRESS_INTERVAL_S
        if report:
            self._open().send(values.freeze(report)[0])

    def _send_records(self) -> None:
        self._open().send({"op": "records"}, b"[" + b",".join(self._emitted) + b"]")
        self._emitted.clear()
        self._emitted_bytes = 0

    def _ask(self, head: Head) -> bytes:
        channel = self._open()
        with channel.lock:
            channel.send(head)
            return channel.receive()[1]

    def _open(self) -> Channel:
        if self._channel is None:
            raise RuntimeError("this call has ended; use the `call` given to the running tool")
        return self._channel

    def _close(self) -> None:
        with self._open().lock:
            try:
                if self._emitted:
                    self._send_records()
                if self._unsent_progress:
                    self._send_progress()
            finally:
                self._channel = None


class Store:
    """The package's JSON values by key. Writes commit with the receipt, or not at all.

    From its first use until its receipt is committed, a call has the store to itself.
    """

    def __init__(self, call: Call) -> None:
        self._call = call

    def get(self, key: str, default: Any = None) -> Any:
        text = self._call._ask({"op": "get", "key": _checked(key)})
        return orjson.loads(text) if text else default

    def put(self, key: str, value: Any) -> None:
        self._call._open().send(
            {"op": "put", "key": _checked(key)}, bounded(values.dump(value), "a store value")
        )

    def delete(self, key: str) -> None:
        self._call._open().send({"op": "put", "key": _checked(key)})

    def keys(self, prefix: str = "") -> list[str]:
        """The keys that start with `prefix`, sorted."""
        keys: list[str] = orjson.loads(self._call._ask({"op": "keys", "prefix": _checked(prefix)}))
        return keys


def without_secrets(text: str) -> str:
    """For text that is about to be cut. The host redacts too, but would not know half a secret."""
    for secret in sorted(_secrets, key=len, reverse=True):
        text = text.replace(secret, "[redacted]")
    return text


def bounded(text: bytes, what: str) -> bytes:
    if len(text) > limits.VALUE_BYTES:
        message = f"{what} is over {limits.VALUE_BYTES // limits.MIB} MiB"
        raise ToolError(message, code="too_large", hint="Split it, or emit it as a document.")
    return text


def _checked(key: str) -> str:
    if not isinstance(key, str):
        raise TypeError(f"a store key is a str, not {type(key).__name__}")
    if len(key) > limits.STORE_KEY_CHARS:
        raise ValueError(f"a store key has at most {limits.STORE_KEY_CHARS} characters")
    return key
