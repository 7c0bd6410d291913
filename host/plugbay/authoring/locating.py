"""Finding the file and line that an install's message is about."""

import contextlib
import os
import re
from pathlib import Path

import yaml

from plugbay import Package

_MANIFESTS = "plugin.json", ".claude-plugin/plugin.json", ".codex-plugin/plugin.json", "SKILL.md"


def locate(root: Path, package: Package | None, message: str, trace: str) -> tuple[str, int]:
    for path, line in reversed(re.findall(r'File "([^"]+)", line (\d+)', trace)):
        if os.path.isfile(
            root / (file := re.sub(r"^/.*?/packages/[0-9a-f]{64}-[^/]+/[^/]+/", "", path))
        ) and not file.startswith("/"):
            return file, int(line)
    if server := re.match(r"(?:a tool of )?the MCP server ([\w-]+) ", message):
        file = "mcp.json" if (root / "mcp.json").is_file() else ".mcp.json"
        return file, _server_line(_text(root / file), server[1])
    named, _, rest = message.partition(": ")
    if not os.path.isfile(root / named):
        named, rest = next((m for m in _MANIFESTS if (root / m).is_file()), "."), message
    if found := re.search(r"\bline (\d+)", rest):
        return named, int(found[1])
    text = _text(root / named)
    tools = package.tools if package else {}
    about = re.search(r"(?:schema of (?:[^/\s]+/)?|^[^/\s]+/)([\w.-]+)[: ]", rest)
    if about and (tool := tools.get(about[1])):
        module, _, function = tool.entry.partition(":")
        source = os.path.normpath(f"{tool.folder}/{module.replace('.', '/')}.py")
        if "schema of" not in rest and (
            line := _line(rf"def {re.escape(function)}\(", _text(root / source))
        ):
            return source, line
        part = re.findall(r"(\w+) schema of", rest)
        return named, _json_line(text, ["extensions", "dev.plugbay", "tools", tool.name, *part])
    quoted = re.findall(r"['\"]([^'\"]+)['\"]", rest)
    if named.endswith(".json") and (found := re.match(r"/(\S*?):", rest)):
        return named, _json_line(text, found[1].split("/") + quoted[:1])
    keys = (_line(rf"^{word}:", text) for word in re.findall(r"[\w-]+", rest))
    values = (_line(re.escape(each), text) for each in quoted)
    return named, next(filter(None, (*keys, *values)), 1)


def _server_line(text: str, server: str) -> int:
    """A hyphen in the server's name may stand for any character of its key."""
    key = server.replace("-", '[^"]')
    return _line(rf'"{key}"\s*:\s*\{{', text) or 1


def _text(file: Path) -> str:
    return file.read_text(errors="replace") if os.path.isfile(file) else ""


def _line(pattern: str, text: str) -> int | None:
    found = re.search(pattern, text, re.M)
    return found and text.count("\n", 0, found.start()) + 1


def _json_line(text: str, path: list[str]) -> int:
    """Of the deepest part of `path` that is there. JSON is YAML, whose parser keeps places."""
    line = 0
    with contextlib.suppress(yaml.YAMLError, LookupError, RecursionError):
        node = yaml.compose(text.replace("\t", " "), yaml.SafeLoader)
        for part in path:
            if isinstance(node, yaml.MappingNode):
                marked, node = {key.value: (key, value) for key, value in node.value}[part]
            elif isinstance(node, yaml.SequenceNode) and part.isdecimal():
                marked = node = node.value[int(part)]
            else:
                break
            line = marked.start_mark.line
    return line + 1
