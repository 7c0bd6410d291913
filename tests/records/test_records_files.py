import os
import subprocess
import sys

import pytest

from plugbay.errors import RecordsError
from plugbay.records import read_records
from plugbay_abi import limits

RECORDS = [{"hours": "7.5"}, {"hours": 8, "name": "a\u2028b"}]
FIRST, SECOND = '{"hours": "7.5"}', '{"hours": 8, "name": "a\u2028b"}'


@pytest.mark.parametrize("name", ["a.json", "a.jsonl", "a.csv", "a"])
@pytest.mark.parametrize(
    ("text", "place"),
    [
        (f"\ufeff[\n{FIRST},\n{SECOND}\n]", "record 2"),
        (f'{{\n"rows": [{FIRST}, {SECOND}]}}', "record 2"),
        (f"{FIRST}\r\n \r\n{SECOND}\r\n\r\n", "line 3"),
        (f"{FIRST}\r{SECOND}", "line 2"),
    ],
)
def test_json_values_are_never_coerced(read, timesheet, name, text, place):
    file = read(text, timesheet, name)
    assert file.records == RECORDS
    assert file.locate(1) == place


def test_one_object_is_one_record(read):
    assert read('{\n"tags": ["a"]\n}').records == [{"tags": ["a"]}]


def test_csv_named_json_is_read(read):
    assert read("a,b\n1,2\n", name="a.json").records == [{"a": "1", "b": "2"}]


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (f'{FIRST}\n\n{{"a": NaN}}\n', "bad_json: line 3"),
        (f'{FIRST}\n{{"a": 1, "a": 2}}\n', "bad_json: line 2"),
        (f"{FIRST}\n[1]\n", "line 2: a record must be a JSON object"),
        (f"[{FIRST}, 3]", "record 2: a record must be a JSON object"),
        ("[1, 2]", "record 1: a record must be a JSON object"),
        (f"[{FIRST},]", "no comma after the last item"),
        (f"// export\n[{FIRST}]", "no comments"),
        ("```csv\na,b\n1,2\n```\n", "code fence"),
        (" \n", "empty_file"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", "xls workbook"),
        (b"a,b\n1,caf\xe9\n", "line 2 is not utf-8 text"),
        ("a,b\n1,2\n".encode("utf-16-le"), "--encoding utf-16"),
    ],
)
def test_a_refusal_names_its_cause(refusal, content, said):
    assert said in refusal(content)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_the_encoding_option_is_used(read, encoding):
    assert read("a\ncafé\n".encode(encoding), encoding=encoding).records == [{"a": "café"}]


def test_options_that_cannot_apply_are_refused(refusal):
    assert "not a text encoding" in refusal("a\n1\n", encoding="klingon")
    assert "Leave out --sheet" in refusal("a\n1\n", sheet="Jan")


def test_a_missing_file_is_refused(tmp_path):
    with pytest.raises(RecordsError, match="No such file"):
        read_records(tmp_path / "missing.csv")


def test_a_pipe_is_read(xlsx):
    reader, writer = os.pipe()
    os.write(writer, xlsx([["a"], [1]]))
    os.close(writer)
    with open(reader, "rb"):
        assert read_records(f"/dev/fd/{reader}").records == [{"a": 1}]


@pytest.mark.parametrize(
    "build",
    [lambda n: "a\n" + "1\n" * n, lambda n: "{}\n" * n, lambda n: str([{}] * n)],
    ids=["csv", "jsonl", "json"],
)
def test_the_record_limit_is_exact(read, refusal, monkeypatch, build):
    monkeypatch.setattr(limits, "RECORDS", 3)
    assert len(read(build(3)).records) == 3
    assert "more than 3 records" in refusal(build(4))
    assert "more than 3 records" in refusal(build(500))


def test_the_byte_limit_holds_for_a_stream_without_end(monkeypatch):
    monkeypatch.setattr(limits, "RECORDS_BYTES", 1000)
    with pytest.raises(RecordsError, match="limit of 1,000 bytes"):
        read_records("/dev/zero")


def test_one_very_wide_row_does_not_widen_all_the_others(refusal):
    assert "records_too_large" in refusal("a,b\n" + "1,2\n" * 5000 + "," * 5000 + "x\n")


def test_calamine_is_imported_only_for_workbooks():
    code = "import sys, plugbay.records; assert 'python_calamine' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("key", ["3", "3" * 5000], ids=["short", "long"])
def test_a_key_of_digits_is_not_taken_for_a_records_number(refusal, key):
    assert refusal(f'{{"{key}": NaN}}').startswith(f"bad_json: /{key}: nan")


def test_an_encoding_that_fails_without_a_place(refusal):
    assert refusal("a,b\n1,2\n", encoding="punycode").startswith("bad_encoding")


def test_hundreds_of_schemas_may_describe_one_column(read):
    schema = {"anyOf": [{"properties": {"a": {"const": n}}} for n in range(500)]}
    assert read("a,b\n1,2\n", schema).records == [{"a": 1, "b": "2"}]
