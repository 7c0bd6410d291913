import json
import zipfile

import openpyxl

from support import FIXTURES, on_a_terminal

TIMESHEET = FIXTURES / "attendance-tally/samples/timesheet.csv"


def test_the_demo(cli, tmp_path):
    shown = cli("demo", "--out", "out").stdout
    assert shown.count("007       3     25.75  1.75") == 2
    assert "4 calls verified, 0 problems" in shown
    assert openpyxl.load_workbook(tmp_path / "out/attendance.xlsx").active["A2"].value == "007"
    assert zipfile.is_zipfile(tmp_path / "out/report.docx")
    assert not (tmp_path / "home").exists()


def test_a_timesheet_from_install_to_journal(cli, tmp_path):
    assert "attendance-tally/tally(month?" in cli("install", FIXTURES / "attendance-tally").stdout
    assert "1.0.0*" in cli("list").stdout
    assert "openpyxl==" in cli("show", "attendance-tally").stdout
    call = "call", "attendance-tally/tally", '{"month": "2026-11"}', "--records", TIMESHEET
    done = cli(*call, "--out", "out", "--id", "nov")
    assert json.loads(done.stdout)["007"]["hours"] == 25.75
    saved = (tmp_path / "out/attendance.xlsx").read_bytes()
    cli(*call, "--out", "out", "--id", "nov")
    (tmp_path / "out/attendance.xlsx").write_text("edited")
    assert "already exists" in cli(*call, "--out", "out", code=3).stderr
    assert (tmp_path / "out/attendance.xlsx").read_text() == "edited"
    cli("journal", "show", "nov", "--out", "again")
    assert (tmp_path / "again/attendance.xlsx").read_bytes() == saved
    assert "nov" in cli("journal", "--status", "completed").stdout
    first, _ = map(json.loads, cli("journal", "export", "--documents", "all").stdout.splitlines())
    assert (first["raw_arguments"], len(first["input_records"])) == ('{"month": "2026-11"}', 10)
    assert (tmp_path / "all/1/out-1/attendance.xlsx").read_bytes() == saved
    cli("journal", "prune", "--before", "0s", code=2)
    assert (
        cli("journal", "prune", "--before", "0s", "--yes").stdout
        == "Pruned 2 calls of the account 'default'\n"
    )
    assert "call_pruned" in cli(*call, "--id", "nov", code=6).stderr
    assert json.loads(cli("journal", "verify", "--json").stdout) == {"calls": 2, "problems": []}
    cli("remove", "attendance-tally")
    assert cli("list", "--json").stdout == "[]\n"


def test_a_bad_cell_is_reported_by_row_and_column(cli, tmp_path):
    tool = f"{FIXTURES}/attendance-tally/tally"
    for hours, code in (("lots", 2), ("25", 1)):
        (tmp_path / "t.csv").write_text(f"Hours\n\nEmployee;Date;Hours\n007;2026-11-02;{hours}\n")
        assert (
            'row 4, column C ("Hours")' in cli("call", tool, "--records", "t.csv", code=code).stderr
        )


def test_exit_codes_and_json(cli, package):
    source = package(
        """
        def echo(text: str):
            print(text)
            return text
        def half():
            raise Partial("stopped", done=["a"], undone=["b"])
        def risky():
            pass
    """,
        tools={"risky": {"risk": "high"}},
    )
    cli("install", source)
    assert (
        json.loads(cli("call", "pkg/echo", "-", "--json", stdin='{"text": "é"}').stdout)["value"]
        == "é"
    )
    refused = json.loads(cli("call", "pkg/echo", '{"text": 1}', "--json", code=1).stdout)
    assert refused["error"].keys() == {"code", "message", "hint"}
    cli("call", code=2)
    cli("call", "pkg/echo", "@missing.json", code=2)
    assert (
        json.loads(cli("show", "pkgg", "--json", code=3).stdout)["error"]["hint"]
        == "Did you mean pkg?"
    )
    cli("call", "pkg/risky", code=4)
    assert "not done: b" in cli("call", "pkg/half", code=5).stderr
    cli("journal", "show", "nothing", code=1)
    hostile = "\x1b[2J\x9b\u202e\r\U000e0041"
    done = cli("call", "pkg/echo", json.dumps({"text": hostile}))
    assert json.loads(done.stdout) == hostile
    assert (done.stdout + done.stderr).replace("\n", "").isprintable()


def test_grants_and_approvals_are_asked_for_on_a_terminal(cli, package):
    source = package(
        "def pay(to: str, call: Call):\n    call.store.put(to, 1)\n    return 'paid'",
        permissions={"store": True},
        tools={"pay": {"risk": "high"}},
    )
    assert "--yes" in cli("install", source, code=3).stderr
    code, screen = on_a_terminal("install", source, typed="y\n")
    assert (code, "asks for: store" in screen, "is granted: store" in screen) == (0, True, True)
    code, screen = on_a_terminal("call", "pkg/pay", '{"to": "007"}', typed="y\n")
    assert (code, '"to": "007"' in screen, '"paid"' in screen) == (0, True, True)
    assert on_a_terminal("call", "pkg/pay", '{"to": "007"}', typed="\n")[0] == 7


def test_long_work_shows_progress(cli, package):
    source = package(
        "def slow(call: Call):\n    call.progress(1, 4, '[bold]Counting')\n    time.sleep(2.5)"
    )
    assert "[bold]Counting (25%)" in cli("call", f"{source}/slow").stderr
    assert "[bold]Counting" in on_a_terminal("call", f"{source}/slow", typed="")[1]


def test_backup_and_key_import(cli, tmp_path, monkeypatch):
    cli("call", "plugbay/tools", "--id", "kept")
    assert "key_inside_home" in cli("backup", "copy", "--key", "copy/key", code=3).stderr
    cli("backup", "copy", "--key", "copy.key")
    assert "no home at" in cli("--home", "typo", "journal", "verify", code=3).stderr
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "elsewhere"))
    assert "key import" in cli("--home", "copy", "journal", code=3).stderr
    cli("--home", "copy", "key", "import", "copy.key")
    assert "kept" in cli("--home", "copy", "journal").stdout
