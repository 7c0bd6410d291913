"""The rules for a history that both APIs share."""

import hashlib
import re
from collections.abc import Sequence

from plugbay import Message

_ID = re.compile("[A-Za-z0-9_-]{1,40}")
_NOT_IN_A_NAME = re.compile("[^A-Za-z0-9_-]")


def turns(messages: Sequence[Message]) -> list[Message]:
    """Nothing blank, the user's word first, and never the assistant's last."""
    kept = []
    for message in messages:
        if message.text and not message.text.isspace():
            kept.append(message)
        elif message.role == "tool":
            kept.append(message._replace(text="(no output)"))
        elif message.calls:
            kept.append(message._replace(text=""))
    filler = Message("user", "(no message)")
    if not kept or kept[0].role != "user":
        kept.insert(0, filler)
    if kept[-1].role == "assistant":
        kept.append(filler)
    return kept


def call_id(given: str) -> str:
    if _ID.fullmatch(given):
        return given
    return "call_" + hashlib.sha256(given.encode(errors="surrogatepass")).hexdigest()[:32]


def call_name(given: str) -> str:
    """A model can call a name that its own API would refuse to be told of."""
    return _NOT_IN_A_NAME.sub("_", given[:64]) or "unnamed"
