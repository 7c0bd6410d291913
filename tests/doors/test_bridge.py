"""`plugbay bridge`. Every result and event here is checked against the published schemas."""

import base64
import itertools
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import uuid
from pathlib import Path

import jsonschema
import pytest

import plugbay
from plugbay.bridge import schemas
from support import COMMAND, FIXTURES, ROOT, eventually, write_package

PUBLISHED = schemas.description()


def encoded(data):
    return base64.b64encode(data).decode()


class Wire(subprocess.Popen):
    def __init__(self, env=None):
        super().__init__([*COMMAND, "bridge"], env=env, stdin=-1, stdout=-1, encoding="utf-8")
        self.events, self.methods, self.replies = [], {}, {}
        self.numbers = itertools.count(1)

    def raw(self, line):
        print(line, file=self.stdin, flush=True)
        return json.loads(self.stdout.readline())

    def send(self, method, /, **params):
        self.methods[number := next(self.numbers)] = method
        message = {"jsonrpc": "2.0", "id": number, "method": method, "params": params}
        print(json.dumps(message), file=self.stdin, flush=True)
        return number

    def reply(self, number):
        while number not in self.replies:
            message = json.loads(self.stdout.readline())
            if "method" in message:
                jsonschema.validate(message["params"], PUBLISHED["events"][message["method"]])
                self.events.append({"event": message["method"], **message["params"]})
            else:
                self.replies[message["id"]] = message
        return self.replies.pop(number)

    def result(self, number):
        reply = self.reply(number)
        assert "result" in reply, reply
        schema = PUBLISHED["methods"][self.methods[number]]["result"]
        jsonschema.Draft202012Validator(schema).validate(reply["result"])
        return reply["result"]

    def ask(self, method, /, **params):
        return self.result(self.send(method, **params))

    def error(self, method, /, **params):
        error = self.reply(self.send(method, **params))["error"]
        jsonschema.validate(error["data"], PUBLISHED["error_data"])
        return error["code"], error["data"]["code"]


@pytest.fixture(scope="module")
def shared(site):
    with Wire(site.env) as wire:
        wire.ask("initialize", protocol=1)
        yield wire


@pytest.fixture
def wire(shared):
    shared.events.clear()
    return shared


def test_the_handshake_comes_first_and_names_a_version():
    with Wire() as wire:
        assert wire.error("tools") == (-32000, "not_initialized")
        assert wire.error("initialize", protocol=2) == (-32000, "unsupported_protocol")
        assert wire.error("tools") == (-32000, "not_initialized")
        hello, listing = wire.send("initialize", protocol=1, limit="more"), wire.send("packages")
        assert (wire.result(hello)["protocol"], wire.result(listing)) == (1, [])
    assert wire.returncode == 0


def test_the_schemas_are_published(wire, cli):
    assert json.loads(cli("bridge", "--schemas").stdout) == wire.ask("describe") == PUBLISHED
    for method in PUBLISHED["methods"].values():
        jsonschema.Draft202012Validator.check_schema(method["params"])


def test_a_wrong_request_is_an_error_and_a_wrong_call_a_receipt(wire):
    assert wire.error("close") == (-32601, "unknown_method")
    assert wire.error("call", tool="pkg/add", timeout="5") == (-32602, "invalid_params")
    assert wire.error("run", skill="demo", script="go.py", stdin="?") == (-32602, "invalid_params")
    assert wire.error("remove", ref="absent") == (-32000, "unknown_package")
    for arguments in ({"a": "20", "b": 22}, '{"a": 1, "a": 2, "b": 3}'):
        refused = wire.ask("call", tool="pkg/add", arguments=arguments)
        assert (refused["status"], refused["error"]["code"]) == ("failed", "invalid_arguments")


@pytest.mark.parametrize(
    ("line", "number", "code"),
    [
        ("not json", None, -32700),
        ("[]", None, -32600),
        ('{"id": "a", "method": "tools"}', "a", -32600),
        ('{"jsonrpc": "2.0", "id": "a", "method": "tools", "params": []}', "a", -32600),
        (
            '{"jsonrpc": "2.0", "id": "a", "method": "call", "params": {"a": 1, "a": 1}}',
            "a",
            -32700,
        ),
        (
            '{"jsonrpc": "2.0", "id": "a", "method": "call", "params": {"a": "\\ud800"}}',
            "a",
            -32700,
        ),
    ],
)
def test_it_outlives_a_bad_line(wire, line, number, code):
    reply = wire.raw(line)
    assert (reply["id"], reply["error"]["code"]) == (number, code)
    assert wire.ask("call", tool="pkg/add", arguments={"a": 1, "b": 2})["value"] == 3


def test_a_receipt_is_the_hosts_and_a_repeat_replays_it(wire, site):
    call = {"tool": "pkg/total", "records": [{"hours": 1.5}], "call_id": "r", "track": "cloud"}
    first = wire.ask("call", **call)
    assert first == site.host.receipt("r", track="cloud").to_json()
    assert wire.ask("call", **call) == first | {"replayed": True}
    assert wire.ask("receipt", call_id="r", track="cloud")["records"] == [{"hours": 1.5}]
    assert wire.ask("receipt", call_id="r") is None


