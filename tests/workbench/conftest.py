import contextlib
import itertools
import json

import httpx2
import pytest
from websockets.sync.client import connect

from browser import bench, page

__all__ = ["bench", "page"]


@pytest.fixture
def host(bench):
    """So that `install` and `skill` put packages where the page sees them."""
    return bench.host


@pytest.fixture
def http(bench):
    with httpx2.Client(base_url=bench.served.origin, trust_env=False) as client:
        yield client


@pytest.fixture
def socket(bench):
    """Opens a WebSocket as the page does."""
    with contextlib.ExitStack() as stack:

        def socket(path="/api", token=None, **options):
            address = bench.served.origin.replace("http", "ws") + path
            protocols = ["plugbay", token or bench.served.token]
            opened = connect(address, subprotocols=protocols, proxy=None, max_size=None, **options)
            return stack.enter_context(opened)

        yield socket


@pytest.fixture
def ask(socket):
    """A request's result, or its error's data."""
    api, numbers = socket(), itertools.count()

    def ask(method, /, **params):
        number = next(numbers)
        api.send(json.dumps({"jsonrpc": "2.0", "id": number, "method": method, "params": params}))
        while (reply := json.loads(api.recv(20))).get("id") != number:
            pass
        return reply["result"] if "result" in reply else reply["error"]["data"]

    return ask
