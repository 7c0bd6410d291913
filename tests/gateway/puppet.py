"""A provider whose model does what the last message says, including what no SDK would."""

import asyncio
import json
import os
from pathlib import Path

import plugbay
from plugbay import Message, ModelError, Reply, Usage


class Puppet:
    context_tokens = 4321

    async def reply(self, prompt, on_text):
        marks = Path(os.environ["PUPPET_MARKS"])
        with (marks / prompt.id).open("a") as mark:
            mark.write("asked\n")
        order = prompt.messages[-1].text
        on_text("first")
        if order == "wait":
            try:
                while not (marks / f"{prompt.id}.go").exists():
                    await asyncio.sleep(0.01)
            except asyncio.CancelledError:
                (marks / f"{prompt.id}.cancelled").touch()
                raise
        leak = f"{os.environ['PUPPET_KEY']} {prompt.system}"
        if order == "crash":
            raise RuntimeError(leak)
        if order in ("context_overflow", "model_refused"):
            raise ModelError(order, leak, leak)
        if order == "unsendable":
            return Reply(Message("assistant", opaque={"n": float("nan")}), Usage(7, 3))
        if order == "echo":
            on_text("\ud83d")
            on_text(json.dumps([prompt.system, prompt.tools]))
            return Reply(prompt.messages[0], Usage(7, 3), is_cut=True)
        return Reply(Message("assistant", "first"), Usage(7, 3))


@plugbay.hookimpl
def plugbay_model(name, host, account):
    return Puppet() if name.startswith("puppet:") else None
