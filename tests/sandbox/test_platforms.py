"""What can be shown, on Linux, about the host on other systems."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import plugbay
from plugbay_abi import entries
from plugbay_plugins.files.places import Place
from support import output_of, python, write_skill

# Locks, epoll and extended attributes stay: macOS has its own, which Linux cannot stand in for.
WITHOUT_LINUX = """
import fcntl, mmap, os, signal
for module, names in (
    (os, "O_PATH O_TMPFILE waitid fdatasync posix_fadvise pipe2 pidfd_open memfd_create eventfd"),
    (os, "sched_setscheduler sched_getaffinity splice copy_file_range"),
    (mmap, "MAP_POPULATE"),
    (signal, "sigtimedwait"),
):
    for name in names.split():
        vars(module).pop(name, None)
"""
USE = """
import sys, plugbay
from plugbay_plugins.macos import backend, proof
boot, package, skill, folder = sys.argv[1:]
backend._BOOT = boot + backend._BOOT
with plugbay.Host(providers=[proof._Offering(backend._Unproven())]) as host:
    host.install(package), host.install(skill)
    print(host.call("pkg/f", documents=[("large", bytes(1 << 20))]).result())
    run = host.run("demo", "scripts/a.sh")
    print([(each.name, each.read_bytes()) for each in run.documents], run.skipped)
    host.backup(f"{folder}/backup", key_file=f"{folder}/backup.key")
"""


def test_it_works_without_the_names_that_only_linux_has(package, tmp_path):
    source = """
        def f(call: Call):
            open(os.environ["PLUGIN_DATA"] + "/kept", "w").write("kept")
            os.symlink("kept", os.environ["PLUGIN_DATA"] + "/link")
            return [hasattr(os, "waitid"), call.documents[0].path.stat().st_size]
    """
    script = "mkdir d; echo hi > d/f; chmod 0 d/f d; ln -s f link; mkfifo fifo"
    skill = write_skill(tmp_path / "demo", {"scripts/a.sh": script})
    output = output_of(python(WITHOUT_LINUX + USE, WITHOUT_LINUX, package(source), skill, tmp_path))
    assert output.splitlines() == ["[False, 1048576]", "[('d/f', b'hi\\n')] ['fifo', 'link']"]
    [link] = tmp_path.glob("backup/data/*/*/link")
    assert (link.readlink(), link.read_text()) == (Path("kept"), "kept")


@pytest.mark.parametrize("swap", [Path.touch, os.mkfifo, lambda path: path.symlink_to("other")])
def test_without_o_path_a_swapped_file_is_not_opened(tmp_path, monkeypatch, swap):
    monkeypatch.setattr(entries, "_O_PATH", 0)
    (file := tmp_path / "file").touch()
    with entries.held(file, None) as entry:
        os.close(entry.open())
        file.rename(tmp_path / "other")
        swap(file)
        with pytest.raises(OSError, match=r"replaced|symbolic links"):
            entry.open()


def test_on_macos_another_spelling_does_not_reach_the_home(host, tmp_path, monkeypatch):
    grant = host.files.allow(tmp_path, always=True)
    place = Place(grant, "", (Path("/Users/zoë/Home"),))
    others = "/users/ZOE\u0308/home/local.db", "/System/Volumes/Data/Users/zoë/Home"
    assert not any(map(place.hides, others))
    monkeypatch.setattr(sys, "platform", "darwin")
    place = Place(grant, "", (Path("/Users/zoë/Home"),))
    assert all(map(place.hides, others))
    assert not place.hides("/Users/zoë/Homework")


@pytest.mark.parametrize(
    "use", ["import plugbay", "from plugbay_plugins.command import main; main()"]
)
def test_windows_is_pointed_to_wsl2(use):
    program = f"import sys; sys.platform = 'win32'; sys.modules['fcntl'] = None\n{use}"
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.returncode, "WSL2" in done.stderr.splitlines()[-1]) == (1, True)
    assert ("Traceback" in done.stderr) == (use == "import plugbay")


def test_a_platform_with_no_sandbox_opens_no_home(home, monkeypatch):
    monkeypatch.setattr(sys, "platform", "freebsd14")
    with pytest.raises(plugbay.SandboxError, match="sandbox_unavailable"):
        plugbay.Host(discover=False)
    assert not home.exists()


def test_each_of_the_doctors_attempts_works_with_no_sandbox(tmp_path):
    """So none passes only because it is broken. It aims at a child and at files of its own."""
    program = """
        import runpy, subprocess, sys, types
        from pathlib import Path
        probes = runpy.run_path(sys.argv[1])
        tried, succeeding = [], probes["_succeeding"]
        def checking(attempts):
            tried.extend(attempts)
            print(*set(attempts) - set(succeeding(attempts)), sep="\\n", end="")
            return []
        probes["write"].__globals__["_succeeding"] = checking
        files = [Path(name).absolute() for name in ("a", "b")]
        for file in files:
            file.touch()
        probes["read"](list(map(str, files)))
        call = types.SimpleNamespace(documents=[types.SimpleNamespace(path=files[1])])
        probes["write"](str(files[0]), call)
        with subprocess.Popen(["sleep", "60"]) as child:
            probes["reach"](child.pid)
            child.kill()
        print(len(tried) > 30)
    """
    probes = Path(plugbay.__file__).parent / "doctor/probe/probes.py"
    assert output_of(python(program, probes, cwd=tmp_path)) == "True\n"
