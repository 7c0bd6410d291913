"""What an app holds, and the two kinds of edit that change it. Each can be turned round."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

Item = dict[str, Any]

_PAGES_REMEMBERED = 64


def units(text: str) -> int:
    """Its length as a browser counts it, in UTF-16 code units."""
    return len(text) if text.isascii() else len(text.encode("utf-16-le")) // 2


@dataclass(frozen=True)
class Splice:
    """`old` gives way to `new`, `at` so many code units into the text."""

    at: int
    old: str
    new: str

    def inverse(self) -> "Splice":
        return Splice(self.at, self.new, self.old)


@dataclass(frozen=True)
class Put:
    """An item goes from `old` to `new`. None means that there is no such item."""

    id: str
    old: Item | None
    new: Item | None
    table: str = "items"

    def inverse(self) -> "Put":
        return Put(self.id, self.new, self.old, self.table)


Edit = Splice | Put


@dataclass(frozen=True)
class Change:
    """Edits that are saved together, each counting from the result of the one before."""

    source: Literal["agent", "user"]
    action: str
    edits: tuple[Edit, ...]
    run: str | None = None  # The key of the call that made it, or whose work it reverts.
    reverts: bool = False
    page: str | None = None  # With `seq`, this makes a message that is sent again harmless.
    seq: int = 0
    begins: bool = False  # It is its run's first, so none of the run has been pruned.
    revision: int = 0


@dataclass(frozen=True)
class Resource:
    """One note, map or list at one revision: a text, and tables of items. It is never changed."""

    id: str
    app: str
    account: str
    revision: int = 0
    encoded: bytes = field(default=b"", repr=False)  # The text, in UTF-16.
    tables: Mapping[str, Mapping[str, Item]] = field(default_factory=dict, repr=False)
    seen: Mapping[str, int] = field(default_factory=dict, repr=False)  # Each page's last `seq`.

    @cached_property
    def text(self) -> str:
        return self.encoded.decode("utf-16-le")

    @property
    def items(self) -> Mapping[str, Item]:
        return self.table("items")

    def table(self, name: str) -> Mapping[str, Item]:
        return self.tables.get(name, {})

    def splice(self, start: int, end: int, new: str) -> Splice:
        """The edit that puts `new` in the place of `text[start:end]`."""
        return Splice(units(self.text[:start]), self.text[start:end], new)

    def put(self, item_id: str, new: Item | None, table: str = "items") -> Put:
        """The edit that adds an item, replaces it or, with None, removes it."""
        return Put(item_id, self.table(table).get(item_id), new, table)

    def between(self, start: int, end: int) -> str:
        """In code units. Raises ValueError outside the text, or inside a character."""
        if not 0 <= start <= end <= len(self.encoded) // 2:
            raise ValueError(f"{start} to {end} lies outside the text")
        if any(self.encoded[2 * at + 1 : 2 * at + 2] in _SECOND_HALVES for at in (start, end)):
            raise ValueError(f"{start} to {end} splits a character")
        return self.encoded[2 * start : 2 * end].decode("utf-16-le")

    def edited(self, edits: Iterable[Edit]) -> "Resource":
        """Raises ValueError if an edit does not find what it replaces."""
        result, copied = self, dict[str, dict[str, Item]]()
        for edit in edits:
            if isinstance(edit, Splice):
                result = result._spliced(edit)
                continue
            if edit.table not in copied:
                copied[edit.table] = dict(self.table(edit.table))
            if copied[edit.table].pop(edit.id, None) != edit.old:
                raise ValueError(f"the item {edit.id} is not what the edit replaces")
            if edit.new is not None:
                copied[edit.table][edit.id] = edit.new
        return replace(result, tables={**self.tables, **copied}) if copied else result

    def after(self, change: Change) -> "Resource":
        seen = self.seen
        if change.page:
            others = [pair for pair in seen.items() if pair[0] != change.page]
            seen = dict([*others[-_PAGES_REMEMBERED:], (change.page, change.seq)])
        return replace(self.edited(change.edits), revision=change.revision, seen=seen)

    def _spliced(self, splice: Splice) -> "Resource":
        end = splice.at + units(splice.old)
        if self.between(splice.at, end) != splice.old:
            raise ValueError(f"the text at {splice.at} is not what the edit replaces")
        parts = self.encoded[: 2 * splice.at], splice.new.encode("utf-16-le")
        return replace(self, encoded=b"".join((*parts, self.encoded[2 * end :])))


_SECOND_HALVES = (b"\xdc", b"\xdd", b"\xde", b"\xdf")


def edit_from_json(data: dict[str, Any]) -> Edit:
    return Splice(**data) if "at" in data else Put(**data)


def to_json(edits: Iterable[Edit]) -> list[dict[str, Any]]:
    return [dict(vars(edit)) for edit in edits]
