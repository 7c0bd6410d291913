"""Rule 1: what is sent is what runs, or the call is refused."""

import asyncio
import datetime
import decimal
import json
import os
import subprocess
import sys
import uuid

import pytest

import plugbay
from plugbay_abi import limits
from support import ending

TOOLS = """
    import decimal
    def typed(n: int = 0, flag: bool = False, text: str = "", items: list[int] | None = None):
        return [repr(n), repr(flag), repr(text), repr(items)]
    def echo(**arguments):
        return arguments
    def rows(call: Call):
        return len(call.records)
    def table(call: Call):
        return call.records
    def wrong() -> int:
        return "5"
    def inexact(kind: str):
        return {"x": [{"nan": float("nan"), "huge": 2**70, "decimal": decimal.Decimal(1)}[kind]]}
    def sized(n: int):
        return "x" * n
"""
TABLE = {
    "type": "object",
    "properties": {"hours": {"type": ["number", "null"]}, "id": {"type": "string"}},
}


@pytest.fixture(autouse=True)
def tools(install):
    defaulted = {"type": "object", "properties": {"a": {"default": 1}}}
    install(TOOLS, tools={"table": {"records": TABLE}, "echo": {"input": defaulted}})


@pytest.fixture(params=["dict", "text", "async", "cli"])
def face(request, host):
    """Calls through one face, and gives the receipt."""

    async def through_the_loop(tool, arguments):
        async with plugbay.AsyncHost() as async_host:
            return await async_host.call(tool, arguments)

    def through_the_cli(tool, arguments):
        command = [sys.executable, "-m", "plugbay", "call", tool, json.dumps(arguments), "--json"]
        printed = json.loads(subprocess.run(command, capture_output=True).stdout)
        return host.journal.show(printed["id"])

    return {
        "dict": host.call,
        "text": lambda tool, arguments: host.call(tool, json.dumps(arguments)),
        "async": lambda tool, arguments: asyncio.run(through_the_loop(tool, arguments)),
        "cli": through_the_cli,
    }[request.param]


def test_no_face_coerces(face):
    for arguments in (
        {"n": "5"},
        {"flag": 1},
        {"items": "[1]"},
        {"n": True},
        {"m": 1},
        {"n": 2**70},
    ):
        receipt = face("pkg/typed", arguments)
        assert ending(receipt) == ("failed", "invalid_arguments")
        assert receipt.error.message.startswith(f"/{next(iter(arguments))}: ")
    assert face("pkg/typed", {"n": 1.0, "text": "[1]"}).value == ["1.0", "False", "'[1]'", "None"]


def test_no_default_is_filled_in_and_key_order_is_kept(host):
    assert list(host.call("pkg/echo", {"z": 1, "b": 2}).value.items()) == [("z", 1), ("b", 2)]


def test_a_refusal_is_recorded_with_its_raw_text_and_uses_no_id(host):
    refused = host.call("pkg/echo", '{"a": 1, "a": 2}', call_id="x")
    assert (
        str(refused.error) == "invalid_arguments: /a: this key appears twice. Send each key once."
    )
    assert host.receipt("x") is None
    assert host.journal.show("x").request.raw == '{"a": 1, "a": 2}'
    assert host.call("pkg/echo", '{ "a" : 1 }', call_id="x").value == {"a": 1}
    assert host.journal.show("x").request.raw == '{ "a" : 1 }'
    assert [entry.status for entry in host.journal.list()] == ["completed", "failed"]


@pytest.mark.parametrize(
    "arguments", ["", "[]", "null", b"\xff", '"\ud800"', 5, {"\ud800": {1}}], ids=ascii
)
def test_arguments_must_be_an_object(host, arguments):
    assert ending(host.call("pkg/echo", arguments)) == ("failed", "invalid_arguments")


def test_results_are_validated_and_exact(host):
    assert host.call("pkg/wrong").error.message == 'expected integer, got string "5"'
    for kind in ("nan", "huge", "decimal"):
        error = host.call("pkg/inexact", {"kind": kind}).error
        assert (error.code, error.message[:6]) == ("invalid_result", "/x/0: ")


