import json

import pytest

NUMBER, INTEGER, STRING = {"type": "number"}, {"type": "integer"}, {"type": "string"}
DATE, MOMENT, TIME = (STRING | {"format": name} for name in ("date", "date-time", "time"))


def column(shape, cells):
    text = "k\tv\n" + "".join(f"x\t{cell}\n" for cell in cells)
    return text, {"properties": {"v": shape}, "$defs": {"a/b": INTEGER}}


@pytest.mark.parametrize(
    ("shape", "cells", "expected"),
    [
        (STRING, ["007", "1e5", "null", "TRUE"], ["007", "1e5", "null", "TRUE"]),
        (NUMBER, ["007", "+.5", "\u22122", "\uff17", "7.5E+00"], [7, 0.5, -2, 7, 7.5]),
        (NUMBER, ["1,234", "7.5"], [1234, 7.5]),
        (NUMBER, ["1,234", "1.234", "7,5"], [1.234, 1234, 7.5]),
        (NUMBER, ["1.234", "0.125"], [1.234, 0.125]),
        (NUMBER, ["1\u00a0234,5", "1'234.5", "1,23,456"], [1234.5, 1234.5, 123456]),
        (INTEGER, ["7.0", "1e3", "1,000", "1,000,000"], [7, 1000, 1000, 1000000]),
        (INTEGER, ["9007199254740993"], [9007199254740993]),
        ({"type": "boolean"}, ["TRUE", "no", "1", "0"], [True, False, True, False]),
        (DATE, ["01/02/2024", "31/01/2024"], ["2024-02-01", "2024-01-31"]),
        (DATE, ["1/2/2024", "1/31/2024"], ["2024-01-02", "2024-01-31"]),
        (DATE, ["3.3.2024", "2024/3/3", "20240303", "2024-03-03 00:00"], ["2024-03-03"] * 4),
        (DATE, ["3 Oct 2024", "03-OCT-2024", "October 3rd, 2024"], ["2024-10-03"] * 3),
        (MOMENT, ["2024-01-02T03:04:05.5z"], ["2024-01-02T03:04:05.5Z"]),
        (MOMENT, ["1/31/2024 1:05 PM +0530"], ["2024-01-31T13:05:00+05:30"]),
        (TIME, ["9:30", "12:00 am", "23:59:10"], ["09:30:00", "00:00:00", "23:59:10"]),
        ({"enum": ["Day", "Night"]}, ["NIGHT", "dusk"], ["Night", "dusk"]),
        ({"enum": [1, 2]}, ["2"], [2]),
        ({"anyOf": [NUMBER, {"const": "n/a"}]}, ["N/A", "7,5"], ["n/a", 7.5]),
        ({"oneOf": [DATE, {"type": "null"}]}, ["NULL", "2024/1/2"], [None, "2024-01-02"]),
        ({"type": ["string", "integer"]}, ["007", "7", "7.5"], ["007", 7, "7.5"]),
        ({"allOf": [{"type": ["string", "number"]}, INTEGER]}, ["007"], [7]),
        ({"$ref": "#/$defs/a~1b"}, ["007"], [7]),
        ({"$ref": "#/properties/v"}, ["007"], ["007"]),
        ({"type": "array"}, ['["a", 1]', "[]"], [["a", 1], []]),
    ],
)
def test_the_schema_types_a_column(read, shape, cells, expected):
    values = [record["v"] for record in read(*column(shape, cells)).records]
    assert json.dumps(values) == json.dumps(expected)


@pytest.mark.parametrize(
    ("shape", "cells", "said"),
    [
        (NUMBER, ["8", "1.234"], '--decimal "." for 1.234, or --decimal "," for 1234'),
        (NUMBER, ["7.5", "7,5", "1,234"], "the column mixes both"),
        *((NUMBER, [cell], "expected a number") for cell in ("NaN", "inf", "1_0", "5%", "1,2,3")),
        (NUMBER, ["1e999"], "bad_cell"),
        (NUMBER, ["0.1234567890123456789012"], "bad_cell"),
        (INTEGER, [str(2**64)], "bad_cell"),
        (INTEGER, ["9" * 5000], "bad_cell"),
        (INTEGER, ["7.5"], "expected an integer"),
        (INTEGER, ["1.23457E+11"], "may have lost digits"),
        (DATE, ["01/02/2024"], "--dates dmy for 2024-02-01, or --dates mdy for 2024-01-02"),
        (DATE, ["31/01/24"], "two-digit year"),
        (DATE, ["2023-02-29"], "expected a date"),
        (DATE, ["2024-01-02 09:00"], "expected a date"),
        (DATE, ["45306"], "serial number"),
        (TIME, ["24:30"], "expected a time"),
    ],
)
def test_an_unreadable_cell_is_placed(refusal, shape, cells, said):
    message = refusal(*column(shape, cells))
    assert f'row {len(cells) + 1}, column B ("v")' in message
    assert said in message


@pytest.mark.parametrize(
    ("shape", "cell", "options", "expected"),
    [
        (NUMBER, "1.234", {"decimal": "."}, 1.234),
        (NUMBER, "1.234", {"decimal": ","}, 1234),
        (DATE, "01/02/2024", {"dates": "dmy"}, "2024-02-01"),
        (DATE, "01/02/24", {"dates": "mdy"}, "2024-01-02"),
    ],
)
def test_an_option_settles_a_spelling(read, shape, cell, options, expected):
    assert read(*column(shape, [cell]), **options).records[0]["v"] == expected


def test_a_cell_that_contradicts_an_option_is_refused(refusal):
    assert 'check --decimal ","' in refusal(*column(NUMBER, ["7.5"]), decimal=",")
    assert "check --dates mdy" in refusal(*column(DATE, ["31/01/2024"]), dates="mdy")


def test_an_empty_cell_is_null_only_when_required_and_nullable(read):
    nullable = {"type": ["number", "null"]}
    schema = {"properties": {"a": nullable, "b": nullable, "c": NUMBER}, "required": ["a", "c"]}
    assert read("k,a,b,c\nx,, ,\n", schema).records == [{"k": "x", "a": None}]


def test_the_record_schema_may_be_composed(read):
    schema = {
        "allOf": [{"$ref": "#/$defs/base"}, {"properties": {"a": {"minimum": 0}}}],
        "additionalProperties": {"type": "boolean"},
        "$defs": {"base": {"properties": {"a": INTEGER}}},
    }
    assert read("A,b\n1,yes\n", schema).records == [{"a": 1, "b": True}]


def test_equal_cells_do_not_share_a_list(read):
    first, second = read(*column({"type": "array"}, ["[]", "[]"])).records
    assert first["v"] is not second["v"]
