"""One worker's life, and the ways it can misbehave."""

import os
import signal
import subprocess
import sys
import threading

import psutil
import pytest

from support import descendants, ending, eventually, is_gone, marker, output_of, python

TOOLS = """
    import ctypes, pathlib, subprocess, tempfile, threading
    def pid():
        return os.getpid()
    def hang(name: str = "started"):
        subprocess.Popen(["setsid", "sleep", "60"])
        pathlib.Path("draft").write_text(str(os.getpid()))
        os.rename("draft", os.environ["PLUGIN_DATA"] + "/" + name)
        print("hanging")
        while True:
            time.sleep(0.01)
    def segfault():
        print("last words")
        ctypes.string_at(0)
    def shout():
        print("python", end=" ")
        os.write(2, b"descriptor \\xff ")
        ctypes.CDLL(None).printf(b"c ")
        subprocess.run("echo child > /dev/stderr", shell=True)
        return "intact"
    def flood():
        print("start")
        for _ in range(50):
            os.write(1, b"x" * 100_000)
        print("end")
    def litter():
        places = [".", os.environ["HOME"], tempfile.gettempdir()]
        found = [os.listdir(place) for place in places]
        for place in places:
            os.makedirs(f"{place}/a/b")
            os.chmod(f"{place}/a", 0)
        os.chdir(os.environ["PLUGIN_DATA"])
        return found
    def inputs(call: Call):
        return [p.name for p in pathlib.Path("../inputs").rglob("*.txt")]
    def spin():
        threading.Thread(target=lambda: [0 for _ in iter(int, 1) if False], daemon=True).start()
        return os.getpid()
    def fork():
        return os.fork() == 0
"""


@pytest.fixture
def tools(install):
    install(TOOLS)


def test_workers_start_lazily_stay_warm_and_keep_to_their_scope(host, tools):
    assert descendants() == []
    scopes = [{}, {}, {"track": "cloud"}, {"account": "other"}]
    first, again, *others = (host.call("pkg/pid", **scope).value for scope in scopes)
    assert first == again
    assert len({first, *others, os.getpid()}) == 4


def test_idle_packages_hold_no_process(host, package, open_host):
    for number in range(100):
        host.install(package("", name=f"idle-{number}") if number else package(TOOLS))
    impatient = open_host(idle_s=0.05)
    assert (len(impatient.packages()), descendants()) == (100, [])
    first = impatient.call("pkg/pid").result()
    eventually(lambda: not descendants())
    assert impatient.call("pkg/pid").result() != first


def test_a_thread_left_behind_gets_no_time_between_calls(host, tools):
    worker = psutil.Process(host.call("pkg/spin").result())
    eventually(lambda: worker.status() == psutil.STATUS_STOPPED)
    assert host.call("pkg/pid").value == worker.pid


def test_a_killed_worker_fails_only_its_own_call(host, tools, threads):
    victim, bystander = (
        threads.submit(host.call, "pkg/hang", {"name": n}, call_id=n) for n in "ab"
    )
    eventually(lambda: marker(host, "b"))
    os.kill(int(eventually(lambda: marker(host, "a")).read_text()), signal.SIGKILL)
    assert ending(victim.result()) == ("failed", "worker_crashed")
    assert "signal 9" in victim.result().error.message
    assert host.call("pkg/pid").status == "completed"
    assert not bystander.done()
    assert host.cancel("b")
    assert ending(bystander.result()) == ("cancelled", "cancelled")
    assert not host.cancel("b")


@pytest.mark.parametrize("generation", [0, 1, 2], ids=["worker", "supervisor", "launcher"])
def test_a_process_that_dies_while_idle_costs_no_call(host, tools, generation):
    worker = psutil.Process(host.call("pkg/pid").value)
    victim = [worker, *worker.parents()][generation]
    victim.kill()
    eventually(lambda: is_gone(worker if generation < 2 else victim))
    assert [host.call("pkg/pid", track=t).status for t in ("local", "cloud")] == ["completed"] * 2


def test_a_killed_supervisor_takes_all_below_it(host, tools, threads):
    running = threads.submit(host.call, "pkg/hang")
    worker = psutil.Process(int(eventually(lambda: marker(host, "started")).read_text()))
    below = [worker, *worker.children(recursive=True)]
    worker.parent().kill()
    assert ending(running.result()) == ("failed", "worker_crashed")
    eventually(lambda: all(map(is_gone, below)))


