"""The records of a file, and how to name a place in it."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from plugbay.calls import CallError, Receipt
from plugbay_abi.values import steps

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

    def located(self, receipt: Receipt) -> Receipt:
        """If one of these records was refused, put its place in the file beside its pointer."""
        error = receipt.error
        if not error or error.code != "invalid_records":
            return receipt
        found = re.match(r"/(\d+)(?:/([^/]*?))?[/:]", error.message)
        if not found or int(found[1]) >= len(self.records):
            return receipt
        key = found[2] and steps(f"/{found[2]}")[0]
        message = f"{self.locate(int(found[1]), key)}: {error.message}"
        hint = "Fill it in." if error.hint.startswith("Add the key") else error.hint
        return replace(receipt, error=CallError(error.code, message, hint))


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
