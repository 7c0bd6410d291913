"""Talking to a package's own stdio MCP server, from inside the same sandbox."""

import base64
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

_VERSION = "2025-11-25"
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
            if not result.get("nextCursor"):
                break
            page = {"cursor": result["nextCursor"]}
        return tools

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
        if self._process:
            self._process.kill()
            self._process.communicate()
        config, root = self._config, os.environ["PLUGIN_ROOT"]
        command = [_expanded(config["command"]), *map(_expanded, config["args"])]
        given = {name: _expanded(value) for name, value in config["env"].items()}
        try:
            self._secrets, self._process = (
                secrets,
                subprocess.Popen(
                    [
                        os.path.join(root, command[0]) if "/" in command[0] else command[0],
                        *command[1:],
                    ],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    cwd=os.path.join(root, _expanded(config["cwd"])),
                    env=os.environ | given | secrets,
                ),
            )
        except OSError as error:
            raise ToolError(f"{error.filename}: {error.strerror}", code="server_failed") from None
        client = {"name": "plugbay", "version": "1"}
        self._request(
            "initialize", {"protocolVersion": _VERSION, "capabilities": {}, "clientInfo": client}
        )
        self._send({"method": "notifications/initialized"})

    def _request(self, method: str, params: dict[str, Any], call: Call | None = None) -> Any:
        self._send({"id": (number := next(self._ids)), "method": method, "params": params})
        while "method" in (message := self._receive()) or message.get("id") != number:
            if message.get("method") == "notifications/progress" and call:
                report = message["params"]
                call.progress(report["progress"], report.get("total"), report.get("message") or "")
            elif "method" in message and "id" in message:
                refusal = {"error": {"code": _NO_SUCH_METHOD, "message": "not supported"}}
                reply = {"result": {}} if message["method"] == "ping" else refusal
                self._send({"id": message["id"], **reply})
        if "error" in message:
            raise ToolError(
                str(message["error"].get("message")), code="tool_error" if call else "server_failed"
            )
        return message["result"]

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
                self._process.kill()
                raise ToolError("the server sent a message of over 64 MiB", code="too_large")
            if line.startswith(b"{") and b'"jsonrpc"' in line:
                return dict(values.parse(line))
            os.write(2, line)  # A stray print belongs in the logs.
        self._process.kill()
        self._process.wait()
        raise _exited()


def _text_of(number: int, block: dict[str, Any], call: Call) -> list[str]:
    """Bytes become a document instead."""
    inner = block.get("resource", block)
    if "text" in inner:
        return [inner["text"]]
    if data := inner.get("data") or inner.get("blob"):
        suffix = mimetypes.guess_extension(inner.get("mimeType") or "") or ".bin"
        call.emit_document(f"{number}{suffix}", base64.b64decode(data))
        return []
    return [inner["uri"]] if "uri" in inner else []


def _expanded(text: str) -> str:
    return _PLACEHOLDER.sub(lambda found: os.environ[found[1]], text)


def _exited() -> ToolError:
    return ToolError("the MCP server exited", code="server_failed", hint="Its logs may say why.")
