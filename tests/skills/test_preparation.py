"""Dependencies, what is missing, and grants for a skill with no manifest."""

import json
import re
import shlex
import shutil
import socket

import pytest

import plugbay
from plugbay.packages import locking
from support import wheel, write_files, write_skill

USES = "import lib; print(lib.VALUE)"
INLINE = '# /// script\n# dependencies = [\n#   "{}",\n# ]\n# ///\n'


@pytest.fixture(autouse=True)
def libraries(index, tmp_path):
    for name, module in (("lib", "lib"), ("other", "other"), ("pyyaml", "yaml")):
        wheel(tmp_path / "index" / name, name, {f"{module}.py": "VALUE = 1"})
        index(name)


@pytest.mark.parametrize(
    "files",
    [
        {"requirements.txt": "lib"},
        {"requirements.txt": b"\xef\xbb\xbf# so\r\n\r\nLIB>=1 \\\r\n  --hash=sha256:0  # so\r\n"},
        {"requirements.txt": "-r more/r.txt", "more/r.txt": "-r ../requirements.txt\nlib"},
        {"scripts/requirements.txt": "lib\nabsent; sys_platform == 'win32'"},
        {"pyproject.toml": '[project]\nname = "x"\ndependencies = ["lib"]'},
        {"scripts/a.py": INLINE.format("lib") + USES},
        {"scripts/a.py": (INLINE.format("lib") + USES).replace("\n", "\r\n").encode()},
    ],
)
def test_requirements_are_found(host, skill, files):
    assert skill({"scripts/a.py": USES} | files).notes == ()
    assert host.run("demo", "scripts/a.py").result() == b"1\n"


def test_they_are_locked_once_and_each_script_gets_only_its_own(host, skill, tmp_path):
    files = {"a.py": USES, "b.py": INLINE.format("other") + "import other, lib"}
    first = skill(files | {"requirements.txt": "lib"})
    shutil.rmtree(tmp_path / "index")
    assert skill({}).locks == first.locks
    assert host.run("demo", "a.py").exit_code == 0
    assert host.run("demo", "b.py").error.message.startswith("the script imports lib,")


def test_a_large_environment_waits_for_its_first_use(host, skill, monkeypatch):
    monkeypatch.setattr(locking, "_BUILT_AT_INSTALL", 0)
    assert "at first use" in skill({"a.py": INLINE.format("lib") + USES}).notes[0]
    assert not list(host.home.glob("environments/**/lib.py"))
    assert host.run("demo", "a.py").result() == b"1\n"


def test_a_skill_cannot_choose_an_index_a_url_or_an_outside_file(host, skill, tmp_path):
    (tmp_path / "outside.txt").write_text("other")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        lines = [f"-i {url}", f"x @ {url}/x.whl", "-e .", f"-r {tmp_path}/outside.txt", "lib"]
        inline = (
            f'# /// script\n# dependencies = ["lib"]\n# [tool.uv]\n# index-url = "{url}"\n# ///'
        )
        package = skill({"requirements.txt": "\n".join(lines), "a.py": inline})
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()
    assert ["is ignored" in note for note in package.notes] == [True] * 4
    assert {lock.split()[0] for lock in package.locks.values() if lock} == {"lib==1.0"}


def test_requirements_that_do_not_resolve_keep_no_other_skill_out(host, tmp_path, index):
    write_skill(tmp_path / "all/good", {"requirements.txt": "lib", "a.py": USES})
    write_skill(tmp_path / "all/bad", {"requirements.txt": "late", "a.py": "import late"})
    assert "bad: its requirements are not installed" in " ".join(
        host.install(tmp_path / "all").notes
    )
    assert (host.run("good", "a.py").exit_code, host.run("bad", "a.py").exit_code) == (0, 1)
    wheel(tmp_path / "index/late", "late", {"late.py": ""})
    index("late")
    host.install(tmp_path / "all")
    assert host.run("bad", "a.py").exit_code == 0
    with pytest.raises(plugbay.PackageError, match="dependencies_failed"):
        host.install(tmp_path / "all", requirements=["absent"])


