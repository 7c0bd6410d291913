"""The part of the user's uv settings that says where libraries come from, and how to reach it.

The rest is meant for their own environments. Here it would install to another folder, lock for
another Python, or run a library's build outside the sandbox.
"""

import os
import re
from pathlib import Path
from typing import Any

import orjson

from plugbay.errors import PackageError

# By words and not by whole names: an index setting that a later uv adds must not be dropped, since
# private names would then be looked up on the public index. A variable is spelt much like its key.
_CARRIED = re.compile(
    r"(?!emit-).*\b(index|find-links|exclude-newer|offline|cache|http|request-timeout|proxy|tls"
    r"|certs|insecure-host|keyring|credentials|token|api-key|endpoint|preview|torch-backend"
    r"|concurrent-downloads)\b"
)
_LOCATIONS = "url", "index-url", "extra-index-url", "find-links"

_Table = dict[str, Any]


def environment() -> dict[str, str]:
    return {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("UV_") or _CARRIED.match(name.lower().replace("_", "-"))
    }


def config_file() -> str:
    """The text of a uv.toml."""
    settings: _Table = {}
    for file in _files():
        settings = _merged(settings, _carried(_read(file), file.parent))
    return "".join(f"{_toml(key)} = {_toml(value)}\n" for key, value in settings.items())


def _files() -> list[Path]:
    """As uv finds them, the strongest first. But a project around the home has no say."""
    if named := os.environ.get("UV_CONFIG_FILE"):
        return [Path(named).absolute()]
    if _is_on("UV_NO_CONFIG"):
        return []
    user = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    system = [*(os.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(":"), "/etc"]
    return _first_in([user]) + ([] if _is_on("UV_NO_SYSTEM_CONFIG") else _first_in(system))


def _first_in(folders: list[str]) -> list[Path]:
    files = [Path(folder, "uv/uv.toml") for folder in folders if os.path.isabs(folder)]
    return [file for file in files if os.path.isfile(file)][:1]


def _is_on(variable: str) -> bool:
    return os.environ.get(variable, "").lower() in ("1", "true", "t", "yes", "y", "on")


def _read(file: Path) -> _Table:
    import tomllib

    try:
        return tomllib.loads(file.read_text("utf-8-sig"))
    except (OSError, ValueError) as error:
        message = f"uv's settings in {file} cannot be read: {error}"
        hint = "Correct the file, or set UV_CONFIG_FILE to another."
        raise PackageError("dependencies_failed", message, hint) from None


def _carried(table: _Table, folder: Path) -> _Table:
    kept = {key: _rebased(key, table[key], folder) for key in table if _CARRIED.match(key)}
    if isinstance(table.get("pip"), dict):
        kept["pip"] = _carried(table["pip"], folder)
    return kept


def _rebased(key: str, value: Any, folder: Path) -> Any:
    """A relative path counts from the folder of the file that holds it."""
    if isinstance(value, list):
        return [_rebased(key, item, folder) for item in value]
    if isinstance(value, dict):
        return {name: _rebased(name, member, folder) for name, member in value.items()}
    is_path = key in _LOCATIONS and isinstance(value, str) and not re.match(r"[\w+]+:", value)
    return str(folder / value) if is_path else value


def _merged(strong: Any, weak: Any) -> Any:
    if isinstance(strong, dict) and isinstance(weak, dict):
        return weak | {key: _merged(value, weak.get(key)) for key, value in strong.items()}
    return strong + weak if isinstance(strong, list) and isinstance(weak, list) else strong


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_toml(key)} = {_toml(value[key])}" for key in value) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_toml, value)) + "]"
    return orjson.dumps(value).decode()
