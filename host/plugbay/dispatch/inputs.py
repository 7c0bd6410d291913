"""Freezing a call's inputs, once, within the limits."""

import contextlib
import hashlib
import io
import itertools
import os
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any

import orjson

from plugbay.calls import Ended
from plugbay.packages.model import SCRIPT_INPUT
from plugbay.validation import Validator, explain
from plugbay_abi import limits, values
from plugbay_abi.limits import MIB

Arguments = Mapping[str, Any] | str | bytes | None
StrPath = str | os.PathLike[str]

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


def freeze_command(
    args: Iterable[StrPath], stdin: bytes | str | None
) -> tuple[dict[str, Any], bytes, bytes]:
    """A run's arguments, as a value and frozen, and its stdin."""
    if isinstance(args, str | bytes) or not isinstance(args, Iterable):
        message = f"expected a list of arguments, got a {type(args).__name__}"
        raise Ended("invalid_arguments", message, 'Write ["--flag", "value"].')
    listed = [os.fspath(arg) if isinstance(arg, os.PathLike) else arg for arg in args]
    value, frozen = freeze_arguments({"args": listed}, b"")
    check_command(value, False)
    if stdin is None:
        return *freeze_arguments(value | {"stdin": None}, b""), b""
    if not isinstance(stdin, bytes | bytearray | str):
        raise Ended("invalid_arguments", f"stdin is bytes or text, not a {type(stdin).__name__}")
    try:
        data = stdin.encode() if isinstance(stdin, str) else bytes(stdin)
    except UnicodeError as error:
        raise Ended("invalid_arguments", f"stdin: {error}", "Pass bytes.") from None
    _check_size(len(data), limits.STREAM_BYTES, "stdin is")
    return value, frozen, data


def check_command(arguments: dict[str, Any], has_records: bool) -> None:
    if has_records:
        raise Ended("invalid_records", "a script takes no records", "Give it a file.")
    check("invalid_arguments", _command_validator(), arguments)
    sizes = [len(arg.encode()) + 9 for arg in arguments.get("args", ())]  # Its end and pointer too.
    if sum(sizes) > limits.ARGUMENTS_BYTES or max(sizes, default=0) > limits.ARGUMENT_BYTES:
        message = "a script's arguments are at most 128 KiB each, and 1 MiB in all"
        raise Ended("too_large", message, "Use stdin or a file.")
    for number, arg in enumerate(arguments.get("args", ())):
        if "\0" in arg:
            raise Ended("invalid_arguments", f"/args/{number}: an argument cannot hold a NUL")


def is_command(arguments: dict[str, Any]) -> bool:
    return _command_validator().violation(arguments) is None


@cache
def _command_validator() -> Validator:
    return Validator(SCRIPT_INPUT)


def _check_size(size: int, limit: int, subject: str) -> None:
    if size > limit:
        raise Ended("too_large", f"{subject} over the limit of {limit // MIB:,} MiB")
