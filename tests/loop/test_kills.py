import itertools
import signal

from model_endpoint import Endpoint, Say
from plugbay import Conversation
from support import python

DYING = """
    import os, signal, sys
    import plugbay
    from plugbay.home.database import Database

    left, transact = int(sys.argv[1]), Database._transact

    def pass_or_die():
        global left
        if (left := left - 1) < 0:
            os.kill(os.getpid(), signal.SIGKILL)

    def dying(self, writes):
        pass_or_die()
        results = transact(self, writes)
        pass_or_die()
        return results

    with plugbay.Host(approve=lambda request: True) as host:
        Database._transact = dying
        base = 10 * left
        calls = [("pkg/mark", {"n": base}), ("pkg/risky", {"n": base + 1})]
        model = plugbay.ScriptedModel(calls, ("pkg/mark", {"n": base + 2}), "Done")
        plugbay.Conversation(host, sys.argv[1], model=model).send("Go").result()
        Database._transact = transact
"""


def test_a_kill_before_or_after_each_commit_repeats_no_effect(host, marks, monkeypatch):
    with Endpoint(lambda body: Say("Fine")) as endpoint:
        for name, value in endpoint.env.items():
            monkeypatch.setenv(name, value)
        for point in itertools.count():
            with python(DYING, point) as process:
                if (code := process.wait()) == 0:
                    break
            assert code == -signal.SIGKILL
            before = marks()
            talk = Conversation(host, str(point), model=("openai:m", "anthropic:m")[point // 2 % 2])
            turn = talk.resume() if point % 2 else talk.send("And now?")
            assert turn.status == "completed", turn
            assert marks() == before == sorted(set(before))
            told = [m.text for m in talk.messages if m.role == "tool"]
            ran = [text for text in told if text.isdecimal() or text.startswith("interrupted")]
            assert len(ran) >= sum(n // 10 == point for n in before)
            assert {int(text) for text in told if text.isdecimal()} <= set(before)
        assert point >= 22 and endpoint.rejected == [] and host.pending() == []
    assert host.journal.verify().problems == []
