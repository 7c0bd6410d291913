"""A warm call from another process, through `plugbay mcp` and `plugbay bridge`."""

import contextlib
import itertools
import json
import os
import subprocess
import sys
from pathlib import Path

import peers
from measure import async_median_ms, equal, in_rounds, median_ms, report

import plugbay

COMMAND = Path(sys.executable).with_name("plugbay")
SUM = {"a": 20, "b": 22}


async def through_mcp(host, mcp, folder):
    """Both servers are called by the SDK's own client."""
    async with peers.mcp_session((COMMAND, "mcp"), dict(os.environ)) as ours:

        async def add(call, tool):
            equal(await call(tool, SUM), {"result": 42})

        ms = await in_rounds(
            {
                "ours": lambda: async_median_ms(lambda: add(ours, "work__add"), 300),
                "mcp": lambda: async_median_ms(lambda: add(mcp, "add"), 300),
                "mcp async": lambda: async_median_ms(lambda: add(mcp, "add_async"), 300),
            },
            rounds=9,
        )
    work = "Warm call through `plugbay mcp`"
    report(work, ms["ours"], "MCP SDK", ms["mcp"], "ms", 1 / 1.5)
    report(work, ms["ours"], "MCP SDK, `async def` tool", ms["mcp async"], "ms")


async def through_bridge(host, mcp, folder):
    """Each side with its own client and then, to leave the clients out, both with the same."""
    call = {"tool": "work/add", "arguments": SUM}
    about = {"name": "bench", "version": "1"}
    hello = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": about}
    with (
        contextlib.closing(plugbay.BridgeClient(f"'{COMMAND}' bridge")) as bridge,
        bare_client([COMMAND, "bridge"], {"protocol": 1}) as bare_bridge,
        bare_client([sys.executable, peers.SERVER], hello) as bare_mcp,
    ):

        def theirs_bare():
            result = bare_mcp("tools/call", {"name": "add", "arguments": SUM})
            equal(result["structuredContent"], {"result": 42})

        def ours(request):
            return median_ms(lambda: equal(request("call", call)["value"], 42), 300)

        ms = await in_rounds(
            {
                "ours": lambda: ours(bridge.request),
                "mcp": lambda: async_median_ms(lambda: mcp("add", SUM), 300),
                "ours bare": lambda: ours(bare_bridge),
                "mcp bare": lambda: median_ms(theirs_bare, 300),
            },
            rounds=9,
        )
    report("Warm call through the bridge", ms["ours"], "MCP SDK", ms["mcp"], "ms", 1 / 0.75)
    report("The same, both from a bare client", ms["ours bare"], "MCP SDK", ms["mcp bare"], "ms")


@contextlib.contextmanager
def bare_client(command, hello):
    numbers = itertools.count()

    def request(method, params):
        message = {"jsonrpc": "2.0", "id": next(numbers), "method": method, "params": params}
        server.stdin.write(json.dumps(message, separators=(",", ":")).encode() + b"\n")
        server.stdin.flush()
        return json.loads(server.stdout.readline())["result"]

    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        request("initialize", hello)
        yield request
