import csv
import io
import os
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from plugbay_abi import ToolError
from plugbay_plugins.files import replacing, splices
from plugbay_plugins.files.sheets import Sheet
from support import ending, write_files


def test_list_search_and_read(files, folder):
    write_files(
        folder,
        {
            "a.txt": b"\xef\xbb\xbfOne\r\ntwo\x0c\r\nthree",
            "d/b.md": "one more",
            "c.png": b"\x89PNG",
        },
    )
    listed = files("list", recursive=True).value["entries"]
    assert [(e["path"], e["kind"]) for e in listed] == [
        ("a.txt", "file"),
        ("c.png", "file"),
        ("d", "folder"),
        ("d/b.md", "file"),
    ]
    assert files("search", text="ONE").value == {
        "matches": [
            {"path": "a.txt", "line": 1, "text": "One"},
            {"path": "d/b.md", "line": 1, "text": "one more"},
        ],
        "more": False,
        "not_searched": 1,
        "not_searched_paths": ["c.png"],
    }
    assert len(files("search", text="one", glob="*.md").value["matches"]) == 1
    assert files("read", "a.txt", limit=2).value == {
        "text": "One\r\ntwo\x0c\r\n",
        "lines": 3,
        "next": 3,
    }
    assert ending(files("read", "none.txt")) == ("failed", "not_found")


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (b"%PDF-1.7\n", "no OCR"),
        (b"\xff\xd8\xff\xe0", "no OCR"),
        (b"PK\x03\x04", "Only text"),
        (b"caf\xe9", "cp1252"),
        ("a".encode("utf-16-le"), "utf-16"),
    ],
)
def test_what_is_not_text_is_named(files, folder, content, said):
    (folder / "f.txt").write_bytes(content)
    for refused in (
        files("read", "f.txt"),
        files("read_csv", "f.txt"),
        files("write", "f.txt", text="x"),
    ):
        assert (ending(refused), said in str(refused.error)) == (("failed", "not_supported"), True)


def test_a_change_waits_for_approval_and_is_shown_as_a_diff(host, files, folder):
    file = write_files(folder, {"a.sh": "one\ntwo\n"}) / "a.sh"
    file.chmod(0o750)
    pending = files("edit", "a.sh", old="two", new="2", approve=False)
    assert (
        pending.request.plan.preview == f"--- {file}\n+++ {file}\n@@ -1,2 +1,2 @@\n one\n-two\n+2\n"
    )
    with file.open() as reader:
        assert host.answer(pending.id, {"approved": True}).value["bytes"] == 6
        assert reader.read() == "one\ntwo\n"
    assert (file.read_text(), file.stat().st_mode & 0o777, os.listdir(folder)) == (
        "one\n2\n",
        0o750,
        ["a.sh"],
    )
    assert files("write", "new/deep/b.txt", text="").value["created"]
    assert ending(files("edit", "a.sh", old="\n", new="")) == ("failed", "ambiguous_match")
    assert ending(files("edit", "a.sh", old="six", new="")) == ("failed", "no_match")
    file.chmod(0o444)
    assert "read-only" in files("edit", "a.sh", old="2", new="3").error.message


@pytest.mark.parametrize("was", ["old text", None])
@pytest.mark.parametrize("moment", ["confirming", "renaming"])
def test_a_file_edited_during_a_confirmation_is_not_overwritten(
    host, files, folder, monkeypatch, was, moment
):
    file, rename = folder / "a", replacing.native.rename
    if was:
        file.write_text(was)
    pending = files("write", "a", text="the model's", approve=False)

    def save_then_rename(*arguments):
        monkeypatch.setattr(replacing.native, "rename", rename)
        file.write_text("OLD TEXT")
        return rename(*arguments)

    if moment == "renaming":
        monkeypatch.setattr(replacing.native, "rename", save_then_rename)
    else:
        file.write_text("OLD TEXT")
    assert ending(host.answer(pending.id, {"approved": True})) == ("failed", "file_changed")
    assert (file.read_text(), os.listdir(folder)) == ("OLD TEXT", ["a"])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "gb18030"])
def test_what_an_edit_did_not_touch_stays_byte_for_byte(files, folder, encoding):
    text = "\ufeffé \t\r\nold\r\nlines\r\nmixed\nend\x0c\u2028no newline"
    (folder / "a").write_bytes(text.encode(encoding))
    files("edit", "a", old="old\nlines", new="new\nand\nmore", encoding=encoding).result()
    assert (folder / "a").read_bytes() == text.replace("old\r\nlines", "new\r\nand\r\nmore").encode(
        encoding
    )


