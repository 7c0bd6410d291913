"""The macOS back end, on nono's Linux side. No Seatbelt rule is in force here."""

import sys

import psutil
import pytest

import plugbay
from plugbay_plugins.linux.backend import LinuxSandbox
from plugbay_plugins.macos import backend, proof
from plugbay_plugins.macos.proof import _Offering
from support import descendants, ending, eventually, is_gone, marker, python

WAITING = """
    import subprocess
    def wait():
        subprocess.Popen(["sleep", "60"], start_new_session=True)
        open(os.environ["PLUGIN_DATA"] + "/started", "w").close()
        time.sleep(60)
"""


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache/plugbay"


@pytest.fixture
def host(open_host):
    return open_host(providers=[_Offering(backend._Unproven())])


def test_the_proof_refuses_and_names_what_nono_alone_does_not_keep(open_host, package, cache):
    source = package("open(os.environ['PLUGIN_DATA'] + '/ran', 'w')\ndef f(): pass")
    open_host().install(source)
    host = open_host(providers=[_Offering(backend.NonoSandbox())])
    receipt = host.call("pkg/f")
    assert ending(receipt) == ("failed", "sandbox_unavailable")
    message = receipt.error.message
    assert [n for n in range(1, 6) if f"promise {n} (" in message] == [2, 3, 4]
    assert "it could: chmod an outside file" in message
    assert (marker(host, "ran"), cache.exists()) == (None, False)
    with pytest.raises(plugbay.SandboxError, match="promise 2"):
        host.install(package("def g(): pass", name="other"))


def test_a_proof_that_passes_is_kept_until_something_changes(monkeypatch):
    class Broken(LinuxSandbox):
        def start(self, confinement, setup):
            raise plugbay.SandboxError("sandbox_unavailable", "examined again")

    proof.require(LinuxSandbox())
    proof.require(Broken())
    for changed in ("importlib.metadata.version", "os.uname"):
        with monkeypatch.context() as patch:
            patch.setattr(changed, lambda *_: "other")
            assert not proof._record(Broken()).exists()
    monkeypatch.setattr(proof, "RULES", ())
    with pytest.raises(plugbay.SandboxError, match="examined again"):
        proof.require(Broken())


def test_packages_run_once_the_proof_has_passed(open_host, package, monkeypatch):
    examined = []
    monkeypatch.setattr(proof, "require", examined.append)
    host = open_host(providers=[_Offering(backend.NonoSandbox())])
    host.install(package("def f(): return 1"))
    assert (host.call("pkg/f").result(), len(examined)) == (1, 1)


def test_a_worker_is_confined_and_stays_warm(host, install, tmp_path):
    (tmp_path / "private").write_text("private")
    install("def pid(): return os.getpid()\ndef read(path: str): return open(path).read()")
    pid = host.call("pkg/pid").result()
    assert "PermissionError" in host.call("pkg/read", {"path": f"{tmp_path}/private"}).error.message
    eventually(lambda: psutil.Process(pid).status() == psutil.STATUS_STOPPED)
    assert host.call("pkg/pid").result() == pid
    host.close()
    assert descendants() == []


def test_a_crash_is_described(host, install):
    install("def f(): os._exit(7)")
    assert host.call("pkg/f").error.message == "the worker exited with code 7"


def test_nothing_runs_if_the_sandbox_cannot_close(install, monkeypatch):
    broken = "import sys; sys.modules['nono_py'] = None\n"
    monkeypatch.setattr(backend, "_BOOT", broken + backend._BOOT)
    with pytest.raises(plugbay.SandboxError, match=r"could not start: .*nono_py"):
        install("def f(): pass")


def test_a_network_grant_is_refused(host, install):
    install("def f(): pass", permissions={"network": ["example.invalid:443"]})
    if (receipt := host.call("pkg/f")).status == "pending":
        receipt = host.answer(receipt.id, {"approved": True})
    assert ending(receipt) == ("failed", "sandbox_unavailable")
    assert "network grant" in receipt.error.message


def test_scripts_get_their_inputs_and_return_their_changes(host, skill):
    script = """
        import sys, sibling
        open("out.txt", "w").write(open("in.txt").read() + sibling.WORD)
        print(sys.argv[1:], len(sys.stdin.buffer.read()))
        sys.exit(3)
    """
    files = {"a.py": script, "sibling.py": "WORD = '!'", "b.sh": "echo $1 | tr a-z A-Z >&2"}
    skill({f"scripts/{name}": text for name, text in files.items()})
    for _ in range(2):
        receipt = host.run(
            "demo", "scripts/a.py", ["x"], files=[("in.txt", b"hi")], stdin=bytes(1 << 20)
        )
        assert (receipt.exit_code, receipt.stdout) == (3, b"['x'] 1048576\n")
        assert [(each.name, each.read_bytes()) for each in receipt.documents] == [
            ("out.txt", b"hi!")
        ]
    unread = host.run("demo", "scripts/b.sh", ["word"], stdin=bytes(1 << 20))
    assert (unread.exit_code, unread.stderr) == (0, b"WORD\n")


@pytest.mark.parametrize("options", ["env={}", "start_new_session=True"])
def test_an_orphan_is_found_by_its_session_or_its_home(host, install, options):
    install(
        f"""
        import subprocess
        def f():
            command = "sleep 60 >/dev/null & echo $!"
            return int(subprocess.check_output(command, shell=True, {options}))
        """
    )
    pid = host.call("pkg/f").result()
    assert not [each for each in psutil.process_iter() if each.pid == pid and not is_gone(each)]


def test_a_killed_supervisor_leaves_nothing(host, install, threads):
    install(WAITING)
    call = threads.submit(host.call, "pkg/wait")
    eventually(lambda: marker(host, "started"))
    [supervisor] = [p for p in descendants() if p.parent() == psutil.Process() and p.children()]
    family = supervisor.children(recursive=True)
    supervisor.kill()
    assert (ending(call.result()), len(family)) == (("failed", "worker_crashed"), 2)
    eventually(lambda: all(map(is_gone, family)))


def test_a_killed_host_leaves_nothing(host, install):
    install(WAITING)
    program = """
        import plugbay
        from plugbay_plugins.macos import backend, proof
        plugbay.Host(providers=[proof._Offering(backend._Unproven())]).call("pkg/wait")
    """
    with python(program) as other:
        eventually(lambda: marker(host, "started"))
        family = psutil.Process(other.pid).children(recursive=True)
        other.kill()
    assert len(family) == 3
    eventually(lambda: all(map(is_gone, family)))


def test_macos_gets_the_back_end_that_proves_itself(monkeypatch):
    from plugbay_plugins import builtin

    monkeypatch.setattr(sys, "platform", "darwin")
    assert type(builtin.plugbay_sandbox()) is backend.NonoSandbox
