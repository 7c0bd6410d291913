"""One way to ask the same things of each face. Each long-lived face is a process of its own."""

import asyncio
import base64
import contextlib
import itertools
import json
import os
import subprocess
import tempfile
from pathlib import Path

import httpx2
import orjson
from websockets.sync.client import connect

import playbook
import plugbay
from doors import COMMAND, bare_client
from gateway_process import serving
from plugbay.server.running import Running
from plugbay_abi import folders

SUM = {"a": 20, "b": 22}


class Python:
    """`caller` is a Host, or has its `call` and `run`."""

    def __init__(self, caller, tools, journal):
        self._caller, self.tools, self.journal = caller, tools, journal

    def call(self):
        assert self._caller.call("work/add", SUM).value == 42

    def records(self, rows, file):
        self._caller.call("work/totals", records=rows).result()

    def document(self, path):
        [copy] = self._caller.call("work/copy", documents=[path]).documents
        assert sum(map(len, copy.chunks())) == path.stat().st_size

    def script(self, skill):
        self._caller.run(skill, "scripts/count.py").result()


class _Awaiting:
    def __init__(self, host, runner):
        self._host, self._runner = host, runner

    def __getattr__(self, verb):
        return lambda *a, **kw: self._runner.run(getattr(self._host, verb)(*a, **kw))


class Command:
    def _run(self, *arguments):
        subprocess.run([COMMAND, *arguments], check=True, capture_output=True)

    def call(self):
        self._run("call", "work/add", json.dumps(SUM))

    def records(self, rows, file):
        self._run("call", "work/totals", "--records", file)

    def document(self, path):
        self._run("call", "work/copy", "--document", path, "--out", path.parent, "--overwrite")

    def script(self, skill):
        self._run("run", skill, "scripts/count.py")

    def tools(self):
        self._run("list")

    def journal(self):
        self._run("journal")


class Bridge:
    """Its messages carry a document whole, so it takes none of 1 GB."""

    def __init__(self, request):
        self._request = request

    def _ask(self, method, **params):
        receipt = self._request(method, params)
        assert receipt["status"] == "completed", receipt
        return receipt

    def call(self):
        self._ask("call", tool="work/add", arguments=SUM)

    def records(self, rows, file):
        self._ask("call", tool="work/totals", records=rows)

    def document(self, path):
        receipt = self._ask("call", tool="work/copy", documents=[_inline(path)])
        self._request("document", {"call_id": receipt["id"], "name": "copy"})

    def script(self, skill):
        self._ask("run", skill=skill, script="scripts/count.py")

    def tools(self):
        self._request("tools", {})

    def journal(self):
        self._request("journal.list", {})


class Mcp:
    journal = None

    def __init__(self, request):
        self._request = request

    def _call(self, tool, /, **arguments):
        result = self._request("tools/call", {"name": tool, "arguments": arguments})
        assert not result.get("isError"), result
        return result

    def call(self):
        self._call("work__add", **SUM)

    def records(self, rows, file):
        self._call("work__totals", records=rows)

    def document(self, path):
        blocks = self._call("plugbay__call", tool="work/copy", documents=[_inline(path)])["content"]
        self._request("resources/read", {"uri": next(b["uri"] for b in blocks if "uri" in b)})

    def script(self, skill):
        self._call("plugbay__run", skill=skill, script="scripts/count.py")

    def tools(self):
        page = self._request("tools/list", {})
        while cursor := page.get("nextCursor"):
            page = self._request("tools/list", {"cursor": cursor})


class Page:
    """What the workbench's page asks of its server, without the browser."""

    def __init__(self, socket, http):
        self._socket, self._http, self._numbers = socket, http, itertools.count()

    def _ask(self, method, **params):
        request = {"jsonrpc": "2.0", "id": next(self._numbers), "method": method, "params": params}
        self._socket.send(orjson.dumps(request).decode())
        while (reply := orjson.loads(self._socket.recv())).get("id") != request["id"]:
            pass
        result = reply["result"]
        assert isinstance(result, str) or result.get("status", "completed") == "completed", reply
        return result

    def _upload(self, path):
        with path.open("rb") as file:
            chunks = iter(lambda: file.read(1 << 20), b"")
            return self._http.post("/upload", params={"name": path.name}, content=chunks).json()[
                "upload"
            ]

    def call(self):
        self._ask("call", tool="work/add", arguments=json.dumps(SUM))

    def records(self, rows, file):
        self._ask("call", tool="work/totals", records_file={"upload": self._upload(file)})

    def document(self, path):
        call = self._ask("call", tool="work/copy", uploads=[self._upload(path)])["id"]
        link = self._ask("call.download", track="local", call_id=call, what="documents", index=0)
        with self._http.stream("GET", link) as response:
            assert sum(map(len, response.iter_bytes())) == path.stat().st_size

    def script(self, skill):
        self._ask("run", skill=skill, script="scripts/count.py")

    def tools(self):
        self._ask("shelf")

    def journal(self):
        self._ask("journal")


def _inline(path):
    return {"name": path.name, "base64": base64.b64encode(path.read_bytes()).decode()}


@contextlib.contextmanager
def started(*arguments):
    """Gives the command's first line."""
    quiet = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "text": True}
    with subprocess.Popen([COMMAND, *arguments], **quiet) as process:
        try:
            yield process.stdout.readline().strip()
        finally:
            process.terminate()


@contextlib.contextmanager
def signed_in(host, folder, database=None):
    """To a new server with an instant model."""
    env = playbook.installed_in(folder / "model")
    with serving(folder / "server", ["playbook"], env, database=database) as server:
        with server.store() as store:
            token = Running(server.url, store).token("bench", 10**12)
        plugbay.SignIn(server.url, token).keep(host)
        yield server


@contextlib.contextmanager
def faces(host):
    """By name, for a host on PLUGBAY_HOME that is signed in."""
    about = {"name": "bench", "version": "1"}
    hello = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": about}
    with contextlib.ExitStack() as stack:
        enter = stack.enter_context
        runner = enter(asyncio.Runner())
        awaited = _Awaiting(plugbay.AsyncHost(), runner)
        stack.callback(awaited.close)
        enter(started("connect"))
        cloud = enter(plugbay.Cloud(host))
        origin, _, token = enter(started("workbench", "--no-browser")).partition("/#token=")
        protocols, headers = ["plugbay", token], {"Authorization": f"Bearer {token}"}
        socket = enter(
            connect(f"ws{origin[4:]}/api", subprotocols=protocols, max_size=None, proxy=None)
        )
        http = enter(httpx2.Client(base_url=origin, headers=headers, trust_env=False, timeout=600))
        bridge = enter(contextlib.closing(plugbay.BridgeClient([COMMAND, "bridge"])))
        yield {
            "Host": Python(host, host.tools, host.journal.list),
            "AsyncHost": Python(awaited, awaited.tools, None),
            "Command": Command(),
            "MCP": Mcp(enter(bare_client([COMMAND, "mcp"], hello))),
            "Bridge": Bridge(bridge.request),
            "HTTP": Python(cloud, lambda: cloud.request("GET", "devices"), None),
            "Page": Page(socket, http),
        }


@contextlib.contextmanager
def throwaway_home():
    """Beside the checkout, because the temporary folder may be in memory."""
    folder = Path(tempfile.mkdtemp(dir=".", prefix=".bench-")).absolute()
    os.environ.update(PLUGBAY_HOME=f"{folder}/home", PLUGBAY_KEY_FILE=f"{folder}/key")
    try:
        yield folder
    finally:
        folders.remove(folder)
