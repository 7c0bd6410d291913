"""Documents as JSON: a small one carries its bytes, and a large one names an upload."""

import base64
import hashlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from plugbay.calls import Document, Ended
from plugbay.dispatch import documents
from plugbay.dispatch.documents import DocumentSource, Placing
from plugbay_abi.limits import MIB

Json = dict[str, Any]
Upload = Callable[[Iterable[bytes]], str]
Download = Callable[[str], Iterator[bytes]]

_INLINE_EACH, _INLINE_IN_ALL = 64 * 1024, 8 * MIB


@dataclass(frozen=True)
class _Carried:
    entry: Json
    download: Download

    def chunks(self) -> Iterator[bytes]:
        entry, digest, size = self.entry, hashlib.sha256(), 0
        is_inline = "base64" in entry
        for chunk in [_bytes(entry)] if is_inline else self.download(entry["upload"]):
            if (size := size + len(chunk)) > entry["size"]:
                break
            digest.update(chunk)
            yield chunk
        if (size, digest.hexdigest()) != (entry["size"], entry["sha256"]):
            raise Altered(entry["name"])


class Altered(Ended):
    def __init__(self, name: str) -> None:
        super().__init__("digest_mismatch", f"the document {name} does not have its digest")


def from_json(entry: Json, download: Download) -> Document:
    """Reading it to the end checks its digest."""
    named = (entry[field] for field in ("name", "media_type", "size", "sha256"))
    traits = {field: entry[field] for field in ("mode", "kind", "modified_ns") if field in entry}
    return Document(*named, _Carried(entry, download), **traits)  # type: ignore[call-arg]


def carried(document: Document) -> Json:
    """The JSON that `from_json` made it of."""
    assert isinstance(document.content, _Carried)
    return document.content.entry


def inline(name: str, content: bytes) -> Json:
    return {"name": name, "base64": base64.b64encode(content).decode()}


def send(sources: Iterable[DocumentSource], placing: Placing | None, upload: Upload) -> list[Json]:
    """With `placing`, as a script's files. Raises `Ended` for one that cannot be read."""
    entries, room = [], _INLINE_IN_ALL
    with documents.reading():
        for name, size, chunks, media_type, traits in documents.opened(sources, placing):
            if size <= min(room, _INLINE_EACH):
                entry, room = inline(name, b"".join(chunks)), room - size
            else:
                entry = {"name": name, "upload": upload(_read(chunks))}
            more = {"media_type": media_type or None, **(traits or {})}
            entries.append(entry | {key: value for key, value in more.items() if value is not None})
    return entries


def _read(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """So that a file's error is not taken for the connection's."""
    with documents.reading():
        yield from chunks


def _bytes(entry: Json) -> bytes:
    return base64.b64decode(entry["base64"])
