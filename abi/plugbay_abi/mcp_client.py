"""Talking to a package's own stdio MCP server, from inside the same sandbox."""

import base64
import contextlib
import itertools
import mimetypes
import os
import re
import subprocess
from typing import Any

import orjson

from plugbay_abi import limits, values
from plugbay_abi.call import Call
from plugbay_abi.errors import ToolError

_HANDSHAKES = "2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"
_CLIENT = {"name": "plugbay", "version": "1"}
_MODERN = "2026-07-28"
_MODERN_META = {
    "io.modelcontextprotocol/protocolVersion": _MODERN,
    "io.modelcontextprotocol/clientCapabilities": {},
    "io.modelcontextprotocol/clientInfo": _CLIENT,
}
_NO_SUCH_METHOD = -32601
_PLACEHOLDER = re.compile(r"\$\{(?:CLAUDE_)?(PLUGIN_ROOT|PLUGIN_DATA)\}")
_MOST_PAGES = 100


class Server:
    """Started at first use, and again if it has exited or its secrets have changed."""

    def __init__(self, config: dict[str, Any], secret_names: list[str]) -> None:
        self._config = config
        self._secret_names = secret_names
        self._secrets: dict[str, str] = {}
        self._process: subprocess.Popen[bytes] | None = None
        self._ids = itertools.count(1)
        self._is_modern = False
        if not secret_names:
            self._start({})

    def tools(self) -> list[Any]:
        # An install has no secrets, and many servers will not start without one.
        self._start(dict.fromkeys(self._secret_names, "not-set"))
        tools: list[Any] = []
        page: dict[str, str] = {}
        for _ in range(_MOST_PAGES):
            result = self._request("tools/list", page)
            tools += result.get("tools", [])
            cursor = result.get("nextCursor")
            # Only the modern protocol says that an empty cursor is a cursor.
            if cursor is None or not (cursor or self._is_modern):
                return tools
            page = {"cursor": cursor}
        raise ToolError(f"its tools take over {_MOST_PAGES} pages", code="server_failed")

    def call(self, name: str, arguments: dict[str, Any], call: Call) -> Any:
        self._start({secret: call.secret(secret) for secret in self._secret_names})
        params = {"name": name, "arguments": arguments, "_meta": {"progressToken": "call"}}
        result = self._request("tools/call", params, call)
        texts = [
            text
            for block in enumerate(result.get("content", ()), 1)
            for text in _text_of(*block, call)
        ]
        if result.get("isError"):
            raise ToolError("\n".join(texts) or "the server reported an error")
        structured = result.get("structuredContent")
        return "\n".join(texts) if structured is None else structured

    def _start(self, secrets: dict[str, str]) -> None:
        if self._process and self._process.poll() is None and secrets == self._secrets:
            return
        self._stop()
        self._secrets, self._process = secrets, _spawn(self._config, secrets)
        try:
            self._greet()
        except BaseException:
            self._stop()
            raise

    def _greet(self) -> None:
        """The handshake comes first, since an older server may never answer anything else."""
        self._is_modern = False
        hello = {"protocolVersion": _HANDSHAKES[0], "capabilities": {}, "clientInfo": _CLIENT}
        try:
            version = self._request("initialize", hello).get("protocolVersion")
        except ToolError:
            self._is_modern = True
            with contextlib.suppress(ToolError):
                found = self._request("server/discover", {}) if self._process else {}
                if _MODERN in found.get("supportedVersions", ()):
                    return
            raise
        if version and version not in _HANDSHAKES:
            raise ToolError(
                f"it speaks MCP {version!r:.40}, which is unknown", code="server_failed"
            )
        self._send({"method": "notifications/initialized"})

    def _stop(self) -> None:
        process, self._process = self._process, None
        if process:
            process.kill()
            with contextlib.suppress(BrokenPipeError), process:  # Closes its pipes, and waits.
                pass

    def _request(self, method: str, params: dict[str, Any], call: Call | None = None) -> Any:
        if self._is_modern:
            params = params | {"_meta": params.get("_meta", {}) | _MODERN_META}
        try:
            self._send({"id": (number := next(self._ids)), "method": method, "params": params})
            while "method" in (message := self._receive()) or message.get("id") != number:
                self._handle(message, call)
        except BaseException:
            self._stop()  # Or it might go on with a call that is recorded as failed.
            raise
        if "error" in message:
            code = "tool_error" if call else "server_failed"
            raise ToolError(str(message["error"].get("message")), code=code)
        if (kind := message["result"].get("resultType", "complete")) != "complete":
            raise ToolError(
                f"a result of type {kind!r:.40} is not supported", code="invalid_result"
            )
        return message["result"]

    def _handle(self, message: dict[str, Any], call: Call | None) -> None:
        if message.get("method") == "notifications/progress" and call:
            report = message["params"]
            call.progress(report["progress"], report.get("total"), report.get("message") or "")
        elif "method" in message and "id" in message:
            refusal = {"error": {"code": _NO_SUCH_METHOD, "message": "not supported"}}
            reply = {"result": {}} if message["method"] == "ping" else refusal
            self._send({"id": message["id"], **reply})
        elif "error" in message and message.get("id") is None:
            raise ToolError(f"the server could not read the request: {message['error']}")

    def _send(self, message: dict[str, Any]) -> None:
        assert self._process and self._process.stdin
        try:
            self._process.stdin.write(orjson.dumps({"jsonrpc": "2.0"} | message) + b"\n")
            self._process.stdin.flush()
        except BrokenPipeError:
            raise _exited() from None

    def _receive(self) -> dict[str, Any]:
        assert self._process and self._process.stdout
        while line := self._process.stdout.readline(2 * limits.VALUE_BYTES):
            if not line.endswith(b"\n") and len(line) == 2 * limits.VALUE_BYTES:
                raise ToolError("the server sent a message of over 64 MiB", code="too_large")
            if line.startswith(b"{") and b'"jsonrpc"' in line:
                return _parsed(line)
            os.write(2, line)  # A stray print belongs in the logs.
        raise _exited()


def _spawn(config: dict[str, Any], secrets: dict[str, str]) -> "subprocess.Popen[bytes]":
    root, program = os.environ["PLUGIN_ROOT"], _expanded(config["command"])
    given = {name: _expanded(value) for name, value in config["env"].items()}
    if "/" in program:
        program = os.path.join(root, program)
    try:
        return subprocess.Popen(
            [program, *map(_expanded, config["args"])],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            cwd=os.path.join(root, _expanded(config["cwd"])),
            env=os.environ | given | secrets,
        )
    except OSError as error:
        raise ToolError(f"{error.filename}: {error.strerror}", code="server_failed") from None


def _parsed(line: bytes) -> dict[str, Any]:
    try:
        return dict(values.parse(line.rstrip()))
    except values.InexactValue as error:
        raise ToolError(f"the server's message: {error}", code="invalid_result") from None


def _text_of(number: int, block: dict[str, Any], call: Call) -> list[str]:
    """Bytes become a document instead."""
    inner = block.get("resource", block)
    if "text" in inner:
        return [inner["text"]]
    if data := inner.get("data") or inner.get("blob"):
        kind = inner.get("mimeType")
        suffix = next((s for s, known in mimetypes.types_map.items() if known == kind), ".bin")
        call.emit_document(f"{number}{suffix}", base64.b64decode(data), kind)
        return []
    return [inner["uri"]] if "uri" in inner else []


def _expanded(text: str) -> str:
    return _PLACEHOLDER.sub(lambda found: os.environ[found[1]], text)


def _exited() -> ToolError:
    return ToolError("the MCP server exited", code="server_failed", hint="Its logs may say why.")
