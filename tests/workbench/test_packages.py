"""Calling tools and running scripts from the page."""

import json

from playwright.sync_api import expect

from support import FIXTURES, eventually, marker

BIG = 2**63 + 1
NODE = {"type": "object", "properties": {"name": {"type": "string"}, "next": {"$ref": "#/$defs/n"}}}
KINDS = {
    "type": "object",
    "properties": {
        "code": {"type": "string"},
        "big": {"type": "integer"},
        "ratio": {"type": "number", "default": 2},
        "absent": {"type": "string", "default": "x"},
        "blank": {"type": "string"},
        "flag": {"type": "boolean"},
        "pick": {"enum": ["1", 1, BIG]},
        "maybe": {"anyOf": [{"type": "string"}, {"type": "null"}]},
        "tags": {"type": "array", "items": {"type": "string"}},
        "constructor": {"$ref": "#/$defs/n"},
        "free": {},
    },
    "required": ["code", "big"],
    "$defs": {"n": NODE},
}


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def field(page, name):
    return page.get_by_role("textbox", name=name, exact=True)


def test_the_form_sends_exactly_what_was_typed(bench, host, install):
    install("def echo(**given):\n    return given", tools={"echo": {"input": KINDS}})
    page = bench.open("packages")
    typed = {"code": "007", "big": str(BIG), "ratio": "1,5", "free": '{"a": [1.0]}'}
    for name, text in typed.items():
        field(page, name).fill(text)
    press(page, "Call")
    expect(page.get_by_role("alert")).to_have_text("/ratio: 1,5 is not a JSON number.")
    expect(field(page, "ratio")).to_be_focused()
    assert host.journal.list() == []

    field(page, "ratio").fill("2.0")
    page.get_by_label("Send blank").check()
    page.get_by_label("flag").select_option("false")
    page.get_by_label("pick").select_option(label=str(BIG))
    page.get_by_label("Type of maybe").select_option(label="null")
    press(page, "Add to tags")
    page.keyboard.type("true")
    page.get_by_label("Send name").nth(1).check()
    field(page, "name").first.fill("first")
    page.keyboard.press("Enter")
    expect(page.get_by_role("group", name="Result")).to_contain_text(f'"big": {BIG}')
    expected = {"code": "007", "big": BIG, "ratio": 2.0, "blank": "", "flag": False, "pick": BIG}
    expected |= {
        "maybe": None,
        "tags": ["true"],
        "constructor": {"name": "first", "next": {"name": ""}},
    }
    [receipt] = host.journal.export()
    assert json.dumps(receipt.value) == json.dumps(expected | {"free": {"a": [1.0]}})

    press(page, "JSON")
    expect(field(page, "Arguments as JSON")).to_have_value(receipt.request.raw)
    field(page, "Arguments as JSON").fill('{"code": "a", "code": "b", "big": 1}')
    press(page, "Call")
    expect(page.get_by_role("alert")).to_contain_text("this key appears twice")


def test_records_come_from_a_file_and_documents_download(bench, install, tmp_path):
    row = {"properties": {"id": {"type": "string"}, "hours": {"type": "number", "maximum": 200}}}
    source = """
        def total(call: Call) -> float:
            for record in call.records:
                call.emit_record(record)
            call.emit_document("page.html", call.documents[0].path.read_bytes())
            return sum(record["hours"] for record in call.records)
    """
    install(source, tools={"total": {"records": row}})
    page, sheet = bench.open("packages"), tmp_path / "hours.csv"
    sheet.write_text("id,hours\n007,1\n008,201\n")
    page.get_by_label("Records", exact=True).set_input_files(sheet)
    press(page, "Call")
    expect(page.get_by_role("alert")).to_contain_text('row 3, column B ("hours")')

    sheet.write_text("id,hours\n" + "".join(f"{n:03},{n}\n" for n in range(120)))
    (tmp_path / "in.html").write_text("<script>document.title = 'ran'</script>")
    press(page, "Clear")
    page.get_by_label("Records", exact=True).set_input_files(sheet)
    page.get_by_label("Documents").set_input_files(tmp_path / "in.html")
    press(page, "Call")
    expect(page.get_by_role("group", name="Result")).to_have_text("7140")
    expect(page.get_by_role("cell", name="007")).to_be_visible()
    press(page, "Last")
    expect(page.get_by_text("101 to 120 of 120 records")).to_be_visible()
    with page.expect_download() as download:
        page.get_by_role("button", name="page.html").click()
    assert download.value.suggested_filename == "page.html"
    assert download.value.path().read_text() == (tmp_path / "in.html").read_text()
    assert page.title() == "Plugbay workbench"


