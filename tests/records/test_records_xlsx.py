import datetime as dt
import io
import json
import zipfile

import openpyxl
import pytest

from plugbay_abi import limits

ROWS = [["Employee ID", "Date", "Hours"], ["007", dt.date(2024, 1, 15), 7.5]]
RECORDS = [{"employee_id": "007", "date": "2024-01-15", "hours": 7.5}]
STRING, NUMBER = {"type": "string"}, {"type": "number"}


def rewritten(data, old=b"", new=b"", **added):
    saved = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as source, zipfile.ZipFile(saved, "w", 8) as target:
        for name in source.namelist():
            target.writestr(name, source.read(name).replace(old, new))
        for name, content in added.items():
            target.writestr(name, content)
    return saved.getvalue()


@pytest.fixture
def cell(xlsx):
    def cell(value, code, shape):
        def edit(sheet):
            if code:
                sheet["B2"].number_format = code

        return xlsx([["k", "v"], ["x", value]], edit), {"properties": {"v": shape}}

    return cell


def test_a_table_is_found_below_a_title_whatever_the_extension(read, xlsx, timesheet):
    file = read(
        xlsx([[], ["Week 3", "=TODAY()"], *([None, *row] for row in ROWS)]), timesheet, "a.csv"
    )
    assert file.records == RECORDS
    assert file.locate(0, "hours") == 'row 4, column D ("Hours")'


@pytest.mark.parametrize(
    ("value", "code", "shape", "expected"),
    [
        (7, None, {}, 7),
        (7.5, "0.00", {}, 7.5),
        ("007", None, {}, "007"),
        (True, None, {}, True),
        (dt.date(2024, 1, 2), None, {}, "2024-01-02"),
        (dt.datetime(2024, 1, 2, 3, 4), None, {}, "2024-01-02T03:04:00"),
        (dt.time(9, 30), None, STRING | {"format": "time"}, "09:30:00"),
        (dt.timedelta(hours=30, minutes=5), None, {}, "30:05:00"),
        (dt.datetime(2024, 1, 2), None, STRING | {"format": "date-time"}, "2024-01-02T00:00:00"),
        (7, None, STRING, "7"),
        (7, "000", STRING, "007"),
        (1.1, "0.00", STRING, "1.10"),
        (123456789012345, None, STRING, "123456789012345"),
        (0.25, "0%", NUMBER, 0.25),
        ("7,5", None, NUMBER, 7.5),
        (1, None, {"type": "boolean"}, True),
    ],
)
def test_a_cell_is_typed(read, cell, value, code, shape, expected):
    assert json.dumps(read(*cell(value, code, shape)).records[0]["v"]) == json.dumps(expected)


@pytest.mark.parametrize(
    ("value", "code", "shape", "said"),
    [
        ("#DIV/0!", None, STRING, "the error #DIV/0!"),
        ("=1+1", None, {}, "no saved result"),
        (7, '"E"000', STRING, "format shows differently"),
        (1234567890123456, None, STRING, "more digits than a sheet keeps"),
        (2**53 + 1, None, NUMBER, "more digits than a sheet keeps"),
        (dt.time(7, 30), None, NUMBER, 'expected a number, got "07:30:00"'),
        (True, None, NUMBER, "expected a number"),
        (45306, None, STRING | {"format": "date"}, "serial number"),
        (-0.5, "h:mm", {}, "out of range"),
        (1.25, "h:mm", {}, "out of range"),
    ],
)
def test_an_unreadable_cell_is_placed(refusal, cell, value, code, shape, said):
    message = refusal(*cell(value, code, shape))
    assert 'row 2, column B ("v")' in message
    assert said in message


def test_true_and_one_stay_apart(read, xlsx):
    assert json.dumps(read(xlsx([["v"], [1], [True]])).records) == '[{"v": 1}, {"v": true}]'


