"""A client of any program that speaks the bridge's protocol."""

import contextlib
import itertools
import os
import queue
import shlex
import subprocess
import threading
from collections.abc import Mapping, Sequence
from typing import Any

import orjson

from plugbay import PlugbayError
from plugbay.bridge.schemas import PROTOCOL


class BridgeClient:
    """Starts `command`, with no shell, and makes the handshake. Threads may share it."""

    def __init__(
        self,
        command: str | Sequence[str],
        variables: Mapping[str, str] | None = None,
        patience_s: float = 600,
    ) -> None:
        self._command = command if isinstance(command, str) else shlex.join(map(str, command))
        self._patience_s = patience_s
        self._numbers = itertools.count(1)
        self._waiting: dict[int, queue.SimpleQueue[dict[str, Any]]] = {}
        self._lock = threading.Lock()
        self._gone = False
        try:
            self._process = subprocess.Popen(
                shlex.split(self._command) or [""],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env={**os.environ, **(variables or {})},
            )
        except (OSError, ValueError) as error:
            raise self._failure(f"could not start: {error}") from None
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()
        try:
            self._ask("initialize", {"protocol": PROTOCOL}, min(patience_s, 30))
        except BaseException:
            self.close()
            raise

    def request(self, method: str, params: dict[str, Any]) -> Any:
        return self._ask(method, params, self._patience_s)

    def close(self) -> None:
        assert self._process.stdin and self._process.stdout
        with contextlib.suppress(OSError):
            self._process.stdin.close()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(5)
        self._process.kill()
        self._process.wait()
        self._reader.join(1)
        if not self._reader.is_alive():
            self._process.stdout.close()

    def _ask(self, method: str, params: dict[str, Any], patience_s: float) -> Any:
        assert self._process.stdin
        number = next(self._numbers)
        replies = self._waiting[number] = queue.SimpleQueue()
        line = orjson.dumps({"jsonrpc": "2.0", "id": number, "method": method, "params": params})
        try:
            with self._lock:
                self._process.stdin.write(line + b"\n")
                self._process.stdin.flush()
            reply = {} if self._gone else replies.get(timeout=patience_s)
        except (OSError, queue.Empty):
            reply = {}
        finally:
            del self._waiting[number]
        match reply:
            case {"result": result}:
                return result
            case {"error": {"data": {"code": str(code), "message": str(message)} as data}}:
                raise PlugbayError(code, message, str(data.get("hint", "")))
        raise self._failure(f"gave no answer to {method}" + (f": {reply!s:.200}" if reply else ""))

    def _read(self) -> None:
        assert self._process.stdout
        for line in self._process.stdout:
            with contextlib.suppress(ValueError, LookupError, TypeError):
                reply = orjson.loads(line)
                self._waiting[reply["id"]].put(reply)
        self._gone = True
        for replies in list(self._waiting.values()):
            replies.put({})

    def _failure(self, what: str) -> PlugbayError:
        return PlugbayError("bridge_failed", f"`{self._command}` {what}")
