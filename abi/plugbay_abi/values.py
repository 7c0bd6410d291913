"""JSON that keeps a value exactly or refuses it.

orjson alone writes NaN as null, reads a huge integer as a float and keeps the last duplicate key.
Each function here takes orjson's answer when a cheap test proves that none of this happened, and
otherwise walks the value to name what is wrong.
"""

import enum
import json
import marshal
import math
from typing import Any, NoReturn

import orjson

from plugbay_abi.limits import NESTING

_Path = tuple[str | int, ...]
_SPACE = b" \t\r\n"
_AS_TEXT = "Send it as a string."
_SYNTAX = (
    "JSON has double quotes around keys and text, no comments, and no comma after the last item."
)


class InexactValue(ValueError):
    """A value that JSON cannot carry unchanged, or text that is not strict JSON."""

    def __init__(self, pointer: str, problem: str, hint: str = "") -> None:
        super().__init__(f"{pointer}: {problem}" if pointer else problem)
        self.pointer = pointer
        self.problem = problem
        self.hint = hint


def pointer(path: _Path | list[str | int]) -> str:
    """The JSON pointer (RFC 6901) for a path of keys and indexes."""
    return "".join("/" + str(step).replace("~", "~0").replace("/", "~1") for step in path)


def steps(text: str) -> list[str]:
    """The keys of a JSON pointer, as text. Whatever precedes its first slash is left out."""
    return [step.replace("~1", "/").replace("~0", "~") for step in text.split("/")[1:]]


def freeze(value: Any) -> tuple[Any, bytes]:
    """Return `value` in plain types, and its JSON."""
    try:
        text = orjson.dumps(value)
        # marshal takes exact built-in types only, so it refuses what orjson would convert.
        marshal.dumps(value)
        if text.rfind(b"null") < 0 or orjson.loads(text) == value:
            return value, text
    except (TypeError, ValueError):
        pass
    value = _plain(value, ())
    return value, orjson.dumps(value)


def dump(value: Any) -> bytes:
    return freeze(value)[1]


def parse(text: bytes | str) -> Any:
    """Parse strict JSON: no duplicate keys, no NaN and no number that would be rounded."""
    try:
        value = orjson.loads(text)
        given, again = text if isinstance(text, bytes) else text.encode(), orjson.dumps(value)
        if given == again or given.translate(None, _SPACE) == again.translate(None, _SPACE):
            return value
    except (TypeError, ValueError):
        pass
    return _parse_carefully(text)


def encodable(value: object) -> str:
    """For messages and logs, where any text is better than none."""
    return str(value).encode(errors="backslashreplace").decode()


class _Refused:
    """Stands where the parser met a problem, until a walk finds its pointer."""

    def __init__(self, problem: str, hint: str) -> None:
        self.problem = problem
        self.hint = hint


def _parse_carefully(text: bytes | str) -> Any:
    try:
        value = json.loads(
            text.decode() if isinstance(text, bytes) else text,
            object_pairs_hook=_object,
            parse_float=_fraction,
        )
    except json.JSONDecodeError as error:
        found = repr(error.doc[error.pos : error.pos + 12]) if error.doc[error.pos :] else "the end"
        where = f"at line {error.lineno}, column {error.colno}"
        raise InexactValue("", f"not JSON: {error.msg} {where}, found {found}", _SYNTAX) from None
    except UnicodeDecodeError as error:
        raise InexactValue("", f"not UTF-8 at byte {error.start}", "Save it as UTF-8.") from None
    except RecursionError:
        _too_deep()
    except ValueError:
        raise InexactValue("", "an integer has thousands of digits", _AS_TEXT) from None
    return freeze(value)[0]


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        seen = set()
        for key, _ in pairs:
            if key in seen:
                members[key] = _Refused("this key appears twice", "Send each key once.")
            seen.add(key)
    return members


def _fraction(text: str) -> float | _Refused:
    number = float(text)
    if repr(number) == text:
        return number
    # Exact if these are the double's shortest digits, or its digits to as many places as came.
    digits = _digits(text)
    if not digits or digits in (_digits(repr(number)), _digits(f"{number:.{len(digits) - 1}e}")):
        return number
    return _Refused(f"{text[:40]} cannot be kept exactly as a 64-bit float", _AS_TEXT)


def _digits(number: str) -> str:
    return number.lower().partition("e")[0].replace(".", "").strip("-0")


def _plain(value: Any, path: _Path) -> Any:
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, str):
        return _text(value, path)
    if isinstance(value, int):
        if not -(2**63) <= value < 2**64:
            raise InexactValue(pointer(path), "this integer does not fit in 64 bits", _AS_TEXT)
        return int(value)
    if isinstance(value, float):
        if not math.isfinite(value):
            raise InexactValue(pointer(path), f"{value} is not a JSON number", "Use null or text.")
        return float(value)
    if isinstance(value, dict | list | tuple):
        return _plain_container(value, path)
    if isinstance(value, enum.Enum):
        return _plain(value.value, path)
    if isinstance(value, _Refused):
        raise InexactValue(pointer(path), value.problem, value.hint)
    hint = "Convert it to a str, int, float, bool, None, list or dict."
    raise InexactValue(pointer(path), f"{type(value).__name__} has no JSON form", hint)


def _plain_container(value: dict[Any, Any] | list[Any] | tuple[Any, ...], path: _Path) -> Any:
    if len(path) >= NESTING:
        _too_deep()
    if not isinstance(value, dict):
        return [_plain(item, (*path, index)) for index, item in enumerate(value)]
    members = {}
    for key, item in value.items():
        if not isinstance(key, str):
            raise InexactValue(pointer(path), f"the key {key!r} is not a string", "Use str keys.")
        name = _text(key, path)  # First, as a pointer that holds a lone surrogate cannot be sent.
        members[name] = _plain(item, (*path, name))
    return members


def _text(value: str, path: _Path) -> str:
    try:
        return value.encode().decode()
    except UnicodeEncodeError:
        problem = "text holds a lone surrogate"
        raise InexactValue(pointer(path), problem, "Send valid Unicode.") from None


def _too_deep() -> NoReturn:
    problem = f"nested more than {NESTING} levels deep, or contains itself"
    raise InexactValue("", problem, "Flatten it.") from None
