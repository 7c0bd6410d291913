"""Organisations, roles, allow-lists, authorities, and what a device does not take on trust."""

import json
import os

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

import plugbay
from playbook import plays
from plugbay import CloudConversation
from plugbay.relay import authority
from plugbay.relay.audit import BROKEN, checked
from plugbay.server import calls
from support import ending, eventually


@pytest.fixture
def me(person, host, work):
    (me := person(f"org-{os.urandom(4).hex()}")).sign_in(host)
    me.allow("work")
    return me


@pytest.fixture
def boss(person, me):
    return person(me.organisation, "approver", "admin")


def decide(who, call, approved=True):
    return who.post(
        f"approvals/{call['account']}/{call['id']}", approved=approved, digest=call["digest"]
    )


def test_a_high_call_needs_an_approver(me, boss, person, cloud, open_host, runs):
    run = me.post("runs", text=plays(("work/send", {"to": "all"})))["id"]
    pending = me.run_when(run, "waiting")["pending"]
    [listed] = boss.get("approvals")["approvals"]
    waiting = boss.get(f"approvals/{listed['account']}/{listed['id']}")
    assert (waiting["id"], '"to": "all"' in waiting["summary"]) == (pending, True)

    assert ending(cloud.answer(pending, {"approved": True})) == ("failed", "forbidden")
    assert decide(person(me.organisation, "admin"), waiting)["error"]["code"] == "forbidden"
    assert decide(boss, waiting | {"digest": "0"})["error"]["code"] == "stale_answer"
    here = open_host(approve=lambda request: True).answer(
        pending, {"approved": True}, track="cloud"
    )
    assert (ending(here), runs()) == (("failed", "needs_authority"), 0)

    assert decide(boss, waiting) == {"done": True}
    assert me.run_when(run, "completed")["text"] == "1"
    assert (decide(boss, waiting)["error"]["code"], runs()) == ("not_pending", 1)


def test_an_approver_or_the_caller_can_deny(me, boss, cloud, host, runs):
    mine, theirs = (me.post("calls", tool="work/send") for _ in range(2))
    cloud.answer(mine["id"], {"approved": False})
    decide(boss, theirs, False)
    for call in mine, theirs:
        assert ending(cloud.receipt(call["id"])) == ("cancelled", "denied")
    eventually(lambda: not host.pending(track="cloud"))
    assert runs() == 0


def test_an_approver_cannot_see_or_answer_a_view(me, boss, cloud):
    asked = me.post("calls", tool="work/ask")
    assert boss.get("approvals")["approvals"] == []
    assert decide(boss, asked)["error"]["code"] == "not_pending"


def _reused(sign, key, binding, first):
    return first


FORGERIES = {
    "is not signed by": [
        lambda sign, key, binding, first: sign(Ed25519PrivateKey.generate(), binding),
        lambda sign, key, binding, first: (
            sign(key, binding).split(".")[0] + "." + first.split(".")[1]
        ),
        lambda sign, key, binding, first: None,
    ],
    "has expired": [lambda sign, key, binding, first: sign(key, binding, -1)],
    "for another call": [_reused],
    **{
        f"for another {part}": [
            lambda sign, key, b, first, part=part: sign(key, b._replace(**{part: "x"}))
        ]
        for part in ("organisation", "account", "device", "digest")
    },
}


def test_a_forged_expired_or_reused_authority_is_refused(me, boss, device, runs, monkeypatch):
    def approved(call):
        decide(boss, call)
        return me.get(f"calls/{call['id']}", wait=20)

    sign, made = authority.sign, []
    monkeypatch.setattr(authority, "sign", lambda *given: made.append(sign(*given)) or made[-1])
    assert approved(first := me.post("calls", tool="work/send"))["value"] == 1
    second = me.post("calls", tool="work/send")
    assert second["digest"] == first["digest"]
    for why, forgeries in FORGERIES.items():
        for forge in forgeries:
            monkeypatch.setattr(authority, "sign", lambda *given, f=forge: f(sign, *given, made[0]))
            refused = approved(second)
            assert (refused["status"], refused["error"]["code"]) == ("pending", "authority_refused")
            assert why in refused["error"]["message"]
    assert runs() == 1
    monkeypatch.undo()
    assert approved(second)["value"] == 2