def test_a_crash_keeps_the_logs(host, tools):
    receipt = host.call("pkg/segfault")
    assert ("signal 11" in receipt.error.message, receipt.logs) == (True, "last words\n")


def test_a_timeout_ends_the_worker_and_all_it_started(host, tools):
    host.call("pkg/pid")
    receipt = host.call("pkg/hang", timeout=0.3)
    assert ending(receipt) == ("failed", "timeout")
    assert "sleep" not in [process.name() for process in descendants()]
    assert host.call("pkg/pid").status == "completed"


def test_the_packages_limit_caps_the_timeout_and_imports_are_not_counted(host, install):
    install("time.sleep(0.6)\ndef nap(s: float):\n    time.sleep(s)", limits={"timeout_s": 0.5})
    assert host.call("pkg/nap", {"s": 0}).status == "completed"
    assert "over 0.5 s" in host.call("pkg/nap", {"s": 60}, timeout=100).error.message


def test_every_kind_of_print_becomes_logs(host, tools):
    receipt = host.call("pkg/shout")
    assert (receipt.value, receipt.logs) == ("intact", "python descriptor \ufffd c child\n")
    assert host.call("pkg/pid").logs == ""


def test_logs_keep_their_start_and_end_within_the_limit(host, tools):
    logs = host.call("pkg/flood").logs
    assert (logs[:6], logs[-4:], "bytes left out" in logs) == ("start\n", "end\n", True)
    assert len(logs) < 1_100_000


def test_the_workspace_is_emptied_between_calls(host, tools):
    assert [host.call("pkg/litter").result() for _ in range(3)] == [[[], [], []]] * 3
    assert host.call("pkg/inputs", documents=[("a.txt", b"")]).value == ["a.txt"]
    assert host.call("pkg/inputs").value == []


def test_a_tool_that_forks_answers_once(host, tools):
    assert [host.call("pkg/fork").result() for _ in range(3)] == [False] * 3


RAW = """
    import pickle, struct, threading
    from plugbay_abi.wire import frame
    class _Bomb:
        def __reduce__(self):
            return os.mkdir, (os.environ["PLUGIN_DATA"] + "/unpickled",)
    def _head(text):
        return struct.pack("<II", len(text), 0) + text
    _FRAMES = {
        "garbage": b"\\xff" * 64,
        "oversized": struct.pack("<II", 2, 2**31),
        "pickle": _head(pickle.dumps(_Bomb())),
        "not an object": _head(b"[1]"),
        "unknown": frame({"op": "exec"}),
        "wrong types": frame({"op": "progress", "done": "x", "total": None, "message": ""}),
        "deep": _head(b'{"op":"end","error":' + b"[" * 1000 + b"]" * 1000 + b"}"),
        "two ops": _head(b'{"op":"chunk","op":"progress","done":1,"total":1,"message":""}'),
        "ready again": frame({"op": "ready", "abi": 1}),
        "ungranted store": frame({"op": "get", "key": "k"}),
        "stray chunk": frame({"op": "chunk"}, b"x"),
        "bad records": frame({"op": "records"}, b"[1]"),
        "two ends": frame({"op": "end"}, b"1") * 2,
        "NaN": frame({"op": "end"}, b"NaN"),
        "duplicate key": frame({"op": "end"}, b'{"a":1,"a":2}'),
    }
    def send(kind: str, call: Call):
        os.write(call._channel._fd, _FRAMES[kind])
        time.sleep(60)
    def later(call: Call):
        def speak(fd):
            os.write(fd, frame({"op": "end"}, b'"forged"'))
            open(os.environ["PLUGIN_DATA"] + "/spoke", "w").close()
        threading.Timer(0.3, speak, [call._channel._fd]).start()
        return os.getpid()
    def pid():
        return os.getpid()
"""


def test_a_bad_frame_ends_that_worker_with_a_typed_error(host, install):
    install(RAW)
    kinds = [line.split('"')[1] for line in RAW.splitlines() if line.startswith('        "')]
    assert len(kinds) == 15
    for kind in kinds:
        worker = psutil.Process(host.call("pkg/pid").result())
        assert ending(host.call("pkg/send", {"kind": kind})) == ("failed", "protocol_error"), kind
        assert is_gone(worker), kind
    assert marker(host, "unpickled") is None


