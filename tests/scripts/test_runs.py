"""A run obeys the rules of every call."""

import asyncio
import json
import os

import pytest

import plugbay
from plugbay.pool import streams
from support import ending, write_package

COUNTS = """
    import os, sys
    with open(os.environ["PLUGIN_DATA"] + "/runs", "a+") as runs:
        print(runs.write("x") and runs.tell(), sys.stdin.read())
"""


def test_a_failing_script_is_completed_and_its_result_raises(host, skill):
    skill({"a.py": "import sys; print('out'); print('why', file=sys.stderr); sys.exit(3)"})
    receipt = host.run("demo", "a.py")
    assert (ending(receipt), receipt.exit_code) == (("completed", None), 3)
    with pytest.raises(
        plugbay.CallFailed, match="script_failed: the script exited with code 3"
    ) as e:
        receipt.result()
    assert e.value.__notes__ == ["Its stderr:\nwhy\n"]


def test_an_id_runs_once_and_covers_stdin_arguments_and_modes(host, skill, tmp_path):
    package = skill({"a.py": COUNTS})
    (file := tmp_path / "file").touch()
    same = {"args": ["x"], "stdin": b"in", "files": [file], "call_id": "one"}
    first = host.run("demo", "a.py", **same)
    for change in ({"stdin": b"other"}, {"args": ["y"]}, {"files": []}):
        assert ending(host.run("demo", "a.py", **same | change)) == ("failed", "call_conflict")
    host.remove(package.ref)
    os.utime(file, (0, 0))
    again = host.run("demo", "./a.py", **same)
    assert (again.replayed, again == first, again.stdout) == (True, True, b"1 in\n")
    file.chmod(0o700)
    assert ending(host.run("demo", "a.py", **same)) == ("failed", "call_conflict")


def test_large_streams_pass_whole_and_are_sealed(host, skill):
    skill({"a.sh": "tee /dev/stderr", "early.sh": "head -c 3", "deaf.py": "import csv"})
    data = b"needle\xff" * 500_000
    receipt = host.run("demo", "a.sh", stdin=data)
    stored = host.receipt(receipt.id)
    assert receipt.stdout == stored.stdout == stored.stderr == stored.request.stdin == data
    assert host.run("demo", "early.sh", stdin=data).result() == b"nee"
    assert [host.run("demo", "deaf.py", stdin=data).exit_code for _ in range(3)] == [0] * 3
    files = (p for p in host.home.rglob("*") if p.is_file() and not p.is_symlink())
    assert not any(b"needle" in p.read_bytes() for p in files)
    assert host.journal.verify().problems == []
    assert json.loads(json.dumps(stored.to_json()))["stdout_base64"].startswith("bmVlZGxl")


@pytest.mark.parametrize(
    ("script", "options", "code", "said"),
    [
        ("a.py", {"args": "--flag"}, "invalid_arguments", "a list"),
        ("a.py", {"args": [1]}, "invalid_arguments", "/args/0: expected string"),
        ("a.py", {"args": ["\0"]}, "invalid_arguments", "NUL"),
        ("a.py", {"args": ["x" * 200_000]}, "too_large", "128 KiB"),
        ("a.py", {"stdin": 1}, "invalid_arguments", "stdin"),
        ("b.py", {}, "unknown_script", "Did you mean scripts/b.py?"),
        ("scripts.b", {}, "unknown_script", "-m scripts.b"),
        ("-m a; b", {}, "unknown_script", "names no module"),
        ("../demo/a.py", {}, "unknown_script", "no script"),
        ("/bin/sh", {}, "unknown_script", "no script"),
        ("SKILL.md", {}, "unknown_script", "Python, shell or node"),
    ],
)
def test_a_refused_run_uses_up_no_id(host, skill, script, options, code, said):
    skill({"a.py": "", "scripts/b.py": ""})
    receipt = host.run("demo", script, call_id="id", **options)
    assert (ending(receipt), said in str(receipt.error)) == (("failed", code), True)
    assert host.run("demo", "a.py", call_id="id").exit_code == 0


