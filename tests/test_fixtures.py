import io

import docx
import openpyxl

import plugbay
from support import FIXTURES, ending


def test_attendance_tally_on_both_tracks(host):
    tool = host.install(FIXTURES / "attendance-tally").tools["tally"]
    rows = plugbay.read_records(
        FIXTURES / "attendance-tally/samples/timesheet.csv", tool.records
    ).records
    rows += [{"employee": "=1+1", "date": "2026-11-05", "hours": hours} for hours in (0.1, 0.2)]
    for track in ("local", "cloud"):
        receipt = host.call(
            "attendance-tally/tally", {"month": "2026-11"}, records=rows, track=track
        )
        assert receipt.value["007"] == {"days": 3, "hours": 25.75, "overtime": 1.75}
        sheet = openpyxl.load_workbook(io.BytesIO(receipt.documents[0].read_bytes())).active
        assert list(sheet.values)[1:] == [
            *(("007", 3, 25.75, 1.75), ("012", 2, 15, 0), ("103", 2, 18, 2), ("=1+1", 1, 0.3, 0))
        ]
        assert sheet["A5"].data_type == "s"
    impossible = [{"employee": "007", "date": "2026-02-30", "hours": 1}]
    assert ending(host.call("attendance-tally/tally", records=impossible)) == (
        "failed",
        "invalid_date",
    )


def test_salary_smartcalc_is_exact(host):
    host.install(FIXTURES / "salary-smartcalc")

    def pay(**arguments):
        return host.call("salary-smartcalc/pay", arguments)

    # As floats, 1.005 rounds down.
    assert pay(hours=1, rate="1.005").value == {"gross": "1.01", "tax": "0.00", "net": "1.01"}
    assert pay(hours=200, overtime=40, rate="25").value == {
        "gross": "5500.00",
        "tax": "900.00",
        "net": "4600.00",
    }
    assert ending(pay(hours=1, rate=21.5)) == ("failed", "invalid_arguments")
    staff = [{"employee": "007", "hours": 0.1}, {"employee": "012", "hours": 0.2, "rate": "2"}]
    payroll = host.call("salary-smartcalc/payroll", {"rate": "1"}, records=staff)
    assert (payroll.value["net"], [slip["net"] for slip in payroll.records]) == (
        "0.50",
        ["0.10", "0.40"],
    )


def test_record_store(host):
    host.install(FIXTURES / "record-store", grant=True)
    assert host.call("record-store/load", records=[{"id": "a", "n": 1}, {"id": "b"}]).value == 2
    assert [host.call("record-store/delete", {"key": "b"}).value for _ in range(2)] == [True, False]
    assert host.call("record-store/list").records == [{"key": "a", "value": {"id": "a", "n": 1}}]
    assert ending(host.call("record-store/increment", {"key": "a"})) == ("failed", "not_a_counter")


def test_hours_report_writes_a_real_docx(host):
    host.install(FIXTURES / "hours-report")
    timesheet = FIXTURES / "attendance-tally/samples/timesheet.csv"
    for title in ("Cold", "Learning", "Preloaded"):
        args = ["timesheet.csv", "--title", title]
        receipt = host.run("hours-report", "scripts/report.py", args, files=[timesheet])
        assert receipt.result() == b"64.75 hours, written to report.docx\n"
        report = docx.Document(io.BytesIO(receipt.documents[0].read_bytes()))
        assert report.paragraphs[0].text == title
        assert [cell.text for cell in report.tables[0].rows[1].cells] == ["007", "3", "25.75"]
    wrong = host.run("hours-report", "scripts/report.py", ["a"], files=[("a", b"hours\n1\n")])
    assert (wrong.exit_code, wrong.stderr[:10], wrong.documents) == (1, b"a, line 2:", [])


def test_text_diff_wraps_git(host):
    host.install(FIXTURES / "text-diff")
    files = [("-a", b"one two\n"), ("b", b"one three\n")]
    receipt = host.call("text-diff/words", {"args": ["-a", "b"]}, documents=files)
    assert receipt.exit_code == 1
    assert receipt.stdout.endswith(b"one [-two-]{+three+}\n")
    assert ending(host.call("text-diff/words", {"args": ["b"]})) == ("failed", "invalid_arguments")
    counted = host.call("text-diff/count", {"before": "a\n--b\n", "after": "a\nc\nd\n"})
    assert counted.value == {"added": 2, "removed": 1}
