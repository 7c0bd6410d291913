"""The doctor's probes are the tests of the promises, so they are run under every condition."""

import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from types import SimpleNamespace

import pytest
import uv

import plugbay
import plugbay_abi
import plugbay_plugins
from plugbay.doctor import examine
from plugbay_abi import folders
from plugbay_plugins.linux import metadata
from plugbay_plugins.linux.backend import LinuxSandbox
from support import descendants, ending, marker, output_of, python


class Offering:
    def __init__(self, sandbox):
        self.sandbox = sandbox

    @plugbay.hookimpl
    def plugbay_sandbox(self):
        return self.sandbox


@pytest.mark.parametrize("abi", [1, 3, 4, 99])
def test_every_promise_holds_on_each_landlock(abi, monkeypatch):
    monkeypatch.setenv("HOST_SECRET", "hidden")
    findings = list(examine([Offering(LinuxSandbox(abi))]))
    assert [finding.problems for finding in findings] == [[]] * 5


def test_the_doctor_notices_a_sandbox_that_leaks():
    class Leaky(LinuxSandbox):
        def start(self, confinement, setup):
            everything = os.path.dirname(confinement.hidden[0])
            changes = {
                "writable": (*confinement.writable, everything),
                "environment": confinement.environment | {"HOST_SECRET": "x"},
            }
            return super().start(type(confinement)(**vars(confinement) | changes), setup)

    findings = examine([Offering(Leaky())])
    reading, writing, _, host = (next(findings).problems for _ in range(4))
    findings.close()
    assert any("/key" in problem for problem in reading)
    assert "it could: chmod an outside file" in writing
    assert host == ["it could: see $HOST_SECRET"]


WITHOUT = """
    import errno, sys, seccompy
    rules = seccompy.Filter()
    for name in sys.argv[1].split():
        rules.errno(name, errno.ENOSYS)
    rules.load()
    from plugbay import command_line as main
    sys.argv[1:] = sys.argv[2:]
    main()
"""


def test_it_needs_no_namespaces():
    assert output_of(python(WITHOUT, "unshare setns mount", "doctor")).count("ok  ") == 6


@pytest.mark.parametrize(
    ("syscall", "named"), [("landlock_create_ruleset", "Landlock"), ("seccomp", "seccomp")]
)
def test_a_kernel_that_cannot_keep_a_promise_runs_nothing(host, install, syscall, named):
    install("open(os.environ['PLUGIN_DATA'] + '/ran', 'w')\ndef f(): pass")
    for command in (["call", "pkg/f"], ["doctor"]):
        with python(WITHOUT, syscall, *command, stderr=subprocess.STDOUT) as process:
            output = process.communicate()[0]
        assert (process.returncode, f"sandbox_unavailable: {named}" in output) == (1, True), output
        assert "promises" in output
    assert list(host.home.glob("data/*/*/ran")) == []


@pytest.mark.skipif(os.getuid() != 0, reason="the other tests already run as an ordinary user")
def test_it_works_as_an_ordinary_user():
    """Root's environment is closed to others, so the user gets a copy of it."""
    nobody = {"user": 65534, "group": 65534, "extra_groups": [], "cwd": "/"}
    interpreters = sys.executable, f"/usr/bin/python3.{sys.version_info.minor}"
    usable = (i for i in interpreters if subprocess.call(["test", "-x", i], **nobody) == 0)
    if not (interpreter := next(usable, None)):
        pytest.skip("no other user can run this version of Python")
    folder = tempfile.mkdtemp()
    try:
        os.chown(folder, 65534, 65534)
        tools = shutil.ignore_patterns("mypy*", "hypothesis*", "pip", "__pycache__")
        shutil.copytree(sysconfig.get_path("purelib"), f"{folder}/lib", ignore=tools)
        for module in (plugbay, plugbay_abi, plugbay_plugins):
            shutil.copytree(*module.__path__, f"{folder}/lib/{module.__name__}", dirs_exist_ok=True)
        program = f"import uv; uv.find_uv_bin = lambda: {shutil.copy(uv.find_uv_bin(), folder)!r}"
        command = [
            interpreter,
            "-c",
            f"{program}; from plugbay import command_line; command_line()",
            "doctor",
        ]
        environment = {"HOME": folder, "PYTHONPATH": f"{folder}/lib", "PATH": "/usr/bin:/bin"}
        done = subprocess.run(command, env=environment, capture_output=True, text=True, **nobody)
        assert done.stdout.count("ok  ") == 6, done.stdout + done.stderr
    finally:
        folders.remove(folder)


def test_scopes_cannot_read_each_other_nor_tell_their_track(host, install):
    install("""
        def where(call: Call):
            open(os.environ["PLUGIN_DATA"] + "/private", "w").close()
            return [dict(os.environ), os.getcwd(), sys.argv, str(call.documents[0].path)]
        def read(path: str):
            return open(path).read()
    """)
    local, cloud = (
        host.call("pkg/where", track=t, documents=[("a", b"")]).value for t in ("local", "cloud")
    )
    told = str([local, cloud]).replace(str(host.home), "").replace("/usr/local", "")
    assert "local" not in told
    assert "cloud" not in told
    path = {"path": local[0]["PLUGIN_DATA"] + "/private"}
    assert host.call("pkg/read", path).value == ""
    for scope in ({"track": "cloud"}, {"account": "other"}):
        error = host.call("pkg/read", path, **scope).error
        assert ("PermissionError" in error.message, "No file grant" in error.hint) == (True, True)


