import json
import re
import subprocess
import sys

import pytest
import uv

from plugbay import PlugbayError
from plugbay.authoring import cases
from support import COMMAND, FIXTURES, ROOT, write_files

SHAKY = """
    def divide(n: int):
        print("dividing by", n)
        if n > 100:
            return 0
        return 1 / n
"""


def test_the_tutorial_runs(tmp_path, monkeypatch):
    page = (ROOT / "docs/tutorial.md").read_text()
    monkeypatch.setenv("PATH", str(COMMAND[0].parent), prepend=":")
    shown = ""
    for language, title, text in re.findall(
        r"^```(\w+)(?: title=(\S+))?\n(.*?)^```", page, re.M | re.S
    ):
        if title:
            (tmp_path / title).write_text(text)
        elif language == "sh":
            shown += subprocess.check_output(["sh", "-ec", text], cwd=tmp_path, text=True)
    assert "10 passed" in shown
    assert (tmp_path / "words-0.1.0.zip").exists()


def test_a_new_skill_passes_and_nothing_is_overwritten(cli):
    cli("new", "count-it", "--skill")
    cli("check", "count-it")
    assert re.search(
        r"count.py +6 +0 +100%.*4 passed", cli("test", "count-it", "--cov").stdout, re.S
    )
    assert "is not empty" in cli("new", "count-it", code=2).stderr
    assert "lower-case" in cli("new", "My Tool", code=2).stderr


def test_a_failure_shows_the_package_s_traceback_and_logs_and_coverage_its_gaps(cli, package):
    files = {
        "tests/test_it.py": "def test(plugbay): assert plugbay.call('divide', {'n': 0}).value",
        "cases/zero.json": '{"tool": "divide", "arguments": {"n": 0}}',
    }
    shown = cli("test", package(SHAKY, files=files), "--cov", "-rN", code=1).stdout
    assert "4 failed" in shown
    assert shown.count("dividing by 0") == shown.count("return 1 / n") == 4
    assert '/status: expected "completed", got "failed"' in shown
    assert re.search(r"main.py +7 +1 +86% +7\n", shown)


def test_the_fixture_scripts_people_and_keeps_tests_apart(cli, package):
    source = """
        from plugbay_abi import Form
        def ask(call: Call):
            if call.answer is None:
                raise Form("n?", {"properties": {"n": {"type": "integer"}}})
            call.store.put("n", call.store.get("n", 0) + call.answer["n"])
            return call.secret("KEY") == "my own key"
    """
    tests = """
        import pytest
        @pytest.mark.parametrize("again", [1, 2])
        def test_it(plugbay, again):
            assert plugbay.package.granted.network == ()
            plugbay.grant("network=localhost:1")
            assert plugbay.call("ask", approve=False).error.code == "denied"
            assert plugbay.call("ask").view.title == "n?"
            plugbay.secret("KEY", "my own key")
            receipt = plugbay.call("ask", answers=[{"n": 2}])
            assert (receipt.value, receipt.track, plugbay.store) == (True, plugbay.track, {"n": 2})
            with pytest.raises(AssertionError, match="refused: /n: expected integer"):
                plugbay.call("ask", answers=[{"n": "2"}])
            with pytest.raises(AssertionError, match="never asked"):
                plugbay.call("ask", answers=[{"n": 1}, {"n": 2}])
    """
    asked = {"store": True, "secrets": ["KEY"]}
    folder = package(source, permissions=asked, files={"test_it.py": tests})
    assert "4 passed" in cli("test", folder).stdout


def test_the_settings_of_a_project_around_the_package_do_not_count(cli, tmp_path):
    write_files(tmp_path, {"pytest.ini": "[pytest]\naddopts = --nonesuch", "conftest.py": "1 / 0"})
    cli("new", "words")
    assert "6 passed" in cli("test", "words").stdout
    one = "words/tests/test_tools.py::test_case_does_not_matter"
    assert "2 passed" in cli("test", one).stdout


def test_stepping_through_a_tool(cli, package):
    folder = package(SHAKY, files={"cases/a.json": '{"tool": "divide", "arguments": {"n": 4}}'})
    typed = "p n * 11\nnext\ncontinue\n"
    called = cli("call", f"{folder}/divide", '{"n": 4}', "--debug", stdin=typed)
    tested = cli("test", folder, "--debug", "-k", "local", stdin=typed)
    assert called.stdout == "0.25\n"
    for said in (called.stderr, tested.stderr):
        assert "(Pdb) 44\n" in said and "-> if n > 100:" in said


