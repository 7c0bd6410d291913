"""A relayed call's frozen input, and its digest."""

import base64
import contextlib
import hashlib
import itertools
import posixpath
from collections.abc import Iterable, Iterator
from typing import Any

import orjson

from plugbay.calls import Ended
from plugbay.dispatch.inputs import canonical
from plugbay.loop.orders import Order
from plugbay.relay import documents
from plugbay.relay.documents import Download, Json
from plugbay_abi import values

_NOT_CONTENT = "base64", "upload", "modified_ns"


def digest(frozen: Json) -> str:
    """Like a call's own, it does not depend on the key order or the spacing of the arguments."""
    head = {key: value for key, value in frozen.items() if key != "records"}
    if isinstance(text := head.get("arguments"), str):
        with contextlib.suppress(values.InexactValue):
            head["arguments"] = [canonical(values.parse(text.encode())).decode()]
    head["documents"] = [*map(_content, frozen.get("documents", ()))]
    if "script" in frozen:
        head["script"] = posixpath.normpath(frozen["script"])
    for table in {"records_file", "record_lines"} & frozen.keys():
        head[table] = _content(frozen[table])
    whole = hashlib.sha256(canonical(head))
    whole.update(orjson.dumps(frozen.get("records")))
    return whole.hexdigest()


def of(order: Order, entries: list[Json]) -> Json:
    """`entries` are its documents. Arguments go as text, so that only the device parses them."""
    frozen: Json = {"documents": entries} if entries else {}
    if order.script is not None:
        stdin = None if order.stdin is None else base64.b64encode(order.stdin).decode()
        command = {"skill": order.tool, "script": order.script, "args": order.arguments}
        return frozen | command | {"stdin": stdin, "by_model": order.by_model}
    if order.records is not None:
        frozen["records"] = order.records
    if order.records_file:
        frozen["records_file"] = documents.carried(order.records_file)
    is_text = isinstance(arguments := order.arguments, str)
    text = arguments if is_text else orjson.dumps(arguments).decode()
    return frozen | {"tool": order.tool, "arguments": text}


def order(frozen: Json, name: str, timeout: float | None, download: Download) -> Order:
    """`name` is its tool or skill, pinned to a digest."""
    files = [documents.from_json(entry, download) for entry in frozen.get("documents", ())]
    if "script" in frozen:
        stdin = None if frozen["stdin"] is None else base64.b64decode(frozen["stdin"])
        script = frozen["script"], stdin, frozen["by_model"]
        return Order(name, frozen["args"], files, None, None, *script, timeout)
    table = frozen.get("records_file")
    records = frozen.get("records")
    if "record_lines" in frozen:
        chunks = documents.from_json(frozen["record_lines"], download).chunks()
        records = itertools.chain.from_iterable(map(_batch, filter(bytes.strip, _lines(chunks))))
    table = table and documents.from_json(table, download)
    return Order(name, frozen["arguments"], files, records, table, timeout=timeout)


def _lines(chunks: Iterable[bytes]) -> Iterator[bytes]:
    begun: list[bytes] = []
    for chunk in chunks:
        *ended, rest = chunk.split(b"\n")
        for end in ended:
            yield b"".join((*begun, end))
            begun.clear()
        begun.append(rest)
    yield b"".join(begun)


def _batch(line: bytes) -> list[Any]:
    """The server has not parsed it, so the checks on strict JSON are made here."""
    try:
        if isinstance(batch := values.parse(line), list):
            return batch
    except values.InexactValue as error:
        raise Ended("invalid_records", f"in a line of the upload, {error}", error.hint) from None
    raise Ended("invalid_records", "each line of the upload must be a JSON array of records")


def _content(entry: Json) -> Json:
    return {key: value for key, value in entry.items() if key not in _NOT_CONTENT}
