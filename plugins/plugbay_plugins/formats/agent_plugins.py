"""The Agent Plugins 1.0.0 format: `plugin.json`, with Plugbay's part under `extensions`."""

import codecs
import dataclasses
import os
import posixpath
import re
from pathlib import Path
from typing import Any

from plugbay import Limits, Package, PackageError, Permissions, PlugbayError, Tool, Validator
from plugbay_abi import ABI, values
from plugbay_abi.shapes import FLAG, INTEGER, TEXT, array, closed

SCHEMA_ID = "https://agent-plugins.org/schemas/1.0.0/plugin.schema.json"
EXTENSION = "dev.plugbay"

_POINTER = f"/extensions/{EXTENSION}"
_MAX_BYTES = 4 * 1024 * 1024
_ENTRY_HINT = 'Write "entry": "module:function", or "script": "./scripts/name.py".'
_TEXTS = array(TEXT)
_SCHEMA = {"type": ["object", "boolean"]}
_TOOL = closed(
    entry=TEXT | {"pattern": r"^\w+(\.\w+)*:\w+$"},
    script=TEXT,
    runtime=TEXT,
    description=TEXT,
    risk={"enum": ["low", "medium", "high"]},
    input=_SCHEMA,
    output=_SCHEMA,
    records=_SCHEMA,
)
_TOOLS = {
    "type": "object",
    "propertyNames": {"pattern": "^[A-Za-z0-9_][A-Za-z0-9_.-]{0,63}$"},
    "additionalProperties": _TOOL,
}
_OURS = closed(
    {"abi": {"const": ABI}, "tools": _TOOLS},
    dependencies=_TEXTS,
    permissions=closed(store=FLAG, shared_memory=FLAG, network=_TEXTS, secrets=_TEXTS),
    limits=closed(
        timeout_s={"type": "number", "exclusiveMinimum": 0},
        memory_mb=INTEGER | {"minimum": 64},
        disk_mb=INTEGER | {"minimum": 1},
        processes=INTEGER | {"minimum": 1},
    ),
)
_FIELDS = {
    "$schema": {"const": SCHEMA_ID},
    **dict.fromkeys(("name", "description", "homepage", "repository", "license"), TEXT),
    "version": TEXT | {"maxLength": 128},
    "author": closed(name=TEXT, email=TEXT, url=TEXT),
    "keywords": _TEXTS,
    "extensions": {"properties": {EXTENSION: _OURS}},
}
_MANIFEST = {"type": "object", "properties": _FIELDS, "required": ["name"]}


def is_claimed(folder: Path) -> bool:
    """Other clients have a plugin.json of their own."""
    with (folder / "plugin.json").open("rb") as file:
        text = file.read(_MAX_BYTES)
    return b"agent-plugins.org" in text or EXTENSION.encode() in text


def read(root: Path, folder: str, skill_name: str | None) -> Package:
    """Beside a SKILL.md, the manifest needs no name of its own."""
    file = posixpath.normpath(f"{folder}/plugin.json")
    manifest = ({"name": skill_name} if skill_name else {}) | parse(root, file)
    _check(manifest, file)
    notes = [f"the unknown field {name!r} is ignored" for name in manifest if name not in _FIELDS]
    if "$schema" not in manifest:
        notes.append(f'Agent Plugins requires "$schema": "{SCHEMA_ID}"')
    extensions = manifest.get("extensions", {})
    if not isinstance(extensions, dict):
        notes.append('"extensions" is not an object, so it is ignored')
        extensions = {}
    ours = extensions.get(EXTENSION, {"tools": {}})
    tools = (Tool(name, **tool, folder=folder) for name, tool in ours["tools"].items())
    return Package(
        name=manifest["name"],
        version=manifest.get("version") or None,
        description=manifest.get("description", ""),
        tools={tool.name: _placed(tool, root, file) for tool in tools},
        dependencies=tuple(
            f"./{posixpath.normpath(f'{folder}/{entry}')}" if entry.startswith("./") else entry
            for entry in ours.get("dependencies", ())
        ),
        permissions=_asked(ours.get("permissions", {}), file),
        limits=Limits(
            **{k: v if k == "timeout_s" else int(v) for k, v in ours.get("limits", {}).items()}
        ),
        notes=tuple(f"{file}: {note}" for note in notes),
    )


def parse(root: Path, file: str) -> dict[str, Any]:
    if (root / file).stat().st_size > _MAX_BYTES:
        raise _invalid(file, "the file is over 4 MiB")
    try:
        manifest = values.parse((root / file).read_bytes().removeprefix(codecs.BOM_UTF8))
    except values.InexactValue as error:
        raise _invalid(file, str(error), error.hint) from None
    if not isinstance(manifest, dict):
        raise _invalid(file, "expected an object")
    return manifest


def _check(manifest: dict[str, Any], file: str) -> None:
    if violation := Validator(_MANIFEST).violation(manifest):
        is_entry = violation.pointer.endswith("/entry")
        raise _invalid(file, str(violation), _ENTRY_HINT if is_entry else violation.hint)
    name = manifest["name"]
    if not re.fullmatch(r"(?!.*(--|\.\.))[a-z0-9]([a-z0-9.-]{0,62}[a-z0-9])?", name):
        hint = "Use up to 64 of a-z and 0-9, with single hyphens or dots between them."
        raise _invalid(file, f"/name: {name[:80]!r} is not a package name", hint)


def _asked(permissions: dict[str, Any], file: str) -> Permissions:
    for key in ("network", "secrets"):
        for index, entry in enumerate(permissions.get(key, ())):
            try:
                Permissions(**{key: entry})
            except PlugbayError as error:
                problem = f"{_POINTER}/permissions/{key}/{index}: {error.message}"
                raise _invalid(file, problem, error.hint) from None
    return Permissions(**permissions)


def _placed(tool: Tool, root: Path, file: str) -> Tool:
    """A script's path then counts from the top of the package."""
    where = f"{_POINTER}/tools/{tool.name}"
    if bool(tool.entry) == bool(tool.script):
        raise _invalid(file, f"{where}: a tool needs either an entry or a script", _ENTRY_HINT)
    if tool.entry:
        return tool
    if tool.output is not None or tool.records is not None or tool.runtime != "python":
        raise _invalid(file, f"{where}: a script has no output, records or runtime")
    path = posixpath.normpath(posixpath.join(tool.folder, tool.script))
    is_file = not path.startswith(("/", "../")) and os.path.isfile(root / path)
    if not is_file and not re.fullmatch(r"-m \w+(\.\w+)*", tool.script):
        problem = f"{where}/script: {tool.script!r} is not a file in the package"
        raise _invalid(file, problem, _ENTRY_HINT)
    return dataclasses.replace(tool, script=path)


def _invalid(file: str, problem: str, hint: str = "") -> PackageError:
    return PackageError("invalid_manifest", f"{file}: {problem}", hint)
