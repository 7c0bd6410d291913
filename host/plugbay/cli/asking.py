"""Asking the person at the terminal: approvals, forms and tables."""

import contextlib
from collections.abc import Iterator
from typing import Any

import click
import orjson

from plugbay import Host, Receipt, Request, Status, Validator, View
from plugbay.cli import output
from plugbay_abi import values

_ABSENT = object()


def settle(host: Host, receipt: Receipt) -> Receipt:
    """Answer a pending call, step by step, until it ends."""
    while receipt.status is Status.PENDING:
        request = receipt.request
        scope: dict[str, Any] = {"track": request.track, "account": request.account}
        receipt = host.answer(receipt.id, answer_to(receipt), step=receipt.step, **scope)
    return receipt


def answer_to(pending: Receipt) -> dict[str, Any]:
    if not pending.view:
        return {"approved": approves(pending.request), "digest": pending.request.digest}
    with _staying_pending(pending.request):
        return _answer(pending.view)


def approves(request: Request) -> bool:
    output.say(request.summary, err=True)
    with _staying_pending(request):
        return click.confirm("Approve this call?", err=True)


@contextlib.contextmanager
def _staying_pending(request: Request) -> Iterator[None]:
    try:
        yield
    except click.Abort:
        output.say(f"\nThe call {request.id} is still pending.", err=True)
        raise


def show(view: View) -> None:
    output.say(output.visible(view.title, keep=""), err=True, bold=True)
    if view.kind == "table":
        names = list(dict.fromkeys(name for row in view.rows for name in row))
        rows = [
            [n, *(_text(row.get(name, "")) for name in names)] for n, row in enumerate(view.rows)
        ]
        output.table(["#", *names], rows, err=True)


def _answer(view: View) -> dict[str, Any]:
    show(view)
    validator = Validator(view.schema)
    while True:
        answer = _table(view) if view.kind == "table" else _form(view.schema, validator)
        if not (violation := validator.violation(answer)):
            return answer
        output.say(str(violation), err=True, fg="red")


def _table(view: View) -> dict[str, Any]:
    action = _choice("Action", view.actions, required=True)
    while True:
        typed = _prompt("Rows (such as 0 2, all, or none)").replace(",", " ").split()
        if typed in (["all"], ["none"]):
            return {"action": action, "rows": list(range(len(view.rows) * (typed == ["all"])))}
        if typed and set(typed) <= set(map(str, range(len(view.rows)))):
            return {"action": action, "rows": sorted(set(map(int, typed)))}
        output.say("Give numbers from the # column.", err=True, fg="red")


def _form(schema: dict[str, Any], validator: Validator) -> dict[str, Any]:
    required = schema.get("required", [])
    fields = dict.fromkeys(required, True) | schema.get("properties", {})
    if not fields and validator.violation({}):
        whole = _field("Answer", {"type": "object"}, required=True)
        return whole if isinstance(whole, dict) else {}
    answer: dict[str, Any] = {}
    for name in sorted(fields, key=[*schema.get("properties", {}), *required].index):
        part = fields[name] if isinstance(fields[name], dict) else {}
        while (value := _field(name, part, name in required)) is not _ABSENT:
            if not (problem := _problem(schema, name, value)):
                answer[name] = value
                break
            output.say(problem, err=True, fg="red")
    if not fields:
        _prompt("Press Enter to go on")
    return answer


def _problem(schema: dict[str, Any], name: str, value: Any) -> str:
    """Of one field. Its siblings are kept, since it may refer to them."""
    kept: dict[str, Any] = {
        key: schema[key]
        for key in ("$schema", "$defs", "definitions", "properties")
        if key in schema
    }
    return str(Validator(kept).violation({name: value}) or "")


def _field(name: str, schema: dict[str, Any], required: bool) -> Any:
    """A person types text, so here, and only here, "5" becomes 5."""
    label = ", ".join(
        map(str, filter(None, (schema.get("title", name), schema.get("description"))))
    )
    kind = schema.get("type")
    if "enum" in schema or kind == "boolean":
        return _choice(
            label, schema.get("enum", [True, False]), required, schema.get("default", _ABSENT)
        )
    label += f" ({kind or 'JSON'})" * (kind != "string")
    while True:
        typed = _prompt(label + _suffix(required, schema.get("default", _ABSENT)))
        if not typed and ("default" in schema or not required):
            return schema.get("default", _ABSENT)
        try:
            return typed if kind == "string" else values.parse(typed.encode())
        except (values.InexactValue, UnicodeError):
            if typed and kind not in ("integer", "number", "array", "object"):
                return typed
            output.say(f"That is not a JSON {kind or 'value'}.", err=True, fg="red")


def _choice(label: str, options: list[Any], required: bool, default: Any = _ABSENT) -> Any:
    by_text = {output.visible(_text(option), keep=""): option for option in options}
    while True:
        typed = _prompt(f"{label} ({' / '.join(by_text)}){_suffix(required, default)}").strip()
        if not typed and (default is not _ABSENT or not required):
            return default
        begun = [text for text in by_text if typed and text.lower().startswith(typed.lower())]
        if typed in by_text or len(begun) == 1:
            return by_text[typed if typed in by_text else begun[0]]
        output.say("Type one of those, or its first letters.", err=True, fg="red")


def _suffix(required: bool, default: Any) -> str:
    return f" [{_text(default)}]" if default is not _ABSENT else "" if required else " [skip]"


def _prompt(label: str) -> str:
    shown = output.visible(label, keep="")
    return str(click.prompt(shown, default="", show_default=False, err=True))


def _text(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return value if isinstance(value, str) else orjson.dumps(value).decode()
