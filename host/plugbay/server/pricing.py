"""What a completed model call costs: a credit for each token, in or out."""

import orjson

from plugbay.models import Message, Prompt, Reply, Usage, estimate_tokens
from plugbay.server.store import Charge


def price(prompt: Prompt, reply: Reply) -> Charge:
    """No real call has no tokens, so a count of zero is a missing one."""
    counted = (reply.usage or Usage(0, 0)).believed()
    usage = Usage(
        counted.input_tokens if counted.input_tokens > 0 else _estimate_input(prompt),
        counted.output_tokens if counted.output_tokens > 0 else estimate_tokens(reply.message),
    )
    return Charge(usage, usage != counted, sum(usage))


def _estimate_input(prompt: Prompt) -> int:
    tools = (
        tool.name + tool.description + orjson.dumps(tool.schema).decode() for tool in prompt.tools
    )
    preamble = Message("user", prompt.system + "".join(tools))
    return sum(map(estimate_tokens, (preamble, *prompt.messages)))
