"""A home and an HTTP server for each module. Other tests expect no process to be left running."""

import os
import shutil
import subprocess
from types import SimpleNamespace

import pytest

import plugbay
from plugbay_abi import folders
from support import COMMAND, eventually, marker, write_package, write_skill

TOOLS = '''
    import json
    from pathlib import Path
    from plugbay_abi import Form, Table

    def add(a: int, b: int) -> int:
        """Add two integers."""
        return a + b
    def echo(value=None):
        return {"value": value}
    def odd(anything=None, maybe=None):
        return {"none": None}
    def tree():
        return [[], [[]]]
    def other_tree():
        return [[]]
    def total(call: Call) -> float:
        call.emit_records(call.records)
        return sum(record["hours"] for record in call.records)
    def count(call: Call) -> str:
        call.progress(1, 2, "half")
        call.progress(2, 2, "all")
        return "counted"
    def send(to: str, call: Call) -> str:
        call.progress(1, 1, "sent")
        return f"sent to {to}"
    def greet(call: Call):
        if call.answer is None:
            fields = {"name": {"type": "string", "pattern": "^[A-Z]"}, "tags": {"type": "array"}}
            raise Form("Who?", {"properties": fields, "required": ["name"]})
        if call.state is None:
            raise Table("Which?", [{"n": 1}, {"n": 2}], ["keep", "drop"], state=call.answer)
        return {"form": call.state, "table": call.answer}
    def ask(schema: dict, call: Call):
        if call.answer is None:
            raise Form("What?", schema)
        return call.answer
    def wait(mark: str, call: Call):
        Path(os.environ["PLUGIN_DATA"], mark).touch()
        call.progress(1)
        time.sleep(100)
    def reverse(call: Call, times: int = 1) -> None:
        for document in call.documents:
            call.emit_document(f"out/{document.name}", document.read_bytes()[::-1] * times)
    def fail(partly: bool = False):
        raise Partial("half", done=["a"], undone=["b"]) if partly else ToolError("no", code="own")
    def deep(call: Call):
        call.emit_record({"deep": json.loads("[" * 252 + "]" * 252)})
'''
_TREE = {"type": "array", "items": {"$ref": "#"}}
_HOURS = {"type": "object", "properties": {"hours": {"type": "number"}}, "required": ["hours"]}
_ODD = {"anything": True, "maybe": {"type": ["integer", "null"], "default": None}}
DECLARED = {
    "route": {
        "entry": "main:echo",
        "input": {"properties": {"value": {"type": "string", "x-mcp-header": "Region"}}},
    },
    "send": {"risk": "high"},
    "total": {"records": _HOURS},
    "tree": {"output": _TREE},
    "other_tree": {"output": _TREE | {"maxItems": 1}},
    "odd": {
        "input": {"type": "object", "properties": _ODD},
        "output": {"type": "object", "properties": {"none": True}, "required": ["none"]},
    },
}
SCRIPT = """
    import sys
    print(sys.stdin.read().upper(), open("in.txt").read())
    open("out.bin", "wb").write(bytes([255, 0]))
    sys.exit(int(sys.argv[1]))
"""


class Site(SimpleNamespace):
    def wait_until_running(self, mark):
        eventually(lambda: marker(self.host, mark))

    def last(self):
        return self.host.receipt(self.host.journal.list(limit=1)[0].id)

    def wait_until_cancelled(self):
        eventually(lambda: self.last().status not in ("running", "pending"))
        assert self.last().status == "cancelled"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A home with the package `pkg` and the skill `demo`, and the `env` that leads to it."""
    folder = tmp_path_factory.mktemp("doors")
    home, key = folder / "home", folder / "keys" / "key"
    key.parent.mkdir()
    env = os.environ | {"PLUGBAY_HOME": str(home), "PLUGBAY_KEY_FILE": str(key)}
    source = write_package(folder / "pkg", TOOLS, tools=DECLARED)
    with plugbay.Host(home, key_file=key, discover=False) as host:
        host.install(source)
        host.install(write_skill(folder / "demo", {"go.py": SCRIPT, "notes/a b.md": "Notes"}))
        yield Site(host=host, env=env)
    folders.remove(folder)


@pytest.fixture(scope="module")
def http(site):
    command = [*COMMAND, "mcp", "--http", "--port", "0", "--origin", "https://app.example"]
    with subprocess.Popen(command, env=site.env, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = server.stdout.readline().strip()
            authorization = server.stdout.readline().strip().removeprefix("Authorization: ")
            yield SimpleNamespace(url=url, headers={"Authorization": authorization})
        finally:
            server.terminate()


@pytest.fixture(scope="module")
def program():
    def find(name):
        if not (path := shutil.which(name)):
            (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")
        return path

    return find
