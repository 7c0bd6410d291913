"""Flashcards, scheduled by FSRS. While a review is under way its queue only grows."""

from datetime import UTC, datetime
from pathlib import Path

import fsrs

from plugbay import Action, App, Edit, Resource
from plugbay_abi import ToolError
from plugbay_abi.shapes import closed
from plugbay_plugins.apps import items
from plugbay_plugins.apps.items import ID, LINE, Item, put_state, several, state

_RATINGS = {rating.name.lower(): rating for rating in fsrs.Rating}
_SCHEDULER = fsrs.Scheduler(enable_fuzzing=False)  # So the buttons show the true intervals.


def _queue(deck: Resource, ids: list[str]) -> list[Edit]:
    """Start a review or, if one is under way, add to its end."""
    review = state(deck, "review") or {"queue": [], "position": 0}
    waiting = set(review["queue"][review["position"] :])
    queue = review["queue"] + [card for card in dict.fromkeys(ids) if card not in waiting]
    return [put_state(deck, "review", review | {"queue": queue})] if queue else []


def _beside(deck: Resource, card: str, comes: bool) -> list[Edit]:
    if not comes:
        return [deck.put(card, None, "memory")]
    return _queue(deck, [card]) if state(deck, "review") else []


def _due(deck: Resource) -> list[str]:
    now = datetime.now(UTC)
    return [c["id"] for c in items.ordered(deck) if _memory(deck, c["id"], now).due <= now]


def _memory(deck: Resource, card: str, now: datetime) -> fsrs.Card:
    kept = deck.table("memory").get(card)
    return fsrs.Card.from_dict(kept) if kept else fsrs.Card(card_id=0, due=now)  # type: ignore[arg-type]


def _start(deck: Resource, given: Item) -> list[Edit]:
    for card in given.get("cards", ()):
        items.find(deck, card)
    return _queue(deck, given.get("cards") or _due(deck))


def _rated(deck: Resource, card: str, rating: str, now: datetime) -> fsrs.Card:
    return _SCHEDULER.review_card(_memory(deck, card, now), _RATINGS[rating], now)[0]


def _grade(deck: Resource, given: Item) -> list[Edit]:
    review, card = state(deck, "review"), given["id"]
    if card != _current(deck):
        raise ToolError("that card is not the one under review", code="revision_conflict")
    memory = dict(_rated(deck, card, given["rating"], datetime.now(UTC)).to_dict())
    queue = review["queue"] + [card] * (given["rating"] == "again")
    following = {"queue": queue, "position": review["position"] + 1}
    is_over = following["position"] == len(queue)
    return [
        deck.put(card, memory, "memory"),
        put_state(deck, "review", None if is_over else following),
    ]


def _intervals(deck: Resource, given: Item) -> dict[str, float]:
    now = datetime.now(UTC)
    return {r: (_rated(deck, given["id"], r, now).due - now).total_seconds() for r in _RATINGS}


def _current(deck: Resource) -> str | None:
    review = state(deck, "review")
    return review["queue"][review["position"]] if review else None


def _check(before: Resource, after: Resource) -> None:
    if after.table("memory").keys() - after.items.keys():
        raise ToolError("one of these cards has been reviewed", code="unsaved_work")
    was, review = state(before, "review"), state(after, "review")
    is_kept = after.items.keys() >= set(review.get("queue", ()))
    if was and review:
        queue, current = was["queue"], was["queue"][was["position"]]
        is_kept &= review["queue"][: len(queue)] == queue
        is_kept &= before.items[current] == after.items.get(current)
    if not is_kept:
        message = "during a review its cards stay, and the one in hand stays as it is"
        raise ToolError(message, code="review_in_progress", hint="Wait until the review ends.")


def _summary(deck: Resource) -> Item:
    review = state(deck, "review")
    left = len(review["queue"]) - review["position"] if review else 0
    progress = {"current": _current(deck), "left": left} if review else None
    return {"cards": len(deck.items), "due": len(_due(deck)), "review": progress}


def _read(deck: Resource, given: Item) -> Item:
    memory = deck.table("memory")
    cards = [card | {"due": memory.get(card["id"], {}).get("due")} for card in items.ordered(deck)]
    return {"items": cards, "review": _summary(deck)["review"]}


_CARDS = items.Collection("card", {"front": LINE, "back": LINE}, {}, {}, _beside)
_START = Action(closed(cards=several(ID)), _start)

APP = App(
    "flashcards",
    "Flashcards",
    "deck",
    Path(__file__).with_name("view"),
    read=Action(closed(), _read),
    writers=_CARDS.writers(),
    actions=_CARDS.actions()
    | {
        "startReview": _START,
        "grade": Action(closed({"id": ID, "rating": {"enum": list(_RATINGS)}}), _grade),
        "endReview": Action(closed(), lambda deck, given: [put_state(deck, "review", None)]),
    },
    commands={"startReview": _START},
    requests={"intervals": Action(closed({"id": ID}), _intervals)},
    summary=_summary,
    check=_check,
)