def test_values_cross_exactly(wire):
    deep = json.loads("[" * 250 + "]" * 250)
    value = [2**64 - 1, -0.0, 1.0, 1e-300, "é\u2028\n\0", {"": None}]
    for each in (value, deep):
        echoed = wire.ask("call", tool="pkg/echo", arguments={"value": each})["value"]
        assert repr(echoed) == repr({"value": each})
    assert wire.ask("call", tool="pkg/deep")["records"] == [{"deep": [[deep]]}]


def test_events_come_before_the_result_and_only_if_asked_for(wire):
    wire.ask("call", tool="pkg/count")
    wire.result(number := wire.send("call", tool="pkg/count", events=True))
    assert [(e["request"], e["done"]) for e in wire.events] == [(number, 1), (number, 2)]


def test_the_step_that_an_answer_starts_reports_its_progress(host, install):
    source = "def work(call: Call) -> None:\n    call.progress(1, 2, 'half')"
    install(source, tools={"work": {"risk": "high"}})
    events, params = [], {"call_id": host.call("pkg/work").id, "answer": {"approved": True}}
    plugbay.Methods(host).request("answer", params | {"events": True}, lambda *e: events.append(e))
    assert events == [("progress", {"done": 1, "total": 2, "message": "half"})]


def test_files_cross_as_bytes(wire):
    given = [{"name": "a.bin", "base64": encoded(b"\xff\x00")}]
    small = wire.ask("call", tool="pkg/reverse", documents=given)
    assert small["documents"][0]["base64"] == encoded(b"\x00\xff")
    earlier = [{"call_id": small["id"], "name": "out/a.bin"}]
    large = wire.ask("call", tool="pkg/reverse", arguments={"times": 2**20}, documents=earlier)
    assert "base64" not in large["documents"][0]
    where, whole = {"call_id": large["id"], "name": "out/out/a.bin"}, b"\xff\x00" * 2**20
    assert wire.ask("document", **where)["base64"] == encoded(whole)
    wire.ask("document", **where, events=True)
    assert b"".join(base64.b64decode(event["base64"]) for event in wire.events) == whole
    assert wire.error("document", **where, account="other")[1] == "unknown_call"


def test_a_script_takes_files_and_streams_its_output(wire):
    given = {"files": [{"name": "in.txt", "base64": encoded(b"file")}], "stdin": encoded(b"in")}
    done = wire.ask("run", skill="demo", script="go.py", args=["3"], events=True, **given)
    assert (done["exit_code"], done["stdout"]) == (3, "IN file\n")
    assert [each["base64"] for each in done["documents"]] == [encoded(b"\xff\x00")]
    assert b"".join(base64.b64decode(event["base64"]) for event in wire.events) == b"IN file\n"


def test_approvals_and_views_are_answered(wire):
    asked = wire.ask("call", tool="pkg/send", arguments={"to": "ann"}, conversation="c")
    assert asked["status"] == "pending" and '"ann"' in asked["summary"]
    assert [each["id"] for each in wire.ask("pending", conversation="c")] == [asked["id"]]
    yes = {"approved": True, "digest": asked["digest"]}
    assert wire.ask("answer", call_id=asked["id"], answer=yes)["value"] == "sent to ann"
    form = wire.ask("call", tool="pkg/greet", conversation="c")
    table = wire.ask("answer", call_id=form["id"], answer={"name": "Ann"}, step=form["step"])
    assert (form["view"]["kind"], table["view"]["kind"]) == ("form", "table")
    wire.ask("stop", conversation="c")
    assert wire.ask("receipt", call_id=form["id"])["status"] == "cancelled"


def test_other_requests_and_a_cancel_are_served_while_a_call_runs(wire, site):
    mark = uuid.uuid4().hex
    running = wire.send("call", tool="pkg/wait", arguments={"mark": mark}, call_id=mark)
    site.wait_until_running(mark)
    sums = [wire.send("call", tool="pkg/add", arguments={"a": n, "b": n}) for n in range(100)]
    assert [wire.result(each)["value"] for each in sums] == list(range(0, 200, 2))
    assert wire.ask("cancel", call_id=mark) is True
    assert wire.result(running)["status"] == "cancelled"


def test_a_full_bridge_refuses_calls_and_still_hears_a_stop(wire, site):
    call = {"tool": "pkg/wait", "arguments": {"mark": "full"}, "account": "busy"}
    waiting = [wire.send("call", **call, conversation="one") for _ in range(512)]
    eventually(lambda: len(site.host.journal.list(account="busy", limit=512)) == 512)
    assert wire.error("call", **call)[1] == "too_many"
    wire.ask("stop", account="busy")
    assert {wire.result(each)["status"] for each in waiting} == {"cancelled"}


