"""A file's bytes as text, and back again unchanged."""

import codecs
import contextlib
import re

from plugbay_abi import ToolError

BOM = "\ufeff"

_SCAN = "Scans and images are not supported: the file tools have no OCR."
_OFFICE = "Only text and CSV are supported. Save it as one of those."
_OTHER_FORMATS = {
    re.compile(rb"%PDF-\d"): ("a PDF", _SCAN),
    re.compile(rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|II\*\0|MM\0\*|RIFF....WEBP", re.S): (
        "an image",
        _SCAN,
    ),
    re.compile(rb"\0...ftyp(?:hei|mif|avi)|BM....\0\0\0\0", re.S): ("an image", _SCAN),
    re.compile(rb"PK\x03\x04|\xd0\xcf\x11\xe0"): ("an office document or an archive", _OFFICE),
}
_NO_CHARACTER_SETS = ("idna", "punycode", "raw-unicode-escape", "unicode-escape", "utf-7")
_NAME_IT = 'If it is text, name its encoding, as in "encoding": "cp1252" or "utf-16".'


def decode(data: bytes, encoding: str, name: str) -> str:
    for opening, (what, hint) in _OTHER_FORMATS.items():
        if opening.match(data):
            raise ToolError(
                f"{name} is {what}, which is not supported", code="not_supported", hint=hint
            )
    try:
        text = data.decode(_checked(encoding))
    except ValueError:
        text = "\0"
    if "\0" in text:
        raise ToolError(f"{name} is not {encoding} text", code="not_supported", hint=_NAME_IT)
    return text


def encode(text: str, encoding: str) -> bytes:
    try:
        return text.encode(_checked(encoding))
    except ValueError as error:
        raise ToolError(
            f"the text has no form in {encoding}: {error}", code="not_supported"
        ) from None


def lines(text: str) -> list[str]:
    """With their ends. Unlike str.splitlines, it takes no form feed for one."""
    return re.findall(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+", text) if text else []


def line_end(text: str) -> str:
    found = re.search(r"\r\n?|\n", text)
    return found[0] if found else "\n"


def _checked(encoding: str) -> str:
    with contextlib.suppress(LookupError, ValueError):
        if codecs.lookup(encoding).name not in _NO_CHARACTER_SETS and "a".encode(encoding):
            return encoding
    raise ToolError(f"{encoding!r} is not a text encoding", code="invalid_arguments", hint=_NAME_IT)
