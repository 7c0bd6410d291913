"""The whole way: the `gateway:` model, the server, each real SDK, and a local endpoint."""

import asyncio
import json
import random
import re
import threading
import uuid

import pytest

from gateway_process import serving
from model_endpoint import Endpoint, Say
from plugbay import Message, ModelError, ModelTool, Prompt, SignIn
from plugbay_plugins.builtin import plugbay_model

MODELS = "openai:m", "anthropic:m"
SCRIPT = {}
each_model = pytest.mark.parametrize("name", MODELS)


def prompt(say):
    """The endpoint finds its reply by the prompt's id."""
    call_id = f"order-{uuid.uuid4().hex}"
    SCRIPT[call_id] = say
    tools = [ModelTool("add", "Adds.", {"type": "object"})]
    return Prompt(call_id, "the secret plan", [Message("user", call_id)], tools)


def ask(model, say):
    return asyncio.run(model.reply(prompt(say), lambda text: None))


@pytest.fixture(scope="module")
def endpoint():
    with Endpoint(lambda body: SCRIPT[re.search(r"order-\w+", json.dumps(body))[0]]) as endpoint:
        yield endpoint
    assert endpoint.rejected == []


@pytest.fixture(scope="module")
def gateway(tmp_path_factory, endpoint):
    env = endpoint.env | {"OPENAI_LOG": "debug", "ANTHROPIC_LOG": "debug"}
    with serving(tmp_path_factory.mktemp("server"), MODELS, env) as gateway:
        yield gateway
    assert not re.search(f"Traceback|secret plan|{endpoint.key}", gateway.log.read_text())


@pytest.fixture
def models(gateway, caller, host):
    SignIn(gateway.url, caller.token).keep(host)
    return {name: plugbay_model(f"gateway:{name}", host, "default") for name in MODELS}


@each_model
def test_a_call_is_relayed_and_charged(models, caller, name):
    raw = '{"a":  "7", "a": 1.0'
    reply = ask(models[name], Say("one two", [("add", raw)], usage=(11, 4)))
    assert (reply.message.text, reply.message.calls[0][:2]) == ("one two", ("add", raw))
    [charge] = caller.charges
    assert (charge.model, charge.amount, charge.estimated) == (name, -15, False)


@each_model
def test_missing_usage_is_estimated(models, caller, name):
    reply = ask(models[name], Say("x" * 400, usage=None))
    [charge] = caller.charges
    assert reply.usage == (charge.input_tokens, charge.output_tokens) == (27, 104)
    assert (charge.estimated, caller.balance) == (True, 1000 - 131)


@each_model
def test_upstream_failures_are_free_and_say_nothing_of_the_key(models, caller, endpoint, name):
    failures = [
        (Say("a b c d e", drop=True), "model_failed"),
        (Say(f"Wrong key: {endpoint.key}", status=401), "model_failed"),
        (Say(f"Not this: the secret plan {endpoint.key}", status=400), "model_failed"),
        (Say("prompt is too long: maximum context length", status=400), "context_overflow"),
    ]
    for say, code in failures:
        with pytest.raises(ModelError) as raised:
            ask(models[name], say)
        assert raised.value.code == code
        assert endpoint.key not in str(raised.value)
    assert caller.charges == []


def test_under_100_streams_with_disconnects_the_ledger_equals_the_completed_calls(
    models, caller, endpoint
):
    """All 100 are open at once. Then some leave, some fail upstream and the rest complete."""
    rng = random.Random(6)
    go, never = threading.Event(), threading.Event()
    fates = rng.choices(["complete", "leave", "fail"], [5, 4, 1], k=100)
    words = "a b c d e"
    says = [
        Say(
            words,
            usage=(rng.randint(1, 999), rng.randint(1, 999)),
            hold=never if fate == "leave" else go,
            drop=fate == "fail",
        )
        for fate in fates
    ]
    prompts = list(map(prompt, says))

    async def play():
        begun = [asyncio.Event() for _ in prompts]
        tasks = [
            asyncio.create_task(models[rng.choice(MODELS)].reply(each, lambda _, e=event: e.set()))
            for each, event in zip(prompts, begun, strict=True)
        ]
        async with asyncio.timeout(60):
            await asyncio.gather(*(event.wait() for event in begun))
        go.set()
        for task, fate in rng.sample(list(zip(tasks, fates, strict=True)), 100):
            await asyncio.sleep(rng.random() / 500)
            if fate == "leave":
                task.cancel()
        return await asyncio.gather(*tasks, return_exceptions=True)

    kinds = {"complete": "Reply", "leave": "CancelledError", "fail": "ModelError"}
    assert [type(end).__name__ for end in asyncio.run(play())] == [kinds[fate] for fate in fates]
    assert all(endpoint.abandoned.acquire(timeout=20) for _ in range(fates.count("leave")))
    owed = {
        each.id: sum(say.usage)
        for each, say, fate in zip(prompts, says, fates, strict=True)
        if fate == "complete"
    }
    assert {charge.id: -charge.amount for charge in caller.charges} == owed
    assert caller.balance == 1000 - sum(owed.values())
