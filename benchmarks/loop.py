"""The model loop, with a model that answers at once and one tool call in each turn."""

import asyncio
import statistics
import threading
import time
from itertools import pairwise

from measure import equal, in_rounds, missed, report
from work import work

import plugbay

SUM = {"a": 20, "b": 22}
TURNS = 50


def _run(host, turns):
    """The moment of each model call."""
    moments = []

    def reply(prompt):
        moments.append(time.perf_counter())
        if len(moments) > 1:
            equal(prompt.messages[-1].text, "42")
        return ("work/add", SUM) if len(moments) < turns else "Done"

    model = plugbay.ScriptedModel(*[reply] * turns)
    equal(
        plugbay.Conversation(host.blocking, model=model, max_turns=turns).send("Add").text, "Done"
    )
    return moments


def _peer(is_async):
    from pydantic_ai import Agent
    from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
    from pydantic_ai.models.function import FunctionModel

    async def reply(messages, info):
        if len(messages) > 1:
            equal(messages[-1].parts[0].content, 42)
        is_last = len(messages) == 2 * TURNS - 1
        return ModelResponse(
            [TextPart("Done") if is_last else ToolCallPart("add", '{"a":20,"b":22}')]
        )

    agent = Agent(FunctionModel(reply))

    async def add_async(a: int, b: int) -> int:
        return work.add(a, b)

    agent.tool_plain(name="add")(add_async if is_async else work.add)
    return agent


async def loop_turn(host, mcp, folder):
    from pydantic_ai.usage import UsageLimits

    agent, async_agent = _peer(False), _peer(True)

    def ours():
        started = time.perf_counter()
        _run(host, TURNS)
        return (time.perf_counter() - started) * 1000 / TURNS

    async def theirs(agent):
        started = time.perf_counter()
        equal((await agent.run("Add", usage_limits=UsageLimits(request_limit=None))).output, "Done")
        return (time.perf_counter() - started) * 1000 / TURNS

    contenders = {
        "ours": ours,
        "theirs": lambda: theirs(agent),
        "async": lambda: theirs(async_agent),
    }
    ms = await in_rounds(contenders, rounds=15)
    report("One loop turn", ms["ours"], "pydantic-ai", ms["theirs"], "ms", 2)
    report("One loop turn", ms["ours"], "pydantic-ai, `async def` tool", ms["async"], "ms")


async def long_conversation(host, mcp, folder):
    runs = [[1000 * (b - a) for a, b in pairwise(_run(host, 505))] for _ in range(7)]
    early, late = (
        statistics.median(ms for run in runs for ms in run[n - 3 : n + 2]) for n in (5, 500)
    )
    report("Turn 500", late, "Its own turn 5", early, "ms", 0.5)


async def stop(host, mcp, folder):
    async def stream(prompt):
        await asyncio.sleep(10)

    for what, reply in (("stream", stream), ("tool", ("work/sleep", {}))):
        samples = []
        for _ in range(10):
            talk = plugbay.Conversation(host.blocking, model=plugbay.ScriptedModel(reply))
            (running := threading.Thread(target=talk.send, args=("Wait",))).start()
            time.sleep(0.1)
            assert running.is_alive()
            started = time.perf_counter()
            talk.stop()
            running.join()
            samples.append((time.perf_counter() - started) * 1000)
        verdict = "met" if max(samples) <= 100 else "MISSED"
        missed.extend([what] * (verdict != "met"))
        print(f"| Stop mid-{what}, worst of 10 | {max(samples):.0f} ms | | | | 100 ms {verdict} |")
