"""Learning a package's tools at install, by loading them in the sandbox."""

import contextlib
import re
import textwrap
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from plugbay import flow
from plugbay.calls import Ended
from plugbay.errors import PackageError, SandboxError
from plugbay.packages.model import SCRIPT_INPUT, Package, Tool
from plugbay.packages.shelf import Shelf, Shelved
from plugbay.pool import loading
from plugbay.pool.loading import ToolFailure
from plugbay.pool.pool import Kind, Pool, Slot
from plugbay.pool.starter import Starter
from plugbay.pool.worker import Worker
from plugbay.validation import SchemaError, Validator


def describe(pool: Pool, starter: Starter, shelf: Shelf, package: Package) -> Package:
    """Its tools, each proved to load, with the schemas that its manifest left out."""
    describer = _Describer(pool, starter, shelf, package)
    by_folder = defaultdict(list)
    for name, tool in package.tools.items():
        if not tool.script:
            by_folder[tool.folder].append(tool)
        elif tool.input is None:
            describer.tools[name] = replace(tool, input=SCRIPT_INPUT)
    for functions in by_folder.values():
        describer.add_functions(functions)
    for server in package.servers:
        describer.add_server(server)
    return replace(package, tools=describer.tools, notes=(*package.notes, *describer.notes))


class _Describer:
    def __init__(self, pool: Pool, starter: Starter, shelf: Shelf, package: Package) -> None:
        self.tools = dict(package.tools)
        self.notes: list[str] = []
        self._pool = pool
        self._starter = starter
        self._shelf = shelf
        self._package = package
        self._logs = ""

    def add_functions(self, functions: list[Tool]) -> None:
        where = self._package.name
        try:
            with self._worker(functions[0]) as worker:
                for tool in functions:
                    where = f"{self._package.name}/{tool.name}"
                    derive = [part for part in ("input", "output") if getattr(tool, part) is None]
                    found = self._load(worker, tool, [*derive, "parameters"])
                    self.notes += _mismatches(tool, found.pop("parameters"))
                    found["description"] = tool.description or str(found["description"])
                    self.tools[tool.name] = replace(tool, **found)
        except Ended as ended:
            raise _install_error(where, ended, self._logs) from None

    def add_server(self, server: str) -> None:
        whole = Tool(server, server=server)
        try:
            with self._worker(whole) as worker:
                listed = self._load(worker, whole, ["tools"])["tools"].get("list")
        except Ended as ended:
            if ended.error.code == "sandbox_unavailable":
                raise _install_error(server, ended, "") from None
            last = self._logs.strip().rpartition("\n")[2]
            said = textwrap.shorten(last, 500, placeholder="…")
            note = f"the MCP server {server} is not run: {ended.error.message}. {said}"
            self.notes.append(note.rstrip())
            return
        for entry in listed if isinstance(listed, list) else ():
            try:
                tool = self._served(server, entry)
            except (SchemaError, LookupError, TypeError, AttributeError) as error:
                self.notes.append(f"a tool of the MCP server {server} is left out: {error!r:.200}")
            else:
                if self.tools.setdefault(tool.name, tool) is not tool:
                    self.notes.append(f"a second tool called {tool.name} is left out")

    def _served(self, server: str, entry: dict[str, Any]) -> Tool:
        name = f"{server}.{re.sub(r'[^A-Za-z0-9_.-]', '-', entry['name'])[:128]}"
        schemas = []
        for schema in (entry["inputSchema"] | {"type": "object"}, entry.get("outputSchema")):
            if (usable := _without_slow_patterns(schema)) != schema:
                self.notes.append(
                    f"{name}: a pattern with lookaround is left to the server to check"
                )
            Validator(True if usable is None else usable)
            schemas.append(usable)
        description = str(entry.get("description") or "")
        given, result = schemas
        return Tool(name, entry["name"], "python", description, "low", given, result, server=server)

    def _load(self, worker: Worker, tool: Tool, derive: list[str]) -> dict[str, Any]:
        return flow.run_inline(loading.load(self._starter, worker, tool, lambda: None, derive))

    @contextlib.contextmanager
    def _worker(self, tool: Tool) -> Iterator[Worker]:
        package, pool = self._package, self._pool
        shelved = Shelved(self._shelf, package, tool.place)
        slot = flow.run_inline(_slot(pool, Kind(package.name, package.digest, "", "")))
        try:
            starting = loading.start(self._starter, slot, shelved, tool, None, lambda: None)
            yield flow.run_inline(starting)
        finally:
            if slot.worker:
                flow.run_inline(slot.worker.stop())
                self._logs = slot.worker.logs.take()
            pool.give_back(slot)
            shelved.release()
            pool.retire(lambda slot: False)


async def _slot(pool: Pool, kind: Kind) -> Slot:
    taken = pool.take(kind)
    slot = await taken.wait(pool.give_back) if isinstance(taken, flow.Gate) else taken
    assert slot is not None
    return slot


def _mismatches(tool: Tool, parameters: dict[str, Any]) -> list[str]:
    """Where a declared schema lets through a call that the function cannot take."""
    schema = tool.input
    if not isinstance(schema, dict) or {"$ref", "allOf", "anyOf", "oneOf"} & schema.keys():
        return []
    unknown = [
        n for n in schema.get("properties", {}) if n not in parameters and "**" not in parameters
    ]
    needed = [n for n, must in parameters.items() if must and n not in schema.get("required", ())]
    problems = [f"allows {name!r}, which its function does not take" for name in unknown]
    problems += [f"does not require {name!r}, which its function needs" for name in needed]
    return [f"plugin.json: the input schema of {tool.name} {problem}" for problem in problems]


def _without_slow_patterns(schema: Any) -> Any:
    if isinstance(schema, list):
        return list(map(_without_slow_patterns, schema))
    if not isinstance(schema, dict):
        return schema
    kept = {key: _without_slow_patterns(value) for key, value in schema.items()}
    if isinstance(kept.get("pattern"), str) and re.search(r"\(\?<?[=!]|\\[1-9]", kept["pattern"]):
        del kept["pattern"]
    return kept


def _install_error(where: str, ended: Ended, logs: str) -> PackageError | SandboxError:
    code, message, hint = vars(ended.error).values()
    if code == "sandbox_unavailable":
        return SandboxError(code, message, hint)
    error = PackageError(code, f"{where}: {message}", hint)
    if logs:
        error.add_note(logs[-4000:])
    if isinstance(ended, ToolFailure) and code == "load_failed" and "\n " in ended.traceback:
        error.add_note(ended.traceback)
    return error
