import contextlib
import json
import shutil
import uuid
from pathlib import Path

import httpx2
import pytest

from gateway_process import serving


class Caller:
    """A new account, speaking the HTTP API itself."""

    def __init__(self, gateway, credits=1000):
        self.gateway = gateway
        self.name = f"user-{uuid.uuid4().hex}"
        self.token = gateway.account(self.name, credits)
        headers = {"Authorization": f"Bearer {self.token}"}
        self.http = httpx2.Client(headers=headers, trust_env=False, timeout=30)

    def body(self, text="hello", **parts):
        messages = [{"role": "user", "text": text}]
        return {"id": uuid.uuid4().hex, "model": "puppet:a", "messages": messages} | parts

    def get(self, path, **options):
        return self.http.get(self.gateway.url + path, **options)

    def post(self, **options):
        return self.http.post(f"{self.gateway.url}/v1/model-calls", **options)

    def call(self, text="hello", **parts):
        """The last event's data, or the refusal."""
        return json.loads(self.post(json=self.body(text, **parts)).text.rpartition("data: ")[2])

    def outcome(self, text="hello", **parts):
        return self.call(text, **parts).get("error", {}).get("code", "reply")

    @contextlib.contextmanager
    def waiting(self, call_id):
        """A call that has begun to stream. Leaving the block disconnects."""
        url, body = f"{self.gateway.url}/v1/model-calls", self.body("wait", id=call_id)
        with self.http.stream("POST", url, json=body) as response:
            lines = response.iter_lines()
            assert next(lines) == "event: text"
            yield lines

    @property
    def balance(self):
        return self.gateway.balance(self.name)

    @property
    def charges(self):
        return self.gateway.charges(self.name)


@pytest.fixture(scope="session")
def marks(tmp_path_factory):
    """Where the puppet notes each call by its id."""
    return tmp_path_factory.mktemp("marks")


@pytest.fixture(scope="session")
def puppet_env(tmp_path_factory, marks):
    folder = tmp_path_factory.mktemp("provider")
    shutil.copy(Path(__file__).with_name("puppet.py"), folder)
    (info := folder / "puppet-1.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: puppet\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[plugbay]\npuppet = puppet\n")
    return {"PYTHONPATH": str(folder), "PUPPET_MARKS": str(marks), "PUPPET_KEY": "sk-of-the-server"}


@pytest.fixture(scope="module")
def gateway(tmp_path_factory, puppet_env):
    with serving(tmp_path_factory.mktemp("server"), ["puppet:a"], puppet_env) as gateway:
        yield gateway
        assert "Traceback" not in gateway.log.read_text()


@pytest.fixture
def new_caller():
    with contextlib.ExitStack() as stack:

        def new_caller(*arguments, **options):
            caller = Caller(*arguments, **options)
            stack.enter_context(caller.http)
            return caller

        yield new_caller


@pytest.fixture
def caller(gateway, new_caller):
    return new_caller(gateway)
