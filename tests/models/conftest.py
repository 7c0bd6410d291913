import asyncio
import contextlib
import os

import pytest

from model_endpoint import Endpoint
from plugbay import Message, Prompt
from plugbay_plugins.builtin import plugbay_model


@pytest.fixture(autouse=True)
def no_real_settings(monkeypatch):
    for name in list(os.environ):
        if name.startswith(("OPENAI_", "ANTHROPIC_")) or name.endswith("_TOKENS"):
            monkeypatch.delenv(name)


@pytest.fixture(params=["openai", "anthropic"])
def kind(request):
    return request.param


class Connection:
    """A model and its endpoint."""

    def __init__(self, endpoint, model):
        self.endpoint, self.model, self.texts = endpoint, model, []

    def start(self, *messages, system="", tools=(), on_text=None):
        prompt = Prompt("p", system, messages or [Message("user", "Hi")], tools)
        return self.model.reply(prompt, on_text or self.texts.append)

    def ask(self, *messages, **parts):
        return asyncio.run(self.start(*messages, **parts))

    @property
    def sent(self):
        return self.endpoint.requests[-1]


@pytest.fixture
def connect(monkeypatch):
    with contextlib.ExitStack() as stack:

        def connect(kind, script, name="m", env=None, **options):
            endpoint = stack.enter_context(Endpoint(script, **options))
            for variable, value in (endpoint.env | (env or {})).items():
                monkeypatch.setenv(variable, value)
            return Connection(endpoint, plugbay_model(f"{kind}:{name}", None, ""))

        yield connect
