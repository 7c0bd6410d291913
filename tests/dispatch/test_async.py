import asyncio
import threading

import pytest

import plugbay
from playbook import Playbook, plays
from plugbay.home.database import Database
from support import descendants, eventually, marker

TOOLS = """
    def add(a: int, b: int) -> int:
        return a + b
    def risky(call: Call):
        call.progress(1, 1)
        return call.documents[0].read_text()
    def hang():
        open(os.environ["PLUGIN_DATA"] + "/started", "w").close()
        time.sleep(60)
"""


@pytest.fixture
def run(package):
    async def main(test, options):
        async with plugbay.AsyncHost(**options) as host:
            await host.install(package(TOOLS, tools={"risky": {"risk": "high"}}))
            await test(host)

    return lambda test, **options: asyncio.run(main(test, options))


def test_it_has_every_verb():
    verbs = {name for name in vars(plugbay.Host) if not name.startswith("_")}
    assert verbs <= set(vars(plugbay.AsyncHost))


def test_concurrent_calls_share_commits_and_none_runs_on_the_loop(run, monkeypatch):
    commits, commit = [], Database.commit

    def recording(self, writes):
        commits.append((threading.current_thread(), len(writes)))
        return commit(self, writes)

    async def test(host):
        monkeypatch.setattr(Database, "commit", recording)
        calls = (host.call("pkg/add", {"a": n, "b": 1}, call_id=f"c{n % 500}") for n in range(600))
        receipts = await asyncio.gather(*calls)
        assert [receipt.value for receipt in receipts[:500]] == list(range(1, 501))
        assert {receipt.error.code for receipt in receipts[500:]} == {"call_conflict"}
        assert await host.receipt("c7") == receipts[7]

    run(test)
    assert threading.main_thread() not in {thread for thread, _ in commits}
    assert max(size for _, size in commits) >= 100


def test_cancelling_the_task_cancels_the_call(run):
    async def test(host):
        task = asyncio.create_task(host.call("pkg/hang", call_id="x"))
        await asyncio.to_thread(eventually, lambda: marker(host, "started"))
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(host.call("pkg/hang", call_id="x"), 0.05)
        assert (await host.receipt("x")).status == "running"
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        assert host.blocking.receipt("x").status == "cancelled"

    run(test)
    assert descendants() == []


def test_async_approval_documents_and_progress(run):
    async def approve(request):
        return request.tool == "pkg/risky"

    async def test(host):
        seen = []
        receipt = await host.call(
            "pkg/risky",
            documents=[("d", b"text")],
            on_progress=lambda p: seen.append(threading.current_thread()),
        )
        assert (receipt.result(), seen) == ("text", [threading.main_thread()])

    run(test, approve=approve)


def test_one_host_serves_several_loops(package):
    host = plugbay.AsyncHost()
    asyncio.run(host.install(package(TOOLS)))
    assert [asyncio.run(host.call("pkg/add", {"a": n, "b": n})).value for n in range(3)] == [
        0,
        2,
        4,
    ]
    asyncio.run(host.close())
    with pytest.raises(plugbay.PlugbayError, match="host_closed"):
        asyncio.run(host.call("pkg/add"))


def test_a_providers_async_tool_runs_on_its_callers_loop(run):
    async def where(request):
        return id(asyncio.get_running_loop())

    class Service:
        @plugbay.hookimpl
        def plugbay_tools(self):
            return [plugbay.ProviderTool(plugbay.Tool("shop/where"), where)]

    async def test(host):
        assert (await host.call("shop/where")).value == await where(None)
        talk = plugbay.AsyncConversation(host, model=Playbook())
        assert (await talk.send(plays(("shop/where", {})))).text == str(await where(None))
        assert host.blocking.call("shop/where").result() != await where(None)

    run(test, providers=[Service()])