@pytest.mark.parametrize("tool", ["rows", "table"])
def test_records_are_exact_in_every_column(host, tool):
    odd = float("nan"), float("inf"), 2**64, uuid.UUID(int=1), datetime.date.min, decimal.Decimal(1)
    for value in odd:
        for record in (
            {"hours": value},
            {"id": value},
            {"other": value},
            {"other": [{"a": value}]},
        ):
            error = host.call(f"pkg/{tool}", records=[{}] * 1234 + [record]).error
            assert (error.code, error.message[:6]) == ("invalid_records", "/1234/"), record
    assert "/1: expected object" in host.call(f"pkg/{tool}", records=[{}, []]).error.message
    assert host.call(f"pkg/{tool}", records="rows.csv").error.code == "invalid_records"


def test_records_are_validated_and_may_be_any_iterable(host):
    records = [{"hours": None, "id": "007"}, {"hours": 7.5, "more": (1, 2)}]
    assert host.call("pkg/table", records=iter(records)).value == [
        records[0],
        {"hours": 7.5, "more": [1, 2]},
    ]
    message = host.call("pkg/table", records=[{}, {"hours": "7.5"}]).error.message
    assert message == '/1/hours: expected null or number, got string "7.5"'


def test_inputs_are_frozen_at_admission(open_host, install, tmp_path):
    install(
        "def show(a, call):\n    return [a, call.records, call.documents[0].read_text()]",
        name="risky",
        tools={"show": {"risk": "high"}},
    )
    arguments, records, file = {"a": [1]}, [{"r": 1}], tmp_path / "file"
    file.write_text("before")

    def meddle(request):
        arguments["a"].append(2)
        request.arguments["a"].append(3)
        records.clear()
        file.write_text("after")
        return request.documents[0].read_bytes() == b"before"

    receipt = open_host(approve=meddle).call(
        "risky/show", arguments, records=records, documents=[file]
    )
    assert receipt.result() == [[1], [{"r": 1}], "before"]


def test_the_promised_sizes_work(host):
    text = "é" * 8_500_000
    assert host.call("pkg/echo", {"text": text}).value == {"text": text}
    assert host.call("pkg/rows", records=({"n": n} for n in range(1_000_000))).value == 1_000_000
    deep = "[" * (limits.NESTING - 1) + "]" * (limits.NESTING - 1)
    assert host.call("pkg/echo", f'{{"a": {deep}}}').status == "completed"


def test_sizes_past_the_limits_are_refused(host, tmp_path):
    with open(tmp_path / "sparse", "wb") as file:
        file.truncate(limits.DOCUMENTS_BYTES + 1)
    for inputs in (
        {"arguments": " " * (limits.VALUE_BYTES + 1)},
        {"arguments": {"a": "x" * limits.VALUE_BYTES}},
        {"records": [{}] * (limits.RECORDS + 1)},
        {"documents": [tmp_path / "sparse"]},
        {"documents": [("a", b"")] * (limits.DOCUMENTS + 1)},
    ):
        assert ending(host.call("pkg/echo", **inputs)) == ("failed", "too_large")
    assert ending(host.call("pkg/sized", {"n": limits.VALUE_BYTES})) == ("failed", "too_large")


def test_documents_that_cannot_be_read_are_refused(host, tmp_path):
    os.mkfifo(tmp_path / "fifo")
    for document in (tmp_path / "missing", tmp_path, tmp_path / "fifo", ("../x", b""), 5, "a\0b"):
        receipt = host.call("pkg/echo", documents=[("fine", b"x"), document])
        assert ending(receipt) == ("failed", "invalid_document")
    assert not [path for path in (host.home / "spools").rglob("*") if path.is_file()]


@pytest.mark.parametrize(
    "option",
    [
        {"track": "mars"},
        {"account": ""},
        {"call_id": "a\tb"},
        {"call_id": 5},
        {"timeout": 0},
        {"on_progress": 3},
    ],
)
def test_a_bad_option_is_the_programs_mistake(host, option):
    with pytest.raises(plugbay.PlugbayError, match="invalid_option"):
        host.call("pkg/echo", **option)
