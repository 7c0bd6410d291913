"""The Agent Plugins 1.0.0 format: `plugin.json`, with Plugbay's part under `extensions`."""

import codecs
import re
from pathlib import Path
from typing import Any

from plugbay import Limits, Package, PackageError, Permissions, Tool, Validator
from plugbay_abi import ABI, values

SCHEMA_ID = "https://agent-plugins.org/schemas/1.0.0/plugin.schema.json"
EXTENSION = "dev.plugbay"

_MAX_BYTES = 4 * 1024 * 1024
_TEXT = {"type": "string"}
_TEXTS = {"type": "array", "items": _TEXT}
_SCHEMA = {"type": ["object", "boolean"]}


def _closed(properties: dict[str, Any], *required: str) -> dict[str, Any]:
    closed = {"type": "object", "additionalProperties": False}
    return closed | {"properties": properties, "required": list(required)}


_TOOL = _closed(
    {
        "entry": {"type": "string", "pattern": r"^\w+(\.\w+)*:\w+$"},
        "runtime": _TEXT,
        "description": _TEXT,
        "risk": {"enum": ["low", "medium", "high"]},
        **dict.fromkeys(("input", "output", "records"), _SCHEMA),
    },
    "entry",
)
_OURS = _closed(
    {
        "abi": {"const": ABI},
        "dependencies": _TEXTS,
        "permissions": _closed(
            {"store": {"type": "boolean"}, "network": _TEXTS, "secrets": _TEXTS}
        ),
        "limits": _closed(
            {
                "timeout_s": {"type": "number", "exclusiveMinimum": 0},
                "memory_mb": {"type": "integer", "minimum": 64},
                "disk_mb": {"type": "integer", "minimum": 1},
                "processes": {"type": "integer", "minimum": 1},
            }
        ),
        "tools": {
            "type": "object",
            "propertyNames": {"pattern": "^[A-Za-z0-9_][A-Za-z0-9_.-]{0,63}$"},
            "additionalProperties": _TOOL,
        },
    },
    "abi",
    "tools",
)
_FIELDS = {
    "$schema": {"const": SCHEMA_ID},
    **dict.fromkeys(("name", "description", "homepage", "repository", "license"), _TEXT),
    "version": {"type": "string", "maxLength": 128},
    "author": _closed(dict.fromkeys(("name", "email", "url"), _TEXT)),
    "keywords": _TEXTS,
    "extensions": {"properties": {EXTENSION: _OURS}},
}
_MANIFEST = {"type": "object", "properties": _FIELDS, "required": ["name"]}


def read(root: Path) -> Package | None:
    path = root / "plugin.json"
    if not path.is_file():
        return None
    manifest = _parse(path)
    notes = [f"the unknown field {name!r} is ignored" for name in manifest if name not in _FIELDS]
    if "$schema" not in manifest:
        notes.append(f'Agent Plugins requires "$schema": "{SCHEMA_ID}"')
    extensions = manifest.get("extensions", {})
    if not isinstance(extensions, dict):
        notes.append('"extensions" is not an object, so it is ignored')
        extensions = {}
    ours = extensions.get(EXTENSION, {"tools": {}})
    if not ours["tools"]:
        notes.append(f'it declares no tools under "extensions" / "{EXTENSION}"')
    asked = ours.get("permissions", {})
    return Package(
        name=manifest["name"],
        version=manifest.get("version") or None,
        description=manifest.get("description", ""),
        tools={name: Tool(name, **tool) for name, tool in ours["tools"].items()},
        dependencies=tuple(ours.get("dependencies", ())),
        permissions=Permissions(
            asked.get("store", False), *(tuple(asked.get(k, ())) for k in ("network", "secrets"))
        ),
        limits=Limits(
            **{k: v if k == "timeout_s" else int(v) for k, v in ours.get("limits", {}).items()}
        ),
        notes=tuple(notes),
    )


def _parse(path: Path) -> dict[str, Any]:
    if path.stat().st_size > _MAX_BYTES:
        raise _invalid("the file is over 4 MiB")
    try:
        manifest: dict[str, Any] = values.parse(path.read_bytes().removeprefix(codecs.BOM_UTF8))
    except values.InexactValue as error:
        raise _invalid(str(error), error.hint) from None
    if violation := Validator(_MANIFEST).violation(manifest):
        is_entry = violation.pointer.endswith("/entry")
        hint = 'Write "entry": "module:function".' if is_entry else violation.hint
        raise _invalid(str(violation), hint)
    name = manifest["name"]
    if not re.fullmatch(r"(?!.*(--|\.\.))[a-z0-9]([a-z0-9.-]{0,62}[a-z0-9])?", name):
        hint = "Use up to 64 of a-z and 0-9, with single hyphens or dots between them."
        raise _invalid(f"/name: {name[:80]!r} is not a package name", hint)
    return manifest


def _invalid(problem: str, hint: str = "") -> PackageError:
    return PackageError("invalid_manifest", f"plugin.json: {problem}", hint)
