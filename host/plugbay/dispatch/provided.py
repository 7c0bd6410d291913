"""Running a provider's tool, in a thread of the host."""

import inspect
import logging
import threading
import time
import traceback
from collections import deque
from typing import Any

from plugbay import flow
from plugbay.calls import CallError, Ended, Progress, Settled, Status
from plugbay.dispatch import inputs
from plugbay.dispatch.call import Call
from plugbay.dispatch.targets import Target
from plugbay.journal.rows import Outcome
from plugbay.packages.model import ProviderTool
from plugbay_abi import Partial, ToolError, limits, values

GRACE_S = 15.0  # How long a stoppable tool has to say what it did.

_SHORTEST_WAIT_S, _LONGEST_WAIT_S = 0.0002, 0.005


class _Control:
    """The tool's thread reports here, and the call's own passes the reports on."""

    def __init__(self, call: Call) -> None:
        self._call = call
        self._unsent: deque[Progress] = deque(maxlen=limits.PROGRESS_KEPT)
        self.kept: deque[Progress] = deque(maxlen=limits.PROGRESS_KEPT)

    def progress(self, done: float, total: float | None = None, message: str = "") -> None:
        self._unsent.append(Progress(done, total, values.encodable(message)))

    def stopping(self) -> CallError | None:
        try:
            self._call.watch()
        except Ended as ended:
            return ended.error
        return None

    def pass_on(self) -> None:
        while self._unsent:
            self.kept.append(report := self._unsent.popleft())
            try:
                if self._call.on_progress:
                    self._call.on_progress(report)
            except Exception:
                logging.getLogger("plugbay").exception("on_progress failed")
                self._call.on_progress = None


async def run(call: Call, target: Target, tool: ProviderTool) -> Outcome:
    """A thread cannot be killed, so unless it ends itself in time its effects are in doubt."""
    call.check_fences()
    call.start_clock()
    control = _Control(call) if tool.stoppable else None
    finished: list[Outcome] = []
    threading.Thread(
        target=lambda: finished.append(_run(call, target, tool, control)), daemon=True
    ).start()
    try:
        await _wait(call, finished, control)
    except Ended as ended:
        patience = time.monotonic() + GRACE_S * tool.stoppable
        while not finished and time.monotonic() < patience:
            await flow.sleep(_SHORTEST_WAIT_S * 5)
        if not (control and finished):
            return Outcome.of(Status.UNKNOWN if tool.outside_effects else ended.status, ended.error)
    except BaseException:
        call.abandon()  # After Ctrl-C, a stoppable tool must not go on alone.
        raise
    if control:
        control.pass_on()
        finished[0].details["progress"] = list(control.kept)
    return finished[0]


async def _wait(call: Call, finished: list[Outcome], control: _Control | None) -> None:
    wait = _SHORTEST_WAIT_S
    while not finished:
        await flow.sleep(wait)
        wait = min(2 * wait, _LONGEST_WAIT_S)
        if control:
            control.pass_on()
        if not finished:
            call.watch()


def _run(call: Call, target: Target, tool: ProviderTool, control: _Control | None) -> Outcome:
    failed = Status.UNKNOWN if tool.outside_effects else Status.FAILED
    try:
        value = tool.function(call.request, control) if control else tool.function(call.request)
        if inspect.iscoroutine(value):
            import asyncio

            value = asyncio.run(value)
        return _settled(value, target) if isinstance(value, Settled) else _completed(value, target)
    except ToolError as error:  # The provider's own word that nothing happened.
        return Outcome.of(Status.FAILED, CallError(error.code, error.message, error.hint))
    except Partial as partial:
        problem = CallError("partial", partial.message)
        return Outcome.of(Status.PARTIAL, problem, done=partial.done, undone=partial.undone)
    except Ended as ended:
        return Outcome.of(failed, ended.error)
    except BaseException as error:
        trace = values.encodable(traceback.format_exc())
        message = f"{type(error).__name__}: {error}"
        return Outcome.of(failed, CallError("tool_error", message), traceback=trace)


def _settled(settled: Settled, target: Target) -> Outcome:
    outcome = _completed(settled.value, target, settled.status is Status.COMPLETED)
    outcome.status = settled.status
    outcome.details.update(error=settled.error, done=[*settled.done], undone=[*settled.undone])
    return outcome


def _completed(value: Any, target: Target, checked: bool = True) -> Outcome:
    outcome = Outcome()
    try:
        outcome.frozen_value = values.dump(value)
    except values.InexactValue as error:
        raise Ended("invalid_result", str(error), error.hint) from None
    outcome.value = values.parse(outcome.frozen_value)
    inputs.check_result(target.output if checked else None, outcome.value)
    return outcome
