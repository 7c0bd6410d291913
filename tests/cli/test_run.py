import json
import os
import subprocess

from support import COMMAND, on_a_terminal, write_files, write_skill

SHELL = {"sh.sh": 'eval "$1"'}


def test_the_streams_and_the_exit_code_are_the_scripts(cli, skill):
    skill(SHELL | {"pkg/main.py": "import sys; print(sys.argv[1:])"})
    command = [*COMMAND, "run", "demo", "sh.sh", "--", "cat; printf '\\e]x' >&2; exit 42"]
    done = subprocess.run(command, input=b"\xff\r\n\0", capture_output=True)
    assert (done.returncode, done.stdout, done.stderr) == (42, b"\xff\r\n\0", b"\x1b]x")
    cli("run", "demo", "sh.sh", "kill $$", code=143)
    assert cli("run", "demo", "-m", "pkg.main", "--", "--out", "--").stdout == "['--out', '--']\n"
    assert "timeout" in cli("run", "demo", "sh.sh", "--timeout", 0.1, "sleep 9", code=124).stderr
    assert "unknown_skill" in cli("run", "none", "sh.sh", code=125).stderr
    for _ in range(2):
        assert (
            cli("run", "demo", "sh.sh", "--id", "a", "echo once; exit 3", code=3).stdout == "once\n"
        )
    assert json.loads(cli("run", "demo", "sh.sh", "--json", "echo hi").stdout)["stdout"] == "hi\n"
    assert cli("journal", "show", "a").stdout == "once\n"


def test_output_comes_as_it_is_made_and_a_closed_pipe_ends_the_script(host, skill):
    skill(SHELL)
    command = [*COMMAND, "run", "demo", "sh.sh", "-n", "while echo more; do sleep 0.01; done"]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, **pipes) as process:
        assert process.stdout.readline() == b"more\n"
        process.stdout.close()
        assert (process.wait(), process.stderr.read()) == (141, b"")
    assert host.journal.list()[0].status == "cancelled"


def test_a_terminal_gets_colours_but_no_other_control_sequence(skill):
    skill(SHELL)
    code, screen = on_a_terminal(
        "run", "demo", "sh.sh", r"printf '\e[31mred\e]52;c;eA==\a' >&2", typed=""
    )
    assert (code, screen) == (0, "\x1b[31mred\\x1b]52;c;eA==\a")


def test_out_overwrites_nothing_silently_and_deletes_nothing(cli, skill, tmp_path):
    skill(SHELL)
    write_files(tmp_path, {"a": "old", "b": "kept"})
    run = "run", "demo", "sh.sh", "--file", "a", "--file", "b"
    script = "--", "echo new > a; rm b; mkdir -m 700 e; echo > go; chmod +x go"
    unsaved = cli(*run, *script).stderr
    assert "deleted its copy of b" in unsaved and "it wrote a, go" in unsaved
    assert "--overwrite" in cli(*run, "--out", ".", *script, code=125).stderr
    assert ((tmp_path / "a").read_text(), (tmp_path / "go").exists()) == ("old", False)
    cli(*unsaved.split("`")[1].replace("DIR", "out").split()[1:])
    assert sorted(os.listdir(tmp_path / "out")) == ["a", "e", "go"]
    cli(*run, "--out", ".", "--overwrite", *script)
    assert [(tmp_path / name).read_text() for name in "ab"] == ["new\n", "kept"]
    assert os.access(tmp_path / "go", os.X_OK)
    assert (tmp_path / "e").stat().st_mode & 0o777 == 0o700


def test_paths_and_options_as_people_type_them(cli, skill, tmp_path):
    skill({"a.sh": 'cat "${1#--in=}"'})
    note = write_files(tmp_path, {"note.txt": "note"}) / "note.txt"
    for path in (note, f"../{tmp_path.name}/note.txt"):
        assert cli("run", "demo", "a.sh", "--file", path, "--", f"--in={path}").stdout == "note"
    assert "add --file note.txt" in cli("run", "demo", "a.sh", "note.txt", code=1).stderr
    for meant_for_the_script in (["a", "--out", "x", "b"], ["--level", "3"]):
        assert "after --" in cli("run", "demo", "a.sh", *meant_for_the_script, code=2).stderr


def test_streams_that_are_full_closed_or_shared(skill, tmp_path):
    skill({"a.py": "print('hi'); open('made', 'w').close()"})

    def shell(line):
        run = f"{COMMAND[0]} run demo a.py --out out"
        return subprocess.run(line.format(run), shell=True, cwd=tmp_path, capture_output=True)

    full = shell("{} > /dev/full < /dev/null")
    assert (full.returncode, b"cannot write stdout" in full.stderr) == (125, True)
    assert (tmp_path / "out/made").exists()
    assert shell("{} <&- >&- 2>&-").returncode == 0
    assert shell("seq 3 | while read n; do {}; done").stdout == b"hi\n" * 3


def test_a_working_folder_runs_as_it_is(cli, tmp_path):
    for word in ("one", "two"):
        write_skill(tmp_path / "demo", {"a.sh": f"echo {word}"})
        assert cli("run", "./demo", "a.sh").stdout == f"{word}\n"
    assert cli("skills", "--json").stdout == "[]\n"


def test_listing_and_reading_skills(cli, tmp_path):
    write_skill(tmp_path / "demo", {"references/a.md": "text"})
    assert "skills: demo" in cli("install", "demo").stdout
    assert "Does demo." in cli("skills").stdout
    assert "# Use demo\n\nFiles:\n  references/a.md" in cli("skills", "demo").stdout
    assert cli("skills", "demo", "references/a.md").stdout == "text"
    assert "Did you mean references/a.md?" in cli("skills", "demo", "a.md", code=3).stderr


def test_a_silent_open_stdin_is_waited_for_only_by_a_script_that_may_read_it(skill):
    skill(
        {
            "never.py": "print('done')",
            "reads.py": "import helper",
            "helper.py": "print(input())",
            "hidden.py": "import sys; print(getattr(sys, 'std' + 'in').read(), end='')",
        }
    )

    def run(*arguments, late=None):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        with subprocess.Popen([*COMMAND, "run", "demo", *arguments], **pipes) as process:
            if late:
                assert b"Waiting for the end of stdin" in process.stderr.readline()
                return process.communicate(late)[0]
            return process.stdout.read() + process.stderr.read()

    assert run("never.py") == b"done\n"
    assert run("reads.py", late=b"late") == b"late\n"
    assert b"again with --stdin" in run("hidden.py")
    assert run("hidden.py", "--stdin", late=b"late") == b"late"
