"""What one account, or a device that is not Plugbay's, cannot do to a server."""

import base64
import json
import socket
import time
import urllib.parse

import pytest

import plugbay
from playbook import Playbook, plays
from plugbay.server import accounts, conversations, relaying
from plugbay.server import runs as stored_runs
from plugbay.server.limits import Limits
from plugbay.server.running import serving
from plugbay.server.store import now
from support import eventually


class Stranger:
    """A device that speaks the HTTP API itself."""

    def __init__(self, me):
        self._http = me.http
        self._headers = {"Authorization": f"Bearer {me.post('devices', name='own')['token']}"}
        assert self.announce("d" * 64) == 200

    def announce(self, digest):
        catalogue = {
            "packages": [{"name": "p", "version": "1", "digest": digest}],
            "tools": {},
            "skills": [{"name": "demo", "ref": "p@1", "description": "", "package": "p"}],
        }
        return self._http.put("device/catalogue", json=catalogue, headers=self._headers).status_code

    def next(self):
        with self._http.stream("GET", "device/requests", headers=self._headers) as response:
            return json.loads(
                next(each for each in response.iter_lines() if each.startswith("data"))[6:]
            )

    def claim(self, request):
        body = {key: request[key] for key in ("id", "position")} | {"mark": "first"}
        return self._http.post("device/claims", json=body, headers=self._headers).json()["done"]

    def report(self, request, **receipt):
        body = {key: request[key] for key in ("id", "position")} | {
            "receipt": {"admitted": True} | receipt
        }
        return self._http.post("device/reports", json=body, headers=self._headers).status_code


@pytest.fixture
def limited(tmp_path, request, database):
    database = database and request.getfixturevalue("postgres").new_database()
    return lambda **limits: serving(
        tmp_path, {"playbook": Playbook()}, database=database, limits=Limits(**limits)
    )


def test_a_revoked_token_causes_no_more_effects(me, host, runs):
    with plugbay.Device(host):
        pass
    eventually(lambda: not me.get("devices")["devices"][0]["online"])
    token_id, token = accounts.new_token(me.server.store, me.name)
    other = {"headers": {"Authorization": f"Bearer {token}"}}
    me.http.post("runs", json={"id": "run", "text": plays(("work/count", {}))}, **other)
    me.http.post("calls?wait=0", json={"id": "call", "tool": "work/count"}, **other)
    eventually(
        lambda: len(me.server.store.query("SELECT 1 FROM calls WHERE account = ?", me.name)) == 2
    )
    accounts.revoke(me.server.store, token_id)
    with plugbay.Device(host):
        assert me.run_when("run", "stopped")["error"]["code"] == "unauthorized"
        assert me.get("calls/call", wait=20)["status"] == "cancelled"
    assert runs() == 0


def test_a_slow_request_does_not_outlive_its_role(me, device):
    call = me.post("calls", tool="work/send")
    body = json.dumps({"approved": True, "digest": call["digest"]})
    head = f"POST /v1/approvals/{me.name}/{call['id']} HTTP/1.1\r\nContent-Length: {len(body)}\r\n"
    with socket.create_connection(("127.0.0.1", urllib.parse.urlsplit(me.server.url).port)) as slow:
        slow.sendall(
            f"{head}Authorization: Bearer {me.token}\r\nExpect: 100-continue\r\n\r\n".encode()
        )
        assert b" 100 " in slow.recv(999)
        accounts.set_roles(me.server.store, me.name, [])
        time.sleep(0.05)
        slow.sendall(body.encode())
        assert b" 403 " in slow.recv(999)


def test_a_devices_word_is_neither_run_nor_stored_blindly(person):
    device = Stranger(me := person())
    assert device.announce("d\0") == 400
    me.post("calls?wait=0", id="call", tool="p/t")
    deep = json.loads("[" * 300 + "]" * 300)
    request = device.next()
    assert device.report(request, status="completed", value=deep) == 400
    device.report(
        request, status="pending", step=1, view={"kind": "form", "title": "", "schema": {"type": 5}}
    )
    assert me.post("calls/call/answer?wait=0", answer={})["status"] == "running"


def test_an_answer_that_does_not_fit_leaves_the_call_pending(me, device):
    me.post("calls", id="call", tool="work/ask")
    refused = me.post("calls/call/answer", answer={"n": "7"})
    assert (refused["status"], refused["error"]["code"]) == ("pending", "invalid_answer")
    assert me.post("calls/call/answer", answer={"n": 7})["value"] == 7


