"""Playing a case on any host, through the bridge's methods."""

import base64
import contextlib
import functools
import hashlib
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from plugbay import HostUnderTest, PlugbayError, Validator
from plugbay.authoring import cases, comparing
from plugbay.authoring.cases import Json, Step
from plugbay.bridge.schemas import METHODS
from plugbay.errors import describe

Answerer = Callable[[Json], Json | None]  # From a view to its answer.

_COMPARED = (
    "status",
    "value",
    "records",
    "exit_code",
    "stdout",
    "stdout_base64",
    "deleted",
    "done",
    "undone",
)
_MOST_SHOWN = 10


@dataclass(frozen=True)
class Played:
    outcome: Json  # What must be the same on every host.
    receipt: Json


@dataclass(frozen=True)
class Stage:
    """A package on one track of a host, with no network and with stand-ins for its secrets."""

    host: HostUnderTest
    package: Json
    track: str = "local"
    account: str = "default"

    @classmethod
    def install(cls, host: HostUnderTest, source: Json, track: str = "local") -> "Stage":
        package = request(host, "install", source)
        if names := [name for name in package["asks"] if not name.startswith("network=")]:
            package = request(host, "grants.give", {"ref": package["ref"], "names": names})
        return cls(host, package, track)

    def fresh(self) -> "Stage":
        """In a new account, so with an empty store and a new worker."""
        account = f"test-{os.urandom(8).hex()}"
        for kind, _, name in (grant.partition("=") for grant in self.package["granted"]):
            if kind == "secret":
                secret = {"package": self.package["ref"], "name": name, "value": f"stand-in-{name}"}
                request(self.host, "secrets.set", secret | {"account": account})
        return replace(self, account=account)

    def ask(self, method: str, **params: Any) -> Any:
        scope = {"track": self.track, "account": self.account}
        result = request(self.host, method, scope | params)
        if method in ("call", "run", "answer") and any(result.get(k) != scope[k] for k in scope):
            raise PlugbayError(
                "bridge_failed", f"the receipt of {method} names another track or account"
            )
        return result

    def call(self, tool: str, **params: Any) -> Json:
        return dict(self.ask("call", tool=f"{self.package['ref']}/{tool}", **params))

    def store(self) -> Json:
        return dict(self.ask("store", ref=self.package["ref"]))

    def skill(self, name: str | None) -> str:
        skills = self.package["skills"]
        if name is None and len(skills) != 1:
            message = f'the package has {len(skills)} skills, so a script needs its "skill"'
            raise PlugbayError("unknown_skill", message)
        return f"{self.package['ref']}/{name or skills[0]}"

    def play(self, step: Step, answerer: Answerer | None = None) -> Played:
        params, answers = dict(step.params), iter(step.answers)
        if "script" in params:
            receipt = self.ask("run", **params | {"skill": self.skill(params.get("skill"))})
        else:
            receipt = self.call(**params)
        receipt, views = self.settle(
            receipt, step.approve, answerer or (lambda _: next(answers, None))
        )
        outcome = {name: receipt[name] for name in _COMPARED if name in receipt} | {
            "error": receipt["error"] and receipt["error"]["code"],
            "views": views,
            "documents": {d["name"]: self._essence(receipt, d) for d in receipt["documents"]},
            "media_types": {d["name"]: d["media_type"] for d in receipt["documents"]},
            "modes": {d["name"]: d.get("mode") for d in receipt["documents"]},
            "store": self.store(),
            "unused_answers": len(list(answers)),
        }
        return Played(outcome, receipt)

    def settle(self, receipt: Json, approve: bool, answerer: Answerer) -> tuple[Json, list[Any]]:
        """Answer until it ends or no answer is left. Among the views, None is an approval."""
        views: list[Any] = []
        while receipt["status"] == "pending" and (receipt["view"] or None not in views):
            views.append(view := receipt["view"])
            if (answer := answerer(view) if view else {"approved": approve}) is None:
                break
            receipt = self.ask("answer", call_id=receipt["id"], answer=answer, step=receipt["step"])
        return receipt, views

    def _essence(self, receipt: Json, document: Json) -> Any:
        name, whole = document["name"], document
        if "base64" not in document:
            whole = self.ask("document", call_id=receipt["id"], name=name)
        with contextlib.suppress(ValueError):
            data = base64.b64decode(whole["base64"] or "")
            if [len(data), hashlib.sha256(data).hexdigest()] == [
                document["size"],
                document["sha256"],
            ]:
                return comparing.essence(data)
        raise PlugbayError("bridge_failed", f"the document {name} does not have its size or sha256")


def request(host: HostUnderTest, method: str, params: Json) -> Any:
    try:
        result = host.request(method, params)
    except PlugbayError:
        raise
    except Exception as error:
        raise PlugbayError("bridge_failed", f"{method} raised {error!r:.300}") from error
    if violation := _validator(method).violation(result):
        raise PlugbayError(
            "bridge_failed", f"the result of {method} breaks its schema: {violation}"
        )
    return result


def unmet(step: Step, played: Played) -> list[str]:
    expect = {"unused_answers": 0} | step.expect
    if played.outcome["exit_code"] is not None and "error" not in expect:
        expect.setdefault("exit_code", 0)
    found = comparing.differences(expect, {name: played.outcome[name] for name in expect})
    return capped([difference.describe("expected", "got") for difference in found])


def failure(stage: Stage, file: Path, root: Path) -> str | None:
    """Play a case, and say why it did not pass."""
    steps = cases.load(file, root, stage.package["tools"])
    for number, step in enumerate(steps, 1):
        if problems := unmet(step, played := stage.play(step)):
            where = [f"call {number} of {len(steps)}"] * (len(steps) > 1)
            return "\n".join((*problems, *where, *evidence(played.receipt)))
    return None


def capped(lines: Sequence[str]) -> list[str]:
    more = len(lines) - _MOST_SHOWN
    return [*lines[:_MOST_SHOWN], *[f"and {more:,} more"] * (more > 0)]


def evidence(receipt: Json) -> Iterator[str]:
    """What the package said."""
    if error := receipt["error"]:
        yield describe(error["code"], error["message"], error["hint"])
    for part in ("traceback", "logs", "stderr"):
        if text := receipt.get(part):
            yield f"{part}:\n{text[-20_000:].rstrip()}"


@functools.cache
def _validator(method: str) -> Validator:
    return Validator(METHODS[method].result)