def test_writing_back_what_was_read_keeps_the_bom(files, folder):
    (folder / "a").write_bytes(b"\xef\xbb\xbfa\r\nb\r\n")
    files("write", "a", text=files("read", "a").value["text"].replace("b", "c")).result()
    assert (folder / "a").read_bytes() == b"\xef\xbb\xbfa\r\nc\r\n"
    assert {ending(files("write", name, text="x"))[1] for name in ("d/", "a.xlsx")} == {
        "not_supported"
    }


def test_an_encoding_that_would_change_other_bytes_is_refused(files, folder):
    (folder / "a").write_bytes("\ufeffold".encode("utf-16-be"))
    assert ending(files("edit", "a", old="old", new="x", encoding="utf-16")) == (
        "failed",
        "not_supported",
    )


@pytest.mark.parametrize(
    "encoding", ["unicode_escape", "utf-8-sig", "punycode", "hex", "none", "\0"]
)
def test_no_encoding_changes_what_the_diff_does_not_show(files, folder, encoding):
    (folder / "a").write_text("a=1\nb=2\n")
    assert (
        files("write", "a", text="a=1\nb=9\n", encoding=encoding, approve=False).status == "failed"
    )


LINES = st.lists(st.sampled_from(["a\n", "b\n", "ab\r\n", "\n", "a", "-- x\n"]), max_size=25).map(
    "".join
)


def test_the_diff_is_exactly_the_change(tmp_path):
    @settings(max_examples=150)
    @given(LINES, LINES, st.sampled_from([None, "a", "b\n", "\n"]))
    def check(old, new, replaced):
        if replaced is None:
            spans = splices.for_rewrite(old, new)
            assert splices.applied(old, spans) == new
        elif replaced in old.replace("\r\n", "\r"):
            spans = splices.for_edit(old, replaced, new[:4], everywhere=True)
        else:
            return
        (tmp_path / "f").write_bytes(old.encode())
        if (result := splices.applied(old, spans)) != old and "\r" not in result.replace(
            "\r\n", ""
        ):
            diff = splices.diff(old, spans, "f", False).encode()
            subprocess.run(
                ["git", "apply", "-p0", "--whitespace=nowarn"], input=diff, cwd=tmp_path, check=True
            )
            assert (tmp_path / "f").read_bytes() == result.encode()

    check()


def test_a_rewrite_too_long_to_compare_still_shows_only_the_changed_lines():
    lines = "".join(f"{n}\n" for n in range(3000))
    spans = splices.for_rewrite(f"same\na\n{lines}b\n", f"same\nA\n{lines}B\n")
    assert [(span.start, span.text) for span in spans] == [(5, "A\n"), (7 + len(lines), "B\n")]


SHEET = '\ufeffHours, November\r\n\r\nId;Name;Hours\r\n007;"Doe; J";7,50\r\n\r\n'
SHEET += '012; "two\nlines" ;8\r\n103;short'


def test_csv_is_read_as_text_cells(files, folder):
    (folder / "a.csv").write_bytes(SHEET.encode())
    read = files("read_csv", "a.csv").value
    assert (read["columns"], read["separator"], read["header_row"]) == (
        ["Id", "Name", "Hours"],
        ";",
        3,
    )
    assert read["rows"] == [
        {"row": 4, "cells": {"Id": "007", "Name": "Doe; J", "Hours": "7,50"}},
        {"row": 6, "cells": {"Id": "012", "Name": "two\nlines ", "Hours": "8"}},
        {"row": 7, "cells": {"Id": "103", "Name": "short"}},
    ]
    assert files("read_csv", "a.csv", limit=1).value["next"] == 5


def test_a_csv_edit_rewrites_only_its_cells_and_writes_no_formula(files, folder):
    (folder / "a.csv").write_bytes(SHEET.encode())
    changes = [
        {"row": 4, "column": "hours", "value": "-8"},
        {"row": 7, "column": "Hours", "value": 2},
    ]
    files("edit_csv", "a.csv", set=changes, delete=[6], append=[{"Name": '=cmd|"x"'}]).result()
    assert (folder / "a.csv").read_bytes().decode() == (
        '\ufeffHours, November\r\n\r\nId;Name;Hours\r\n007;"Doe; J";-8\r\n\r\n'
        '103;short;2\r\n;"\'=cmd|""x""";\r\n'
    )
    for wrong in ({"delete": [3]}, {"delete": [99]}, {"append": [{"Pay": 1}]}):
        assert ending(files("edit_csv", "a.csv", **wrong)) == ("failed", "no_match")
    (folder / "a.csv").write_text('a,b\n1,"open\n2,3\n')
    assert ending(files("edit_csv", "a.csv", delete=[2])) == ("failed", "bad_csv")


CELLS = st.text(st.sampled_from('ab ,"\n\ré'), max_size=4)


