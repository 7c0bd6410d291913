"""Where two lists of lines differ."""

import difflib
from typing import NamedTuple

MOST_COMPARED = 2000  # lines. difflib's time can grow faster than the square of this.


class Block(NamedTuple):
    """The old lines from `start` to `stop` give way to `lines`."""

    start: int
    stop: int
    lines: list[str]


def middle(old: list[str], new: list[str]) -> Block:
    """What is left between the lines that both begin and end with."""
    head = _in_common(old, new)
    tail = _in_common(old[head:][::-1], new[head:][::-1])
    return Block(head, len(old) - tail, new[head : len(new) - tail])


def blocks(old: list[str], new: list[str]) -> list[Block]:
    """In order. A middle that is too long to compare is one block."""
    start, stop, lines = whole = middle(old, new)
    if max(stop - start, len(lines)) > MOST_COMPARED:
        return [whole]
    codes = difflib.SequenceMatcher(None, old[start:stop], lines).get_opcodes()
    return [Block(start + a, start + b, lines[c:d]) for tag, a, b, c, d in codes if tag != "equal"]


def _in_common(one: list[str], other: list[str]) -> int:
    differing = (at for at, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    return next(differing, min(len(one), len(other)))
