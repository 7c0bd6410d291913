"""Starting a server: its models, and uvicorn."""

import contextlib
import logging
import os
import socket
import threading
import time
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import uvicorn

from plugbay import listening
from plugbay.hooks import load_providers
from plugbay.models import Model, ModelError
from plugbay.server import accounts, app, credits
from plugbay.server.limits import Limits
from plugbay.server.services import Services
from plugbay.server.store import Store


class Running(NamedTuple):
    url: str
    store: Store

    def token(self, name: str, balance: int = 0) -> str:
        """Of a new account, in an organisation of its own."""
        accounts.add(self.store, name)
        if balance:
            credits.give(self.store, name, balance)
        return accounts.new_token(self.store, name)[1]


class _Uvicorn(uvicorn.Server):
    def __init__(self, services: Services) -> None:
        services.store.engine.claim()
        self._hub = services.store.hub
        options = {"log_config": None, "access_log": False, "ws": "none", "proxy_headers": False}
        waits = {"timeout_graceful_shutdown": 5, "timeout_keep_alive": 75}
        super().__init__(uvicorn.Config(app.application(services), **options, **waits))  # type: ignore[arg-type]

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._hub.close()  # Streams that would never end by themselves.
        await super().shutdown(sockets)


def open_models(names: Iterable[str]) -> dict[str, Model]:
    hooks = load_providers((), discover=True).hook
    models = {}
    for name in dict.fromkeys(names):
        if (model := hooks.plugbay_model(name=name, host=None, account="")) is None:
            hint = "Name it as openai:NAME or anthropic:NAME."
            raise ModelError("unknown_model", f"no provider has the model {name!r}", hint)
        models[name] = model
    return models


def prepare(services: Services) -> uvicorn.Server:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logging.disable(logging.INFO)  # Asked to by their variables, the SDKs log whole requests.
    return _Uvicorn(services)


@contextlib.contextmanager
def serving(
    folder: str | os.PathLike[str],
    models: Mapping[str, Model] | None = None,
    *,
    database: str | None = None,
    limits: Limits | None = None,
    port: int = 0,
) -> Iterator[Running]:
    """A server on loopback, in a thread, with its data and its key under `folder`: for trials."""
    store = Store(
        Path(folder, "server"), database, key_file=Path(folder, "server-key"), create=True
    )
    with contextlib.closing(store), listening.listen("127.0.0.1", port) as listener:
        server = _Uvicorn(Services(store, models or {}, limits or Limits()))
        (thread := threading.Thread(target=server.run, args=([listener],), daemon=True)).start()
        try:
            while not server.started and thread.is_alive():
                time.sleep(0.002)
            yield Running(listening.url(listener), store)
        finally:
            server.should_exit = True
            thread.join()
