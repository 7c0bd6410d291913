"""The MCP SDK cancels with anyio, which cancels every later wait of the task too."""

import anyio

import plugbay
from support import eventually


def test_observers_hear_of_a_call_that_a_cancel_scope_ended(package):
    heard = []

    class Observer:
        @plugbay.hookimpl
        def plugbay_after_call(self, receipt):
            heard.append(receipt.status)

    async def main():
        async with plugbay.AsyncHost(providers=[Observer()], discover=False) as host:
            await host.install(package("def wait(call: Call): call.progress(1); time.sleep(100)"))
            with anyio.CancelScope() as scope:
                await host.call("pkg/wait", on_progress=lambda report: scope.cancel())
            await anyio.to_thread.run_sync(eventually, lambda: heard)

    anyio.run(main)
    assert heard == ["cancelled"]
