"""Plugbay beside its peers, in one run, under default settings. Exits 1 on a missed target."""

import asyncio
import contextlib
import os
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import peers
from measure import (
    async_median_ms,
    descendants_mb,
    equal,
    in_rounds,
    median_ms,
    missed,
    per_second,
    report,
    timesheet,
)
from work import work

import doors
import loop
import plugbay
import scripts

WORK = Path(__file__).with_name("work")
SUM = {"a": 20, "b": 22}
COLD = """import plugbay
with plugbay.Host() as host:
    print(host.call("work/add", {"a": 20, "b": 22}).result(), flush=True)"""


async def warm_call(host, mcp, folder):
    def ours():
        equal(host.blocking.call("work/add", SUM).value, 42)

    with peers.floor(folder) as floor, peers.dbos_steps(folder) as in_workflow:
        ms = await in_rounds(
            {
                "ours": lambda: median_ms(ours, 500),
                "floor": lambda: median_ms(lambda: equal(floor(SUM), 42), 500),
                "async": lambda: async_median_ms(lambda: host.call("work/add", SUM), 500),
                "mcp": lambda: async_median_ms(lambda: mcp("add", SUM), 300),
                "mcp async": lambda: async_median_ms(lambda: mcp("add_async", SUM), 300),
                "dbos": lambda: asyncio.to_thread(
                    in_workflow, lambda step: median_ms(lambda: step(**SUM), 100)
                ),
            },
            rounds=7,
        )
    report("Warm call", ms["ours"], "MCP SDK", ms["mcp"], "ms", 2)
    report("Warm call", ms["ours"], "Hand-made floor", ms["floor"], "ms", 1 / 1.5)
    report("Warm call", ms["ours"], "DBOS step", ms["dbos"], "ms", 3)
    report("Warm call", ms["ours"], "MCP SDK, `async def` tool", ms["mcp async"], "ms")
    report("Warm call, `AsyncHost`", ms["async"], "MCP SDK", ms["mcp"], "ms")


async def in_flight(host, mcp, folder):
    async def ours():
        equal((await host.call("work/add", SUM)).value, 42)

    def threads():
        def caller(_):
            for _ in range(100):
                equal(host.blocking.call("work/add", SUM).value, 42)

        with ThreadPoolExecutor(64) as pool:
            return 6400 / median_ms(lambda: list(pool.map(caller, range(64))), 1) * 1000

    rate = await in_rounds(
        {
            "ours": lambda: per_second(ours, 64, 150),
            "threads": threads,
            "mcp": lambda: per_second(lambda: mcp("add", SUM), 64, 15),
            "mcp async": lambda: per_second(lambda: mcp("add_async", SUM), 64, 15),
        },
        rounds=9,
    )
    report("64 in flight", rate["ours"], "MCP SDK", rate["mcp"], "/s", 10)
    report("64 in flight", rate["ours"], "MCP SDK, `async def` tool", rate["mcp async"], "/s")
    report("64 in flight, from 64 threads", rate["threads"], "MCP SDK", rate["mcp"], "/s")


async def records(host, mcp, folder):
    rows = timesheet(10_000)
    expected = work.total_hours(rows)
    equal(await mcp("totals", {"rows": rows}), expected)

    def ours():
        equal(host.blocking.call("work/totals", records=rows).value, expected)

    ms = await in_rounds(
        {
            "ours": lambda: median_ms(ours, 20),
            "mcp": lambda: async_median_ms(lambda: mcp("totals", {"rows": rows}), 10),
        },
        rounds=9,
    )
    report("10,000 records in, totals out", ms["ours"], "MCP SDK", ms["mcp"], "ms", 5)


async def cold_start(host, mcp, folder):
    """From starting a process until its result arrives. The peer's client is already running."""

    def process(*command):
        started = time.perf_counter()
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as child:
            equal(child.stdout.readline(), b"42\n")
            return (time.perf_counter() - started) * 1000

    async def server():
        started = time.perf_counter()
        async with peers.mcp_session() as call:
            await call("add", SUM)
            return (time.perf_counter() - started) * 1000

    command = Path(sys.executable).with_name("plugbay"), "call", "work/add", '{"a": 20, "b": 22}'
    ms = await in_rounds(
        {
            "python": lambda: process(sys.executable, "-c", COLD),
            "cli": lambda: process(*command),
            "mcp": server,
        },
        rounds=7,
    )
    report("New process to first result", ms["python"], "MCP SDK server start", ms["mcp"], "ms", 3)
    report("The same, `plugbay call`", ms["cli"], "MCP SDK server start", ms["mcp"], "ms", 3)


async def memory(folder):
    """The growth in all descendants' PSS from one warm package, or server, to five."""
    with plugbay.Host(f"{folder}/memory") as host:
        for number in range(5):
            copy = shutil.copytree(WORK, f"{folder}/work-{number}")
            manifest = Path(copy, "plugin.json")
            manifest.write_text(manifest.read_text().replace('"work",', f'"work-{number}",'))
            host.install(copy)
        idle = descendants_mb()
        ours = []
        for number in range(5):
            for _ in range(200):
                equal(host.call(f"work-{number}/add", SUM).value, 42)
            ours.append(descendants_mb())
    async with contextlib.AsyncExitStack() as servers:
        theirs = []
        for _ in range(5):
            call = await servers.enter_async_context(peers.mcp_session())
            for _ in range(200):
                await call("add", SUM)
            theirs.append(descendants_mb())
    growth = [(sizes[-1] - sizes[0]) / 4 for sizes in (ours, theirs)]
    report("Memory of one more warm package", growth[0], "MCP SDK server", growth[1], "MB", 5)
    print(
        f"| Memory of five idle packages | {idle:g} MB | | | | none {'MISSED' if idle else 'met'} |"
    )
    missed.extend(["idle"] * bool(idle))


async def main(chosen):
    print("| Work | Plugbay | Peer | Peer's figure | Ratio | Target |\n|---|---|---|---|---|---|")
    # Beside the checkout, because the temporary folder may be in memory, where a commit is free.
    with tempfile.TemporaryDirectory(dir=".", prefix=".bench-") as relative:
        folder = os.path.abspath(relative)
        os.environ.update(PLUGBAY_HOME=f"{folder}/home", XDG_CONFIG_HOME=f"{folder}/config")
        async with plugbay.AsyncHost() as host, peers.mcp_session() as mcp:
            await host.install(WORK)
            rows = scripts.stdlib_script, scripts.pandas_script, scripts.one_shot
            rows += (
                doors.through_mcp,
                doors.through_bridge,
                loop.loop_turn,
                loop.long_conversation,
                loop.stop,
            )
            for row in (warm_call, in_flight, records, cold_start, *rows):
                if not chosen or row.__name__ in chosen:
                    await row(host, mcp, folder)
        if not chosen or "memory" in chosen:
            await memory(folder)


if __name__ == "__main__":
    if absent := [name for name in ("bwrap", "srt") if not shutil.which(name)]:
        sys.exit(
            f"Not on PATH: {', '.join(absent)}. docs/performance.md says how to get the peers."
        )
    asyncio.run(main(sys.argv[1:]))
    sys.exit(1 if missed else 0)