@given(st.lists(st.lists(CELLS, min_size=2, max_size=2), min_size=1, max_size=5), CELLS, st.data())
def test_csv_edits_agree_with_the_csv_module(rows, value, data):
    written = io.StringIO()
    csv.writer(
        written, quoting=data.draw(st.sampled_from([csv.QUOTE_ALL, csv.QUOTE_MINIMAL]))
    ).writerows([["x", "y"], *rows])
    sheet, index = Sheet(written.getvalue(), ",", 1), data.draw(st.integers(0, len(rows) - 1))
    rows = list(csv.reader(io.StringIO(written.getvalue(), newline=""), skipinitialspace=True))[1:]
    assert [sheet.values(n + 2) for n in range(len(rows))] == rows
    value = f"v{value}"
    spans = sheet.splices(
        {"set": [{"row": index + 2, "column": "y", "value": value}], "append": [{"x": value}]}
    )
    rows[index][1] = value
    edited = io.StringIO(splices.applied(written.getvalue(), spans), newline="")
    assert list(csv.reader(edited, skipinitialspace=True)) == [["x", "y"], *rows, [value, ""]]


def cell(row, column, value):
    return {"row": row, "column": column, "value": value}


@pytest.mark.parametrize(
    ("before", "changes", "after"),
    [
        ("a,b,c\n1,\n", {"set": [cell(2, "b", "x"), cell(2, "c", "y")]}, "a,b,c\n1,x,y\n"),
        ("a,b\r1,2\n3,4\n\n5,6\n", {"delete": [2, 3]}, "a,b\r\r\n5,6\n"),
        ("a\r1\n2", {"set": [cell(2, "a", ""), cell(3, "a", "")]}, 'a\r""\n""'),
        ("a\n1\r", {"append": [{"a": ""}]}, 'a\n1\r""\n'),
        ('"a\nb",c\r\n1,2', {"append": [{"c": 3}]}, '"a\nb",c\r\n1,2\r\n,3\r\n'),
    ],
)
def test_a_csv_edit_moves_no_cell_and_loses_no_row(files, folder, before, changes, after):
    (folder / "a.csv").write_bytes(before.encode())
    files("edit_csv", "a.csv", header_row=1, **changes).result()
    assert (folder / "a.csv").read_bytes() == after.encode()


ROWS = st.tuples(st.sampled_from(["", "1", "1,", ",2,3"]), st.sampled_from(["\n", "\r", "\r\n"]))


@given(st.lists(ROWS.map("".join), min_size=1, max_size=6).map("".join), st.data())
def test_edits_to_ragged_rows_with_mixed_ends_agree_with_the_csv_module(body, data):
    def table(text):
        return [[*row, "", "", ""][:3] for row in csv.reader(io.StringIO(text, newline=""))]

    rows = table(text := f"0,1,2\r{body}")
    numbers = st.sampled_from(range(2, len(rows) + 1)) if rows[1:] else st.nothing()
    deleted = data.draw(st.sets(numbers))
    chosen = data.draw(st.sets(st.tuples(numbers, st.integers(0, 2))))
    cells = [cell(n, str(at), data.draw(st.sampled_from(["", "x"]))) for n, at in chosen]
    cells = [each for each in cells if each["row"] not in deleted]
    for each in cells:
        rows[each["row"] - 1][int(each["column"])] = each["value"]
    spans = Sheet(text, ",", 1).splices({"set": cells, "delete": deleted})
    kept = [row for number, row in enumerate(rows, 1) if number not in deleted]
    assert table(splices.applied(text, spans)) == kept


def test_an_edit_past_the_size_limit_is_refused_before_it_is_made():
    with pytest.raises(ToolError, match="over 32 MiB"):
        splices.for_edit("a" * 100_000, "a", "b" * 100_000, everywhere=True)


@pytest.mark.parametrize(
    "text",
    [
        "# Exported today\n# By us\nA,B\n1,2\n3,4\n",
        "Account:,1\n\nA,B\n1,2\n3,4\n",
        "A, B\n1, 2\n3, 4\n",
        "A,B,\n1,2,\n3,4,\n",
    ],
)
def test_csv_as_people_save_it(files, folder, text):
    (folder / "a.csv").write_text(text)
    cells = [row["cells"] for row in files("read_csv", "a.csv").value["rows"]]
    assert cells == [{"A": "1", "B": "2"}, {"A": "3", "B": "4"}]


def test_a_value_that_holds_a_declared_separator_is_quoted(files, folder):
    (folder / "a.csv").write_text("sep=:\nname:at\n")
    files("edit_csv", "a.csv", append=[{"name": "Ada", "at": "9:30"}]).result()
    assert (folder / "a.csv").read_text() == 'sep=:\nname:at\nAda:"9:30"\n'


def test_a_space_that_separates_is_no_padding_before_a_quote(files, folder):
    (folder / "a.csv").write_text('sep= \na b\n "x y"\n')
    assert files("read_csv", "a.csv").result()["rows"][0]["cells"] == {"a": "", "b": "x y"}
