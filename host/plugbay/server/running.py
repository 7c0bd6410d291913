"""Starting the server: its models, its socket and uvicorn."""

import logging
import socket
from collections.abc import Iterable

import uvicorn
from starlette.types import ASGIApp

from plugbay.errors import PlugbayError
from plugbay.hooks import load_providers
from plugbay.models import Model, ModelError


def open_models(names: Iterable[str]) -> dict[str, Model]:
    hooks = load_providers((), discover=True).hook
    models = {}
    for name in dict.fromkeys(names):
        if (model := hooks.plugbay_model(name=name, host=None, account="")) is None:
            hint = "Name it as openai:NAME or anthropic:NAME."
            raise ModelError("unknown_model", f"no provider has the model {name!r}", hint)
        models[name] = model
    return models


def listen(bind: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in bind else socket.AF_INET
    try:
        listener = socket.create_server((bind, port), family=family, backlog=2048)
    except OSError as error:
        message = f"cannot listen on {bind}:{port}: {error}"
        raise PlugbayError("invalid_option", message, "Try another --port.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def run(app: ASGIApp, listener: socket.socket) -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logging.disable(logging.INFO)  # Asked to by their variables, the SDKs log whole requests.
    config = uvicorn.Config(
        app, log_config=None, access_log=False, ws="none", timeout_graceful_shutdown=5
    )
    uvicorn.Server(config).run([listener])