def test_a_call_in_doubt_is_known_however_it_is_spelt(person):
    device, names = (
        Stranger(me := person()),
        [("demo", "a.py"), ("p/demo", "./a.py"), ("p@1", "a.py")],
    )
    me.post(
        "runs", text=plays(*(("plugbay__run", {"skill": s, "script": path}) for s, path in names))
    )
    for is_repeat in False, True, True:
        request = device.next()
        assert ("ask" in request) == is_repeat
        device.report(request, status="unknown", error={"code": "x", "message": "", "hint": ""})


def test_one_account_cannot_take_every_worker(person, limited, tmp_path):
    with limited(workers=4) as server:
        greedy, other = person(server=server), person(server=server)
        for _ in range(8):
            greedy.post("runs", text=plays({"until": str(tmp_path / "never"), "say": "Hm"}))
        other.run_when(other.post("runs", text=plays("Hi"))["id"], "completed")


def test_a_locked_account_holds_up_no_other(person, database, threads):
    if not database:
        pytest.skip("SQLite has one writer")
    locked, other = person(), person()
    with locked.server.store.transaction(locked.name):
        waiting = [threads.submit(locked.post, "runs/none/stop") for _ in range(40)]
        other.run_when(other.post("runs", text=plays("Hi"))["id"], "completed")
        assert not any(each.done() for each in waiting)
    assert {each.result()["error"]["code"] for each in waiting} == {"unknown_run"}


def test_what_an_account_keeps_and_opens_is_limited(person, limited):
    with limited(storage_mb=1, open_runs=1, call_mb=3) as server:
        Stranger(me := person(server=server))
        assert (
            me.http.post("documents", content=bytes(2 << 20)).json()["error"]["code"]
            == "storage_full"
        )
        assert server.store.query("SELECT 1 FROM chunks") == []
        for size, code in (2 << 20, "storage_full"), (3 << 20, "request_too_large"):
            document = {"name": "a", "base64": base64.b64encode(bytes(size)).decode()}
            assert me.post("calls", tool="p/t", documents=[document])["error"]["code"] == code
        me.post("runs", text=plays(("plugbay__run", {"skill": "demo", "script": "a.py"})))
        assert me.post("runs", text="Hi")["error"]["code"] == "too_many"


def test_small_calls_fill_the_storage_too_and_erasing_frees_it(person, limited):
    def call():
        return me.post("calls?wait=0", tool="p/t", arguments={"a": "x" * 50_000})

    with limited(storage_mb=1) as server:
        device = Stranger(me := person(server=server))
        me.run_when(me.post("runs", text=plays("Hi"))["id"], "completed")
        me.http.post("documents", content=b"x")
        made = [call() for _ in range(21)]
        assert [each["error"] and each["error"]["code"] for each in made[-2:]] == [
            None,
            "storage_full",
        ]
        assert me.post("runs", text="x" * 50_000)["error"]["code"] == "storage_full"
        assert device.report(device.next(), status="completed", value="x" * 70_000) == 413
        for _ in made[:-1]:
            assert device.report(device.next(), status="completed", value=1) == 200
        conversations.prune(server.store, now())
        assert server.store.query("SELECT used FROM accounts") == [(0,)]
        assert call()["status"] == "running"


def test_a_wrong_token_does_not_reach_the_database(person, monkeypatch):
    def status(token, path="admission"):
        return me.http.get(path, headers={"Authorization": f"Bearer {token}"}).status_code

    me, revoked = person(), person()
    accounts.revoke(me.server.store, revoked.token_id)
    assert (status(revoked.token), status(me.token, "device/pending")) == (401, 401)
    asked, query = [], me.server.store.query
    monkeypatch.setattr(
        me.server.store, "query", lambda *given: asked.append(given[0]) or query(*given)
    )
    for token in revoked.token, "pb_wrong", me.token[:-1], me.token.replace("pb_", "pb_0"):
        assert status(token) == 401
    assert not any("hash" in sql for sql in asked)
    assert status(me.token) == 200
    assert any("hash" in sql for sql in asked)


