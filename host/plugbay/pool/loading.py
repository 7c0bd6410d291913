"""Bringing a worker up, and loading tools into it."""

import time
from collections import defaultdict
from dataclasses import replace
from typing import Any

from plugbay import flow
from plugbay.calls import Ended
from plugbay.errors import PackageError, SandboxError
from plugbay.packages.model import SCRIPT_INPUT, Package, Tool
from plugbay.packages.shelf import Shelf, Shelved
from plugbay.pool import frames
from plugbay.pool.pool import Kind, Pool, Slot
from plugbay.pool.starter import Starter
from plugbay.pool.worker import Watch, Worker
from plugbay_abi import values
from plugbay_abi.wire import Head, frame

# Imports have their own allowance, so that a short timeout does not doom every cold call.
LOAD_S = 30


class ToolFailure(Ended):
    """A failure that the worker reported, with the package's traceback."""

    def __init__(self, error: Head, code: str | None = None) -> None:
        super().__init__(code or error["code"], error["message"], error["hint"])
        self.traceback: str = error["traceback"]


async def start(
    starter: Starter, slot: Slot, shelved: Shelved, tool: Tool, scope_tag: str | None, watch: Watch
) -> Worker:
    slot.empty()
    worker = slot.worker = await flow.offload(lambda: starter.start(shelved, tool, scope_tag))
    op, _, _ = await worker.receive(with_allowance(watch, shelved))
    if op != "ready":
        raise frames.protocol_error(f"{op} before it was ready")
    return worker


async def load(
    starter: Starter, worker: Worker, tool: Tool, watch: Watch, derive: list[str]
) -> dict[str, Any]:
    """Import the tool. Returns its description and the schemas named in `derive`."""
    if tool.runtime not in starter.loaders:
        message = f"no provider offers the runtime {tool.runtime!r}"
        raise Ended("unknown_runtime", message, f"Use one of: {', '.join(starter.loaders)}.")
    return await load_entry(worker, tool, starter.loaders[tool.runtime], watch, derive)


async def load_entry(
    worker: Worker, tool: Tool, loader: str, watch: Watch, derive: list[str]
) -> dict[str, Any]:
    watch = with_allowance(watch, worker.shelved)
    order = {"tool": tool.name, "entry": tool.entry, "loader": loader}
    await worker.send(frame({"op": "load", "derive": derive} | order), watch)
    op, head, body = await worker.receive(watch)
    if "error" in head:
        raise ToolFailure(
            head["error"], "load_failed" if head["error"]["code"] == "tool_error" else None
        )
    try:
        found = values.parse(body)
        sound = op == "end" and found.keys() == {"description", *derive}
    except (ValueError, AttributeError):
        sound = False
    if not sound or not all(isinstance(found[part], dict) for part in derive):
        worker.reusable = False
        raise frames.protocol_error(f"an unasked-for {op} frame while it was loading")
    worker.loaded.add(tool.name)
    return found  # type: ignore[no-any-return]


def describe(pool: Pool, starter: Starter, shelf: Shelf, package: Package) -> dict[str, Tool]:
    """The package's tools, each proved to load, with the schemas that its manifest left out."""
    tools, by_folder = dict(package.tools), defaultdict(list)
    for name, tool in package.tools.items():
        if not tool.script:
            by_folder[tool.folder].append(tool)
        elif tool.input is None:
            tools[name] = replace(tool, input=SCRIPT_INPUT)
    for folder, functions in by_folder.items():
        shelved = Shelved(shelf, package, folder)
        try:
            tools |= flow.run_inline(_describe(pool, starter, shelved, functions))
        finally:
            shelved.release()
            pool.retire(lambda slot: False)
    return tools


async def _describe(
    pool: Pool, starter: Starter, shelved: Shelved, functions: list[Tool]
) -> dict[str, Tool]:
    package, tools = shelved.package, {}
    slot = pool.take(Kind(package.name, package.digest, "", ""))
    if isinstance(slot, flow.Gate):
        slot = await slot.wait(pool.give_back)  # type: ignore[assignment]
    assert isinstance(slot, Slot)
    where = package.name
    try:
        worker = await start(starter, slot, shelved, functions[0], None, lambda: None)
        for tool in functions:
            where = f"{package.name}/{tool.name}"
            derive = [part for part in ("input", "output") if getattr(tool, part) is None]
            found = await load(starter, worker, tool, lambda: None, derive)
            found["description"] = tool.description or str(found["description"])
            tools[tool.name] = replace(tool, **found)
    except Ended as ended:
        raise _install_error(where, ended, slot.worker.logs.take() if slot.worker else "") from None
    finally:
        if slot.worker:
            await slot.worker.stop()
        pool.give_back(slot)
    return tools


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


def with_allowance(watch: Watch, shelved: Shelved) -> Watch:
    seconds = max(LOAD_S, shelved.package.limits.timeout_s)
    deadline = time.monotonic() + seconds

    def watch_loading() -> None:
        watch()
        if time.monotonic() > deadline:
            raise Ended("timeout", f"the package took over {seconds:g} s to load")

    return watch_loading