def test_the_allow_list_decides_what_is_offered_and_called(
    me, boss, host, device, install, work, model
):
    def outcome(tool):
        called = me.post("calls", tool=tool)
        return called["error"]["code"] if called["error"] else called["status"]

    install("def count(): return 0", name="other")
    device.announce()
    assert (outcome("other/count"), device.refused) == ("package_not_allowed", ["files", "other"])
    assert outcome("plugbay/read_skill") == "package_not_allowed"
    turn = CloudConversation(host).send(plays(("other/count", {})))
    assert turn.text.startswith("unknown_tool")
    assert {tool.name.partition("__")[0] for tool in model.last.tools} == {"plugbay", "work"}

    change = {"add": [f"work@{work.digest}"], "remove": ["work"]}
    assert me.http.patch("allowed", json=change).status_code == 403
    assert boss.http.patch("allowed", json=change).json() == {"allowed": change["add"]}
    install("def count(): return 0", name="work", version="2.0.0")
    device.announce()
    assert (outcome("work/count"), outcome("work@1.0.0/count")) == (
        "package_not_allowed",
        "completed",
    )


def test_what_waited_meets_the_list_as_it_then_is(me, boss, host, runs):
    with plugbay.Device(host):
        pending = me.post("calls", tool="work/send")
    eventually(lambda: not me.get("devices")["devices"][0]["online"])
    queued = me.post("calls?wait=0", tool="work/count")
    me.allow(remove=["work"])
    assert decide(boss, pending)["error"]["code"] == "package_not_allowed"
    with plugbay.Device(host):
        assert me.get(f"calls/{queued['id']}", wait=20)["error"]["code"] == "package_not_allowed"
    assert runs() == 0


@pytest.mark.parametrize(
    ("change", "code"),
    [
        (lambda sent: sent["input"].update(arguments='{"a": 9, "b": 9}'), "digest_mismatch"),
        (lambda sent: sent["input"]["documents"][0].update(base64="eQ=="), "digest_mismatch"),
        (lambda sent: sent.update(package="0" * 64), "package_changed"),
        (lambda sent: sent.update(id="local"), "call_conflict"),
    ],
    ids=["arguments", "document", "package", "id"],
)
def test_the_device_checks_what_it_is_sent(me, host, device, monkeypatch, change, code):
    take, link, reports = device._serving._take, device._serving.link, []
    host.call("work/add", {"a": 1, "b": 2}, track="cloud", call_id="local")
    monkeypatch.setattr(device._serving, "_take", lambda sent: change(sent) or take(sent))
    monkeypatch.setattr(link, "ask", lambda method, path, body: reports.append(body["receipt"]))
    me.post(
        "calls?wait=0",
        tool="work/add",
        arguments={"a": 1, "b": 2},
        documents=[{"name": "a", "base64": "eA=="}],
    )
    assert eventually(lambda: reports)[0]["error"]["code"] == code


def test_the_device_keeps_to_its_own_choice_grants_and_policies(
    me, open_host, install, skill, monkeypatch
):
    class Policy:
        @plugbay.hookimpl
        def plugbay_before_call(self, request):
            return plugbay.Deny("not here") if request.tool == "work/add" else None

    me.allow("*")
    skill({})
    install("def keep(call): call.store.put('a', 1)", name="keeper", permissions={"store": True})
    (host := open_host(providers=[Policy()])).grants.revoke("keeper")
    with plugbay.Device(host) as device, plugbay.Cloud(host) as cloud:
        everything = device._serving._catalogue()
        assert ending(cloud.call("work/add", {"a": 1, "b": 2})) == ("failed", "denied")
        assert cloud.call("keeper/keep").error == host.call("keeper/keep").error
    with plugbay.Device(host, only=["keeper"]) as device, plugbay.Cloud(host) as cloud:
        monkeypatch.setattr("plugbay.server.devices.catalogue", lambda *_: everything)
        assert cloud.call("work/count").error.code == "unknown_package"
        assert cloud.call("plugbay/tools").error.code == "unknown_tool"
        assert cloud.call("plugbay/read_skill", {"skill": "demo"}).error.code == "unknown_skill"
    monkeypatch.undo()
    assert CloudConversation(host).send(plays(("work/count", {}))).text.startswith("unknown_tool")