def test_the_end_of_input_cancels_what_runs(site):
    with Wire(site.env) as wire:
        wire.ask("initialize", protocol=1)
        running = wire.send("call", tool="pkg/wait", arguments={"mark": "eof"})
        site.wait_until_running("eof")
        wire.stdin.close()
        assert wire.result(running)["status"] == "cancelled"
    assert wire.returncode == 0


def test_a_home_is_managed_through_it(host, cli, tmp_path):
    source = "def put(call: Call): call.store.put('value', len(call.secret('KEY')))"
    folder = write_package(tmp_path / "pkg", source, permissions={"store": True})
    host.pack(folder, tmp_path / "pkg.zip")
    archive = {"name": "pkg.zip", "base64": encoded((tmp_path / "pkg.zip").read_bytes())}
    with Wire() as wire:
        ask = wire.ask
        ask("initialize", protocol=1)
        options = {"grant": True, "allow": ["secret=KEY"], "unattended": True, "events": True}
        assert set(ask("install", archive=archive, **options)["granted"]) == {"store", "secret=KEY"}
        assert "pkg/put" in ask("tools") and ask("packages")[0]["ref"] == "pkg@1.0.0"
        ask("secrets.set", package="pkg", name="KEY", value="a long secret")
        assert [each["name"] for each in ask("secrets.list")] == ["KEY"]
        done = ask("call", tool="pkg/put")
        assert ask("store", ref="pkg") == {"value": 13}
        assert [each["id"] for each in ask("journal.list", limit=1)] == [done["id"]]
        assert ask("secrets.remove", package="pkg", name="KEY") is True
        assert ask("grants.revoke", ref="pkg")[0]["granted"] == []
        assert ask("grants.give", ref="pkg", names=["store"])["granted"] == ["store"]
        grant = ask("files.allow", path=str(folder), always=True)
        assert ask("files.list") == [grant]
        assert ask("files.revoke", handle=grant["handle"]) is True
        ask("publishers.trust", name="acme", key=(key := "ed25519:" + "ab" * 32))
        assert ask("publishers.list") == {key: "acme"}
        assert ask("publishers.remove", name_or_key="acme") is True
        assert ask("epoch") + 1 == ask("new_epoch")
        assert [each["name"] for each in ask("remove", ref="pkg")] == ["pkg"]
        ask("publishers.require", required=True)
        assert "sign" in wire.error("install", path=str(folder))[1]


def test_the_python_client_raises_the_hosts_errors_and_its_own():
    client = plugbay.BridgeClient([str(COMMAND[0]), "bridge"])
    assert client.request("packages", {}) == []
    with pytest.raises(plugbay.PlugbayError, match="unknown_package"):
        client.request("remove", {"ref": "absent"})
    with pytest.raises(plugbay.PlugbayError, match='"path" and "archive"'):
        client.request("install", {})
    with pytest.raises(plugbay.PlugbayError, match=r"invalid_package: a\.zip is not"):
        client.request("install", {"archive": {"name": "a.zip", "base64": "AAAA"}})
    with pytest.raises(plugbay.PlugbayError, match='"approved": true'):
        client.request("answer", {"call_id": "a", "answer": True})
    client.close()
    for command in ("no-such-program", shlex.join([sys.executable, "-c", "input()"])):
        with pytest.raises(plugbay.PlugbayError, match="bridge_failed"):
            plugbay.BridgeClient(command)


def test_the_node_client(program, site):
    script = Path(__file__).with_name("bridge_client.mjs")
    done = subprocess.run([program("node"), script, *COMMAND], env=site.env, stdout=subprocess.PIPE)
    assert (done.returncode, done.stdout) == (0, b"done\n")


def test_the_embedding_in_the_docs(program, tmp_path):
    (example,) = re.findall(r"```js\n(.*?)```", (ROOT / "docs/bridge.md").read_text(), re.S)
    (tmp_path / "embed.mjs").write_text(example)
    shutil.copy(ROOT / "clients/node/plugbay.mjs", tmp_path)
    shutil.copytree(FIXTURES, tmp_path / "fixtures")
    env = os.environ | {"PATH": f"{COMMAND[0].parent}{os.pathsep}{os.environ['PATH']}"}
    shown = subprocess.check_output([program("node"), "embed.mjs"], cwd=tmp_path, env=env)
    assert shown.startswith(b"completed 0")
    assert (tmp_path / "report.docx").read_bytes().startswith(b"PK")


def test_the_docs_name_every_method_and_event():
    page = (ROOT / "docs/bridge.md").read_text()
    assert [name for name in (*schemas.METHODS, *schemas.EVENTS) if f"`{name}`" not in page] == []


def test_every_accounts_calls_can_be_listed(wire):
    waiting = wire.ask("call", tool="pkg/greet", account="tenant")["id"]
    for method in ("pending", "journal.list"):
        assert waiting in [each["id"] for each in wire.ask(method, account=None)]
        assert waiting not in [each["id"] for each in wire.ask(method)]
