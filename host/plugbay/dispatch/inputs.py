"""Freezing a call's inputs, once, within the limits."""

import contextlib
import hashlib
import io
import itertools
import os
from collections.abc import Iterable, Iterator, Mapping
from functools import cache, partial
from pathlib import Path
from typing import Any

import orjson

from plugbay.calls import Document, Ended
from plugbay.journal.spool import DocumentWriter, Spool
from plugbay.validation import Validator, explain
from plugbay_abi import limits, values
from plugbay_abi.limits import MIB
from plugbay_abi.names import document_name_problem

Arguments = Mapping[str, Any] | str | bytes | None
DocumentSource = str | os.PathLike[str] | Document | tuple[str, bytes]

# Small enough to stay in the processor's cache through all of the passes over it.
_BATCH = 500


def raw_text(arguments: Arguments) -> bytes:
    if isinstance(arguments, str):
        arguments = arguments[: limits.VALUE_BYTES + 1].encode(errors="surrogatepass")
    if not isinstance(arguments, bytes):
        return b""
    _check_size(len(arguments), limits.VALUE_BYTES, "the arguments are")
    return arguments


def freeze_arguments(arguments: Arguments, raw: bytes) -> tuple[dict[str, Any], bytes]:
    try:
        if isinstance(arguments, str | bytes):
            value = values.parse(raw)
            frozen = orjson.dumps(value)
        else:
            value, frozen = values.freeze({} if arguments is None else arguments)
    except values.InexactValue as error:
        raise Ended("invalid_arguments", str(error), error.hint) from None
    if not isinstance(value, dict):
        message = f"expected an object of named arguments, got {explain.describe(value)}"
        raise Ended("invalid_arguments", message)
    _check_size(len(frozen), limits.VALUE_BYTES, "the arguments are")
    return value, frozen


def check(code: str, validator: Validator | None, value: Any, place: tuple[int, ...] = ()) -> None:
    if validator and (violation := validator.violation(value, place)):
        raise Ended(code, str(violation), violation.hint)


def check_result(validator: Validator | None, value: Any) -> None:
    if validator and (violation := validator.violation(value)):
        hint = "The tool's result breaks its own output schema or return hint."
        raise Ended("invalid_result", str(violation), hint)


def canonical(value: Any) -> bytes:
    return orjson.dumps(value, option=orjson.OPT_SORT_KEYS)


def freeze_records(
    records: Iterable[dict[str, Any]], validator: Validator | None
) -> tuple[bytes, bytes]:
    """The records as lines of JSON arrays, and their digest (empty if there are none)."""
    if isinstance(records, str | bytes | Mapping) or not isinstance(records, Iterable):
        message = f"expected a list of records, got a {type(records).__name__}"
        raise Ended(
            "invalid_records", message, "For a file, pass plugbay.read_records(...).records."
        )
    check_record_limits(len(records) if isinstance(records, list) else 0, 0)
    lines, digest, count = io.BytesIO(), hashlib.sha256(), 0
    rest = iter(records)
    while batch := list(itertools.islice(rest, _BATCH)):
        line = _freeze_batch(batch, count, validator or _any_record())
        lines.writelines((line, b"\n"))
        digest.update(memoryview(line)[1:-1])  # So that the batch size is no part of it.
        digest.update(b",")
        count += len(batch)
        check_record_limits(count, lines.tell())
    return lines.getvalue(), digest.digest() if count else b""


def _freeze_batch(batch: list[Any], offset: int, validator: Validator) -> bytes:
    with contextlib.suppress(TypeError, ValueError):
        line = orjson.dumps(batch)
        if validator.all_valid_objects(batch):
            return line
    return orjson.dumps([_checked(record, n, validator) for n, record in enumerate(batch, offset)])


def _checked(record: Any, number: int, validator: Validator) -> Any:
    try:
        [record], _ = values.freeze([record])  # In a list, as it will be, for the nesting limit.
    except values.InexactValue as error:
        where = f"/{number}{error.pointer.removeprefix('/0')}"
        raise Ended("invalid_records", f"{where}: {error.problem}", error.hint) from None
    if not isinstance(record, dict):
        raise Ended(
            "invalid_records", f"/{number}: expected object, got {explain.describe(record)}"
        )
    check("invalid_records", validator, record, (number,))
    return record


@cache
def _any_record() -> Validator:
    return Validator(True)


def check_record_limits(count: int, size: int) -> None:
    if count > limits.RECORDS:
        message = f"there are over {limits.RECORDS:,} records"
        raise Ended("too_large", message, "Split them over several calls, or use a document.")
    _check_size(size, limits.RECORDS_BYTES, "the records are")


def check_document_limits(count: int, size: int) -> None:
    if count > limits.DOCUMENTS:
        message = f"there are over {limits.DOCUMENTS:,} documents"
        raise Ended("too_large", message, "Put them in an archive.")
    _check_size(size, limits.DOCUMENTS_BYTES, "the documents are")


def snapshot(sources: Iterable[DocumentSource], spool: Spool) -> tuple[Document, ...]:
    """Seal the documents into the journal, a chunk at a time."""
    if isinstance(sources, str | os.PathLike | Document):
        raise Ended("invalid_document", "documents must be a list", "Write documents=[path].")
    documents, size = [], 0
    try:
        opened = list(map(_open, itertools.islice(sources, limits.DOCUMENTS + 1)))
        check_document_limits(len(opened), sum(known_size for _, _, known_size, _ in opened))
        for name, media_type, _, chunks in opened:
            if problem := document_name_problem(name):
                raise Ended("invalid_document", problem, "Rename it, or pass (name, bytes).")
            writer = DocumentWriter(spool, name, media_type)
            for chunk in chunks:
                size += len(chunk)  # A file can grow while it is read.
                check_document_limits(0, size)
                writer.write(chunk)
            documents.append(writer.finish())
    except OSError as error:
        raise Ended(
            "invalid_document", f"cannot read {error.filename!r}: {error.strerror}"
        ) from None
    return tuple(documents)


def _open(source: DocumentSource) -> tuple[str, str | None, int, Iterable[bytes]]:
    match source:
        case Document():
            return source.name, source.media_type, source.size, source.chunks()
        case (str(name), bytes(content)):
            return name, None, len(content), [content]
        case str() | os.PathLike():
            path = Path(source)
            if not path.is_file():
                problem = "is not a regular file" if path.exists() else "does not exist"
                raise Ended("invalid_document", f"{str(path)!r} {problem}")
            return path.name, None, path.stat().st_size, _chunks(path)
    message = f"a document is a path, a Document or (name, bytes), not {source!r:.60}"
    raise Ended("invalid_document", message)


def _chunks(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        yield from iter(partial(file.read, limits.CHUNK_BYTES), b"")


def _check_size(size: int, limit: int, subject: str) -> None:
    if size > limit:
        raise Ended("too_large", f"{subject} over the limit of {limit // MIB:,} MiB")
