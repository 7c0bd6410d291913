"""Which part of a manifest an install's message is about, and a copy of the package without it."""

import codecs
import contextlib
import functools
import operator
import os
import posixpath
import re
from pathlib import Path
from typing import Any, NamedTuple

import orjson

from plugbay import Package, Tool
from plugbay.packages.tree import Tree
from plugbay_abi import ABI, values

FILES = "plugin.json", ".claude-plugin/plugin.json", ".codex-plugin/plugin.json", "SKILL.md"

_OURS = "extensions", "dev.plugbay"
_TOOLS = *_OURS, "tools"
_REQUIRED: dict[tuple[str, ...], Any] = {("name",): "package", (*_OURS, "abi"): ABI, _TOOLS: {}}
# An item is replaced and not removed, so that those after it keep their numbers.
_ITEMS = {"network": "localhost:1", "secrets": "NAME", "keywords": ""}


class Part(NamedTuple):
    file: str
    path: tuple[str, ...]  # An item of a list goes by its number, or by its text.
    tool: Tool | None = None  # If it is about loading this tool.


def part_in(message: str, package: Package | None) -> Part | None:
    if found := re.match(r"((?:.*?/)?plugin\.json): (/.*?): ", message):
        return Part(found[1], tuple(values.steps(found[2])))
    if package is None:
        return None
    if found := re.match(r"the dependency '(.*)' ", message):
        return Part(FILES[0], (*_OURS, "dependencies", found[1]))
    found = re.search(r"(?:(\w+) schema of (?:[^/\s]+/)?|^[^/\s]+/)([\w.-]+)[: ]", message)
    if not found or not (tool := package.tools.get(found[2])) or tool.server:
        return None
    file = posixpath.normpath(f"{tool.folder}/{FILES[0]}")
    name = tool.name if tool.folder == "." else tool.name.partition(".")[2]
    return Part(file, (*_TOOLS, name, found[1])) if found[1] else Part(file, (*_TOOLS, name), tool)


class Draft:
    """An install stops at its first problem. It shows the next one in a copy without that part."""

    def __init__(self, files: Tree, scratch: Path) -> None:
        self.folder = files.root
        self.tools_left_out: list[str] = []
        self._files = files
        self._copy = scratch / (files.root.name or "package")

    def leave_out(self, part: Part) -> bool:
        """False if nothing could be changed."""
        if self.folder != self._copy:
            self._files.digest(copy_to=self._copy)
            self.folder = self._copy
        if part.file not in self._files.files:
            return False
        file = self._copy / part.file
        with contextlib.suppress(ValueError, LookupError, TypeError):
            manifest = values.parse(file.read_bytes().removeprefix(codecs.BOM_UTF8))
            before = orjson.dumps(manifest)
            self._remove(manifest, part.path, os.path.basename(os.path.dirname(part.file)))
            file.write_bytes(after := orjson.dumps(manifest))
            return after != before
        return False

    def _remove(self, manifest: Any, path: tuple[str, ...], skill: str) -> None:
        is_of_tool = path[:-2] == _TOOLS
        holder = functools.reduce(operator.getitem, path[:-1], manifest)
        if path in _REQUIRED:
            holder[path[-1]] = _REQUIRED[path]
        elif isinstance(holder, list) and path[-2] in _ITEMS:
            holder[int(path[-1])] = _ITEMS[path[-2]]
        elif isinstance(holder, list):
            del holder[holder.index(path[-1]) if path[-1] in holder else int(path[-1])]
        elif is_of_tool and (path[-1] in ("entry", "script") or path[-1] not in holder):
            self._remove(manifest, path[:-1], skill)
        else:
            del holder[path[-1]]
            if path[:-1] == _TOOLS:
                self.tools_left_out.append(f"{skill}.{path[-1]}" if skill else path[-1])
