"""The rules' package. It counts runs in PLUGIN_DATA, which no rollback can hide."""

import os
import time
from typing import Any

from plugbay_abi import Call, Form, ToolError


def echo(**arguments: Any) -> Any:
    return arguments


def misfit() -> Any:
    return "1"


def runs() -> int:
    return len(os.listdir(os.environ["PLUGIN_DATA"]))


def count(call: Call) -> dict[str, int]:
    call.store.put("count", stored := call.store.get("count", 0) + 1)
    os.mkdir(f"{os.environ['PLUGIN_DATA']}/{os.urandom(8).hex()}")
    return {"store": stored, "runs": runs()}


def fail(call: Call) -> None:
    count(call)
    raise ToolError("it always fails", code="probe_failed")


def wait(call: Call) -> None:
    count(call)
    time.sleep(30)


def ask(call: Call) -> Any:
    count(call)
    if call.answer is None:
        schema = {"properties": {"n": {"type": "integer"}}, "required": ["n"]}
        raise Form("A number", schema, state="kept")
    return [call.state, call.answer["n"]]
