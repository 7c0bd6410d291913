"""A pomodoro timer. It keeps the time when it will ring, so it runs on with nothing open."""

import time
from pathlib import Path

from plugbay import Action, App, Edit, Resource
from plugbay_abi import ToolError
from plugbay_abi.shapes import FLAG, closed
from plugbay_plugins.apps.items import LINE, Item, put_state, state

_MINUTES = {"type": "integer", "minimum": 1, "maximum": 180}
_OPTIONS: Item = {"focus_minutes": 25, "break_minutes": 5, "strict": False}
_IDLE: Item = {
    "phase": "idle",
    "task": "",
    "ends_at": None,
    "left_s": None,
    "length_s": 0,
    "finished": 0,
}


def _options(clock: Resource) -> Item:
    return _OPTIONS | state(clock, "options")


def _timer(clock: Resource) -> Item:
    """As it is at this moment: a focus that has run out is followed by a break."""
    timer = _IDLE | state(clock, "timer")
    while timer["ends_at"] is not None and timer["ends_at"] <= time.time():
        if timer["phase"] == "break":
            return _IDLE | {"finished": timer["finished"]}
        rest = 60 * _options(clock)["break_minutes"]
        timer |= {"phase": "break", "ends_at": timer["ends_at"] + rest, "length_s": rest}
        timer["finished"] += 1
    return timer


def _start(clock: Resource, given: Item) -> list[Edit]:
    if (timer := _timer(clock))["phase"] == "focus":
        raise ToolError("a focus is under way", code="timer_running", hint="Stop it first.")
    length = 60 * (given.get("minutes") or _options(clock)["focus_minutes"])
    begun = {"phase": "focus", "task": given.get("task", ""), "length_s": length, "left_s": None}
    return [put_state(clock, "timer", timer | begun | {"ends_at": time.time() + length})]


def _pause(clock: Resource, given: Item) -> list[Edit]:
    if (timer := _timer(clock))["ends_at"] is None:
        return []
    paused = {"ends_at": None, "left_s": timer["ends_at"] - time.time()}
    return [put_state(clock, "timer", timer | paused)]


def _resume(clock: Resource, given: Item) -> list[Edit]:
    if (timer := _timer(clock))["left_s"] is None:
        return []
    resumed = {"ends_at": time.time() + timer["left_s"], "left_s": None}
    return [put_state(clock, "timer", timer | resumed)]


def _stop(clock: Resource, given: Item) -> list[Edit]:
    timer = _timer(clock)
    stopped = put_state(clock, "timer", _IDLE | {"finished": timer["finished"]})
    return [] if timer["phase"] == "idle" else [stopped]


def _configure(clock: Resource, given: Item) -> list[Edit]:
    return [put_state(clock, "options", _options(clock) | given)]


def _check(before: Resource, after: Resource) -> None:
    was, timer = _timer(before), _timer(after)
    if not (_options(before)["strict"] and was["phase"] == timer["phase"] == "focus"):
        return
    is_pausing = was["left_s"] is None and timer["left_s"] is not None
    if is_pausing or not _options(after)["strict"]:
        what = "be paused" if is_pausing else "leave strict mode"
        hint = "Let it run out, or stop it."
        raise ToolError(f"a strict focus cannot {what}", code="strict_mode", hint=hint)


def _summary(clock: Resource) -> Item:
    timer = _timer(clock)
    left = timer["ends_at"] - time.time() if timer["ends_at"] else timer["left_s"] or 0
    shown = {name: timer[name] for name in ("phase", "task", "length_s", "finished")}
    return (
        shown | {"left_s": round(left, 1), "paused": timer["left_s"] is not None} | _options(clock)
    )


_COMMANDS = {
    "start": Action(closed(task=LINE, minutes=_MINUTES), _start),
    "pause": Action(closed(), _pause, yields_to="nothing"),
    "resume": Action(closed(), _resume, yields_to="nothing"),
    "stop": Action(closed(), _stop, yields_to="nothing"),
}
_STATUS = Action(closed(), lambda clock, given: _summary(clock))
_CONFIGURE = Action(closed(focus_minutes=_MINUTES, break_minutes=_MINUTES, strict=FLAG), _configure)

APP = App(
    "pomodoro",
    "Pomodoro",
    "pomodoro timer",
    Path(__file__).with_name("view"),
    read=_STATUS,
    actions=_COMMANDS | {"configure": _CONFIGURE},
    commands=_COMMANDS,
    requests={"status": _STATUS},
    summary=_summary,
    check=_check,
    single=True,
)
