"""Every endpoint, with its owner's token and with everyone else's."""

import contextlib
import json

import httpx2
import jsonschema
import pytest

from playbook import plays
from plugbay.cloud import enrolment
from plugbay.cloud.sign_in import SignIn
from plugbay.server.routes import ENDPOINTS

SECRET = "the-secret-plan"
RECEIPT = {"status": "completed", "admitted": True, "value": "planted"}


@pytest.fixture
def theirs(me, host, device):
    """For each endpoint, requests about what one tenant has, in an order that it can make them."""
    upload = me.http.post("documents", content=SECRET).json()["upload"]
    named = {"documents": [{"name": "a", "upload": upload}]}
    me.post("runs", id="run", conversation="talk", text=plays(("work/send", {"to": SECRET})))
    pending = me.get(f"calls/{me.run_when('run', 'waiting')['pending']}")
    me.post("calls", id="view", tool="work/ask")
    device.close()
    me.post("calls?wait=0", id="due", tool="work/echo", arguments={"a": SECRET})
    me.post("runs", id="done", conversation="ended", text=plays(SECRET))
    me.run_when("done", "completed")
    hello = [{"role": "user", "text": plays("Hi")}]
    decision = {"approved": True, "digest": pending["digest"]}
    return {
        "GET /v1/admission": ("", None),
        "POST /v1/model-calls": ("", {"id": "a", "model": "playbook", "messages": hello}),
        "POST /v1/documents": ("", b"x"),
        "GET /v1/documents/{id}": (upload, None),
        "POST /v1/device/documents": ("", b"x"),
        "GET /v1/device/documents/{id}": (upload, None),
        "POST /v1/calls": (
            "",
            {"tool": "work/count", "device": device.id},
            {"tool": "work/copy"} | named,
        ),
        "GET /v1/calls/{id}": ("view", None),
        "POST /v1/calls/{id}/answer": ("view", {"answer": {"n": 1}}),
        "POST /v1/calls/{id}/cancel": ("view", None),
        "POST /v1/runs": ("", {"text": "[]", "device": device.id}, {"text": "[]"} | named),
        "GET /v1/runs/{id}": ("run", None),
        "GET /v1/runs/{id}/events": ("done", None),
        "POST /v1/runs/{id}/messages": ("run", {"text": "[]"}),
        "GET /v1/approvals": ("", None),
        "GET /v1/approvals/{account}/{id}": (pending["id"], None),
        "POST /v1/approvals/{account}/{id}": (pending["id"], decision),
        "POST /v1/runs/{id}/stop": ("run", None),
        "GET /v1/conversations": ("", None),
        "GET /v1/conversations/{id}": ("talk", None),
        "GET /v1/conversations/{id}/run": ("talk", None),
        "DELETE /v1/conversations/{id}": ("ended", None),
        "GET /v1/allowed": ("", None),
        "PATCH /v1/allowed": ("", {"add": ["planted"]}),
        "GET /v1/audit": ("", None),
        "GET /v1/device/pending": ("", None),
        "GET /v1/device/requests": ("", None),
        "POST /v1/device/progress": ("", {"id": "due", "message": "planted"}),
        "POST /v1/device/claims": ("", {"id": "due", "position": 3, "mark": "planted"}),
        "POST /v1/device/reports": ("", {"id": "due", "position": 3, "receipt": RECEIPT}),
        "PUT /v1/device/catalogue": ("", {"packages": [], "tools": {}, "skills": []}),
        "POST /v1/devices": ("", {"name": "planted"}),
        "GET /v1/devices": ("", None),
        "DELETE /v1/devices/{id}": (device.id, None),
    }


def ask(me, token, route, name, body):
    method, path = route.format(id=name, account=me.name).split()
    content = {"content" if isinstance(body, bytes) else "json": body}
    headers = {"Authorization": f"Bearer {token}"}
    with me.http.stream(
        method, f"{path[4:]}?wait=0", headers=headers, timeout=5, **content
    ) as response:
        if route != "GET /v1/device/requests" or response.status_code != 200:
            return response.status_code, response.read().decode()
        response.request.extensions["timeout"]["read"] = 0.2
        text = ""
        with contextlib.suppress(httpx2.ReadTimeout):
            for part in response.iter_text():
                text += part
        return 200, text


def everything(me):
    tables = (
        "accounts WHERE name",
        *(f"{t} WHERE account" for t in ("runs", "calls", "uploads", "ledger")),
    )
    rows = [
        sorted(map(repr, me.server.store.query(f"SELECT * FROM {t} = ?", me.name))) for t in tables
    ]
    return rows, me.get("allowed"), [each["packages"] for each in me.get("devices")["devices"]]


def test_every_endpoint_serves_its_owner_and_nobody_else(me, host, person, theirs, device):
    routes = {f"{each.method} {each.path}": each for each in ENDPOINTS}
    assert routes.keys() == theirs.keys()
    own = {"device": enrolment.read(host, "default", SignIn.read(host)).token, "account": me.token}
    stranger = person()
    other = {"device": stranger.post("devices", name="other")["token"], "account": stranger.token}
    before = everything(me)
    for route, (name, *bodies) in theirs.items():
        kind, wrong = (
            ("device", "account") if routes[route].who == "device" else ("account", "device")
        )
        for body in bodies:
            for token in "none", own[wrong]:
                assert ask(me, token, route, name, body)[0] == 401, route
            status, text = ask(me, other[kind], route, name, body)
            is_about_theirs = name or route.endswith(
                ("/v1/calls", "/runs", "progress", "claims", "reports")
            )
            assert status in ((404, 409) if is_about_theirs else (200,)), (route, text)
            for mark in SECRET, me.name, *[device.id] * (status == 200):
                assert mark not in text, route
    assert everything(me) == before

    schemas = me.http.get(f"{me.server.url}/openapi.json").json()["components"]["schemas"]
    for route, (name, *bodies) in theirs.items():
        token = own["device" if routes[route].who == "device" else "account"]
        for body in bodies:
            status, text = ask(me, token, route, name, body)
            assert status == 200, (route, text)
            if routes[route].gives in schemas:
                jsonschema.validate(json.loads(text), schemas[routes[route].gives])
            if route == "GET /v1/device/requests":
                assert SECRET in text


def test_a_colleague_gets_nothing_of_an_accounts_own(me, person, theirs):
    colleague = person(me.organisation, "admin", "approver")
    for route, (name, body, *_) in theirs.items():
        if name and "/device/" not in route and "approvals" not in route:
            assert ask(me, colleague.token, route, name, body)[0] in (404, 409), route


def test_a_device_reports_only_its_own_calls(me, theirs):
    token = me.post("devices", name="second")["token"]
    for route in "POST /v1/device/reports", "POST /v1/device/claims", "POST /v1/device/progress":
        assert ask(me, token, route, *theirs[route])[0] == 404
