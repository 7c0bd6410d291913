"""A package's stdio MCP servers: `mcp.json`, or the `.mcp.json` of the vendors' layouts."""

import os
import posixpath
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from plugbay import PackageError, Server, Validator
from plugbay_plugins.formats import agent_plugins

_SCHEMA_ID = "https://agent-plugins.org/schemas/1.0.0/mcp.schema.json"
_TEXT = {"type": "string", "pattern": r"^[^\x00]*$"}
_STDIO: dict[str, Any] = {
    "type": "object",
    "properties": {
        "command": _TEXT | {"minLength": 1},
        "args": {"type": "array", "items": _TEXT},
        "env": {
            "type": "object",
            "additionalProperties": _TEXT,
            "propertyNames": {
                "pattern": r"^[^=\x00]+$",
                "not": {"enum": ["PLUGIN_ROOT", "PLUGIN_DATA"]},
            },
        },
        "cwd": _TEXT,
    },
    "required": ["command"],
}
_ANCHOR = re.compile(r"^(\.|\$\{(CLAUDE_)?PLUGIN_(ROOT|DATA)\})(/|$)")
_MOST_SERVERS, _MOST_READ = 32, 256


def read(root: Path, notes: list[str]) -> dict[str, Server]:
    """A server that cannot be run is a note, and keeps nothing else out."""
    file = next((name for name in ("mcp.json", ".mcp.json") if (root / name).is_file()), None)
    if file is None:
        return {}
    try:
        config = agent_plugins.parse(root, file)
    except PackageError as error:
        notes.append(f"{error.message}, so it is ignored")
        return {}
    entries = config.get("mcpServers", None if file == "mcp.json" else config)
    if not isinstance(entries, dict) or config.get("$schema", _SCHEMA_ID) != _SCHEMA_ID:
        notes.append(f'{file}: it needs "mcpServers", in the format of {_SCHEMA_ID}')
        return {}
    if file == "mcp.json" and config.keys() != {"$schema", "mcpServers"}:
        notes.append(f'{file}: other hosts need it to have "$schema", "mcpServers" and no more')
    servers: dict[str, Server] = {}
    if len(entries) > _MOST_READ:
        notes.append(f"{file}: only its first {_MOST_READ} servers are read")
    for name, entry in list(entries.items())[:_MOST_READ]:
        try:
            if len(servers) == _MOST_SERVERS:
                raise ValueError(f"a package has up to {_MOST_SERVERS}")
            if (plain := re.sub(r"[^\w-]", "-", name, flags=re.A)[:64] or "server") in servers:
                raise ValueError(f"another is already called {plain}")
            servers[plain] = _server(entry, root)
            if file == "mcp.json":
                notes += [f"{file}: the server {plain} {each}" for each in _departures(entry)]
        except ValueError as error:
            notes.append(f"{file}: the server {name[:64]!r} is not run: {error}")
    return servers


def _server(entry: Any, root: Path) -> Server:
    if isinstance(entry, dict) and (entry.get("type", "stdio") != "stdio" or "url" in entry):
        raise ValueError("only stdio servers are")
    if violation := Validator(_STDIO).violation(entry):
        raise ValueError(violation)
    command, args, cwd = entry["command"], entry.get("args", []), entry.get("cwd", ".")
    for path in (cwd, *[command] * ("/" in command)):
        inside = posixpath.normpath(_ANCHOR.sub("./", path))
        if not _ANCHOR.match(path) or f"{inside}/".startswith("../"):
            raise ValueError(f"{path!r} must start with ./ and stay inside the package")
    requirements: list[str] = []
    if command == "uvx":
        command, args, requirements = _from_uvx(list(args))
    elif command == "npx":
        raise ValueError("npx needs the network. Carry node_modules, and run its script with node")
    elif command.startswith("./") and not os.path.isfile(root / command):
        raise ValueError(f"there is no {command}")
    return Server(command, tuple(args), entry.get("env", {}), cwd, tuple(requirements))


def _departures(entry: dict[str, Any]) -> Iterator[str]:
    """It runs here, but the format tells a host to skip it."""
    if "type" not in entry:
        yield 'has no "type": "stdio"'
    if unknown := sorted(entry.keys() - {"type", *_STDIO["properties"]}):
        yield f"has unknown keys: {', '.join(map(ascii, unknown))[:200]}"
    if re.search(r"\$\{|^[^./]*\s", entry["command"]):
        yield 'has a "command" that is not one program: nothing in it is expanded or split'


def _from_uvx(args: list[str]) -> tuple[str, list[str], list[str]]:
    """What uvx would fetch at each start is locked at install instead."""
    options: dict[str, list[str]] = {"--from": [], "--with": []}
    while args and args[0].startswith("-"):
        option, equals, value = args.pop(0).partition("=")
        if option not in options or not (equals or args):
            raise ValueError(f"of uvx's options only --from and --with are read, not {option}")
        options[option].append(value if equals else args.pop(0))
    if not args:
        raise ValueError("uvx names no program")
    named = (*options["--from"], *options["--with"], args[0])
    if any("/" in each and not each.startswith("./") for each in named):
        raise ValueError("uvx names a URL or a path, and only the host's index is used")
    wanted = [
        each.removesuffix("@latest").replace("@", "==") for each in options["--from"] or args[:1]
    ]
    return re.split(r"[@\[<>=!~]", args[0])[0], args[1:], wanted + options["--with"]
