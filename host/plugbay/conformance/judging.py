"""Playing a trial on both hosts, and telling a real difference from a tool that varies."""

import functools
import re
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import Executor
from typing import Any

from plugbay import PlugbayError
from plugbay.authoring import playing
from plugbay.authoring.comparing import Difference, differences
from plugbay.authoring.playing import Played, Stage
from plugbay.conformance.report import Result
from plugbay.conformance.trials import Trial

_RERUNS = 10
_RERUNS_IF_ONE_VARIES = 40
_CRASHES = "invalid_result", "worker_crashed", "timeout", "memory_limit"


class Judge:
    """The first host is the reference: a field is excused only if it varies there.

    `another` opens one more like it, since much is fixed for a host's life, such as a set's order.
    """

    def __init__(
        self, stages: dict[str, Stage], threads: Executor, another: Callable[[int], Stage]
    ) -> None:
        self._another = functools.cache(another)
        self._names = list(stages)
        self._stages = list(stages.values())
        self._threads = threads
        self.completed: set[str] = set()  # The groups in which a call got to its end.
        self._varying: dict[str, set[str]] = defaultdict(set)

    def installs(self) -> Result:
        """Both must have read the package alike."""
        parts = "input", "output", "records", "risk"
        first, second = (
            {"digest": package["digest"], "skills": package["skills"]}
            | {"tools": {n: {p: tool[p] for p in parts} for n, tool in package["tools"].items()}}
            for package in (stage.package for stage in self._stages)
        )
        found = self._described(list(differences(first, second)))
        return Result("package", "installs", "failed" if found else "passed", tuple(found))

    def judge(self, trial: Trial) -> Result:
        try:
            verdict, details = self._verdict(trial)
        except PlugbayError as error:
            verdict, details = "failed", [str(error)]
        call = trial.steps[0].params if trial.seed and details else None
        return Result(trial.group, trial.name, verdict, tuple(details), call)

    def _verdict(self, trial: Trial) -> tuple[str, list[str]]:
        plays = self._play(trial, self._stages[0])
        if plays[0][-1].receipt["status"] == "completed":
            self.completed.add(trial.group)
        unmet = [
            f"{name}: {f'call {number}: ' * (len(play) > 1)}{problem}"
            for name, play in zip(self._names, plays, strict=True)
            for number, (step, played) in enumerate(zip(trial.steps, play, strict=True), 1)
            for problem in (playing.unmet(step, played) if step.expect else ())
        ]
        if unmet:
            return "failed", unmet
        firsts = list(map(_outcomes, plays))
        if not (found := list(differences(*firsts))):
            return "passed", _crash(plays[0][0]) if trial.seed else []
        if real := self._unexcused(trial, firsts, found):
            return "failed", self._described(real)
        fields = ", ".join(sorted(set(map(_varied, found)))[:5])
        why = f"it is not deterministic: {fields} changes between runs on the first host"
        return "varies", [why]

    def _unexcused(
        self, trial: Trial, firsts: list[Any], found: list[Difference]
    ) -> list[Difference]:
        """Play it again until the first host has varied in each of these fields, or give up."""
        on_first = self._varying[trial.group if trial.seed else f"cases/{trial.name}"]
        on_second: set[str] = set()
        for rerun in range(_RERUNS_IF_ONE_VARIES + 1):
            real = [each for each in found if not _is_excused(each, on_first)]
            if not real or rerun == (_RERUNS_IF_ONE_VARIES if on_second else _RERUNS):
                break
            plays = self._play(trial, self._another(rerun % _RERUNS))
            for varying, first, again in zip((on_first, on_second), firsts, plays, strict=True):
                varying.update(map(_varied, differences(first, _outcomes(again))))
        return real

    def _described(self, found: list[Difference]) -> list[str]:
        first, second = (f"{name} has" for name in self._names)
        return playing.capped([each.describe(first, second) for each in found])

    def _play(self, trial: Trial, first: Stage) -> list[list[Played]]:
        return list(self._threads.map(trial.play, (first, self._stages[1])))


def _outcomes(play: list[Played]) -> Any:
    outcomes = {f"call {number}": played.outcome for number, played in enumerate(play, 1)}
    return outcomes if len(play) > 1 else play[0].outcome


def _field(path: str) -> str:
    """The items of a list count as one field."""
    return re.sub(r"/\d+(?=/|$)", "/*", path)


def _varied(difference: Difference) -> str:
    """A key that is itself random, such as an id, is never seen twice: there, the keys vary."""
    field = _field(difference.path)
    return f"{field.rpartition('/')[0]}/{{keys}}" if difference.is_one_sided else field


def _is_excused(difference: Difference, varying: set[str]) -> bool:
    parts = _field(difference.path).split("/")
    within = ("/".join(parts[:end]) for end in range(2, len(parts) + 1))
    return not varying.isdisjoint((_varied(difference), *within))


def _crash(played: Played) -> list[str]:
    error, trace = played.receipt["error"], played.receipt.get("traceback")
    if error and (error["code"] in _CRASHES or (trace and error["code"] == "tool_error")):
        return [f"a valid input gives {error['code']} on both hosts: {error['message'][:200]}"]
    return []
