"""Admission, and single model calls for conversations on the local track."""

import contextlib
from collections.abc import AsyncIterator

from plugbay.models import Message, ModelTool, Prompt
from plugbay.relay.documents import Json
from plugbay.server import credits, schemas
from plugbay.server.endpoints import Visit, endpoint
from plugbay.server.model_call import ModelCall
from plugbay.server.refusals import RequestError
from plugbay.server.responses import EVENTS, Stream


@endpoint("GET /v1/admission", "Admission", is_gateway=True)
def admission(visit: Visit) -> Json:
    """Who the token belongs to, and what it may use."""
    name, organisation, balance, roles = visit.account
    served = visit.services.models.items()
    models = [{"name": name, "context_tokens": model.context_tokens} for name, model in served]
    who = {"account": name, "organisation": organisation, "roles": roles}
    return {"version": schemas.VERSION, **who, "balance": balance, "models": models}


@endpoint("POST /v1/model-calls", EVENTS, takes="ModelCall", is_gateway=True)
async def model_call(visit: Visit) -> Stream:
    """Make one model call, which is charged once by its id.

    Any number of `text` (Text), then one `reply` (Reply) or one `error` (Error). A stream that
    ends without either has failed. Closing it cancels the call.
    """
    cancels = visit.services.allowances[visit.owner].cancels
    cancels.check()
    call = await visit.offload(_admit, visit)

    async def events() -> AsyncIterator[bytes]:
        try:
            async with contextlib.aclosing(call.events()) as stream:
                async for event in stream:
                    yield event
        finally:
            if not call.is_settled:
                cancels.take()

    return Stream(EVENTS, events())


def _admit(visit: Visit) -> ModelCall:
    """The id is claimed last, so that a refused call leaves it unused."""
    asked = visit.body
    name, model = visit.services.model(asked["model"])
    messages = [Message.from_json(message) for message in asked["messages"]]
    tools = [ModelTool(**tool) for tool in asked.get("tools", ())]
    prompt = Prompt(asked["id"], asked.get("system", ""), messages, tools)
    credits.check(visit.account)
    if not credits.claim(visit.store, visit.owner, prompt.id):
        message = f"the model-call id {prompt.id} has been used"
        raise RequestError("call_used", message, "Give each call a new id.")
    return ModelCall(visit.store, visit.owner, name, model, prompt)
