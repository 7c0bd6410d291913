"""Rule 2: commit, then act."""

import itertools
import signal
import subprocess

import apsw
import pytest

import plugbay
import soak
from support import ROOT, ending, eventually, marker, output_of, python

# Dies just before or just after its nth wait for a commit, a file or its worker.
DIE_AT_STEP = """
    import itertools, os, signal, sys, plugbay
    from plugbay.flow import inline, waits
    sys.path.insert(0, sys.argv[3])
    import soak
    host, block, steps = plugbay.Host(), inline._block, itertools.count()
    soak.send(host, "warm" + sys.argv[1])
    def step():
        if next(steps) == int(sys.argv[2]):
            os.kill(os.getpid(), signal.SIGKILL)
    def dying(kind, subject, detail):
        step()
        while (result := block(kind, subject, detail)) is False and kind == waits.POLL:
            pass
        step()
        return result
    inline._block = dying
    print(soak.send(host, sys.argv[1]).status)
"""


def test_a_kill_at_each_step_of_a_call(host, open_host, tmp_path):
    soak.install(host, tmp_path / "package")
    acknowledged, outcomes = {}, []
    for step in itertools.count():
        name = f"{step}-7"
        with python(DIE_AT_STEP, name, step, ROOT / "tests") as victim:
            survived = victim.communicate()[0]
        assert victim.returncode == (0 if survived else -signal.SIGKILL)
        before = host.receipt(name)
        outcomes.append(before and before.status)
        repeated = soak.send(host, name)
        assert before is None or repeated == before
        acknowledged[name] = f"{repeated.status} {repeated.value}"
        if survived:
            break
    assert list(dict.fromkeys(outcomes)) == [None, "failed", "completed"]
    assert len(outcomes) > 14
    host.close()
    soak.audit(open_host(), acknowledged)


def test_random_kills_under_load(tmp_path):
    acknowledged, statuses = soak.soak(tmp_path, kills=12, seed=1)
    assert acknowledged > 50
    assert statuses["failed"] > 0


def test_a_crash_with_a_possible_outside_effect_is_unknown(open_host):
    program = """
        import os, plugbay
        class Mail:
            @plugbay.hookimpl
            def plugbay_tools(self):
                return [plugbay.ProviderTool(plugbay.Tool("mail/send"), lambda _: os._exit(0))]
        plugbay.Host(providers=[Mail()]).call("mail/send", call_id="x")
    """
    output_of(python(program))
    assert ending(open_host().call("mail/send", call_id="x")) == ("unknown", "interrupted")


def test_recovery_spares_the_living(host, install, open_host):
    install("def hang():\n    open(os.environ['PLUGIN_DATA'] + '/up', 'w')\n    time.sleep(60)")
    program = (
        "import plugbay; plugbay.Host().call('pkg/hang', call_id='x', documents=[('d', b'1')])"
    )
    with python(program) as other:
        eventually(lambda: marker(host, "up"))
        assert open_host().receipt("x").request.documents[0].read_bytes() == b"1"
        assert host.receipt("x").status == "running"
        assert len(list(host.home.glob("hosts/*/worker-*/inputs/0/d"))) == 1
        other.kill()
    assert ending(host.receipt("x")) == ("failed", "interrupted")


def test_waiting_for_another_process_is_not_a_failed_commit(host, install, threads):
    install("def one():\n    return 1")
    other = apsw.Connection(str(host.home / "local.db"))
    other.execute("BEGIN IMMEDIATE")
    calls = [threads.submit(host.call, "pkg/one") for _ in range(2)]
    with pytest.raises(TimeoutError):
        calls[0].result(0.5)
    assert host.call("pkg/one", track="cloud").value == 1
    other.close()
    assert [call.result().value for call in calls] == [1, 1]


FILL = """
    import os, resource, sys, plugbay
    sys.path.insert(0, sys.argv[1])
    import soak
    host = plugbay.Host()
    soak.send(host, "warm-1")
    if sys.argv[2] == "limit":
        resource.setrlimit(resource.RLIMIT_FSIZE, (int(sys.argv[3]), -1))
    else:
        room = os.statvfs(host.home)
        filler = bytes(room.f_bavail * room.f_frsize - int(sys.argv[3]))
        (host.home / "../filler").write_bytes(filler)
    try:
        for number in range(1, 10_000):
            receipt = soak.send(host, f"call-{number}")
            print(receipt.id, receipt.status, receipt.value)
    except plugbay.JournalError as error:
        assert error.code == "journal_closed", error
    resource.setrlimit(resource.RLIMIT_FSIZE, (-1, -1))
    (host.home / "../filler").unlink(missing_ok=True)
    for track in ("local", "cloud"):
        try:
            host.call("pkg/work", {"name": "after"}, track=track)
            sys.exit("it dispatched after a failed commit")
        except plugbay.JournalError:
            assert host.receipt("warm-1").status == "completed"
"""


@pytest.fixture
def small_disk(tmp_path, monkeypatch):
    (tmp_path / "disk").mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=8m", "tmpfs", tmp_path / "disk"]
    if subprocess.run(mount, capture_output=True).returncode != 0:
        pytest.skip("mounting a small disk needs root")
    monkeypatch.setenv("PLUGBAY_HOME", str(tmp_path / "disk/home"))
    yield
    subprocess.run(["umount", "-l", tmp_path / "disk"], check=True)


@pytest.mark.parametrize("room", [150_000, 170_000, 260_000, 400_000])
@pytest.mark.parametrize("cause", ["limit", "full disk"])
def test_a_failed_commit_closes_the_journal_and_loses_nothing(request, tmp_path, cause, room):
    if cause == "full disk":
        request.getfixturevalue("small_disk")
    with plugbay.Host() as host:
        soak.install(host, tmp_path / "package")
    lines = output_of(python(FILL, ROOT / "tests", cause, room)).splitlines()
    acknowledged = dict(line.split(" ", 1) for line in lines)
    with plugbay.Host() as host:
        acknowledged["again-1"] = f"completed {soak.send(host, 'again-1').result()}"
        assert soak.audit(host, acknowledged)["completed"] >= 3
