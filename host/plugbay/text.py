"""Showing other people's text to a person, with nothing in it hidden."""

import re
from typing import Any

import orjson

# Python counts these as printable, but they show as nothing: fillers, joiners and selectors.
_BLANK = re.compile(
    "[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0"
    "\U000e0100-\U000e01ef]"
)
_UNCOMMON = re.compile("[^ -~]")


def visible(text: str, keep: str = "\n\t") -> str:
    """Escape what could move the cursor, reorder a line or pass unseen."""

    def shown(found: re.Match[str]) -> str:
        character = found[0]
        if character in keep or (character.isprintable() and not _BLANK.match(character)):
            return character
        # As JSON would, so that JSON stays valid and keeps its value.
        units = character.encode("utf-16-be", "surrogatepass").hex(" ", 2)
        return "".join(f"\\u{unit}" for unit in units.split())

    return _UNCOMMON.sub(shown, text)


def pretty(value: Any) -> str:
    return orjson.dumps(value, option=orjson.OPT_INDENT_2).decode()
