"""Calls that a client has a server relay to a device."""

import hashlib
import os
import random
import subprocess

import pytest

import plugbay
from plugbay.cloud.errands import Errands
from plugbay.server import calls, relaying
from support import ending, eventually, write_files

REPORT = Errands._report


class Bank:
    def __init__(self, risk):
        self.risk, self.paid = risk, []

    @plugbay.hookimpl
    def plugbay_tools(self):
        tool = plugbay.Tool("bank/pay", risk=self.risk)
        return [plugbay.ProviderTool(tool, lambda request: self.paid.append(request.id))]


def test_a_call_runs_once_on_the_device_under_a_cloud_key(cloud, host, runs):
    first, again = (cloud.call("work/count", call_id="once") for _ in range(2))
    assert (first.value, first.replayed, again.value, again.replayed, runs()) == (
        1,
        False,
        1,
        True,
        1,
    )
    kept = host.receipt("once", track="cloud")
    assert (kept.request.key, kept.request.digest) == ("cloud:default:once", first.request.digest)
    assert host.receipt("once") is None
    assert ending(cloud.call("work/add", {"a": 1, "b": 2}, call_id="once")) == (
        "failed",
        "call_conflict",
    )
    assert (cloud.receipt("never"), cloud.cancel("never"), cloud.cancel("once")) == (
        None,
        False,
        False,
    )


@pytest.mark.parametrize(
    ("arguments", "records"),
    [
        ({"z": 2**63, "a": [1.0, None, "007", "\u2028\n\n"]}, [{"b": 1, "a": False}]),
        ('{"n": 1, "n": 2}', None),
        ({"n": float("nan")}, None),
        (b'{"n": "\xff"}', None),
        ({}, [{"n": 2**70}]),
        ({}, [1]),
        ({}, [{"n": n} for n in range(20_000)]),
    ],
    ids=range(7),
)
def test_values_fare_as_they_do_locally(cloud, host, arguments, records):
    here, there = (each.call("work/echo", arguments, records=records) for each in (host, cloud))
    assert (there.status, repr(there.value), there.error) == (
        here.status,
        repr(here.value),
        here.error,
    )


def test_many_records_go_as_an_upload_and_are_the_same_call(me, cloud, host):
    records = [{"n": n, "text": "a\n" * 40} for n in range(20_000)]
    here = host.call("work/echo", records=records)
    there, again = (cloud.call("work/echo", records=records, call_id="many") for _ in range(2))
    assert (there.value, there.request.digest) == (here.value, here.request.digest)
    assert again.replayed
    assert b"record_lines" in calls.frozen_input(me.server.store, f"{me.name}/many")


@pytest.mark.parametrize("lines", [b'[{"n": 1, "n": 2}]', b'[{}]\n{"n": 1}', b"[1]", b"[{"])
def test_uploaded_records_are_read_strictly(me, device, lines):
    upload = me.http.post("documents", content=lines).json()["upload"]
    called = me.post("calls", tool="work/echo", records={"upload": upload})
    assert (called["status"], called["error"]["code"]) == ("failed", "invalid_records")


def test_documents_travel_both_ways_whatever_their_size(cloud, tmp_path):
    contents = {"empty": b"", "small": b"x" * 100, "large": random.Random(0).randbytes(3_500_000)}
    write_files(tmp_path, contents)
    receipt = cloud.call("work/copy", documents=[tmp_path / name for name in contents])
    assert {each.name[8:]: each.read_bytes() for each in receipt.documents} == contents
    again = cloud.call("work/copy", documents=receipt.documents[2:])
    assert again.documents[0].sha256 == hashlib.sha256(contents["large"]).hexdigest()
    assert ending(cloud.call("work/copy", documents=[tmp_path / "none"]))[1] == "invalid_document"


def test_a_script_gets_the_same_workspace_and_gives_the_same_back(
    cloud, device, host, skill, tmp_path
):
    script = "cat; find . -printf '%p %y %m\\n' | sort; printf '\\377' >&2"
    skill({"look.sh": f"{script}; rm in/a; echo n > in/b; exit 3"})
    device.announce()
    folder = write_files(tmp_path / "in", {"a": "1", "deep/run": "2"})
    (folder / "deep/run").chmod(0o755)
    (folder / "link").symlink_to("a")
    (folder / "empty").mkdir()
    here, there = (
        each.run("demo", "look.sh", files=[folder], stdin=b"\0hi\n") for each in (host, cloud)
    )
    assert b"./in/link l" in here.stdout
    for field in "stdout", "stderr", "exit_code", "deleted", "documents":
        assert getattr(there, field) == getattr(here, field)


