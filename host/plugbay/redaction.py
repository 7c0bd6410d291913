"""Taking secrets out of what a package hands back.

It catches accidents: the value as it is, and as JSON, `repr`, a URL, hex or base64 would write it.
A package that means to leak a secret can always encode it some other way.
"""

import base64
import html
import json
import re
from collections.abc import Iterable, Iterator
from typing import Any
from urllib.parse import quote, quote_plus

import orjson

MARK = b"[redacted]"

# What urllib, JavaScript, yarl and requests each leave unescaped.
_SAFE_IN_URLS = ("", "/", "!'()*", "?/:@!$'()*,", "!#$%&'()*+,/:;=?@[]~")


class Redactor:
    def __init__(self, secrets: Iterable[str]) -> None:
        spellings = {each for secret in secrets for each in _spellings(secret)}
        self._spellings = sorted(spellings, key=len, reverse=True)
        self._any = re.compile(b"|".join(map(re.escape, self._spellings)))
        self._in_json = [orjson.dumps(each.decode())[1:-1] for each in self._spellings]

    def data(self, data: bytes) -> bytes:
        return self._any.sub(MARK, data) if any(s in data for s in self._spellings) else data

    def text(self, text: str) -> str:
        return self.data(text.encode(errors="surrogatepass")).decode(errors="surrogatepass")

    def value(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {self.text(key): self.value(member) for key, member in value.items()}
        if isinstance(value, list):
            return list(map(self.value, value))
        if not isinstance(value, str | int | float):
            return value
        return value if (text := self.text(str(value))) == str(value) else text

    def texts(self, fields: dict[str, Any]) -> dict[str, Any]:
        """For fields whose names and types must stay as they are."""
        changed = {name: self.value(f) for name, f in fields.items() if isinstance(f, str | list)}
        inner = {name: self.texts(f) for name, f in fields.items() if isinstance(f, dict)}
        return fields | changed | inner

    def is_in_json(self, text: bytes) -> bool:
        return any(spelling in text for spelling in self._in_json)

    def split(self, data: bytes) -> tuple[bytes, bytes]:
        """For a stream: what is safe to pass on, and an end that may be the start of a secret."""
        cut = min((_start_of_overlap(data, each) for each in self._spellings), default=len(data))
        tail_from = max(0, cut - len(self._spellings[0]))
        for found in self._any.finditer(data, tail_from):
            if found.start() < cut < found.end():
                cut = found.start()
        return self.data(data[:cut]), data[cut:]


class Stream:
    """Redacts bytes that come in pieces."""

    def __init__(self, redactor: Redactor) -> None:
        self._redactor = redactor
        self._held = b""

    def feed(self, data: bytes) -> bytes:
        safe, self._held = self._redactor.split(self._held + data)
        return safe

    def finish(self) -> bytes:
        held, self._held = self._held, b""
        return self._redactor.data(held)


def _start_of_overlap(data: bytes, spelling: bytes) -> int:
    at = max(0, len(data) - len(spelling) + 1)
    while (at := data.find(spelling[:1], at)) >= 0:
        if spelling.startswith(data[at:]):
            return at
        at += 1
    return len(data)


def _spellings(secret: str) -> Iterator[bytes]:
    raw = secret.encode()
    escaped = json.dumps(secret)[1:-1], json.dumps(secret, ensure_ascii=False)[1:-1]
    in_urls = [write(secret, safe) for safe in _SAFE_IN_URLS for write in (quote, quote_plus)]
    for text in (
        secret,
        *escaped,
        repr(secret)[1:-1],
        repr(raw)[2:-1],
        *in_urls,
        html.escape(secret),
        raw.hex(),
    ):
        yield text.encode()
    for data in {raw, secret.encode("latin-1", "replace")}:  # The second is requests' basic auth.
        yield from _in_base64(data)


def _in_base64(raw: bytes) -> Iterator[bytes]:
    # Within longer text, such as user:password, base64 depends on the offset.
    for before, first in enumerate((0, 2, 3)):
        for encode in (base64.b64encode, base64.urlsafe_b64encode):
            yield encode(bytes(before) + raw)[first : (before + len(raw)) * 8 // 6]
    yield base64.b64encode(raw)