def test_limits_end_a_run_and_keep_what_it_printed(host, skill, monkeypatch):
    scripts = {
        "slow.sh": "echo started; touch file; sleep 100",
        "loud.sh": "yes",
        "big.py": "import time; kept = b'x' * 300_000_000; time.sleep(100)",
    }
    skill(scripts, limits={"memory_mb": 100})
    host.run("demo", "slow.sh", timeout=0.01)
    slow = host.run("demo", "slow.sh", call_id="s", on_output=lambda *_: host.cancel("s"))
    assert (ending(slow), slow.stdout) == (("cancelled", "cancelled"), b"started\n")
    assert ending(host.run("demo", "slow.sh", timeout=0.05)) == ("failed", "timeout")
    assert "--limit memory_mb=" in host.run("demo", "big.py").error.hint
    monkeypatch.setattr(streams, "STREAM_BYTES", 1_000_000)
    assert ending(host.run("demo", "loud.sh")) == ("failed", "too_large")


def test_a_changed_stored_copy_neither_runs_nor_is_read(open_host, host, skill):
    skill({"a.py": "print(1)"})
    host.skill("demo").path("a.py").write_text("print(2)")
    assert ending(host.run("demo", "a.py")) == ("failed", "package_changed")
    with pytest.raises(plugbay.PackageError, match="package_changed"):
        host.skill("demo").read_text("a.py")


def test_a_script_cannot_change_its_package(host, skill):
    skill({"a.sh": 'cd "$PLUGIN_ROOT"; echo x >> a.sh || touch b || chmod +x a.sh || rm a.sh'})
    receipt = host.run("demo", "a.sh")
    assert (receipt.exit_code, receipt.stderr.count(b"\n")) == (1, 4)


def test_script_tools_take_args_and_stdin(host, tmp_path):
    tools = {"echo": {"script": "./echo.py"}, "module": {"script": "-m echo"}}
    files = {"echo.py": "import os, sys; print(sys.argv[1:], sys.stdin.read(), os.listdir())"}
    host.install(write_package(tmp_path / "p", "", tools=tools, files=files))
    for tool in ("pkg/echo", "pkg/module"):
        given = {"arguments": {"args": ["a"], "stdin": "é"}, "documents": [("f", b"")]}
        assert host.call(tool, **given, call_id=tool).result().decode() == "['a'] é ['f']\n"
        assert host.call(tool, **given, call_id=tool).replayed
    assert ending(host.call("pkg/echo", {"argv": []})) == ("failed", "invalid_arguments")
    assert ending(host.call("pkg/echo", records=[{}])) == ("failed", "invalid_records")
    assert ending(host.call("pkg/./echo.py")) == ("failed", "unknown_package")
    assert ending(host.run("pkg", "echo.py")) == ("failed", "unknown_skill")


@pytest.mark.parametrize(
    "tool",
    [{}, {"script": "../x.py"}, {"script": "./none.py"}, {"script": "main.py", "entry": "a:b"}],
)
def test_a_bad_script_tool_is_refused(install, tool):
    with pytest.raises(plugbay.PackageError, match="invalid_manifest"):
        install("", tools={"t": tool})


def test_run_is_no_way_around_an_approval(open_host, host, skill, tmp_path):
    write_package(tmp_path / "demo", "", "demo", tools={"t": {"script": "a.sh", "risk": "high"}})
    skill({"a.sh": "cat - f"})
    (file := tmp_path / "f").write_text(" then")
    pending = host.run("demo", "a.sh", stdin="first", files=[file])
    assert (pending.status, pending.tool) == ("pending", "demo/./a.sh")
    file.write_text(" edited")
    assert open_host().answer(pending.id, {"approved": True}).result() == b"first then"


def test_the_async_host_runs_many_and_streams_their_output(skill):
    skill({"a.py": "import sys; print(sys.argv[1])"})
    heard = []

    async def main():
        async with plugbay.AsyncHost(discover=False, max_workers=4) as host:
            listening = {"on_output": lambda *output: heard.append(output)}
            runs = (host.run("demo", "a.py", [str(n)], **listening) for n in range(30))
            return [receipt.result() for receipt in await asyncio.gather(*runs)]

    expected = [b"%d\n" % n for n in range(30)]
    assert asyncio.run(main()) == expected
    assert sorted(heard) == sorted(("stdout", text) for text in expected)
