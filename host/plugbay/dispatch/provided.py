"""Running a provider's tool, in a thread of the host."""

import contextlib
import inspect
import threading
import time
import traceback
from collections import deque
from collections.abc import Coroutine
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


class _Control:
    """The tool's thread reports here, and the call's own passes the reports on."""

    def __init__(self, call: Call) -> None:
        self._call = call
        self.unsent: deque[Progress] = deque(maxlen=limits.PROGRESS_KEPT)

    def progress(self, done: float, total: float | None = None, message: str = "") -> None:
        self.unsent.append(Progress(done, total, values.encodable(message)))

    def stopping(self) -> CallError | None:
        try:
            self._call.watch()
        except Ended as ended:
            return ended.error
        return None

    def clock_stopped(self) -> contextlib.AbstractContextManager[None]:
        return self._call.clock_stopped()


class ProvidedRun:
    """A thread cannot be killed, so unless it ends itself in time its effects are in doubt."""

    def __init__(self, call: Call, target: Target, tool: ProviderTool) -> None:
        self._call = call
        self._target = target
        self._tool = tool
        self._control = _Control(call)
        self._outcome: Outcome | None = None
        self._finished: flow.Gate[bool] = flow.Gate()
        self._given_up: flow.Gate[bool] = flow.Gate()

    async def run(self) -> Outcome:
        call, tool = self._call, self._tool
        call.check_fences()
        call.start_clock()
        threading.Thread(target=self._work, daemon=True).start()
        try:
            while not (outcome := await self._tick()):
                call.watch()
        except Ended as ended:
            status = Status.UNKNOWN if tool.outside_effects else ended.status
            return await self._own_account() or Outcome.of(status, ended.error)
        except BaseException:
            call.abandon()  # After Ctrl-C, a stoppable tool must not go on alone.
            raise
        finally:
            self._given_up.open(True)
        return outcome

    async def _tick(self) -> Outcome | None:
        self._finished = flow.Gate()  # Before the look at the outcome, so that no end is missed.
        if not self._outcome:
            await self._finished.wait(timeout=flow.TICK_MS / 1000)
        outcome = self._outcome  # Its last reports come before it.
        for _ in range(len(self._control.unsent)):
            self._call.report(self._control.unsent.popleft())
        return outcome

    async def _own_account(self) -> Outcome | None:
        patience = time.monotonic() + GRACE_S
        while self._tool.stoppable and time.monotonic() < patience:
            if outcome := await self._tick():
                return outcome
        return None

    def _work(self) -> None:
        self._outcome = self._attempt()
        self._finished.open(True)

    def _attempt(self) -> Outcome:
        failed = Status.UNKNOWN if self._tool.outside_effects else Status.FAILED
        try:
            value = self._value()
            if isinstance(value, Settled):
                return _settled(value, self._target)
            return _completed(value, self._target)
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

    def _value(self) -> Any:
        call, function = self._call, self._tool.function
        extra = (self._control,) if self._tool.stoppable else ()
        if not inspect.iscoroutine(value := function(call.request, *extra)):
            return value
        import asyncio

        if call.loop:  # A service's connections and locks work only on its own loop.
            return asyncio.run_coroutine_threadsafe(self._cancellable(value), call.loop).result()
        return asyncio.run(self._cancellable(value))

    async def _cancellable(self, work: Coroutine[Any, Any, Any]) -> Any:
        import asyncio

        task = asyncio.create_task(work)

        def cancel(_: object) -> None:
            with contextlib.suppress(RuntimeError):  # Its loop has closed.
                if not task.done():
                    task.get_loop().call_soon_threadsafe(task.cancel)

        self._given_up.on_open(cancel)
        return await task


def _settled(settled: Settled, target: Target) -> Outcome:
    outcome = _completed(settled.value, target, settled.status is Status.COMPLETED)
    outcome.status = settled.status
    done, undone = ([*map(values.encodable, steps)] for steps in (settled.done, settled.undone))
    outcome.details.update(error=settled.error, done=done, undone=undone)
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
