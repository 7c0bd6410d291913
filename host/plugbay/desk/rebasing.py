"""Moving edits past later ones. Where the two meet there is a conflict, and nothing is guessed."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from plugbay.journal.edits import Change, Edit, Item, Put, Resource, Splice, units

Span = tuple[int, int]
History = list[tuple[Edit, bool]]  # Edits in order, each with whether it is one to undo.


class Conflict(Exception):
    """Its text names what a later edit changed."""


class ItemConflict(Conflict):
    def __init__(self, put: Put) -> None:
        super().__init__(f"the item {put.id}")
        self.put = put


def edits_of(changes: Iterable[Change]) -> list[Edit]:
    return [edit for change in changes for edit in change.edits]


def inverse(edits: Sequence[Edit]) -> list[Edit]:
    return [edit.inverse() for edit in reversed(edits)]


def follow(span: Span, splice: Splice) -> tuple[Span, bool]:
    """Where the span is afterwards, and whether the splice reached into it.

    What is inserted at the span's end, or at an empty span, comes after it.
    """
    (start, end), removed, added = span, units(splice.old), units(splice.new)
    if splice.at >= end:
        return span, False
    if splice.at + removed <= start:
        return (start + added - removed, end + added - removed), False
    return (min(start, splice.at), max(end + added - removed, splice.at + added)), True


def joined(history: History) -> History:
    """With each stretch of typing as one splice."""
    result: History = []
    for edit, is_own in history:
        last, was_own = result[-1] if result else (None, False)
        if (
            isinstance(edit, Splice)
            and isinstance(last, Splice)
            and (is_own, edit.old, edit.at) == (was_own, "", last.at + units(last.new))
        ):
            result[-1] = replace(last, new=last.new + edit.new), is_own
        else:
            result.append((edit, is_own))
    return result


def undo(history: History, now: Resource) -> list[Edit]:
    """The edits that take back the marked ones, last first, and keep all the others."""
    later: list[Splice] = []
    result: list[Edit] = []
    for edit, is_own in reversed(joined(history)):
        if not is_own:
            if isinstance(edit, Splice):
                later.insert(0, edit)
            continue
        if isinstance(edit, Splice):
            back, later = _undo_splice(edit, later, now)
            result.append(back)
        else:
            result.append(_undo_put(edit, now))
        now = now.edited(result[-1:])
    return result


def rebased(edits: Sequence[Edit], since: Iterable[Change], now: Resource) -> list[Edit]:
    """Edits that were made for an earlier revision, as they apply now."""
    history = [(edit, True) for edit in inverse(edits)]
    return undo(history + [(edit, False) for edit in edits_of(since)], now)


def check_untouched(edits: Sequence[Edit], since: Sequence[Change], run: str) -> None:
    """Edits for the present must replace nothing that others have written in `since`."""
    history = [(edit, change.run == run) for change in since for edit in change.edits]
    for edit in edits:
        if isinstance(edit, Put):
            _check_put(edit, history)
        elif edit.old:
            _check_splice(edit, history)
        history.append((edit, True))


def _check_put(put: Put, history: History) -> None:
    """A `state` table is worked out afresh at each step, as when a card joins a review's queue."""
    if put.old is None or put.table == "state":
        return
    for other in (edit for edit, is_own in history if not is_own and isinstance(edit, Put)):
        if (other.table, other.id) == (put.table, put.id) and fields_of(put) & fields_of(other):
            raise ItemConflict(put)


def _check_splice(splice: Splice, history: History) -> None:
    span = splice.at, splice.at + units(splice.old)
    for other, is_own in reversed(history):
        if isinstance(other, Splice):
            span, touched = follow(span, other.inverse())
            if touched and not is_own:
                raise Conflict(_text(splice.old))


def _undo_splice(own: Splice, later: list[Splice], now: Resource) -> tuple[Splice, list[Splice]]:
    """Also gives the later splices as they would be if this one had never been made."""
    start, end, rest = own.at, own.at + units(own.new), []
    for other in later:
        (moved_start, moved_end), touched = follow((start, end), other)
        if not touched:
            shift = end - start - units(own.old) if other.at >= end else 0
            rest.append(replace(other, at=other.at - shift))
        elif other.at < start or other.at + units(other.old) > end:
            raise Conflict(_text(own.new))
        start, end = moved_start, moved_end
    if now.between(start, end) != own.new:  # An edit inside it may have been undone since.
        raise Conflict(_text(own.new))
    return Splice(start, own.new, own.old), rest


def _undo_put(own: Put, now: Resource) -> Put:
    current, fields = now.table(own.table).get(own.id), fields_of(own)
    if current == own.new:
        return own.inverse()
    if own.old and own.new and current and not fields & _differing(current, own.new):
        kept = {name: value for name, value in current.items() if name not in fields}
        restored = {name: value for name, value in own.old.items() if name in fields}
        return now.put(own.id, kept | restored, own.table)
    raise ItemConflict(own)


def fields_of(put: Put) -> set[str]:
    return _differing(put.old or {}, put.new or {})


def _differing(one: Item, other: Item) -> set[str]:
    return {
        name for name in one.keys() | other.keys() if one.get(name, ...) != other.get(name, ...)
    }


def _text(text: str) -> str:
    return f"the text {text[:40]!r}" if text else "the text around a deletion"