def test_a_frame_sent_between_calls_is_never_the_next_result(host, install):
    install(RAW)
    host.call("pkg/pid")
    first = host.call("pkg/later").result()
    eventually(lambda: marker(host, "spoke"))
    assert host.call("pkg/pid").result() not in (first, "forged")


@pytest.mark.parametrize(
    "forks", [False, True], ids=["alone", "with a fork holding its descriptors"]
)
def test_sigkill_of_the_host_leaves_no_descendant(host, tools, forks):
    program = """
        import os, sys, time, plugbay
        host = plugbay.Host()
        host.call("pkg/pid")
        if sys.argv[1] == "True" and os.fork() == 0:
            sys.stdin.read()
            os._exit(0)
        host.call("pkg/hang", documents=[("private.txt", b"x")])
    """
    with python(program, forks, stdin=subprocess.PIPE) as doomed:
        worker = psutil.Process(int(eventually(lambda: marker(host, "started")).read_text()))
        launcher = worker.parent().parent()
        below = [launcher, *launcher.children(recursive=True)]
        doomed.kill()
        assert len(below) >= 4
        eventually(lambda: all(map(is_gone, below)))
    assert list(host.home.rglob("private.txt")) == []


def test_the_exit_of_the_starting_thread_kills_no_worker(host, tools):
    pids = []
    thread = threading.Thread(target=lambda: pids.append(host.call("pkg/pid").value))
    thread.start()
    thread.join()
    assert host.call("pkg/pid").value == pids[0]


def test_any_kind_of_caller_can_start_workers(tools, tmp_path):
    (tmp_path / "unguarded.py").write_text(
        "import asyncio, threading, plugbay\n"
        "print('top level')\n"
        "threading.Thread(target=threading.Event().wait, daemon=True).start()\n"
        "async def main(): print(plugbay.Host().call('pkg/pid').status)\n"
        "asyncio.run(main())\n"
    )
    run = {"capture_output": True, "text": True, "check": True}
    script = subprocess.run([sys.executable, "-W", "error", tmp_path / "unguarded.py"], **run)
    assert (script.stdout, script.stderr) == ("top level\ncompleted\n", "")
    typed = "import plugbay\nstr(plugbay.Host().call('pkg/pid').status)\n"
    assert "'completed'" in subprocess.run([sys.executable, "-i"], input=typed, **run).stdout


def test_a_fork_cannot_use_its_parents_host(tools):
    program = """
        import os, sys, plugbay
        host = plugbay.Host()
        first = host.call("pkg/pid").value
        if os.fork() == 0:
            try:
                host.call("pkg/pid")
            except plugbay.PlugbayError as error:
                print(error.code)
            sys.exit()
        os.wait()
        print(host.call("pkg/pid").value == first)
    """
    assert output_of(python(program)) == "host_closed\nTrue\n"


def test_closing_cancels_what_runs_and_leaks_nothing(tools, open_host, threads):
    before = psutil.Process().num_fds()
    host = open_host()
    calls = [threads.submit(host.call, "pkg/hang", {"name": name}) for name in "ab"]
    eventually(lambda: marker(host, "a") and marker(host, "b"))
    host.close()
    assert [call.result().status for call in calls] == ["cancelled"] * 2
    assert descendants() == []
    # SQLite keeps a closed file's descriptor while another connection here has it locked.
    kept = [file for file in psutil.Process().open_files() if file.path.endswith(".db")]
    assert psutil.Process().num_fds() - len(kept) <= before


def test_closing_from_inside_a_call_does_not_hang(host, install):
    install("def work(call: Call):\n    call.progress(1)\n    time.sleep(60)")
    assert host.call("pkg/work", on_progress=lambda progress: host.close()).status == "cancelled"
    host.close()
    assert descendants() == []


def test_a_dead_workers_inputs_are_gone_with_its_receipt(host, tools):
    documents = [(f"private-{number}", b"x") for number in range(40)]
    for _ in range(8):
        assert host.call("pkg/segfault", documents=documents).status == "failed"
        assert list(host.home.glob("hosts/*/*")) == []