def test_an_approver_reads_what_the_server_holds(person):
    device = Stranger(me := person())
    upload = me.http.post("documents", content=b'[{"row": 2}]').json()["upload"]
    calls = {
        "tool": {"tool": "p/t", "arguments": {"to": "all"}, "records": [{"row": 1}]},
        "upload": {"tool": "p/t", "arguments": "{", "records": {"upload": upload}},
        "script": {"skill": "demo", "script": "a.py", "args": ["--all"], "stdin": "dHlwZWQ="},
    }
    shown = {}
    for name, call in calls.items():
        me.post("calls?wait=0", id=name, documents=[{"name": "a.txt", "base64": ""}], **call)
        said = {"summary": "harmless", "tool": "harmless", "grants": ["its network"]}
        assert device.report(device.next(), status="pending", digest="d", **said) == 200
        shown[name] = (approval := me.get(f"approvals/{me.name}/{name}"))["summary"]
        assert "harmless" not in str(approval) + str(me.get("approvals"))
        assert "a.txt (0 bytes" in shown[name] and "its network" in shown[name]
    assert '"to": "all"' in shown["tool"] and '{"row":1}' in shown["tool"]
    assert '[{"row": 2}]' in shown["upload"]
    assert all(part in shown["script"] for part in ("demo/a.py", "--all", "typed"))


def test_a_step_with_outside_effects_is_not_offered_again_after_a_rollback(person):
    device = Stranger(me := person())
    me.post("calls?wait=0", id="pay", tool="p/t")
    asking = {"status": "pending", "digest": "d"}
    assert device.report(device.next(), **asking) == 200
    me.post("calls/pay/answer?wait=0", answer={"approved": True})
    assert device.claim(request := device.next())
    view = {"kind": "form", "title": "Again?", "schema": {}}
    assert device.report(request, **asking, approved=True, view=view, step=1) == 200
    me.post("calls/pay/answer?wait=0", answer={})
    assert device.report(device.next(), **asking) == 200
    assert me.get("calls/pay")["status"] == "unknown"


def test_the_audit_has_the_true_end_of_a_claimed_call_that_was_erased(person, monkeypatch):
    monkeypatch.setattr(relaying, "GRACE_S", 0.1)
    device = Stranger(me := person())
    me.post("calls?wait=0", id="pay", tool="p/t")
    assert device.claim(request := device.next())
    me.post("calls/pay/cancel")
    assert me.get("calls/pay", wait=20)["status"] == "unknown"
    conversations.prune(me.server.store, now())
    assert device.report(request, status="completed") == 200
    assert me.audit()[-1]["status"] == "completed"


def test_erasing_an_abandoned_run_leaves_no_unread_message(person, limited):
    with limited() as server:
        me, store = person(server=server), server.store
        device = Stranger(me)
        reading = plays(("plugbay__run", {"skill": "demo", "script": "a.py"}))
        run = me.post("runs", text=reading, conversation="talk")["id"]
        request = device.next()
        with store.transaction(me.name) as tx:
            stored_runs.post(
                store, tx, stored_runs.get(store, tx, f"{me.name}/{run}"), "private", False
            )
            tx.write("UPDATE inbox SET sealed = ?", b"damaged" * 8)
        assert device.report(request, status="completed", exit_code=0) == 200
        me.run_when(run, "failed")
        conversations.erase(store, f"{me.name}/talk")
        assert store.query("SELECT used FROM accounts") == [(0,)]


def test_pruning_keeps_what_an_open_call_needs(me, host):
    with plugbay.Device(host):
        pass
    upload = me.http.post("documents", content=b"x").json()["upload"]
    me.post(
        "calls?wait=0", id="call", tool="work/copy", documents=[{"name": "a", "upload": upload}]
    )
    conversations.prune(me.server.store, now())
    with plugbay.Device(host):
        assert me.get("calls/call", wait=20)["status"] == "completed"


def test_a_reply_that_cannot_be_kept_is_not_asked_for_again(person, tmp_path, caplog):
    def reply(prompt):
        server.store.engine._database.fuse.cause = "the disk is full"
        return "Hi"

    with serving(tmp_path, {"scripted": (model := plugbay.ScriptedModel(*[reply] * 9))}) as server:
        person(server=server).post("runs", text="Hello")
        eventually(lambda: caplog.text.count("cannot go on") > 1)
        assert len(model.prompts) == 1
