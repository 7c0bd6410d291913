"""Settles spellings such as 1,234 and 01/02/2024 by the other cells of their column."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from plugbay.records._file import quote
from plugbay.records._grid import CellProblem


class Evidence:
    """The conventions that an option allows, and those that a column's cells have shown."""

    def __init__(self, option: str, conventions: tuple[str, str], chosen: str | None) -> None:
        self.option = option
        self.chosen = chosen
        self.allowed = (chosen,) if chosen else conventions
        self.shown: set[str] = set()

    def choose(self, text: str, readings: Mapping[str, Any]) -> Any:
        """Take the only value that `text` can have, or leave it for the column to settle."""
        first, *others = readings.values()
        if not others:
            self.shown.update(readings)
        elif others != [first]:
            return Ambiguous(text, readings, self)
        return first


@dataclass(frozen=True, slots=True)
class Ambiguous:
    text: str
    readings: Mapping[str, Any]
    evidence: Evidence

    def settle(self) -> Any:
        if len(self.evidence.shown) == 1:
            return self.readings[next(iter(self.evidence.shown))]
        why = "the column mixes both" if self.evidence.shown else "no other cell says which"
        options = (
            f"{self.evidence.option} {convention if convention.isalpha() else quote(convention)}"
            f" for {value}"
            for convention, value in self.readings.items()
        )
        raise CellProblem(
            f"{quote(self.text)} can be read in two ways, and {why}",
            f"Pass {', or '.join(options)}.",
            "ambiguous_cell",
        )
