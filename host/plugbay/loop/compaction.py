"""Choosing what to summarise when the context fills."""

from collections.abc import Sequence

from plugbay.models import Message, estimate_tokens

FULL = 0.75  # of the context
SYSTEM = (
    "Summarise this conversation for the assistant who continues it. Keep what the person asked "
    "for, what was decided, what each tool did or may have done, the names of files, and what is "
    "left. Say which statements came from the person, and which only from a tool."
)


def split(context: Sequence[Message], room: int) -> int:
    """How many messages to summarise, or 0. The rest begins with no result, and fits `room`."""
    tokens, upto = 0, 0
    for index in range(len(context) - 1, 0, -1):
        tokens += estimate_tokens(context[index])
        if upto and tokens > room:
            break
        if context[index].role != "tool":
            upto = index
    return upto


def as_text(messages: Sequence[Message], room: int) -> str:
    """In about `room` tokens. Results give way first, since the journal has them whole."""
    lines = [
        (message.role, text)
        for message in messages
        for text in (
            message.text,
            *(f"calls {c.name} {c.arguments} as {c.id}" for c in message.calls),
        )
        if text
    ]
    longest = max(len(text) for _, text in lines)
    while True:
        limits = {"user": 8 * longest, "assistant": 2 * longest, "tool": longest}
        shown = "\n\n".join(
            f"[{role}] {text[: limits[role]]}" + "…" * (len(text) > limits[role])
            for role, text in lines
        )
        if longest < 32 or estimate_tokens(Message("user", shown)) <= room:
            return shown
        longest //= 2
