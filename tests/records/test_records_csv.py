import csv
import io

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

CLEAN = "employee_id,name,date,hours\n007,Front desk,2024-01-15,7.5\n012,Dock,2024-02-03,8\n"
HEADER, FIRST, SECOND = CLEAN.splitlines(keepends=True)
RECORDS = [
    {"employee_id": "007", "name": "Front desk", "date": "2024-01-15", "hours": 7.5},
    {"employee_id": "012", "name": "Dock", "date": "2024-02-03", "hours": 8},
]
SAVED = {
    "clean": CLEAN,
    "bom and crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "decimal comma": CLEAN.replace(",", ";").replace("7.5", "7,5"),
    "sep line": "sep=^\r\n" + CLEAN.replace(",", "^"),
    "spaces": CLEAN.replace(",", " , ").replace("Dock ", '"Dock"'),
    "headings": "Employee ID ,NAME,Date,hours\n" + FIRST + SECOND,
    "title": "[Draft] Hours; week 3\n" + CLEAN,
    "details": "Date,2024-02-05\nSite,North\n\n" + CLEAN,
    "empty rows": "\n" + HEADER + ",,,\n" + FIRST + "  \n" + SECOND + ",,,\n\n",
    "empty columns": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "repeated header": HEADER + FIRST + HEADER + SECOND,
}


@pytest.mark.parametrize("form", SAVED)
@pytest.mark.parametrize("name", ["a.csv", "a.TSV", "a.xlsx", "a"])
def test_every_way_of_saving_gives_the_same_records(read, timesheet, form, name):
    assert read(SAVED[form], timesheet, name).records == RECORDS


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (HEADER + "\n007,a,2024-01-15,lots\n", 'row 3, column D ("hours"): expected a number'),
        (CLEAN + "013,a,2024-01-15,7,5\n", "row 4, column E: a value in a column that the header"),
        (CLEAN + '013,"open,2024-01-15,7\n' + FIRST, "bad_csv: row 4"),
        (CLEAN + "Total,,,15.5\n", "totals_row: row 4"),
        (CLEAN + "Monthly total (Jan),,,15.5\nExported by HR\n", "totals_row: row 4"),
        (HEADER + FIRST + "Subtotal,,,7.5\n" + SECOND, "totals_row: row 3"),
        ("name,date,hours\na,2024-01-15,1\n", 'no column is headed "employee_id"'),
        (FIRST + HEADER + SECOND, "row 1 looks like a record, but is above the header (row 2)"),
        (FIRST + SECOND, 'Add a header row with "date", "employee_id", "hours"'),
        ("hours,Hours\n1,2\n", 'column A ("hours") and column B ("Hours") name the same field'),
        (",,\n,,\n", "empty_file"),
    ],
)
def test_a_refusal_names_its_cause(refusal, timesheet, text, said):
    assert said in refusal(text, timesheet)


def test_locate_counts_rows_as_a_spreadsheet_does(read, timesheet):
    file = read('Week 3\n\n,Employee ID,Hours,Date\n,"0\n7",1\n\n,012,2\n', timesheet)
    assert file.locate(0) == "row 4"
    assert file.locate(1, "hours") == 'row 6, column C ("Hours")'
    assert file.locate(1, "name") == 'row 6, field "name"'


@pytest.mark.parametrize(
    ("text", "records"),
    [
        ("a,b\n007,1.5\n2\n", [{"a": "007", "b": "1.5"}, {"a": "2"}]),
        ("Title\n\na;b\n1,5;2,5\n", [{"a": "1,5", "b": "2,5"}]),
        ("note\nx;y\nz\n", [{"note": "x;y"}, {"note": "z"}]),
        ("a,b\n", []),
    ],
)
def test_without_a_schema_cells_stay_text(read, text, records):
    assert read(text).records == records


def test_without_a_schema_a_title_needs_an_empty_row(refusal):
    assert "empty row below a title" in refusal("Title\na;b\n1;2\n")


def test_two_separators_that_fit_equally_are_refused(refusal):
    assert "sep=;" in refusal("a,b;c\n1,2;3\n")


def test_one_named_column_is_not_split(read):
    schema = {"properties": {"hours": {"type": "number"}}}
    assert read("hours\n7,5\n8\n", schema).records == [{"hours": 7.5}, {"hours": 8}]


def test_an_exact_heading_beats_a_similar_property(read, refusal):
    schema = {"properties": {"id": {"type": "integer"}, "ID": {"type": "string"}}}
    assert read("id,ID\n1,1\n", schema).records == [{"id": 1, "ID": "1"}]
    assert 'could be "ID" or "id"' in refusal("Id\n1\n", schema)


def test_a_long_cell_is_read(read):
    assert read("a,b\n1," + "x" * 300_000).records == [{"a": "1", "b": "x" * 300_000}]


TEXT = st.text('ab ,;|\t"\n\ré0', min_size=1).map(str.strip).filter(bool)
ROW = st.tuples(TEXT, st.integers(-(2**63), 2**63 - 1), st.floats(-1e9, 1e9), st.dates())


@settings(derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck))
@given(rows=st.lists(ROW, max_size=6), separator=st.sampled_from(",;\t|"))
def test_what_the_csv_module_writes_is_read_back(read, rows, separator):
    properties = {
        "text": {"type": "string"},
        "count": {"type": "integer"},
        "amount": {"type": "number"},
        "day": {"type": "string", "format": "date"},
    }
    csv.writer(saved := io.StringIO(), delimiter=separator).writerows([list(properties), *rows])
    records = read(saved.getvalue(), {"properties": properties}, decimal=".").records
    assert [tuple(each.values()) for each in records] == [(*r[:3], str(r[3])) for r in rows]


def test_a_name_with_total_in_it_is_a_record(read, timesheet):
    assert len(read(CLEAN + "Total Care,a,2024-01-15,4\n", timesheet).records) == 3
