"""A receipt in words that a model can act on."""

import orjson

from plugbay.calls import Receipt, Status

SHOWN = 16_000
_TAIL = 2_000


def is_error(receipt: Receipt) -> bool:
    return receipt.status is not Status.COMPLETED or bool(receipt.exit_code)


def whole(receipt: Receipt) -> str:
    """What matters most comes first, since the rest may be cut."""
    parts = [_problem(receipt)] if receipt.error else []
    if receipt.exit_code:
        parts.append(f"exit code {receipt.exit_code}")
    if receipt.documents:
        listed = (f"{each.name} ({each.size:,} bytes)" for each in receipt.documents)
        parts.append(f"documents: {', '.join(listed)}")
    if receipt.request.script:
        streams = (("", receipt.stdout), ("stderr:\n", receipt.stderr))
        parts += [label + data.decode(errors="replace") for label, data in streams if data]
    elif receipt.status is Status.COMPLETED:
        value = receipt.value
        parts.append(value if isinstance(value, str) else orjson.dumps(value).decode())
    if records := receipt.records:
        parts.append(f"{len(records):,} records: {orjson.dumps(records).decode()}")
    text = "\n".join(parts)
    return text if text.strip() else "It completed, with no output."


def cut(text: str, call_id: str) -> str:
    if len(text) <= SHOWN:
        return text
    head = SHOWN - _TAIL
    more = orjson.dumps({"result": call_id, "start": head}).decode()
    note = f"[{len(text) - SHOWN:,} characters are left out. plugbay__read has them: {more}]"
    return f"{text[:head]}\n{note}\n{text[-_TAIL:]}"


def page(text: str, start: int) -> str:
    end = start + SHOWN
    more = f'\n[{len(text) - end:,} more characters, from "start": {end}]' * (len(text) > end)
    return text[start:end] + more or "There is nothing there."


def _problem(receipt: Receipt) -> str:
    if receipt.status is Status.UNKNOWN:
        return f"{receipt.error}\nIt may have taken effect. Tell the person, and do not repeat it."
    if receipt.status is Status.PARTIAL:
        return f"{receipt.error}\nDone: {receipt.done}. Not done: {receipt.undone}."
    return str(receipt.error)