def test_a_journaled_call_becomes_a_case_that_passes_and_can_fail(cli, tmp_path):
    import shutil

    sheet = FIXTURES / "attendance-tally/samples/timesheet.csv"
    for name in ("pending-view", "hours-report"):
        shutil.copytree(FIXTURES / name, tmp_path / name, ignore=shutil.ignore_patterns("cases"))
        cli("install", name)
    claims = "pending-view/samples/claims.csv"
    cli("call", "pending-view/review", "--records", claims, "--id", "a", code=4)
    cli("answer", "a", '{"action": "approve", "rows": [0]}', "--step", 1)
    cli("run", "hours-report", "scripts/report.py", "--id", "b", "--file", sheet, "--", sheet.name)
    assert (
        "this folder holds" in cli("journal", "case", "a", "--into", "hours-report", code=3).stderr
    )
    cli("journal", "case", "a", "--into", "pending-view")
    cli("journal", "case", "b", "--into", "hours-report", "--name", "docx")
    cli("journal", "case", "b", "--into", "hours-report", "--name", "docx", code=3)
    assert "4 passed" in cli("test", "pending-view", "hours-report").stdout
    script = tmp_path / "hours-report/scripts/report.py"
    script.write_text(script.read_text().replace('"Employee"', '"Person"'))
    assert "/documents/report.docx/word" in cli("test", "hours-report", code=1).stdout


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"tool": "t", "expected": {}}', "expected"),
        ('{"tool": "other"}', "there is no 'other', only t"),
        ('{"tool": "t", "documents": ["../../outside"]}', "outside the package"),
        ('{"tool": "t", "records": "none.csv"}', "there is no file none.csv"),
        ('[{"tool": "t"}, {"tool": 1}]', "/1/tool"),
        ("[]", "no call"),
        ("{\n,", "line 2"),
    ],
)
def test_a_bad_case_names_its_cause(tmp_path, text, cause):
    write_files(tmp_path, {"p/cases/a.json": text, "outside": "private"})
    with pytest.raises(PlugbayError, match=f"cases/a.json: .*{cause}"):
        cases.load(tmp_path / "p/cases/a.json", tmp_path / "p", {"t": {"records": None}})


def test_no_case_is_passed_over_and_no_data_is_run(cli, tmp_path):
    wrong = '{"script": "x.py", "expect": {"stdout": "other"}}'
    files = {
        "skills/up/SKILL.md": "---\nname: up\ndescription: d\n---\n",
        "skills/up/x.py": "print(1)",
        "skills/up/cases/a.json": wrong,
        "cases/deep/b.JSON": wrong,
        "cases/._b.json": b"\0",
        "cases/files/rows.json": "[{}]",
        "cases/files/test_out.py": "1 / 0",
        "cases/files/conftest.py": "1 / 0",
        "tests/test_it.py": "def test(plugbay): assert plugbay.run('x.py').result()",
    }
    write_files(tmp_path / "kit", files)
    assert "4 failed, 2 passed" in cli("test", "kit", code=1).stdout
    assert "cases: 2 failed" in cli("conform", "kit", code=1).stdout


def test_a_case_that_cannot_pass_is_said_to(cli, package):
    folder = package("def t(): pass", tools={"t": {"risk": "high"}})
    cli("call", f"{folder}/t", "--id", "a", code=4)
    assert "does not pass" in cli("journal", "case", "a", "--into", folder, code=1).stderr


def test_check_leaves_alone_what_is_guarded(cli, package):
    source = """
        import contextlib, shutil, subprocess
        if sys.platform == "win32":
            import winreg2
        with contextlib.suppress(ImportError):
            import numpy
        def t():
            import pandas  # plugbay: ignore
            if shutil.which("nonesuch"):
                subprocess.run(["nonesuch"])
    """
    cli("check", package(source, files={"noxfile.py": "import nox"}))


def findings(cli, folder):
    found = json.loads(cli("check", folder, "--json", code=1).stdout)
    return {(each["file"], each["line"]): each["message"] for each in found}


