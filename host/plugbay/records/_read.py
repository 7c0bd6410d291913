"""Loads a records file and hands it to the reader that its content calls for."""

import os
from pathlib import Path
from typing import Any, Literal

from plugbay.errors import RecordsError
from plugbay.records import _bounds
from plugbay.records._delimited import read_delimited
from plugbay.records._file import RecordsFile, quote
from plugbay.records._grid import Conventions
from plugbay.records._json import is_json, read_json
from plugbay.records._schema import Columns
from plugbay.records._table import read_table
from plugbay_abi import limits

_ZIP = b"PK\x03\x04"
_OTHER_FORMATS = {
    b"\xd0\xcf\x11\xe0": "an xls workbook, or one with a password",
    b"\x1f\x8b": "compressed with gzip",
    b"%PDF-": "a PDF",
    b"```": "wrapped in a Markdown code fence",
}
_ENCODING_HINT = (
    "Save it as UTF-8, or name its encoding, as in --encoding cp1252 or --encoding utf-16."
)


def read_records(
    path: str | os.PathLike[str],
    schema: dict[str, Any] | bool | None = None,
    *,
    sheet: str | None = None,
    decimal: Literal[".", ","] | None = None,
    dates: Literal["dmy", "mdy"] | None = None,
    encoding: str = "utf-8-sig",
) -> RecordsFile:
    """Read the records in `path`, or raise `RecordsError`.

    `schema` describes one record. It finds the header and types the cells; nothing is validated.
    """
    data = _load(Path(path))
    columns, conventions = Columns(schema), Conventions(decimal, dates)
    if data.startswith(_ZIP):
        from plugbay.records._workbook import read_workbook

        return read_table(read_workbook(data, sheet, columns), columns, conventions)
    _check_format(data, sheet)
    text, suffix = _decode(data, encoding), Path(path).suffix.lower()
    if not text or text.isspace():
        raise RecordsError("empty_file", "the file is empty", "Export the data again.")
    if is_json(text, suffix):
        return read_json(text, suffix, columns)
    return read_table(read_delimited(text, columns), columns, conventions)


def _load(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            _bounds.check_bytes(os.fstat(file.fileno()).st_size, "the file")
            data = file.read(limits.RECORDS_BYTES + 1)  # a pipe has no size to check first
    except OSError as error:
        raise RecordsError(
            "unreadable_file", f"{path}: {error.strerror}", "Check the path."
        ) from None
    _bounds.check_bytes(len(data), "the file")
    return data


def _check_format(data: bytes, sheet: str | None) -> None:
    for opening, what in _OTHER_FORMATS.items():
        if data.startswith(opening):
            hint = "Save the data alone, as xlsx, CSV, TSV, JSON or JSON Lines."
            raise RecordsError("unsupported_format", f"the file is {what}", hint)
    if sheet is not None:
        message = f"the file is not a workbook, so it has no sheet {quote(sheet)}"
        raise RecordsError("unknown_sheet", message, "Leave out --sheet.")


def _decode(data: bytes, encoding: str) -> str:
    try:
        text = data.decode(encoding)
    except LookupError:
        message = f"{quote(encoding)} is not a text encoding"
        raise RecordsError("bad_encoding", message, _ENCODING_HINT) from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        message = f"line {line} is not {error.encoding} text"
        raise RecordsError("bad_encoding", message, _ENCODING_HINT) from None
    except UnicodeError:
        raise RecordsError("bad_encoding", f"it is not {encoding} text", _ENCODING_HINT) from None
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise RecordsError("bad_encoding", f"line {line} holds a NUL character", _ENCODING_HINT)
    return text.removeprefix("\ufeff")