def test_a_running_call_shows_progress_and_can_be_cancelled(bench, host, install):
    install("def slow(call: Call) -> None:\n    call.progress(1, 4, 'first')\n    time.sleep(50)")
    page = bench.open("packages")
    page.locator("#packages").get_by_label("Track", exact=True).select_option("cloud")
    press(page, "Call")
    expect(page.locator("#packages .progress")).to_have_text("first")
    press(page, "Cancel")
    expect(page.locator("#packages .receipt .badge")).to_have_text("cancelled")
    assert [(each.track, each.status) for each in host.journal.list()] == [("cloud", "cancelled")]


def test_a_skills_script_runs_and_its_output_comes_as_it_is_written(bench, host, skill, tmp_path):
    script = """
        import os, sys, time
        print(sys.argv[1:], sys.stdin.read(), open("given.txt").read())
        open(os.environ["PLUGIN_DATA"] + "/waits", "w").close()
        while os.path.exists(os.environ["PLUGIN_DATA"] + "/waits"):
            time.sleep(0.01)
        sys.exit(3)
    """
    skill({"scripts/show.py": script})
    (tmp_path / "given.txt").write_text("content")
    page = bench.open("packages")
    press(page, "Add to arguments")
    page.keyboard.type("two words")
    page.get_by_label("Stdin").fill("é")
    page.locator("#packages").get_by_label("Files").set_input_files(tmp_path / "given.txt")
    press(page, "Run")
    expect(page.get_by_text("['two words'] é content")).to_be_visible()
    eventually(lambda: marker(host, "waits")).unlink()
    expect(page.get_by_text("exit code 3")).to_be_visible()
    page.get_by_role("link", name="Journal").click()
    expect(page.locator(".calls .badge")).to_have_text("exit code 3")


def test_grants_secrets_and_folders_are_given_and_taken_back(bench, host, tmp_path):
    host.install(FIXTURES / "mail")
    page = bench.open("packages")
    press(page, "Grant secret=SMTP_PASSWORD")
    expect(page.get_by_text("Each of its calls needs your approval.")).to_be_visible()
    assert host.package("mail").granted.names() == ["secret=SMTP_PASSWORD"]
    page.get_by_label("Value of SMTP_PASSWORD").fill("correct horse")
    page.keyboard.press("Enter")
    expect(page.get_by_placeholder("a value is set")).to_have_value("")
    press(page, "Revoke secret=SMTP_PASSWORD")
    expect(page.get_by_text("asked for")).to_have_count(2)
    assert not host.package("mail").granted

    (folder := tmp_path / "notes").mkdir()
    page.locator("#packages").get_by_role("link", name="files", exact=True).click()
    field(page, "Folder or file").fill(str(folder))
    press(page, "Allow")
    expect(page.get_by_text("Read, in every conversation")).to_be_visible()
    assert [(each.path, each.writable) for each in host.files.list()] == [(str(folder), False)]
    press(page, f"Revoke {folder}")
    expect(page.get_by_text("can use nothing yet")).to_be_visible()


def test_the_conformance_report_has_both_hosts_side_by_side(bench, install):
    case = {"tool": "one", "expect": {"value": 2}}
    install("def one() -> int:\n    return 1", files={"cases/wrong.json": json.dumps(case)})
    page = bench.open("conformance")
    expect(page.locator("#conformance option")).to_have_count(1)
    page.get_by_label("Examples").fill("1")
    press(page, "Run")
    expect(page.get_by_role("button", name="Stop")).to_be_visible()
    page.reload()
    rule = page.get_by_role("row", name="replay")
    expect(rule.get_by_role("cell")).to_have_text(["passed", "passed"], timeout=60_000)
    sides = page.locator(".trials .sides")
    expect(sides.locator("th")).to_have_text(["Field", "plugbay (local)", "plugbay (cloud)"])
    expect(sides.locator("td")).to_have_text(["/value", "expected 2, got 1", "expected 2, got 1"])
