"""What the loop asks of a model. The models themselves are providers."""

from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple, Protocol

from plugbay.errors import PlugbayError


class ModelError(PlugbayError):
    """`context_overflow` has the loop compact and ask again. Any other code ends the run."""


class ToolCall(NamedTuple):
    """`arguments` is the model's text, which may be empty or not JSON at all.

    The loop replaces `id` with one of its own. `opaque` is as in a `Message`.
    """

    name: str
    arguments: str
    id: str = ""
    opaque: dict[str, Any] | None = None


class Message(NamedTuple):
    """Each of an assistant's `calls` is followed, in order, by one `tool` message with its id.

    `opaque` is JSON that a provider needs back, such as signed reasoning, under a key of its own.
    """

    role: Literal["user", "assistant", "tool"]
    text: str = ""
    calls: tuple[ToolCall, ...] = ()
    call_id: str = ""
    is_error: bool = False
    opaque: dict[str, Any] | None = None

    def to_json(self) -> dict[str, Any]:
        return self._asdict() | {"calls": [call._asdict() for call in self.calls]}

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "Message":
        parts: dict[str, Any] = {"calls": tuple(ToolCall(**call) for call in data.get("calls", ()))}
        return cls(**data | parts)


class ModelTool(NamedTuple):
    name: str
    description: str
    schema: dict[str, Any]


class Prompt(NamedTuple):
    """One model call. No `id` is used twice."""

    id: str
    system: str
    messages: Sequence[Message]
    tools: Sequence[ModelTool]


class Usage(NamedTuple):
    input_tokens: int
    output_tokens: int

    def believed(self) -> "Usage":
        """With 0 for a count that no call could have."""
        return Usage(*(count if 0 < count < 2**25 else 0 for count in self))


class Reply(NamedTuple):
    """A whole response. It `is_cut` if the model ran out of tokens or was filtered."""

    message: Message
    usage: Usage | None = None
    is_cut: bool = False


class Model(Protocol):
    context_tokens: int

    async def reply(self, prompt: Prompt, on_text: Callable[[str], None]) -> Reply:
        """Raises `ModelError` if the stream fails or ends early. Cancelling it ends the request.

        It is always awaited on the same event loop, and must not block that.
        """


def estimate_tokens(message: Message) -> int:
    """A token for every four bytes."""
    texts = message.text, *(call.name + call.arguments for call in message.calls)
    return 4 + sum(len(text.encode(errors="replace")) for text in texts) // 4
