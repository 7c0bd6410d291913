"""The `.claude-plugin` and `.codex-plugin` layouts. Only skills and MCP servers are used."""

import re
from pathlib import Path
from typing import Any

from plugbay import Package, PackageError
from plugbay_plugins.formats import agent_plugins

_MANIFESTS = (
    ".claude-plugin/plugin.json",
    ".codex-plugin/plugin.json",
    ".claude-plugin/marketplace.json",
)
_NOT_RUN = {
    "commands": "commands",
    "hooks": "hooks",
    "apps": ".app.json",
}


def read(root: Path) -> Package | None:
    file = next((name for name in _MANIFESTS if (root / name).is_file()), None)
    if file is None:
        return None
    try:
        manifest = agent_plugins.parse(root, file)
    except PackageError as error:
        return Package(package_name(root.name), notes=(f"{error.message}, so it is ignored",))
    notes = []
    name = package_name(_text(manifest, "name") or root.name)
    if name != manifest.get("name"):
        notes.append(f"{file}: its name is missing or not a package name, so it is {name}")
    unused = [part for part, path in _NOT_RUN.items() if part in manifest or (root / path).exists()]
    if unused:
        notes.append(f"{file}: only skills and .mcp.json are used, and not its {', '.join(unused)}")
    version = re.sub(r"[\s/@]", "-", _text(manifest, "version"))[:128] or None
    return Package(name, version, _text(manifest, "description"), notes=tuple(notes))


def package_name(text: str) -> str:
    words = re.findall("[a-z0-9]+(?:\\.[a-z0-9]+)*", text.lower())
    return "-".join(words)[:64].rstrip("-.") or "skills"


def _text(manifest: dict[str, Any], key: str) -> str:
    value = manifest.get(key)
    return value if isinstance(value, str) else ""