@pytest.mark.parametrize(
    "script",
    [
        "import json, own, yaml",
        "import sys\ntry: import yaml\nexcept ImportError: sys.exit('pip install PyYAML')",
    ],
)
def test_an_undeclared_import_is_named_with_the_command_that_adds_it(
    host, skill, cli, tmp_path, script
):
    optional = "try: import fast\nexcept ImportError: fast = None\n"
    package = skill(
        {"a.py": optional + script, "own.py": "", "b.py": "import lib"}, requirements=["lib"]
    )
    failed = host.run("demo", "a.py")
    assert (failed.exit_code, failed.error.code) == (1, "missing_import")
    assert package.notes == (f"a.py: undeclared imports: yaml. {failed.error.hint}",)
    shutil.rmtree(tmp_path / "demo")
    command = shlex.split(re.search("`(.*)`", failed.error.hint)[1])
    assert command == ["plugbay", "install", package.ref, "--with", "pyyaml"]
    assert cli(*command[1:]).stderr == ""
    assert [host.run("demo", name).exit_code for name in ("a.py", "b.py")] == [0, 0]


@pytest.mark.parametrize(
    ("name", "source"),
    [
        ("a.py", "import subprocess; subprocess.run(['no-such-tool', 'x'])"),
        ("a.sh", "if ! command -v no-such-tool; then no-such-tool; fi"),
        ("b.sh", "#!/bin/sh\nif ! which no-such-tool; then no-such-tool; fi"),
    ],
)
def test_a_missing_program_is_named(host, skill, name, source):
    [note] = skill({name: source}).notes
    error = host.run("demo", name).error
    assert (error.code, "apt install no-such-tool" in error.hint) == ("missing_program", True)
    assert note == f"{name}: no-such-tool is missing. {error.hint}"


@pytest.mark.parametrize(
    ("name", "source", "said"),
    [
        ("a.py", "import socket; socket.socket()", '"network" grant'),
        ("a.py", "import sys; open(sys.argv[1])", "--file"),
        ("a.sh", 'cat "$1"', "--file"),
        ("a.py", "open(__file__ + '.cache', 'w')", "read-only"),
        ("a.py", "input()", "cannot prompt"),
        ("scripts/a.py", "import scripts.a", "-m scripts.a"),
        ("a.js", "require('left-pad')", "npm install"),
    ],
)
def test_a_denial_names_what_would_help(host, skill, tmp_path, name, source, said):
    skill({name: source})
    receipt = host.run("demo", name, [tmp_path / "demo/SKILL.md"])
    assert (receipt.exit_code, said in receipt.error.hint) == (1, True)
    assert b"plugbay:" not in receipt.stderr


def test_grants_and_limits_are_given_at_install(host, skill, cli):
    script = "import multiprocessing as m\ndef f(n): return n * n\nprint(m.Pool(2).map(f, [2, 3]))"
    package = skill({"a.py": script, "b.py": "import os; os.listdir('/dev/shm')"})
    assert f"grant {package.ref} shared_memory" in host.run("demo", "a.py").error.hint
    cli("install", package.ref, "--allow", "shared_memory", "--limit", "timeout_s=600")
    assert [host.run("demo", "a.py").result() for _ in range(3)] == [b"[4, 9]\n"] * 3
    assert host.run("demo", "b.py").exit_code == 1
    assert skill({}).limits.timeout_s == 600
    assert skill({"new": ""}).granted == plugbay.Permissions()
    assert "no limit 'speed'" in cli("install", package.ref, "--limit", "speed=1", code=2).stderr


def test_a_skill_declares_tools_beside_its_instructions(host, tmp_path):
    for name in ("first", "second"):
        tools = {"name": {"entry": "main:name"}, "say": {"script": "./say.sh"}}
        write_skill(tmp_path / "all" / name, {"requirements.txt": "lib", "say.sh": f"echo {name}"})
        manifest = json.dumps({"extensions": {"dev.plugbay": {"abi": 1, "tools": tools}}})
        code = f"import lib\ndef name(n: int) -> str: return {name!r} * n"
        write_files(tmp_path / "all" / name, {"plugin.json": manifest, "main.py": code})
    package = host.install(tmp_path / "all")
    assert list(package.tools) == ["first.name", "first.say", "second.name", "second.say"]
    assert host.call("first/name", {"n": 1}).value == "first"
    assert host.call("second/name", {"n": 1}).tool == "all/second.name"
    assert host.call("all/second.say").result() == b"second\n"
    host.remove("all")
    assert host.install(tmp_path / "all/second").name == "second"
    assert host.call("second/name", {"n": 2}).value == "secondsecond"
    assert host.run("second", "say.sh").result() == b"second\n"
