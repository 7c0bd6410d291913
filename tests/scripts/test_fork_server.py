"""Preloading makes runs quick, and must change nothing else."""

import json
import os

import psutil
import pytest

import plugbay
from plugbay_plugins.linux.backend import LinuxSandbox
from support import descendants, ending, eventually, marker, wheel

# Says whether the library was imported before this run's process began.
LIBRARY = "import os\nPID = os.getpid()\ndef preloaded(): return PID != os.getpid()\n"


@pytest.fixture
def with_libraries(skill, tmp_path, index):
    def install(scripts, **libraries):
        (tmp_path / "demo").mkdir()
        for name, source in libraries.items():
            wheel(tmp_path / "demo/wheels", name, {f"{name}.py": LIBRARY + source})
        return skill(scripts | {"requirements.txt": "\n".join(libraries)})

    return install


def outputs(host, script, *args, times=3, **options):
    runs = (host.run("demo", script, args, **options) for _ in range(times))
    return [receipt.result().decode().strip() for receipt in runs]


def test_libraries_are_learnt_but_the_scripts_own_modules_run_each_time(host, with_libraries):
    script = "import own\ndef main():\n    import lib\n    print(lib.preloaded())\nmain()"
    with_libraries({"a.py": script, "own.py": "print('own', end=' ')"}, lib="")
    assert outputs(host, "a.py") == ["own False", "own True", "own True"]
    assert outputs(host, "a.py", track="cloud", times=2) == ["own False", "own True"]
    assert outputs(host, "a.py", account="other", times=1) == ["own False"]


def test_a_new_server_starts_with_what_was_learnt(host, with_libraries, threads):
    with_libraries({"a.py": "import lib, time; time.sleep(0.1); print(lib.preloaded())"}, lib="")
    outputs(host, "a.py", times=1)
    assert list(threads.map(lambda _: outputs(host, "a.py", times=1), range(4))) == [["True"]] * 4


def test_one_scripts_library_does_not_change_another_script(host, with_libraries):
    scripts = {"a.py": "import lib", "b.py": "import json; print(json.dumps(1))"}
    with_libraries(scripts, lib="import json; json.dumps = lambda value: 'patched'")
    assert outputs(host, "b.py") + outputs(host, "a.py") + outputs(host, "b.py") == [
        *"111",
        *[""] * 3,
        *"111",
    ]


@pytest.mark.parametrize(
    "setting", ["os.environ['MODE'] = sys.argv[1]", "if sys.argv[1]: os.environ.update(MODE='b')"]
)
def test_a_library_that_follows_a_change_of_variables_is_imported_each_time(
    host, with_libraries, setting
):
    script = f"import os, sys\n{setting}\nimport lib\nprint(lib.MODE)"
    with_libraries({"a.py": script}, lib="MODE = os.environ.get('MODE', '')")
    assert outputs(host, "a.py", "") + outputs(host, "a.py", "b") == [*[""] * 3, *"bbb"]


@pytest.mark.parametrize(
    "effect",
    [
        "print('hello', end=' ')",
        "import threading, time; threading.Thread(target=time.sleep, args=[9], daemon=1).start()",
        "HELD = open(__file__)",
        "import tempfile; FOLDER = tempfile.mkdtemp()",
        "open('input.txt')",
        "os.path.exists('input.txt') or os._exit(1)",
    ],
)
def test_a_library_that_a_fork_cannot_stand_in_for_is_not_preloaded(host, with_libraries, effect):
    script = "import first, lib; print(lib.preloaded(), first.preloaded())"
    with_libraries({"a.py": script}, first="", lib=effect)
    printed = outputs(host, "a.py", times=4, files=[("input.txt", b"")])
    greeting = "hello " * ("hello" in effect)
    assert printed == [f"{greeting}False False", *[f"{greeting}False {'_exit' not in effect}"] * 3]


