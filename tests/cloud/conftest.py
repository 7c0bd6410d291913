import contextlib
import json
import os
import urllib.parse

import httpx2
import pytest

import plugbay
from playbook import Playbook
from plugbay.server import accounts, allowed, audit, credits
from plugbay.server.running import serving
from support import eventually
from wire import Wire

WORK = """
def add(a: int, b: int) -> int:
    return a + b

def echo(call: Call, **given):
    return [given, call.records]

def count(call: Call) -> int:
    with open(os.environ["PLUGIN_DATA"] + "/runs", "a") as file:
        file.write("x")
        return file.tell()

def send(call: Call, to: str = "") -> int:
    return count(call)

def wait(call: Call):
    count(call)
    call.progress(1, 2, "half way")
    while not os.path.exists(os.environ["PLUGIN_DATA"] + "/go"):
        time.sleep(0.005)
    return "went"

def ask(call: Call):
    if call.answer is None:
        raise Form("How many?", {"properties": {"n": {"type": "integer"}}})
    return call.answer["n"]

def copy(call: Call):
    for document in call.documents:
        call.emit_document("copy of " + document.name, open(document.path, "rb").read())
"""


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def database(request):
    return (
        request.getfixturevalue("postgres").new_database() if request.param == "postgres" else None
    )


@pytest.fixture(scope="module")
def model():
    return Playbook()


@pytest.fixture(scope="module")
def server(tmp_path_factory, database, model):
    with serving(
        tmp_path_factory.mktemp("cloud"), {"playbook": model}, database=database
    ) as running:
        yield running


@pytest.fixture
def wire(server):
    with Wire(urllib.parse.urlsplit(server.url).port) as wire:
        yield wire


class Person:
    """An account, which speaks the HTTP API itself."""

    def __init__(self, server, organisation, roles, balance):
        self.server, self.name = server, f"user-{os.urandom(6).hex()}"
        self.organisation = accounts.add(server.store, self.name, organisation, roles).organisation
        credits.give(server.store, self.name, balance)
        self.token_id, self.token = accounts.new_token(server.store, self.name)
        headers = {"Authorization": f"Bearer {self.token}"}
        options = {"trust_env": False, "timeout": 30, "verify": False}
        self.http = httpx2.Client(base_url=f"{server.url}/v1/", headers=headers, **options)

    def get(self, path, **query):
        return self.http.get(path, params=query or None).json()

    def post(self, path, **body):
        return self.http.post(path, json=body).json()

    def events(self, run, **headers):
        with self.http.stream("GET", f"runs/{run}/events", headers=headers) as response:
            number = None
            for line in response.iter_lines():
                if line.startswith("id: "):
                    number = int(line[4:])
                elif line.startswith("data: "):
                    yield json.loads(line[6:]) | {"id": number}
                    number = None

    def run_when(self, run, status):
        return eventually(lambda: (found := self.get(f"runs/{run}"))["status"] == status and found)

    def allow(self, *items, remove=()):
        allowed.change(self.server.store, self.organisation, items, remove)

    def sign_in(self, host, url=None, account="default"):
        plugbay.SignIn(url or self.server.url, self.token).keep(host, account)

    def audit(self):
        lines = b"".join(audit.pages(self.server.store, self.organisation)).splitlines()
        return [*map(json.loads, lines)]

    @property
    def balance(self):
        return accounts.find(self.server.store, self.name).balance


@pytest.fixture
def person(server):
    with contextlib.ExitStack() as stack:

        def person(organisation=None, *roles, balance=1000, server=server):
            stack.enter_context((made := Person(server, organisation, roles, balance)).http)
            return made

        yield person


@pytest.fixture
def work(install):
    tools = {"send": {"risk": "high"}, "echo": {"input": {"type": "object"}}}
    tools["guarded_wait"] = {"entry": "main:wait", "risk": "high"}
    return install("from plugbay_abi import Form\n" + WORK, name="work", tools=tools)


@pytest.fixture
def me(person, host, work):
    (me := person()).sign_in(host)
    return me


@pytest.fixture
def device(me, host):
    with plugbay.Device(host) as device:
        yield device
        release(host)


@pytest.fixture
def cloud(host, device):
    with plugbay.Cloud(host) as cloud:
        yield cloud


def release(host):
    for folder in (host.home / "data").glob("*/*"):
        (folder / "go").touch()


@pytest.fixture
def runs(host):
    """How often a tool has really run."""
    return lambda: sum(file.stat().st_size for file in (host.home / "data").glob("*/*/runs"))


@pytest.fixture
def go(host):
    return lambda: release(host)
