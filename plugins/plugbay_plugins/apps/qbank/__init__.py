"""Question banks. An answer in progress is saved beside its question, and outlasts a change."""

from pathlib import Path

from plugbay import Action, App, Edit, Resource
from plugbay_abi import ToolError
from plugbay_abi.shapes import closed
from plugbay_plugins.apps import items
from plugbay_plugins.apps.items import ID, LINE, PROSE, Item, brief, put_state, state

_CHOICES = {"type": "array", "items": LINE, "maxItems": 10, "uniqueItems": True}
_ANSWERING = closed({"id": ID, "text": PROSE})


def _current(bank: Resource) -> str | None:
    chosen = state(bank, "place").get("current")
    return chosen if chosen in bank.items else next((q["id"] for q in items.ordered(bank)), None)


def _beside(bank: Resource, question: str, comes: bool) -> list[Edit]:
    return [] if comes else [bank.put(question, None, "answers")]


def _focus(bank: Resource, given: Item) -> list[Edit]:
    items.find(bank, given["question"])
    return [put_state(bank, "place", {"current": given["question"]})]


def _draft(bank: Resource, given: Item) -> list[Edit]:
    answer = bank.put(given["id"], {"text": given["text"], "correct": None}, "answers")
    return [*_focus(bank, {"question": given["id"]}), answer]


def _submit(bank: Resource, given: Item) -> list[Edit]:
    right = _plain(given["text"]) == _plain(items.find(bank, given["id"])["answer"])
    return [bank.put(given["id"], {"text": given["text"], "correct": right}, "answers")]


def _plain(text: str) -> str:
    return " ".join(text.casefold().split())


def _check(before: Resource, after: Resource) -> None:
    for question in after.items.values():
        if question["choices"] and question["answer"] not in question["choices"]:
            message = f"the answer to {brief(question['prompt'])} is not among its choices"
            raise ToolError(message, code="invalid_arguments")
    if after.table("answers").keys() - after.items.keys():
        raise ToolError("one of these questions has been answered", code="unsaved_work")


def _read(bank: Resource, given: Item) -> Item:
    answers = bank.table("answers")
    return {"items": [each | {"given": answers.get(each["id"])} for each in items.ordered(bank)]}


def _summary(bank: Resource) -> Item:
    marks = [answer["correct"] for answer in bank.table("answers").values()]
    counts = {"right": marks.count(True), "wrong": marks.count(False)}
    return {"questions": len(bank.items), "current": _current(bank)} | counts


_QUESTIONS = items.Collection(
    "question",
    {"prompt": LINE, "answer": LINE},
    {"choices": _CHOICES, "explanation": PROSE},
    {"choices": [], "explanation": ""},
    _beside,
)
_FOCUS = Action(closed({"question": ID}), _focus)

APP = App(
    "qbank",
    "Questions",
    "question bank",
    Path(__file__).with_name("view"),
    read=Action(closed(), _read),
    writers=_QUESTIONS.writers(),
    actions=_QUESTIONS.actions()
    | {
        "focusQuestion": _FOCUS,
        "draft": Action(_ANSWERING, _draft),
        "submit": Action(_ANSWERING, _submit),
    },
    commands={"focusQuestion": _FOCUS},
    summary=_summary,
    check=_check,
)
