"""A model that plays the replies which the person's message lists, so any process can play it."""

import asyncio
import json
import sys
from pathlib import Path

import plugbay
from plugbay import Message, ModelError, Reply, ToolCall, Usage

COST = 10


def plays(*replies):
    """Each is text, a (tool, arguments) call, a list of calls, or {"until": FILE, "say": TEXT}."""
    return json.dumps([[reply] if isinstance(reply, tuple) else reply for reply in replies])


class Playbook:
    context_tokens = 1_000_000

    def __init__(self, delay_s=0):
        self.last, self._delay_s = None, delay_s

    async def reply(self, prompt, on_text):
        self.last = prompt
        if self._delay_s:
            await asyncio.sleep(self._delay_s)
        roles = [message.role for message in prompt.messages]
        start = len(roles) - 1 - roles[::-1].index("user")
        replies, _ = json.JSONDecoder().raw_decode(prompt.messages[start].text)
        done = roles[start:].count("assistant")
        reply = replies[done] if done < len(replies) else prompt.messages[-1].text
        if reply == "fail":
            raise ModelError("model_refused", "sk-of-the-server")
        if isinstance(reply, dict):
            on_text(reply["say"][:3])
            while not Path(reply["until"]).exists():
                await asyncio.sleep(0.005)
            reply = reply["say"]
        if isinstance(reply, str):
            return Reply(Message("assistant", reply), Usage(7, 3))
        calls = (ToolCall(name.replace("/", "__"), json.dumps(given)) for name, given in reply)
        return Reply(Message("assistant", "", tuple(calls)), Usage(7, 3))


@plugbay.hookimpl
def plugbay_model(name, host, account):
    return {"playbook": Playbook(), "playbook:slow": Playbook(0.05)}.get(name)


def installed_in(folder):
    """The variables under which `plugbay serve --model playbook` finds it."""
    (info := folder / "playbook-1.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: playbook\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[plugbay]\nplaybook = playbook\n")
    (folder / "playbook.py").write_text(Path(sys.modules[__name__].__file__).read_text())
    return {"PYTHONPATH": str(folder)}