@pytest.mark.parametrize(
    ("saved", "record"),
    [
        (b'<c r="B2"><f>1+1</f><v>2</v></c>', {"k": "x", "v": 2}),
        (b'<c r="B2" t="str"><f>""</f><v></v></c>', {"k": "x"}),
    ],
)
def test_a_formula_gives_its_saved_result(read, cell, saved, record):
    data, _ = cell("=1+1", None, {})
    empty = b"<v></v>" if openpyxl.LXML else b"<v />"
    assert read(rewritten(data, b'<c r="B2"><f>1+1</f>%b</c>' % empty, saved)).records == [record]


def test_a_last_row_of_formulas_without_results_is_not_dropped(refusal, xlsx):
    assert 'row 3, column A ("v")' in refusal(xlsx([["v"], [1], ["=A2"]]))


def test_a_cell_merged_over_records_is_refused(refusal, xlsx, timesheet):
    data = xlsx([*ROWS, ROWS[1]], lambda sheet: sheet.merge_cells("A2:A3"))
    assert 'row 3, column A ("Employee ID"): the cell is merged' in refusal(data, timesheet)


def test_the_sheet_that_fits_is_read(read, xlsx, timesheet):
    file = read(xlsx(Notes=[["Date", "today"]], Empty=[], Data=ROWS), timesheet)
    assert file.records == RECORDS
    assert file.locate(0) == 'sheet "Data", row 2'


def test_several_sheets_that_fit_need_the_option(read, refusal, xlsx, timesheet):
    data = xlsx(Jan=ROWS[:1], Feb=ROWS)
    assert '--sheet with one of "Jan", "Feb"' in refusal(data, timesheet)
    assert 'no sheet "Mar"' in refusal(data, timesheet, sheet="Mar")
    assert read(data, timesheet, sheet="feb").records == RECORDS


def test_a_hidden_sheet_is_read_only_by_name(read, xlsx, timesheet):
    data = xlsx(edit=lambda sheet: setattr(sheet, "sheet_state", "hidden"), New=ROWS[:1], Old=ROWS)
    assert read(data, timesheet).records == []
    assert read(data, timesheet, sheet="Old").records == RECORDS


def test_a_far_cell_is_refused_unless_it_is_only_styled(read, refusal, xlsx, timesheet):
    far = xlsx(ROWS, lambda sheet: sheet.cell(1_048_576, 16_384, "x"))
    assert "row 1048576 and column XFD" in refusal(far, timesheet)
    styled = xlsx(ROWS, lambda sheet: setattr(sheet["XFD1048576"], "number_format", "0"))
    assert read(styled, timesheet).records == RECORDS


def test_a_workbook_that_unpacks_past_the_limit_is_refused(refusal, xlsx, monkeypatch):
    monkeypatch.setattr(limits, "RECORDS_BYTES", 100_000)
    assert "the unpacked workbook" in refusal(rewritten(xlsx(ROWS), padding=" " * 200_000))


def test_shared_text_counts_once_for_each_use(read, refusal, xlsx, monkeypatch):
    strings = {"xl/sharedStrings.xml": f"<sst><si><t>{'x' * 10_000}</t></si></sst>"}
    data = rewritten(xlsx([["v"]] + [[0]] * 20), b't="n"', b't="s"', **strings)
    assert read(data).records == [{"v": "x" * 10_000}] * 20
    monkeypatch.setattr(limits, "RECORDS_BYTES", 100_000)
    assert "the workbook's text" in refusal(data)


def test_a_damaged_workbook_is_refused(refusal, xlsx):
    assert "bad_workbook" in refusal(xlsx(ROWS)[:-200])
    assert "bad_workbook" in refusal(rewritten(xlsx(ROWS), b"</sheetData>", b""))


def test_long_names_of_columns_and_formats_take_no_time(read, refusal, cell):
    data, _ = cell("text", "0.0000", {})
    assert "last column" in refusal(rewritten(data, b'r="B2"', b'r="%b2"' % (b"B" * 500_000)))
    assert read(rewritten(data, b"0.0000", b"[" * 500_000)).records == [{"k": "x", "v": "text"}]


def test_a_workbook_is_stored_or_deflated(refusal, xlsx):
    with zipfile.ZipFile(data := io.BytesIO(xlsx(ROWS)), "a", zipfile.ZIP_BZIP2) as archive:
        archive.writestr("more", "")
    assert "other than deflate" in refusal(data.getvalue())