def test_a_cancel_ends_a_running_call(cloud, threads, runs):
    running = threads.submit(cloud.call, "work/wait", call_id="slow")
    eventually(runs)
    assert cloud.cancel("slow")
    assert ending(running.result()) == ("cancelled", "cancelled")


def test_a_call_waits_for_its_device_and_keeps_its_version(me, host, install, threads):
    with plugbay.Device(host):
        pass
    assert (
        me.post("calls?wait=0", id="later", tool="work/add", arguments={"a": 1, "b": 2})["status"]
        == "running"
    )
    install("def add(a, b): return 'newer'", name="work", version="2.0.0")
    with plugbay.Device(host):
        assert me.get("calls/later", wait=20)["value"] == 3


def test_a_call_that_was_never_sent_is_cancelled_at_once_and_never_runs(me, host, runs):
    with plugbay.Device(host):
        pass
    eventually(lambda: not me.get("devices")["devices"][0]["online"])
    me.post("calls?wait=0", id="unsent", tool="work/count")
    assert me.post("calls/unsent/cancel") == {"done": True}
    assert me.get("calls/unsent")["status"] == "cancelled"
    with plugbay.Device(host):
        assert me.post("calls", tool="work/count")["value"] == runs() == 1


@pytest.mark.parametrize(
    ("loss", "marker"),
    [
        ("swallow", b"event: request"),
        ("swallow", b"POST /v1/device/reports"),
        ("swallow_reply", b"POST /v1/device/reports"),
        ("swallow", b"GET /v1/device/documents"),
        ("swallow", b"POST /v1/device/documents"),
    ],
)
def test_whatever_is_lost_the_call_runs_once_and_its_receipt_arrives(me, host, wire, loss, marker):
    me.sign_in(host, wire.url)
    with plugbay.Device(host), plugbay.Cloud(plugbay.SignIn(me.server.url, me.token)) as cloud:
        setattr(wire, loss, marker)
        content = os.urandom(200_000)
        assert (
            cloud.call("work/copy", documents=[("a", content)]).documents[0].read_bytes() == content
        )
        assert getattr(wire, loss) is None
    assert [each.status for each in host.journal.list(track="cloud")] == ["completed"]


def test_a_request_that_comes_again_is_not_served_again(me, host, wire, runs, go):
    me.sign_in(host, wire.url)
    states, receipts = [], []
    with plugbay.Device(host, on_state=states.append, on_receipt=receipts.append):
        me.post("calls?wait=0", id="slow", tool="work/wait")
        eventually(runs)
        wire.cut()
        eventually(lambda: states.count("connected") == 2)
        me.post("calls", tool="work/add", arguments={"a": 1, "b": 1})
        go()
        me.get("calls/slow", wait=20)
    assert [each.tool for each in receipts] == ["work/add", "work/wait"]


def test_a_silent_device_makes_a_cancelled_call_unknown_until_it_reports(
    me, host, wire, runs, go, monkeypatch
):
    monkeypatch.setattr(relaying, "GRACE_S", 0)
    me.sign_in(host, wire.url)
    with plugbay.Device(host):
        me.post("calls?wait=0", id="lost", tool="work/wait")
        eventually(runs)
        ports, wire.ports = wire.ports, []
        wire.cut()
        eventually(lambda: not me.get("devices")["devices"][0]["online"])
        go()
        me.post("calls/lost/cancel")
        lost = me.get("calls/lost", wait=20)
        assert (lost["status"], lost["error"]["code"]) == ("unknown", "device_lost")
        wire.ports = ports
        assert eventually(lambda: me.get("calls/lost")["value"]) == "went"


def test_removing_a_device_ends_its_calls_and_its_service(me, device, cloud):
    pending = cloud.call("work/ask")
    assert me.http.delete(f"devices/{device.id}").json() == {"done": True}
    with pytest.raises(plugbay.PlugbayError, match="unauthorized"):
        device.wait()
    eventually(lambda: ending(cloud.receipt(pending.id)) == ("cancelled", "device_offline"))


