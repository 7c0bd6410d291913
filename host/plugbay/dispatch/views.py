"""Checking a view that a tool shows, and the answers that people give."""

import functools
from typing import Any

from plugbay.calls import CallError, Ended, Receipt, Status, View
from plugbay.dispatch import emitted, inputs
from plugbay.dispatch.inputs import Arguments
from plugbay.journal.rows import Outcome
from plugbay.pool import frames
from plugbay.validation import SchemaError, Validator
from plugbay_abi import limits

# Those that hold an object. Any other such key is a field that was put outside "properties".
_KEYWORDS = """properties patternProperties additionalProperties unevaluatedProperties propertyNames
    dependencies dependentRequired dependentSchemas $defs definitions if then else not const default
""".split()  # noqa: SIM905
_TITLE = {"type": "string", "minLength": 1, "maxLength": 2000}
_FORM = {"properties": {"schema": {"type": "object"}}, "required": ["schema"]}
_TABLE = {
    "properties": {
        "rows": {"type": "array", "items": {"type": "object"}},
        "actions": {"type": "array", "items": _TITLE, "minItems": 1, "uniqueItems": True},
    },
    "required": ["rows", "actions"],
}
_SCHEMAS: dict[str, Any] = {
    "view": {
        "type": "object",
        "properties": {"kind": {"enum": ["form", "table"]}, "title": _TITLE},
        "required": ["kind", "title"],
        "if": {"properties": {"kind": {"const": "form"}}},
        "then": _FORM,
        "else": _TABLE,
    },
    "approval": {
        "type": "object",
        "properties": {"approved": {"type": "boolean"}, "digest": {"type": "string"}},
        "required": ["approved"],
        "additionalProperties": False,
    },
}


def pending(text: bytes, step: int, is_relayed: bool) -> Outcome:
    """The outcome of a step that ended with this view and its state."""
    if step > limits.VIEWS or len(text) > limits.VIEW_BYTES:
        message = f"a call shows up to {limits.VIEWS} views, each of up to 1 MiB with its state"
        raise Ended("too_large", message)
    match emitted.parse(b"[[[[%b]]]]" % text):  # It is stored that much deeper.
        case [[[[[shown, {"state": state}]]]]]:
            inputs.check("invalid_view", _validator("view"), shown)
        case _:
            raise frames.protocol_error("a malformed view")
    if shown["kind"] == "form":
        view = View("form", shown["title"], _form_schema(shown["schema"]))
    else:
        rows, actions = shown["rows"], shown["actions"]
        view = View("table", shown["title"], _table_schema(len(rows), actions), rows, actions)
    command = "plugbay cloud answer" if is_relayed else "plugbay answer"
    hint = f"Answer step {step} with `answer` in code, or with `{command}`."
    waiting = CallError("needs_answer", view.title, hint)
    outcome = Outcome.of(Status.PENDING, waiting, view=view, step=step)
    outcome.private = {"state": state}
    return outcome


def checked_answer(
    pending: Receipt, answer: Arguments, step: int | None, must_fit: bool = True
) -> dict[str, Any]:
    if step not in (None, pending.step):
        raise _stale(f"this answers step {step}, and the call waits at step {pending.step}")
    try:
        value, frozen = inputs.freeze_arguments(answer, inputs.raw_text(answer))
        inputs.freeze_arguments({"": [[[value]]]}, b"")  # It is stored that much deeper.
    except Ended as refusal:
        raise Ended("invalid_answer", refusal.error.message, refusal.error.hint) from None
    if len(frozen) > limits.VIEW_BYTES:
        raise Ended("too_large", "the answer is over 1 MiB")
    if pending.view is None:
        return _approval(pending, value)
    if step is None and _repeats(pending, value):
        raise _stale(
            f"this repeats the last answer. If it is meant for step {pending.step}, say so"
        )
    if not must_fit:
        return value
    inputs.check("invalid_answer", Validator(pending.view.schema), value)
    if pending.view.kind == "table" and not all(type(row) is int for row in value["rows"]):
        raise Ended("invalid_answer", "/rows: an index has no decimal point")
    return value


def _approval(pending: Receipt, value: dict[str, Any]) -> dict[str, Any]:
    if violation := _validator("approval").violation(value):
        hint = 'Answer {"approved": true} or {"approved": false}.'
        raise Ended("invalid_answer", str(violation), hint)
    if value.get("digest", pending.request.digest) != pending.request.digest:
        message = "this approves another digest than that of the call which waits"
        raise Ended("stale_answer", message, "Look at the call again.")
    return value


def _repeats(pending: Receipt, value: dict[str, Any]) -> bool:
    if pending.answers:
        return inputs.canonical(pending.answers[-1]["answer"]) == inputs.canonical(value)
    return bool(pending.approved) and _validator("approval").violation(value) is None


def _form_schema(schema: dict[str, Any]) -> dict[str, Any]:
    strays = [k for k, v in schema.items() if isinstance(v, dict) and k not in _KEYWORDS]
    if schema.get("type", "object") != "object" or strays:
        hint = 'Write {"properties": {"name": {"type": "string"}}}.'
        raise Ended("invalid_view", "a form's schema describes an object, field by field", hint)
    try:
        Validator(schema)
    except SchemaError as error:
        raise Ended("invalid_view", f"the form's schema is refused: {error}") from None
    return schema


def _table_schema(count: int, actions: list[str]) -> dict[str, Any]:
    index = {"type": "integer", "minimum": 0, "maximum": count - 1}
    rows = {"type": "array", "items": index, "uniqueItems": True, "maxItems": count}
    return {
        "type": "object",
        "properties": {"action": {"enum": actions}, "rows": rows},
        "required": ["action", "rows"],
        "additionalProperties": False,
    }


def _stale(message: str) -> Ended:
    return Ended(
        "stale_answer", message, "Look at the call again, and pass its step (step=, or --step)."
    )


@functools.cache
def _validator(name: str) -> Validator:
    return Validator(_SCHEMAS[name])
