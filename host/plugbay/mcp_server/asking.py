"""Getting a pending call answered by the client's person.

Under the handshake protocol the server sends a request while the call waits. Under the modern one
it returns the question, and the client repeats the call with the answer.
"""

import asyncio
import os
from typing import Any, NamedTuple

import anyio
import mcp_types as types
from mcp import MCPError
from mcp.server.context import ServerRequestContext

from plugbay import PlugbayError, Receipt, Status
from plugbay.mcp_server import elicitation
from plugbay.mcp_server.catalog import Offer
from plugbay.mcp_server.progress import Reporter
from plugbay.mcp_server.served import Served

_Context = ServerRequestContext[Any, Any]

_QUESTION = "question"
_MOST_ASKED, _MOST_TRIES = 10_000, 3


class Standing(NamedTuple):
    """A call as it stands. `refusals` says what was wrong with each answer to its question."""

    receipt: Receipt
    offer: Offer | None = None
    refusals: tuple[str, ...] = ()

    @property
    def is_worth_asking(self) -> bool:
        return self.receipt.status is Status.PENDING and len(self.refusals) < _MOST_TRIES

    def question(self, context: _Context) -> types.ElicitRequestFormParams:
        return elicitation.question(self.receipt, context.protocol_version, *self.refusals[-1:])


class Asker:
    def __init__(self, served: Served) -> None:
        self._served = served
        # By a token, so that a client answers only what it was asked.
        self._asked: dict[str, tuple[str, int, Offer | None, tuple[str, ...]]] = {}

    def in_the_result(self, context: _Context, call: Standing) -> types.InputRequiredResult:
        if len(self._asked) >= _MOST_ASKED:
            del self._asked[next(iter(self._asked))]
        token = os.urandom(16).hex()
        self._asked[token] = call.receipt.id, call.receipt.step, call.offer, call.refusals
        request = types.ElicitRequest(method="elicitation/create", params=call.question(context))
        return types.InputRequiredResult(input_requests={_QUESTION: request}, request_state=token)

    async def resume(self, params: types.CallToolRequestParams, reporter: Reporter) -> Standing:
        if params.request_state not in self._asked:
            hint = "If the call still waits, `plugbay pending` lists it."
            raise PlugbayError("stale_answer", "that question was not asked by this server", hint)
        call_id, step, offer, refusals = self._asked[params.request_state]
        receipt = await self._served.receipt(call_id)
        reply = (params.input_responses or {}).get(_QUESTION)
        still_waits = receipt.status is Status.PENDING and receipt.step == step
        if still_waits and isinstance(reply, types.ElicitResult):
            return await self._answer(Standing(receipt, offer, refusals), reply, reporter)
        return Standing(receipt, offer)

    async def meanwhile(self, context: _Context, call: Standing, reporter: Reporter) -> Standing:
        try:
            while call.is_worth_asking:
                asked = call.question(context)
                form = asked.message, asked.requested_schema, context.request_id
                call = await self._answer(call, await context.session.elicit_form(*form), reporter)
        except MCPError:
            pass  # It stays pending, and the result says how a person can answer it.
        except asyncio.CancelledError:
            with anyio.CancelScope(shield=True):
                await self._served.host.cancel(call.receipt.id, **self._served.scope)
            raise
        return call

    async def _answer(
        self, call: Standing, reply: types.ElicitResult, reporter: Reporter
    ) -> Standing:
        host, scope, pending = self._served.host, self._served.scope, call.receipt
        problem = None
        if (answer := elicitation.answer(pending, reply)) is None:
            await host.cancel(pending.id, **scope)
        else:
            options = {"step": pending.step, "on_progress": reporter.on_progress, **scope}
            problem = (await host.answer(pending.id, answer, **options)).error
        receipt = await self._served.receipt(pending.id)  # A refused answer leaves it pending.
        if receipt.status is Status.PENDING and receipt.step == pending.step:
            return Standing(receipt, call.offer, (*call.refusals, str(problem)))
        return Standing(receipt, call.offer)


def can_ask(context: _Context) -> bool:
    capabilities = context.session.client_capabilities
    offered = capabilities.elicitation if capabilities else None
    return offered is not None and (offered.form is not None or offered.url is None)