def test_each_run_draws_its_own_random_numbers(host, with_libraries):
    script = "import lib, random; print(random.random(), lib.FREE.random(), lib.FIXED.random())"
    with_libraries(
        {"a.py": script}, lib="from random import Random; FREE, FIXED = Random(), Random(1)"
    )
    columns = zip(*map(str.split, outputs(host, "a.py", times=4)), strict=True)
    assert [len(set(column)) for column in columns] == [4, 4, 1]


def test_numpy_and_pandas_are_preloaded_and_reseeded(host, skill):
    script = """
        import sys; print("pandas" in sys.modules)
        import numpy, pandas; print(pandas.Series(numpy.random.rand(3)).sum())
    """
    skill({"a.py": script}, requirements=["pandas"])
    preloaded, sums = zip(*map(str.split, outputs(host, "a.py", times=4)), strict=True)
    assert (preloaded, len(set(sums))) == (("False", "True", "True", "True"), 4)


LEAVES = """
    import builtins, json, os, resource, signal, sys, tempfile
    secret = sys.argv[1] + sys.stdin.read() + open("given").read()
    print(secret); print(secret, file=sys.stderr)
    json.left = builtins.left = os.environ["LEFT"] = secret
    for folder in (".", os.environ["HOME"], tempfile.gettempdir()):
        was = os.stat(folder)
        open(f"{folder}/left", "w").write(secret)
        os.utime(folder, ns=(was.st_atime_ns, was.st_mtime_ns))
        os.chmod(folder, 0o500)
    os.set_blocking(1, False); os.umask(0o777)
    try: resource.prlimit(os.getppid(), resource.RLIMIT_NOFILE, (50, 50))
    except PermissionError: pass
"""
LOOKS = """
    import builtins, ctypes, json, os, resource, sys, tempfile
    folders = ".", os.environ["HOME"], tempfile.gettempdir()
    print(json.dumps([
        hasattr(json, "left"), hasattr(builtins, "left"), "LEFT" in os.environ, sys.stdin.read(),
        [(os.listdir(folder), os.stat(folder).st_mode) for folder in folders],
        os.get_blocking(1), os.umask(0), resource.getrlimit(resource.RLIMIT_NOFILE), os.getppid(),
    ]))
"""


def memory_of(pid):
    with open(f"/proc/{pid}/maps") as maps, open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        spans = [line.split()[0].split("-") for line in maps if " rw-p " in line]
        spans = [(int(start, 16), int(stop, 16)) for start, stop in spans]
        return b"".join(os.pread(memory.fileno(), stop - start, start) for start, stop in spans)


def test_a_run_sees_nothing_of_an_earlier_one(host, skill):
    skill({"leaves.py": LEAVES, "looks.py": LOOKS})
    before = json.loads(outputs(host, "looks.py")[-1])
    secret = os.urandom(8).hex()
    given = {"files": [("given", secret.encode())], "stdin": secret}
    assert outputs(host, "leaves.py", secret, **given) == [secret * 3] * 3
    assert json.loads(outputs(host, "looks.py", times=1)[0]) == before
    inherited = memory_of(server := before[-1])
    assert b"looks.py" in inherited, server
    assert secret.encode() not in inherited


def test_a_run_sees_nothing_of_one_beside_it(host, skill, threads):
    waits = """
        import os, time
        open("secret", "w").close()
        open(os.environ["PLUGIN_DATA"] + "/at", "w").write(f"{os.getpid()} {os.getcwd()}")
        time.sleep(100)
    """
    pries = """
        import os, sys
        pid, folder = int(sys.argv[1]), sys.argv[2]
        for attempt in (
            lambda: os.listdir(folder), lambda: open(folder + "/secret"), lambda: os.kill(pid, 0),
            lambda: open(folder + "/../inputs/order"), lambda: open(f"/proc/{pid}/fd/1", "w"),
            lambda: open(f"/proc/{pid}/mem"), lambda: os.chmod(folder + "/secret", 0),
        ):
            try: attempt(); print("allowed")
            except PermissionError: print("refused")
    """
    skill({"waits.py": waits, "pries.py": pries})
    waiting = threads.submit(host.run, "demo", "waits.py", call_id="waits")
    where = eventually(lambda: marker(host, "at") and marker(host, "at").read_text().split())
    assert host.run("demo", "pries.py", where).stdout.split() == [b"refused"] * 7
    host.cancel("waits")
    assert ending(waiting.result()) == ("cancelled", "cancelled")


