"""Bringing a worker up, and loading tools into it."""

import time
from typing import Any

from plugbay import flow
from plugbay.calls import Ended
from plugbay.packages.model import Tool
from plugbay.packages.shelf import Shelved
from plugbay.pool import frames
from plugbay.pool.pool import Slot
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
    order: Head = {"tool": tool.name, "entry": tool.entry, "loader": loader}
    if tool.server:
        package = worker.shelved.package
        order["server"] = package.servers[tool.server], package.granted.secrets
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


def with_allowance(watch: Watch, shelved: Shelved) -> Watch:
    seconds = max(LOAD_S, shelved.package.limits.timeout_s)
    deadline = time.monotonic() + seconds

    def watch_loading() -> None:
        watch()
        if time.monotonic() > deadline:
            raise Ended("timeout", f"the package took over {seconds:g} s to load")

    return watch_loading
