"""Reads from an xlsx file what calamine does not report, before calamine allocates for it.

That is each sheet's extent, formulas that have no saved result, and number formats.
"""

import posixpath
import re
from collections.abc import Iterator
from functools import lru_cache
from xml.etree import ElementTree
from xml.parsers import expat
from zipfile import ZipFile

from plugbay.records._grid import Broken

_DATE, _CLOCK, _OTHER = "yyyy-mm-dd", "h:mm", "#"
_BUILT_IN = {0: "", 1: "0", 2: "0.00", 46: "", 49: ""}
_BUILT_IN |= dict.fromkeys((14, 15, 16, 17, 22), _DATE)
_BUILT_IN |= dict.fromkeys((18, 19, 20, 21, 45, 47), _CLOCK)
_NO_RESULT = Broken(
    "the formula has no saved result", "Open the workbook in a spreadsheet program and save it."
)
_OUT_OF_RANGE = Broken(
    "the value is out of range for its date or time format",
    "Correct it or, if it is a duration, give it the format [h]:mm.",
)


class Parts:
    """The parts that the sheets of a workbook share."""

    def __init__(self, archive: ZipFile) -> None:
        self.archive = archive
        links = self._tree("xl/_rels/workbook.xml.rels")
        targets = {link.get("Id"): link.attrib["Target"] for link in links}
        self.sheets = {
            sheet.get("name"): posixpath.join("/xl", targets[link]).lstrip("/")
            for sheet in self._tree("xl/workbook.xml").iterfind("{*}sheets/{*}sheet")
            for attribute, link in sheet.items()
            if attribute.endswith("}id")
        }
        self.formats = self._formats() if "xl/styles.xml" in archive.namelist() else {}
        self.string_sizes = list(self._string_sizes())

    def _tree(self, part: str) -> ElementTree.Element:
        with self.archive.open(part) as stream:  # Read at once, it unpacks past its stated size.
            return ElementTree.parse(stream).getroot()

    def _formats(self) -> dict[str, str]:
        styles = self._tree("xl/styles.xml")
        codes = _BUILT_IN | {
            int(custom.attrib["numFmtId"]): _simplified(custom.get("formatCode", ""))
            for custom in styles.iterfind("{*}numFmts/{*}numFmt")
        }
        return {
            str(index): codes.get(int(style.get("numFmtId", "0")), _OTHER)
            for index, style in enumerate(styles.iterfind("{*}cellXfs/{*}xf"))
        }

    def _string_sizes(self) -> Iterator[int]:
        for part in self.archive.namelist():
            if part.lower() == "xl/sharedstrings.xml":
                with self.archive.open(part) as stream:
                    for _, element in ElementTree.iterparse(stream):
                        if element.tag.rpartition("}")[2] == "si":
                            yield sum(map(len, element.itertext()))
                            element.clear()


def _simplified(code: str) -> str:
    """A number format as it is, a stand-in for a date or time format, or "" if neither matters."""
    bare = re.sub(r'"[^"]*"|[\\_*].|\[(?![hms]+\])[^\[\]]*\]', "", code.lower())
    if code.lower() in ("general", "@") or "[" in bare:
        return ""
    if re.search("[yd]", bare):
        return _DATE
    return _CLOCK if re.search("[hs]", bare) else code


class Survey:
    """One pass over a sheet. Rows and columns count from zero."""

    def __init__(self, shared: Parts, sheet: str) -> None:
        self.cells = self.last_row = self.last_column = self.shared_chars = 0
        self.broken: dict[tuple[int, int], Broken] = {}
        self.formats: dict[tuple[int, int], str] = {}
        self._shared = shared
        self._row = self._column = -1
        self._cell: dict[str, str] = {}
        self._has_formula = self._has_value = False
        self._text: list[str] = []
        parser = expat.ParserCreate()
        parser.StartElementHandler = self._start
        parser.EndElementHandler = self._end
        parser.CharacterDataHandler = self._text.append
        with shared.archive.open(shared.sheets[sheet]) as stream:
            while chunk := stream.read(1 << 16):
                parser.Parse(chunk)
        parser.Parse(b"", True)

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        tag = _local(tag)
        if tag == "c":
            self._cell = attributes
            self._has_formula = self._has_value = False
            self._move(attributes.get("r"))
        elif tag == "v" or tag == "is":
            self._has_value = True
            self._text.clear()
        elif tag == "row":
            self._row = int(attributes["r"]) - 1 if "r" in attributes else self._row + 1
            self._column = -1
        elif tag == "f":
            self._has_formula = True

    def _move(self, reference: str | None) -> None:
        if reference is None:
            self._column += 1
            return
        letters = reference.rstrip("0123456789")
        self._row, self._column = int(reference[len(letters) :]) - 1, _column_index(letters)

    def _end(self, tag: str) -> None:
        if (tag != "c" and not tag.endswith(":c")) or not (self._has_value or self._has_formula):
            return
        self.cells += 1
        if self._row > self.last_row:
            self.last_row = self._row
        if self._column > self.last_column:
            self.last_column = self._column
        self._note("".join(self._text).strip() if self._has_value else "")

    def _note(self, value: str) -> None:
        kind = self._cell.get("t", "n")
        if not value:
            if self._has_formula and not (kind == "str" and self._has_value):
                self.broken[self._row, self._column] = _NO_RESULT
        elif kind == "s":
            self.shared_chars += self._shared.string_sizes[int(value)]
        elif kind == "n" and (code := self._shared.formats.get(self._cell.get("s", "0"))):
            self._note_format(code, value)

    def _note_format(self, code: str, value: str) -> None:
        if code not in (_DATE, _CLOCK):
            self.formats[self._row, self._column] = code
        # calamine reads the first as midnight, and 30 hours as a date in January 1900.
        elif float(value) < 0 or (code == _CLOCK and 1 <= float(value) < 366):
            self.broken[self._row, self._column] = _OUT_OF_RANGE


@lru_cache(maxsize=1024)
def _local(tag: str) -> str:
    return tag.rpartition(":")[2]


@lru_cache(maxsize=1024)
def _column_index(letters: str) -> int:
    if len(letters) > 7:
        raise ValueError("a cell is beyond the last column")
    index = 0
    for letter in letters.upper():
        index = index * 26 + ord(letter) - ord("A") + 1
    return index - 1
