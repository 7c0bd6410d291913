"""The records of a file, and how to name a place in it."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

_QUOTED_CHARS = 60


@dataclass(frozen=True)
class Places:
    """Where each record and field came from."""

    unit: Literal["row", "line", "record"]
    numbers: Sequence[int]
    columns: Mapping[str, str] = field(default_factory=dict)
    sheet: str | None = None

    def name(self, index: int, key: str | None = None) -> str:
        place = f"{self.unit} {self.numbers[index]}"
        if self.sheet is not None:
            place = f"sheet {quote(self.sheet)}, {place}"
        if key is None:
            return place
        return f"{place}, {self.columns.get(key) or f'field {quote(key)}'}"


@dataclass(frozen=True)
class RecordsFile:
    records: list[dict[str, Any]]
    _places: Places = field(repr=False)

    def locate(self, index: int, field: str | None = None) -> str:
        """Name the place of `records[index]`, or of one of its fields, as a person sees it."""
        return self._places.name(index, field)


def column_name(position: int, heading: str = "") -> str:
    letters = ""
    position += 1
    while position:
        position, letter = divmod(position - 1, 26)
        letters = chr(ord("A") + letter) + letters
    return f"column {letters} ({quote(heading)})" if heading else f"column {letters}"


def quote(text: str) -> str:
    if len(text) > _QUOTED_CHARS:
        text = text[:_QUOTED_CHARS] + "..."
    return json.dumps(text, ensure_ascii=False)