def test_a_refused_call_is_an_errno_and_the_hint_names_the_grant(host, install):
    install("""
        import ctypes, socket, subprocess
        def direct():
            socket.socket()
        def in_a_child():
            subprocess.run([sys.executable, "-c", "import socket; socket.socket()"], check=True)
        def raw(numbers: list[int]):
            libc = ctypes.CDLL(None, use_errno=True)
            return [[libc.syscall(n, 0, 0, 0, 0), ctypes.get_errno()] for n in numbers]
        def capabilities():
            sets = (ctypes.c_uint32 * 6)()
            ctypes.CDLL(None).capget((ctypes.c_uint32 * 2)(0x20080522, 0), sets)
            return list(sets)
    """)
    for tool in ("direct", "in_a_child"):
        assert '"network" grant' in host.call(f"pkg/{tool}").error.hint
    io_uring_setup, x32_getpid, future_call = 425, 0x40000000 + 39, 999
    assert (
        host.call("pkg/raw", {"numbers": [io_uring_setup, x32_getpid, future_call]}).value
        == [[-1, 38]] * 3
    )
    assert host.call("pkg/capabilities").value == [0] * 6


def test_memory_past_the_limit_is_named(host, install):
    install("def grab(mb: int):\n    return len(bytearray(mb << 20))", limits={"memory_mb": 128})
    assert host.call("pkg/grab", {"mb": 50}).status == "completed"
    receipt = host.call("pkg/grab", {"mb": 2000})
    assert (*ending(receipt), "memory_mb" in receipt.error.hint) == ("failed", "memory_limit", True)


def test_a_key_that_packages_could_read_is_refused(package, open_host, tmp_path, monkeypatch):
    monkeypatch.setattr(
        "plugbay_plugins.sandboxing.supervised.system_paths", lambda: [str(tmp_path / "config")]
    )
    with pytest.raises(plugbay.SandboxError, match="every package can read"):
        open_host().install(package("def f(): pass"))


@pytest.mark.parametrize("where", ["unreadable", "deep"])
def test_disk_use_cannot_hide(host, install, where):
    install(
        """
        def hide(where: str):
            for _ in range(1 if where == "unreadable" else 30):
                os.mkdir("d" * 200, 0o300 if where == "unreadable" else 0o700)
                os.chdir("d" * 200)
            for name in "abcd":
                with open(name, "wb") as file:
                    file.write(bytes(900_000))
            time.sleep(20)
    """,
        limits={"disk_mb": 1},
    )
    assert ending(host.call("pkg/hide", {"where": where})) == ("failed", "disk_limit")


@pytest.mark.parametrize("abi", [3, 99])
@pytest.mark.parametrize("detach", [False, True])
def test_multiplying_processes_are_stopped_early(open_host, package, abi, detach):
    """Left alone it would stop by itself, at 4,096 processes or after ten seconds."""
    source = package("""
        def multiply(detach: bool):
            until = time.monotonic() + 10
            births = os.open(os.environ["PLUGIN_DATA"] + "/births", os.O_CREAT | os.O_APPEND | 1)
            for _ in range(12):
                if os.fork() == 0:
                    os.write(births, b".")
                    detach and os.setsid()
            while time.monotonic() < until:
                pass
            os._exit(0)
    """)
    host = open_host(providers=[Offering(LinuxSandbox(abi))])
    host.install(source)
    assert ending(host.call("pkg/multiply", {"detach": detach})) == ("failed", "process_limit")
    assert len(descendants()) <= 2
    assert marker(host, "births").stat().st_size < 3000


UNUSUAL_HOST = """
    import os, sys, plugbay, seccompy
    from plugbay_plugins.linux import spawn
    {}
    with plugbay.Host() as host:
        receipt = host.run("demo", "scripts/a.py")
        print(receipt.error or receipt.stdout.decode())
"""


@pytest.mark.parametrize(
    ("change", "printed"),
    [
        ("os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))", "it ran"),
        (
            "spawn._BOOT = 'import os; os.pidfd_open = os.closerange = None;' + spawn._BOOT",
            "it ran",
        ),
        (
            "rules = seccompy.Filter(flags=seccompy.FilterFlag.NEW_LISTENER); "
            "rules.notify('reboot'); listener = rules.load()",
            "networkingMode=nat",
        ),
    ],
    ids=["idle priority", "python for an old libc", "already supervised"],
)
def test_a_host_in_unusual_conditions(skill, change, printed):
    skill({"scripts/a.py": "print('it ran')"})
    assert printed in output_of(python(UNUSUAL_HOST.format(change)))


def test_nothing_is_changed_for_a_caller_that_has_gone(tmp_path):
    with open(tmp_path / "file", "w") as file:
        request = SimpleNamespace(id=1, pid=os.getpid(), args=(file.fileno(), 0o123))
        with pytest.raises(ProcessLookupError):
            listener = SimpleNamespace(valid=lambda request: False)
            metadata.perform("fchmod", request, listener, [str(tmp_path)])
        assert os.stat(file.name).st_mode & 0o777 != 0o123
