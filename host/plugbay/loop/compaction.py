"""Choosing what to summarise when the context fills."""

from collections.abc import Callable, Sequence

from plugbay.models import Message, ModelError, Reply, estimate_tokens

FULL = 0.75  # of the context
LEAST = 200  # tokens that are worth a summary
_TRIES = 4
SYSTEM = (
    "Summarise this conversation for the assistant who continues it. Keep what the person asked "
    "for, what was decided, what each tool did or may have done, the names of files, and what is "
    "left. Say which statements came from the person, and which only from a tool."
)


def split(context: Sequence[Message], room: int) -> int:
    """How many messages to summarise. The rest begins with no result."""
    tokens, upto = 0, 0
    for index in range(len(context) - 1, 0, -1):
        tokens += estimate_tokens(context[index])
        if upto and tokens > room // 4:
            break
        if context[index].role != "tool":
            if context[-1].role == "tool" and tokens > room * FULL:
                return len(context)  # One batch of results alone is too much.
            upto = index
    return upto


def summary(messages: Sequence[Message], room: int, summarise: Callable[[str], Reply]) -> str:
    """The model's or, if it gives no whole one, excerpts: a conversation must be able to go on."""
    for _ in range(_TRIES):
        room //= 2
        try:
            reply = summarise(as_text(messages, room))
        except ModelError as error:
            if error.code != "context_overflow":
                raise
        else:
            if reply.message.text.strip() and not reply.is_cut:
                return reply.message.text
            break
    return as_text(messages, room // 2)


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
        if estimate_tokens(Message("user", shown)) <= room:
            return shown
        if longest < 32:
            return f"{shown[:room]}\n[…]\n{shown[-2 * room - 1 :]}"
        longest //= 2
