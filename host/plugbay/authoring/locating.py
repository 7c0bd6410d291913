"""Finding the file and line that an install's message is about."""

import contextlib
import os
import re
from collections.abc import Sequence
from pathlib import Path

import yaml

from plugbay import Package, Tool
from plugbay.authoring import manifests

_STORED = re.compile(r"^/.*?/packages/[0-9a-f]{64}-[^/]+/[^/]+/")


def locate(root: Path, package: Package | None, message: str, trace: str) -> tuple[str, int]:
    for path, line in reversed(re.findall(r'File "([^"]+)", line (\d+)', trace)):
        file = _STORED.sub("", path)
        if not file.startswith("/") and os.path.isfile(root / file):
            return file, int(line)
    if server := re.match(r"(?:a tool of )?the MCP server ([\w-]+) ", message):
        file = "mcp.json" if (root / "mcp.json").is_file() else ".mcp.json"
        return file, _server_line(_text(root / file), server[1])
    if (part := manifests.part_in(message, package)) and os.path.isfile(root / part.file):
        definition = part.tool and _definition(root, part.tool)
        return definition or (part.file, _json_line(_text(root / part.file), part.path))
    file, _, rest = message.partition(": ")
    if not os.path.isfile(root / file):
        file, rest = next((m for m in manifests.FILES if (root / m).is_file()), "."), message
    return file, _line_meant(rest, _text(root / file))


def _definition(root: Path, tool: Tool) -> tuple[str, int] | None:
    module, _, function = tool.entry.partition(":")
    source = os.path.normpath(f"{tool.folder}/{module.replace('.', '/')}.py")
    line = _line(rf"def {re.escape(function)}\(", _text(root / source))
    return (source, line) if line else None


def _line_meant(message: str, text: str) -> int:
    """By its number, by a JSON pointer, or by a key or a value that the message names."""
    if found := re.search(r"\bline (\d+)", message):
        return int(found[1])
    if found := re.match(r"/(\S*?):", message):
        return _json_line(text, found[1].split("/"))
    keys = (_line(rf"^{word}:", text) for word in re.findall(r"[\w-]+", message))
    quoted = re.findall(r"['\"]([^'\"]+)['\"]", message)
    values = (_line(re.escape(each), text) for each in quoted)
    return next(filter(None, (*keys, *values)), 1)


def _server_line(text: str, server: str) -> int:
    """A hyphen in the server's name may stand for any character of its key."""
    key = server.replace("-", '[^"]')
    return _line(rf'"{key}"\s*:\s*\{{', text) or 1


def _text(file: Path) -> str:
    return file.read_text(errors="replace") if os.path.isfile(file) else ""


def _line(pattern: str, text: str) -> int | None:
    found = re.search(pattern, text, re.M)
    return found and text.count("\n", 0, found.start()) + 1


def _json_line(text: str, path: Sequence[str]) -> int:
    """Of the deepest part of `path` that is there. JSON is YAML, whose parser keeps places."""
    line = 0
    with contextlib.suppress(yaml.YAMLError, LookupError, RecursionError):
        node = yaml.compose(text.replace("\t", " "), yaml.SafeLoader)
        for part in path:
            if isinstance(node, yaml.MappingNode):
                marked, node = {key.value: (key, value) for key, value in node.value}[part]
            elif isinstance(node, yaml.SequenceNode):
                items = {item.value: item for item in node.value if isinstance(item.value, str)}
                marked = node = node.value[int(part)] if part.isdecimal() else items[part]
            else:
                break
            line = marked.start_mark.line
    return line + 1
