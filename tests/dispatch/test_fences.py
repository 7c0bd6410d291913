"""Approvals, conversations, Stop and the epoch."""

import contextlib
import signal
import subprocess

import apsw
import pytest

from support import ending, eventually, marker, python

TOOLS = """
    def _note(name):
        with open(os.environ["PLUGIN_DATA"] + "/order", "a") as order:
            order.write(name)
    def note(name: str):
        _note(name)
    def risky(name: str):
        _note(name)
        return name
    def hold():
        open(os.environ["PLUGIN_DATA"] + "/held", "w").close()
        while not os.path.exists(os.environ["PLUGIN_DATA"] + "/go"):
            time.sleep(0.005)
        _note("h")
"""


@pytest.fixture(autouse=True)
def tools(install):
    install(TOOLS, tools={"risky": {"risk": "high"}})


def order(host):
    return path.read_text() if (path := marker(host, "order")) else ""


@pytest.fixture
def queued(host, threads):
    """A running call, and one that waits behind it in the same conversation."""
    running = threads.submit(host.call, "pkg/hold", conversation="c", call_id="running")
    eventually(lambda: marker(host, "held"))
    waiting = threads.submit(
        host.call, "pkg/note", {"name": "w"}, conversation="c", call_id="waiting"
    )
    eventually(lambda: host.receipt("waiting"))
    return running, waiting


def test_a_high_call_waits_survives_a_restart_and_runs_once(host, open_host, install):
    pending = host.call("pkg/risky", {"name": "r"}, call_id="x")
    assert (*ending(pending), order(host)) == ("pending", "needs_approval", "")
    install("def risky(name: str):\n    return 'upgraded'", version="2.0.0")
    host.close()
    host = open_host()
    assert host.call("pkg/risky", {"name": "r"}, call_id="x") == pending
    assert ending(host.answer("x", {"approved": "yes"})) == ("failed", "invalid_answer")
    for elsewhere in ({"track": "cloud"}, {"account": "other"}, {"conversation": "other"}):
        assert ending(host.answer("x", {"approved": True}, **elsewhere)) == (
            "failed",
            "not_pending",
        )
    done = host.answer("x", {"approved": True})
    assert (done.value, done.approved, host.receipt("x") == done) == ("r", True, True)
    assert ending(host.answer("x", {"approved": True})) == ("failed", "not_pending")
    assert order(host) == "r"


def test_racing_answers_run_it_once(host, threads):
    host.call("pkg/risky", {"name": "r"}, call_id="x")
    statuses = threads.map(lambda _: host.answer("x", {"approved": True}).status, range(16))
    assert sorted(statuses) == ["completed"] + ["failed"] * 15
    assert (order(host), host.journal.verify().problems) == ("r", [])


@pytest.mark.parametrize("answer", [False, None, "yes", 1])
def test_only_true_approves(open_host, answer):
    host = open_host(approve=lambda request: answer)
    assert (*ending(host.call("pkg/risky", {"name": "r"})), order(host)) == (
        "cancelled",
        "denied",
        "",
    )


@pytest.mark.parametrize(
    ("fence", "code"),
    [
        (lambda host: host.cancel("x"), "cancelled"),
        (lambda host: host.stop(conversation="c"), "stopped"),
        (lambda host: host.new_epoch(), "stale_epoch"),
    ],
)
def test_an_approval_cannot_pass_a_fence(open_host, fence, code):
    def approve(request):
        fence(open_host())
        return True

    host = open_host(approve=approve)
    receipt = host.call("pkg/risky", {"name": "r"}, call_id="x", conversation="c")
    assert (*ending(receipt), order(host)) == ("cancelled", code, "")


def test_a_conversation_is_serial_across_hosts_and_blocks_no_other(
    host, open_host, threads, queued
):
    elsewhere = threads.submit(
        open_host().call, "pkg/note", {"name": "e"}, conversation="c", call_id="e"
    )
    eventually(lambda: host.receipt("e"))
    host.call("pkg/note", {"name": "o"}, conversation="other").result()
    marker(host, "held").with_name("go").touch()
    assert [call.result().status for call in (*queued, elsewhere)] == ["completed"] * 3
    assert order(host) in ("ohew", "ohwe")


@pytest.mark.parametrize("other_host", [False, True])
def test_stop_ends_what_runs_and_dispatches_nothing_more(host, open_host, queued, other_host):
    stopper = open_host() if other_host else host
    stopper.stop(conversation="another")
    stopper.stop(conversation="c", track="cloud")
    assert host.receipt("running").status == "running"
    stopper.stop(conversation="c")
    assert [ending(call.result()) for call in queued] == [("cancelled", "stopped")] * 2
    assert host.call("pkg/note", {"name": "n"}, conversation="c").status == "completed"
    assert order(host) == "n"


def test_another_host_can_cancel(host, open_host, queued):
    for name, call in zip(("waiting", "running"), reversed(queued), strict=True):
        assert open_host().cancel(name)
        assert call.result().status == "cancelled"
    assert order(host) == ""


def test_stop_ends_its_conversations_pending_calls(host):
    for name in "ab":
        host.call("pkg/risky", {"name": name}, call_id=name, conversation=name)
    host.stop(conversation="a")
    assert [host.receipt(name).status for name in "ab"] == ["cancelled", "pending"]


def test_a_cancel_that_beats_the_pending_row_is_not_forgotten(open_host, threads):
    host = open_host(approve=lambda request: True)
    with contextlib.closing(apsw.Connection(str(host.home / "local.db"))) as other:
        other.execute("BEGIN IMMEDIATE")
        call = threads.submit(host.call, "pkg/risky", {"name": "r"}, call_id="x")
        eventually(lambda: host.cancel("x"))
    assert (call.result().status, order(host)) == ("cancelled", "")


def test_an_interrupted_loser_leaves_the_winners_row_alone(host, open_host, threads, monkeypatch):
    loser, database = open_host(), type(host._core.home.catalog)
    commit, winning = database.commit, []

    def lose_and_be_interrupted(self, writes):
        monkeypatch.setattr(database, "commit", commit)
        winning.append(threads.submit(host.call, "pkg/hold", call_id="x"))
        eventually(lambda: marker(host, "held"))
        raise KeyboardInterrupt

    monkeypatch.setattr(database, "commit", lose_and_be_interrupted)
    with pytest.raises(KeyboardInterrupt):
        loser.call("pkg/hold", call_id="x")
    marker(host, "held").with_name("go").touch()
    assert winning[0].result().status == "completed"


def test_a_new_epoch_records_the_running_call_and_dispatches_no_older_one(host, open_host, queued):
    assert open_host().new_epoch() == 1
    marker(host, "held").with_name("go").touch()
    running, waiting = (call.result() for call in queued)
    assert (running.status, running.request.epoch) == ("completed", 0)
    assert ending(waiting) == ("cancelled", "stale_epoch")
    assert host.call("pkg/note", {"name": "n"}).request.epoch == 1
    assert order(host) == "hn"


def test_ctrl_c_settles_the_call_and_leaves_the_host_usable(host):
    program = """
        import signal, plugbay
        signal.signal(signal.SIGINT, signal.default_int_handler)
        with plugbay.Host() as host:
            try:
                host.call("pkg/hold", call_id="x", conversation="c")
            except KeyboardInterrupt:
                print(host.receipt("x").error.code)
            print(host.call("pkg/note", {"name": "n"}, conversation="c").status)
    """
    with python(program, stderr=subprocess.STDOUT) as process:
        eventually(lambda: marker(host, "held"))
        process.send_signal(signal.SIGINT)
        assert process.communicate()[0] == "cancelled\ncompleted\n"
