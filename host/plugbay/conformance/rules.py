"""The rules that every host must keep, each tried with the probe package."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

from plugbay import PlugbayError
from plugbay.authoring.cases import Json
from plugbay.authoring.comparing import differences
from plugbay.authoring.playing import Stage

_PATIENCE_S = 20


class _Broken(Exception):
    pass


def problem(rule: Callable[[Stage], None], stage: Stage) -> str | None:
    try:
        rule(stage.fresh())
    except (_Broken, PlugbayError) as error:
        return str(error)
    return None


def _no_coercion(stage: Stage) -> None:
    mistyped = {"n": "1"}, {"n": True}, {"n": 1.5}, {"flag": "true"}, {"flag": 1}, {"text": 7}
    for wrong in (*mistyped, {"more": 1}):
        receipt = stage.call("echo", arguments=wrong)
        _ends(f"the arguments {wrong}", receipt, "failed", "invalid_arguments")
    for text in ('{"n": 1, "n": 2}', '{"n": NaN}'):
        _ends(f"the text {text}", stage.call("echo", arguments=text), "failed", "invalid_arguments")
    receipt = stage.call("echo", records=[{"n": "1"}])
    _ends('the record {"n": "1"}', receipt, "failed", "invalid_records")
    _ends("a result of the wrong type", stage.call("misfit"), "failed", "invalid_result")
    exact = {"text": "007", "flag": False}
    received = stage.call("echo", arguments=exact)["value"]
    _same("what the tool got, with no default filled in", exact, received)


def _replay(stage: Stage) -> None:
    first, again = (stage.call("count", call_id="once") for _ in range(2))
    _same("the runs of one call", {"store": 1, "runs": 1}, first["value"])
    _same("the same id again", [first["value"], True], [again["value"], again["replayed"]])
    _same("the runs after a replay", 1, _runs(stage))
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda _: stage.call("count", call_id="joined"), range(4)))
    _same("the runs after one more id, sent four times at once", 2, _runs(stage))
    for _ in range(2):
        _ends("a failing call", stage.call("fail", call_id="failing"), "failed", "probe_failed")
    _same("the runs after a failing call, sent twice", 3, _runs(stage))
    _same("the store, without the failing call's write", {"count": 2}, stage.store())


def _conflicts(stage: Stage) -> None:
    def send(arguments: Any, **more: Any) -> Json:
        return stage.call("echo", arguments=arguments, call_id="one", **more)

    _ends("a refused call", send({"n": "1"}), "failed", "invalid_arguments")
    _ends("a refused call's id, used again", send({"n": 1, "text": "a"}), "completed")
    _same("replayed, with its keys in another order", True, send('{"text":"a", "n":1}')["replayed"])
    file = {"name": "a", "base64": ""}
    for what, receipt in {
        "arguments": send({"n": 2, "text": "a"}),
        "records": send({"n": 1, "text": "a"}, records=[{"n": 1}]),
        "documents": send({"n": 1, "text": "a"}, documents=[file]),
    }.items():
        _ends(f"the same id with other {what}", receipt, "failed", "call_conflict")


def _separate_tracks(stage: Stage) -> None:
    stage.call("count", call_id="same")
    waiting = stage.call("guarded")
    track = "cloud" if stage.track == "local" else "local"
    for what, other in (("track", replace(stage, track=track)), ("account", stage.fresh())):
        _same(f"the store on another {what}", {}, other.store())
        _same(f"the receipt on another {what}", None, other.ask("receipt", call_id="same"))
        other.ask("cancel", call_id=waiting["id"])
        still = stage.ask("receipt", call_id=waiting["id"]) or waiting | {"status": "gone"}
        _ends(f"a call after a cancel on another {what}", still, "pending", "needs_approval")
        receipt = other.call("count", call_id="same")
        expected = [{"store": 1, "runs": 1}, False]
        _same(f"the same id on another {what}", expected, [receipt["value"], receipt["replayed"]])


def _cancellation(stage: Stage) -> None:
    with ThreadPoolExecutor(1) as threads:
        running = threads.submit(stage.call, "wait", call_id="slow", timeout=_PATIENCE_S)
        while not running.done() and not _runs(stage):
            time.sleep(0.01)
        _same("the answer to cancel", True, stage.ask("cancel", call_id="slow"))
        _ends("a cancelled call", running.result(), "cancelled", "cancelled")
    _ends("its id again", stage.call("wait", call_id="slow", timeout=1), "cancelled", "cancelled")
    _same("its runs and its store", [1, {}], [_runs(stage), stage.store()])
    _ends("a call past its time", stage.call("wait", timeout=0.2), "failed", "timeout")


def _approvals(stage: Stage) -> None:
    def decide(receipt: Json, approved: Any) -> Any:
        return stage.ask("answer", call_id=receipt["id"], answer={"approved": approved})

    denied, approved = stage.call("guarded"), stage.call("guarded")
    _ends("a high-risk call", denied, "pending", "needs_approval")
    for word in ("no", "true", 1):
        _ends(f"the approval {word!r}", decide(approved, word), "failed", "invalid_answer")
    _ends("a denied call", decide(denied, False), "cancelled", "denied")
    _ends("an approval after a denial", decide(denied, True), "failed", "not_pending")
    _same("the runs before any approval", 0, _runs(stage))
    _ends("an approved call", decide(approved, True), "completed")
    decide(approved, True)
    _same("the runs after the same approval twice", 1, _runs(stage))


def _views(stage: Stage) -> None:
    asked = stage.call("ask")
    _ends("a call that shows a view", asked, "pending", "needs_answer")

    def answer(n: Any, step: int = asked["step"], on: Stage = stage) -> Any:
        return on.ask("answer", call_id=asked["id"], answer={"n": n}, step=step)

    other = replace(stage, track="cloud" if stage.track == "local" else "local")
    _ends('the answer "1" for an integer', answer("1"), "failed", "invalid_answer")
    _ends("an answer on the other track", answer(1, on=other), "failed", "not_pending")
    _ends("an answer to another step", answer(1, asked["step"] + 1), "failed", "stale_answer")
    _same("the result of the answered view", ["kept", 1], answer(1)["value"])
    _ends("a second answer", answer(2), "failed", "not_pending")
    _same("the runs of its two steps", 2, _runs(stage))


RULES = {
    "no coercion": _no_coercion,
    "replay": _replay,
    "conflicts": _conflicts,
    "separate tracks": _separate_tracks,
    "cancellation": _cancellation,
    "approvals": _approvals,
    "views": _views,
}


def _runs(stage: Stage) -> Any:
    return stage.call("runs")["value"]


def _ends(what: str, receipt: Json, status: str, code: str | None = None) -> None:
    got = receipt["status"], receipt["error"] and receipt["error"]["code"]
    if got != (status, code):
        expected, found = (f"{s} ({c})" if c else s for s, c in ((status, code), got))
        raise _Broken(f"{what}: expected {expected}, got {found}")


def _same(what: str, expected: Any, got: Any) -> None:
    if any(differences(expected, got)):
        raise _Broken(f"{what}: expected {expected}, got {got!s:.200}")