def test_the_audit_has_who_did_what_and_no_content(me, boss, device):
    run = me.post("runs", text=plays(("work/send", {"to": "the secret"})))["id"]
    decide(boss, me.get(f"calls/{me.run_when(run, 'waiting')['pending']}"))
    me.run_when(run, "completed")
    assert me.get("audit")["error"]["code"] == "forbidden"
    text = boss.http.get("audit").text
    entries = [entry for entry in map(json.loads, text.splitlines()) if entry.get("run") == run]
    assert [(entry["action"], entry.get("status") or entry.get("by")) for entry in entries] == [
        ("run.began", None),
        ("call.requested", None),
        ("call.reported", "pending"),
        ("call.approved", boss.name),
        ("call.reported", "completed"),
        ("run.ended", "completed"),
    ]
    assert "secret" not in text
    assert (
        json.loads(boss.http.get("audit", params={"since": entries[-1]["time"]}).text)
        == entries[-1]
    )
    assert boss.get("audit", since="soon")["error"]["code"] == "invalid_request"


@pytest.mark.parametrize(
    ("change", "kept"),
    [
        ("DELETE FROM audit WHERE seq = 1", "!234"),
        ("DELETE FROM audit WHERE seq = 3", "12!4"),
        ("DELETE FROM audit WHERE seq = 4", "123!"),
        ("DELETE FROM audit WHERE seq > 0", "!"),
        ("UPDATE audit SET id = id || '0' WHERE seq = 4", "123!!"),
    ],
)
def test_the_audit_shows_where_an_entry_is_gone(person, change, kept):
    me = person(f"org-{os.urandom(4).hex()}", "admin")
    me.allow("a")
    whole = [each["id"] for each in me.audit()]
    assert [each["previous"] for each in me.audit()] == ["", *whole[:3]]
    with me.server.store.transaction(None) as tx:
        tx.query(f"{change} AND organisation = ?", me.organisation)
    lines = me.http.get("audit").content.splitlines(keepends=True)
    assert (
        "".join("!" if x == BROKEN else str(whole.index(json.loads(x)["id"]) + 1) for x in lines)
        == kept
    )
    with pytest.raises(plugbay.JournalError, match="removed or altered"):
        list(checked(bytes([each]) for each in b"".join(lines)))


def test_a_later_entry_cannot_take_the_place_of_one_that_was_removed(person):
    def point_at(number):
        sql = "UPDATE organisations SET audited = ?, latest = ? WHERE name = ?"
        with me.server.store.transaction(None) as tx:
            tx.query(sql, number, whole[number - 1]["id"], me.organisation)

    (me := person(f"org-{os.urandom(4).hex()}", "admin")).allow("a")
    whole = me.audit()
    with me.server.store.transaction(None) as tx:
        tx.query("DELETE FROM audit WHERE seq = 3 AND organisation = ?", me.organisation)
    point_at(2)
    me.allow("b")
    point_at(4)
    assert me.audit()[3:] == [{"action": "audit.broken"}, whole[3]]


def test_content_is_sealed_and_a_moved_row_does_not_open(me, host, device):
    secret, store = "the secret plan", me.server.store
    text = plays(("work/echo", {"text": secret}))
    CloudConversation(host, system=secret).send(text, files=[(secret, secret.encode() * 10_000)])
    for table in "runs", "entries", "calls", "inputs", "uploads", "chunks", "audit", "catalogues":
        rows = store.query(f"SELECT * FROM {table}")
        assert rows and secret not in repr(rows)
    first, second = (me.post("calls", tool="work/count")["id"] for _ in range(2))
    with store.transaction(None) as tx:
        sql = "UPDATE calls SET sealed = (SELECT sealed FROM calls WHERE key = ?) WHERE key = ?"
        tx.query(sql, f"{me.name}/{first}", f"{me.name}/{second}")
    with pytest.raises(plugbay.JournalError, match="altered"):
        calls.find(store, store, f"{me.name}/{second}")
    assert me.http.get(f"calls/{second}").status_code == 503