def test_one_process_serves_at_a_time_and_another_takes_over(me, host, open_host, runs):
    states = []
    with (
        plugbay.Device(host) as first,
        plugbay.Device(open_host(), on_state=states.append) as second,
    ):
        assert (first.id, states) == (second.id, ["standing by"])
        first.close()
        assert me.post("calls", tool="work/count")["value"] == runs() == 1


def test_two_devices_must_be_told_apart(me, host, device, open_host, tmp_path):
    me.sign_in(other := open_host(tmp_path / "other"))
    with plugbay.Device(other) as second:
        assert me.post("calls", tool="work/count")["error"]["code"] == "ambiguous_device"
        assert (
            me.post("calls", tool="work/count", device=second.id)["error"]["code"]
            == "unknown_package"
        )
        assert me.post("calls", tool="work/count", device=device.id)["value"] == 1


def test_a_restored_home_is_a_new_device(me, host, device, open_host, tmp_path):
    host.backup(tmp_path / "copy", tmp_path / "key")
    assert plugbay.Device(open_host(tmp_path / "copy", key_file=tmp_path / "key")).id != device.id
    device.close()
    host.close()
    subprocess.run(["cp", "-af", f"{tmp_path}/copy/copy-mark", host.home], check=True)
    assert plugbay.Device(open_host()).id != device.id


@pytest.mark.parametrize("risk", ["low", "high"])
def test_a_machine_that_was_rolled_back_repeats_no_outside_effect(
    me, host, open_host, tmp_path, monkeypatch, wire, risk
):
    paid = (bank := Bank(risk)).paid
    monkeypatch.setattr("plugbay.home.home.Home.copy_mark", lambda home: 0)  # It cannot tell.
    me.sign_in(host, wire.url)
    with plugbay.Device(before := open_host(providers=[bank])):
        if risk == "high":
            me.post("calls", id="pay", tool="bank/pay")
        before.backup(tmp_path / "copy", tmp_path / "key")
        monkeypatch.setattr(Errands, "_report", lambda *given: None)
        if risk == "high":
            me.post("calls/pay/answer?wait=0", answer={"approved": True})
        else:
            me.post("calls?wait=0", id="pay", tool="bank/pay")
        eventually(lambda: paid)
    monkeypatch.setattr(Errands, "_report", REPORT)
    with plugbay.Device(open_host(tmp_path / "copy", key_file=tmp_path / "key", providers=[bank])):
        lost = me.get("calls/pay", wait=20)
        assert (lost["status"], lost["error"]["code"], paid) == ("unknown", "device_lost", ["pay"])
        wire.swallow_reply = b"POST /v1/device/claims"
        me.post("calls", id="next", tool="bank/pay")
        me.post("calls/next/answer", answer={"approved": True})
        assert (me.get("calls/next")["status"], wire.swallow_reply) == ("completed", None)
    assert paid == ["pay", "next"]


def test_a_rolled_back_machine_that_returns_late_does_not_call_its_effect_cancelled(
    me, host, open_host, tmp_path, monkeypatch
):
    def call():
        return calls.find(me.server.store, me.server.store, f"{me.name}/pay")

    monkeypatch.setattr("plugbay.home.home.Home.copy_mark", lambda home: 0)
    monkeypatch.setattr(relaying, "GRACE_S", 0.1)
    providers = [bank := Bank("high")]
    with plugbay.Device(before := open_host(providers=providers)):
        me.post("calls", id="pay", tool="bank/pay")
        before.backup(tmp_path / "copy", tmp_path / "key")
        monkeypatch.setattr(Errands, "_report", lambda *given: None)
        me.post("calls/pay/answer?wait=0", answer={"approved": True})
        eventually(lambda: bank.paid)
    monkeypatch.setattr(Errands, "_report", REPORT)
    me.post("calls/pay/cancel")
    eventually(lambda: call().status == "unknown")
    restored = open_host(tmp_path / "copy", key_file=tmp_path / "key", providers=providers)
    with plugbay.Device(restored):
        eventually(lambda: call().position is None)
    assert (call().status, bank.paid) == ("unknown", ["pay"])


def test_a_sign_out_ends_the_service_and_a_running_call_is_only_recorded(
    me, host, device, runs, go
):
    me.post("calls?wait=0", id="old", tool="work/wait")
    eventually(runs)
    plugbay.SignIn.forget(host)
    go()
    with pytest.raises(plugbay.PlugbayError, match="stale_epoch"):
        device.wait()
    device.close()
    assert host.receipt("old", track="cloud").value == "went"
    assert me.get("calls/old")["status"] == "running"
