"""Running a provider's tool, in a thread of the host."""

import inspect
import threading
import traceback
from typing import Any

from plugbay import flow
from plugbay.calls import CallError, Ended, Status
from plugbay.dispatch import inputs
from plugbay.dispatch.call import Call
from plugbay.dispatch.targets import Target
from plugbay.journal.rows import Outcome
from plugbay.packages.model import ProviderTool
from plugbay_abi import Partial, ToolError, values

_SHORTEST_WAIT_S, _LONGEST_WAIT_S = 0.0002, 0.005


async def run(call: Call, target: Target, tool: ProviderTool) -> Outcome:
    """A thread cannot be killed, so after a timeout or a cancel its effects are in doubt."""
    call.check_fences()
    call.start_clock()
    finished: list[Outcome] = []
    threading.Thread(target=lambda: finished.append(_run(call, target, tool)), daemon=True).start()
    wait = _SHORTEST_WAIT_S
    try:
        while not finished:
            await flow.sleep(wait)
            wait = min(2 * wait, _LONGEST_WAIT_S)
            if not finished:
                call.watch()
    except Ended as ended:
        return Outcome.of(Status.UNKNOWN if tool.outside_effects else ended.status, ended.error)
    return finished[0]


def _run(call: Call, target: Target, tool: ProviderTool) -> Outcome:
    failed = Status.UNKNOWN if tool.outside_effects else Status.FAILED
    try:
        value = tool.function(call.request)
        if inspect.iscoroutine(value):
            import asyncio

            value = asyncio.run(value)
        return _completed(value, target)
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


def _completed(value: Any, target: Target) -> Outcome:
    outcome = Outcome()
    try:
        outcome.frozen_value = values.dump(value)
    except values.InexactValue as error:
        raise Ended("invalid_result", str(error), error.hint) from None
    outcome.value = values.parse(outcome.frozen_value)
    inputs.check_result(target.output, outcome.value)
    return outcome
