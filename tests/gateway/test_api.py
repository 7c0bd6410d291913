"""Admission, refusals and what the server keeps to itself."""

import json

import jsonschema
import pytest

from gateway_process import serving
from support import eventually


def test_admission_and_replies_are_as_described(caller):
    described = caller.get("/openapi.json", headers={"Authorization": ""}).json()
    schemas = described["components"]["schemas"]
    admission = caller.get("/v1/admission").json()
    assert admission == {
        "version": 1,
        "account": caller.name,
        "organisation": "acme",
        "roles": [],
        "balance": 1000,
        "models": [{"name": "puppet:a", "context_tokens": 4321}],
    }
    jsonschema.validate(admission, schemas["Admission"])
    jsonschema.validate(caller.call(), schemas["Reply"])
    jsonschema.validate(caller.call("crash"), schemas["Error"])
    assert caller.get("/v2/admission").json()["error"]["code"] == "not_found"


@pytest.mark.parametrize("header", ["", "Bearer", "Bearer pb_wrong", "Basic {token}", "{token}"])
def test_nothing_is_answered_without_the_token(caller, marks, header):
    headers = {"Authorization": header.format(token=caller.token)}
    body = caller.body()
    for response in (
        caller.get("/v1/admission", headers=headers),
        caller.post(json=body, headers=headers),
    ):
        assert (response.status_code, response.json()["error"]["code"]) == (401, "unauthorized")
    assert not (marks / body["id"]).exists()


@pytest.mark.parametrize(
    ("parts", "code", "said"),
    [
        ({"model": "puppet:b"}, "unknown_model", "puppet:b"),
        ({"messages": []}, "invalid_request", "/messages"),
        ({"messages": [{"role": "system"}]}, "invalid_request", "/messages/0/role"),
        ({"tools": [{"name": "t"}]}, "invalid_request", "/tools/0"),
        ({"base_url": "elsewhere"}, "invalid_request", "base_url"),
        ({"id": "two words"}, "invalid_request", "/id"),
    ],
)
def test_a_refused_call_leaves_its_id_unused(caller, parts, code, said):
    error = caller.call(**{"id": "refused"} | parts)["error"]
    assert error["code"] == code
    assert said in error["message"]
    assert caller.outcome(id="refused") == "reply"


@pytest.mark.parametrize(
    "body", [b"", b"[]", b"\xff", b'{"id":"a","id":"b"}', b"[" * 100_000], ids=len
)
def test_only_strict_json_is_read(caller, body):
    response = caller.post(content=body)
    assert (response.status_code, response.json()["error"]["code"]) == (400, "invalid_request")


def test_no_key_token_or_conversation_is_sent_stored_or_logged(caller, gateway):
    orders = "hello", "crash", "model_refused", "context_overflow"
    said = [caller.call(order, system="the secret plan") for order in orders]
    codes = [each["error"]["code"] for each in said[1:]]
    assert codes == ["model_failed", "model_failed", "context_overflow"]
    kept = b"".join(path.read_bytes() for path in gateway.home.iterdir())
    assert caller.name.encode() in kept
    for secret in "sk-of-the-server", "the secret plan", caller.token:
        assert secret not in json.dumps(said)
        assert secret.encode() not in kept


@pytest.fixture(scope="module")
def strict(tmp_path_factory, puppet_env):
    options = ["--request-mb=1", "--streams=2", "--cancels-per-hour=1"]
    with serving(tmp_path_factory.mktemp("strict"), ["puppet:a"], puppet_env, options) as gateway:
        yield gateway


def test_size_is_limited_with_or_without_a_declared_length(strict, new_caller):
    caller = new_caller(strict)
    body = json.dumps(caller.body("x" * 2**20)).encode()
    for content in body, iter([body]):
        assert caller.post(content=content).json()["error"]["code"] == "request_too_large"
    assert caller.outcome("x" * 10**6) == "reply"


def test_streams_are_limited_for_each_account(strict, new_caller, marks):
    caller = new_caller(strict)
    with caller.waiting("one") as lines, caller.waiting("two"):
        assert caller.outcome() == "too_many_streams"
        assert new_caller(strict).outcome() == "reply"
        (marks / "one.go").touch()
        assert "event: reply" in list(lines)
        assert caller.outcome() == "reply"


def test_cancelled_calls_are_no_endless_free_ride(strict, new_caller, marks):
    caller = new_caller(strict)
    assert caller.outcome("crash") == "model_failed"
    with caller.waiting("free"):
        pass
    eventually((marks / "free.cancelled").exists)
    assert caller.outcome() == "rate_limited"
    assert new_caller(strict).outcome() == "reply"


def test_requests_are_limited_for_each_account(tmp_path, puppet_env, new_caller):
    with serving(tmp_path / "s", ["puppet:a"], puppet_env, ["--requests-per-minute=1"]) as gateway:
        caller = new_caller(gateway)
        assert caller.outcome() == "reply"
        refused = caller.post(json=caller.body())
        assert (refused.status_code, refused.json()["error"]["code"]) == (429, "rate_limited")
        assert 0 < int(refused.headers["Retry-After"]) <= 60
        assert new_caller(gateway).outcome() == "reply"