@pytest.mark.parametrize(
    ("source", "place", "said"),
    [
        ("def t():\n    import pandas", ("main.py", 4), "pandas is imported but not declared"),
        ("import pandas\ndef t(): pass", ("main.py", 3), "pandas"),
        ("def t():\n    return 1 +", ("main.py", 4), "not valid Python"),
        ("import datetime\ndef t(day: datetime.date): pass", ("main.py", 4), "day"),
        ("def t(call):\n    call.store.get('a')", ("main.py", 4), "call.store needs"),
        ("def t(): pass\n1 / 0", ("main.py", 4), "ZeroDivisionError"),
    ],
)
def test_check_gives_the_file_and_line(cli, package, source, place, said):
    found = findings(cli, package(source))
    assert list(found) == [place] and said in found[place]


@pytest.mark.parametrize(
    ("declared", "key"),
    [
        ({"risk": "huge"}, "risk"),
        ({"input": {"type": "objekt"}}, "input"),
        ({"input": {"properties": {"x": {}}}}, "input"),
    ],
)
def test_check_finds_the_line_in_the_manifest(cli, package, declared, key):
    manifest = package("def t(): pass", tools={"t": declared}) / "plugin.json"
    manifest.write_text(text := json.dumps(json.loads(manifest.read_text()), indent="\t"))
    [(file, line)] = findings(cli, manifest.parent)
    assert file == "plugin.json" and f'"{key}"' in text.splitlines()[line - 1]


def test_check_reports_every_independent_problem_at_once(cli, package, host):
    source = """
        import datetime
        def hinted(day: datetime.date): pass
        def stores(call): call.store.get("a")
        def imports(): import pandas
    """
    tools = {
        "stores": {"risk": "huge", "descripton": ""},
        "imports": {"input": {"type": "objekt"}},
        "absent": {"entry": "main:nonesuch"},
        "malformed": {"entry": "main.f"},
        "bad name": {"entry": "main:stores"},
        "script": {"script": "./none.py"},
    }
    asked = {"network": ["first", "example.com:443", "third"]}
    files = {"other.py": "1 +", "cases/a.json": '{"tool": "absent"}'}
    more = {"permissions": asked, "abi": 2, "dependencies": ["no good", "worse still"]}
    manifest = package(source, tools=tools, files=files, **more) / "plugin.json"
    manifest.write_text(text := json.dumps(json.loads(manifest.read_text()), indent=1))
    found = findings(cli, manifest.parent)
    lines = [text.splitlines()[line - 1] for file, line in found if file == "plugin.json"]
    assert {line.split('"')[1] for line in lines} == {
        *("abi", "risk", "descripton", "input", "absent", "entry", "bad name", "script"),
        *("first", "third", "no good", "worse still"),
    }
    elsewhere = [place for place in found if place[0] != "plugin.json"]
    assert elsewhere == [("main.py", 5), ("main.py", 6), ("main.py", 7), ("other.py", 1)]
    assert manifest.read_text() == text
    assert host._core.catalog.versions("pkg") == []


def test_check_lists_every_restricted_violation_and_departure(cli, package):
    source = "import more\ndef t():\n    import os\n    return open('f'), t._x"
    files = {
        "more.py": "def f(type):\n    return type, getattr(f, 'a')",
        "skills/s/SKILL.md": "---\ndescription: d\nname: Other\n---\n",
    }
    found = cli(
        "check", package(source, tools={"t": {"runtime": "restricted"}}, files=files), code=1
    )
    for expected in (
        "main.py:3: the restricted runtime cannot import 'os'",
        "main.py:4: the restricted runtime has no open",
        'main.py:4: restricted runtime: "_x"',
        "more.py:2: the restricted runtime has no getattr",
        "SKILL.md:3: the name 'Other' is not lower-case",
    ):
        assert expected in found.stdout
    assert "no type" not in found.stdout
    assert "pkg/t" not in found.stdout


def test_the_example_provider_installs_as_its_own_distribution(cli, tmp_path, monkeypatch):
    install = "pip", "install", "-q", "--no-deps", "--python", sys.executable, "--target"
    subprocess.run(
        [uv.find_uv_bin(), *install, tmp_path / "site", ROOT / "examples/plugbay-office"],
        check=True,
    )
    assert "unknown_package" in cli("call", "office/workdays", code=1).stderr
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
    assert cli("call", "office/workdays", '{"month": "2026-11"}').stdout == "21\n"
    cli("install", FIXTURES / "record-store", "--yes")
    cli("call", "record-store/increment", '{"key": "a"}', "--account", "guest", code=4)


def test_a_working_folder_is_checked_where_signatures_are_required(cli, host):
    host.publishers.require(True)
    cli("new", "words")
    assert "0 problems" in cli("check", "words").stderr
    assert "./words/TOOL" in cli("call", "./words", code=2).stderr
