"""Rules 3 and 5: ids, replay, and scopes."""

import pytest

from support import ending, eventually, marker

COUNTING = """
    def _count():
        with open(os.environ["PLUGIN_DATA"] + "/runs", "a") as runs:
            runs.write("x")
            return runs.tell()
    def count(**arguments):
        return _count()
    def fail():
        raise ValueError(_count())
    def wait():
        runs = _count()
        while not os.path.exists(os.environ["PLUGIN_DATA"] + "/go"):
            time.sleep(0.005)
        return runs
"""


@pytest.fixture(autouse=True)
def tools(install):
    install(COUNTING)


def test_the_same_call_replays_whatever_its_spelling(host, open_host):
    inputs = {"records": [{"r": 1}], "documents": [("d", b"1")], "call_id": "x"}
    first = host.call("pkg/count", {"a": 1, "b": {"c": 2, "d": 3}}, **inputs)
    again = open_host().call("pkg@1.0.0/count", '{"b": {"d":3, "c":2},\n"a":1}', **inputs)
    assert (again == first, first.replayed, again.replayed) == (True, False, True)
    assert host.call("pkg/fail", call_id="y") == host.call("pkg/fail", call_id="y")
    assert marker(host, "runs").read_text() == "xx"
    assert len([path for path in (host.home / "spools").rglob("*") if path.is_file()]) == 1


@pytest.mark.parametrize(
    "change",
    [
        {"tool": "pkg/fail"},
        {"tool": "pkg@2.0.0/count"},
        {"arguments": {"a": 1.0}},
        {"records": [{"r": 2}]},
        {"records": None},
        {"documents": [("d", b"2")]},
        {"documents": [("e", b"1")]},
    ],
    ids=str,
)
def test_another_call_with_the_same_id_is_refused(host, change):
    call = {
        "tool": "pkg/count",
        "arguments": {"a": 1},
        "records": [{"r": 1}],
        "documents": [("d", b"1")],
    }
    first = host.call(**call, call_id="x")
    assert ending(host.call(**call | change, call_id="x")) == ("failed", "call_conflict")
    assert host.receipt("x") == first
    assert marker(host, "runs").read_text() == "x"


def test_a_replay_outlives_an_upgrade_and_a_removal(host, install):
    first = host.call("pkg/count", {"a": 1}, call_id="x")
    install("def count(b: int):\n    return 'new'", version="2.0.0")
    assert host.call("pkg/count", {"a": 1}, call_id="x") == first
    host.remove("pkg")
    assert host.call("pkg/count", {"a": 1}, call_id="x") == first


def test_racing_repeats_join_one_run(host, open_host, threads):
    hosts = [host, open_host()] * 10
    calls = [threads.submit(each.call, "pkg/wait", call_id="x") for each in hosts]
    runs = eventually(lambda: marker(host, "runs"))
    assert host.receipt("x").status == "running"
    runs.with_name("go").touch()
    receipts = [call.result() for call in calls]
    assert {receipt.value for receipt in receipts} == {1}
    assert sum(not receipt.replayed for receipt in receipts) == 1


def test_ids_and_data_are_per_track_and_account(host):
    scopes = [{}, {"track": "cloud"}, {"account": "a"}, {"account": "a:b"}]
    assert [host.call("pkg/count", call_id="b:c", **scope).value for scope in scopes] == [1] * 4
    assert host.receipt("c", account="a:b") is None
    assert host.receipt("b:c", account="other") is None
    assert host.receipt("b:c", track="cloud").request.key == "cloud:default:b:c"
    assert [entry.id for entry in host.journal.list(account="a:b")] == ["b:c"]
