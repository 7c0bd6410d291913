"""Checking what a person gives a conversation, on either track."""

import os
from collections import Counter
from collections.abc import Sequence

from plugbay.calls import Document
from plugbay.errors import PlugbayError
from plugbay.journal.transcripts import Entry
from plugbay.models import Message, Model, estimate_tokens
from plugbay_abi.limits import MIB
from plugbay_abi.values import encodable

_LONGEST = 4 * MIB
_ATTACH_IT = "Attach it as a file."


def checked(text: str) -> str:
    if not isinstance(text, str) or not text.strip():
        raise PlugbayError("invalid_option", "a message needs some text")
    if len(text) > _LONGEST:
        raise PlugbayError("too_large", "a message is at most 4 Mi characters", _ATTACH_IT)
    return encodable(text)


def fitting(text: str, model: Model) -> str:
    if estimate_tokens(Message("user", text)) > model.context_tokens:
        message = f"the message is longer than the model's {model.context_tokens:,} tokens"
        raise PlugbayError("too_large", message, _ATTACH_IT)
    return text


def entry(text: str, attached: Sequence[Document], call_id: str) -> Entry:
    """`call_id` is the call whose request keeps the attached documents."""
    names = Counter(each.name for each in attached)
    if twice := [name for name, count in names.items() if count > 1]:
        raise PlugbayError("invalid_document", f"two files are named {twice[0]}", "Rename one.")
    text += "".join(f"\n[attached: {each.name}, {each.size:,} bytes]" for each in attached)
    places = [(name, call_id, "in") for name in names]
    return {"message": Message("user", text).to_json(), "documents": places}


def check_files(files: object) -> None:
    if isinstance(files, str | os.PathLike | Document):
        raise PlugbayError("invalid_document", "files must be a list", "Write files=[path].")


def check_options(only: object, max_turns: int) -> None:
    if max_turns < 1:
        raise PlugbayError("invalid_option", "max_turns must be above 0")
    if isinstance(only, str):
        raise PlugbayError("invalid_option", "`only` must be a list", f"Write only=[{only!r}].")