def test_a_process_that_a_script_leaves_is_ended_and_its_files_still_come_back(host, skill):
    skill({"a.sh": "setsid sleep 4321 >/dev/null 2>&1 & echo made > out.txt; echo done"})
    receipt = host.run("demo", "a.sh")
    assert (receipt.result(), receipt.documents[0].read_bytes()) == (b"done\n", b"made\n")
    assert not [process for process in descendants() if "4321" in process.cmdline()]
    assert list(host.home.glob("hosts/*/*")) == []


@pytest.mark.parametrize(
    "harm", ["os.kill(pid, 9)", "os.kill(pid, 19)", "resource.prlimit(pid, 7, (50, 50))"]
)
def test_a_run_cannot_spoil_the_next_ones_process(host, skill, harm):
    script = f"""
        import os, resource, time
        print(os.getpid(), flush=True)
        while not os.listdir(os.environ["PLUGIN_DATA"]): time.sleep(0.005)
        pid = int(os.listdir(os.environ["PLUGIN_DATA"])[0])
        try: {harm}
        finally: time.sleep(0.05)
    """

    def point_at_the_next(stream, data):
        if stream == "stdout":
            run = psutil.Process(int(data))
            [waiting] = eventually(lambda: set(run.parent().children()) - {run})
            next(host.home.glob("data/*/*")).joinpath(str(waiting.pid)).touch()

    skill({"spoils.py": script, "a.sh": "ulimit -n"})
    assert host.run("demo", "spoils.py", on_output=point_at_the_next).status == "completed"
    assert outputs(host, "a.sh", timeout=10) == ["1024"] * 3


def test_killing_the_server_fails_only_that_run(host, skill):
    skill({"kills.sh": "echo first; kill -9 $PPID; sleep 5", "a.py": "print(1)"})
    killed = host.run("demo", "kills.sh")
    assert (ending(killed), killed.stdout) == (("failed", "worker_crashed"), b"first\n")
    assert outputs(host, "a.py") == ["1"] * 3


@pytest.mark.parametrize("abi", [1, 3, 4])
def test_scripts_run_on_an_older_landlock(open_host, skill, abi):
    class Older:
        @plugbay.hookimpl
        def plugbay_sandbox(self):
            return LinuxSandbox(landlock_abi=abi)

    skill({"a.py": "import csv, os; os.system('cp in out; ls /etc || echo refused')"})
    host = open_host(providers=[Older()])
    for _ in range(3):
        receipt = host.run("demo", "a.py", files=[("in", b"x")])
        assert (receipt.result(), receipt.documents[0].read_bytes()) == (b"refused\n", b"x")


def test_a_preloaded_module_hides_no_input_file(host, skill):
    skill({"a.py": "import sys; sys.path.insert(0, '.'); import csv; print(hasattr(csv, 'MINE'))"})
    assert outputs(host, "a.py") == ["False"] * 3
    assert outputs(host, "a.py", files=[("csv.py", b"MINE = 1")]) == ["True"] * 3


def test_inputs_are_importable_by_a_librarys_module_but_not_by_the_skills(host, skill):
    skill({"own.py": "import csv; print(hasattr(csv, 'MINE'))"})
    files = [("csv.py", b"MINE = 1; print('theirs')")]
    assert outputs(host, "-m own", files=files) == ["False"] * 3
    assert outputs(host, "-m runpy", "csv", files=files) == ["theirs"] * 3
