import asyncio
import threading
from datetime import UTC, datetime

import apsw
import pytest

import plugbay
from plugbay import Conversation, Message, ModelError, PlugbayError, Reply, ScriptedModel, ToolCall
from support import eventually, output_of, python


def chat(host, *replies, id="c", **options):
    return Conversation(host, id, model=ScriptedModel(*replies), **options)


def results(conversation):
    """Having checked that each call has exactly one, directly after it."""
    due = []
    for message in conversation.messages:
        if message.role == "tool":
            assert message.call_id == due.pop(0)
        else:
            assert not due
            due = [call.id for call in message.calls]
    assert not due
    return [message.text for message in conversation.messages if message.role == "tool"]


async def hang(prompt):
    await asyncio.sleep(60)


def test_calls_run_in_order_and_stream_events(host, marks):
    talk = chat(host, ["On it.", ("pkg/mark", '{ "n" :1 }'), ("pkg/mark", "")], "Done.")
    events = []
    assert talk.send("Go", on_event=events.append).result() == "Done."
    assert (marks(), results(talk)) == ([1, 0], ["1", "0"])
    assert " ".join(e.kind for e in events) == "text reply call result call result text reply"
    first = talk.model.prompts[1].messages[1].calls[0]
    assert first.arguments == host.receipt(first.id).request.raw == '{ "n" :1 }'


@pytest.mark.parametrize(
    ("call", "said"),
    [
        (("pkg/mark", '{"n": "1"}'), "Send 1 without quotes"),
        (("pkg/mark", '{"n": 1'), "invalid_arguments"),
        (("pkg/mark", '{"n": 1, "n": 2}'), "invalid_arguments"),
        (("pkg/read", '{"records": [{"n": "\ud800"}]}'), "invalid_arguments"),
        (("pkg/read", {"records": [{"n": "1"}]}), "invalid_records"),
        (("pkg/none", {}), "unknown_tool"),
        (("plugbay__run", "[]"), "expected object"),
        (("plugbay__call", {"tool": "pkg__read", "documents": ["/etc/hostname"]}), "no document"),
        (Reply(Message("assistant", calls=(ToolCall("pkg__mark", ""),)), is_cut=True), "was cut"),
    ],
)
def test_a_bad_call_is_refused_in_words_and_never_repaired(host, marks, call, said):
    talk = chat(host, call, "Sorry \udc00")
    assert talk.send("Go \ud800").status == "completed"
    assert said in results(talk)[0] and marks() == []


def test_failures_and_turns_are_capped(host, marks):
    failing = chat(host, *[("pkg/mark", "{")] * 9)
    assert failing.send("Go").error.code == "too_many_failures"
    assert len(failing.model.prompts) == 5
    endless = chat(host, *[("pkg/mark", {})] * 4, "Done", id="d", max_turns=3)
    assert (endless.send("Go").error.code, len(marks())) == ("too_many_turns", 3)
    assert endless.resume().text == "Done"


def test_one_approval_is_for_one_call_and_waiting_blocks_nobody(host, open_host, marks):
    twin = ToolCall("pkg__risky", "{}", "same")
    talk = chat(host, Reply(Message("assistant", calls=(twin, twin))))
    first = talk.send("Go").pending
    assert chat(host, ("pkg/mark", {"n": 5}), "Done", id="other").send("Go").text == "Done"
    with pytest.raises(PlugbayError, match="invalid_answer"):
        talk.answer(first.id, {"approved": "yes"})
    second = talk.answer(first.id, {"approved": True}).pending
    assert (second.id != first.id, marks()) == (True, [5, 0])
    with pytest.raises(PlugbayError, match="not_pending"):
        talk.answer(first.id, {"approved": True})
    host.close()
    later = chat(reopened := open_host(), "Done")
    assert later.resume().pending.id == second.id
    reopened.answer(second.id, {"approved": False})
    assert later.resume().text == "Done" and "denied" in results(later)[1]


def test_a_new_message_cancels_what_waited(host, marks):
    talk = chat(host, [("pkg/risky", {}), ("pkg/mark", {})], "Fine")
    talk.send("Go")
    talk.send("No, leave it")
    assert [text.partition(":")[0] for text in results(talk)] == ["cancelled", "not_run"]
    assert (marks(), host.pending()) == ([], [])


@pytest.mark.parametrize("when", ["stream", "tool", "reply", "call", "waiting"])
def test_after_stop_nothing_is_sent_or_dispatched(host, open_host, marks, threads, when):
    tool = {"tool": "slow", "waiting": "risky"}.get(when, "mark")
    talk = chat(host, hang if when == "stream" else [(f"pkg/{tool}", {}), ("pkg/mark", {})], "Next")
    elsewhere = Conversation(open_host(), "c")
    run = threads.submit(talk.send, "Go", on_event=lambda e: e.kind == when and elsewhere.stop())
    if when in ("stream", "tool"):
        eventually(marks if when == "tool" else lambda: talk.model.prompts)
        with pytest.raises(PlugbayError, match="conversation_busy"):
            elsewhere.remove()
        elsewhere.stop()
    turn = run.result()
    if when == "waiting":
        elsewhere.stop()
        turn = talk.resume()
    assert (turn.status, len(talk.model.prompts)) == ("stopped", 1)
    assert marks() == [99] * (when == "tool")
    assert len(results(talk)) == (0 if when == "stream" else 2)
    assert talk.send("Again").text == "Next"


def test_a_result_from_an_older_epoch_advances_no_run(host, marks):
    talk = chat(host, [("pkg/mark", {"n": 1}), ("pkg/mark", {"n": 2})], "Done")
    turn = talk.send("Go", on_event=lambda event: event.kind == "result" and host.new_epoch())
    assert (turn.error.code, marks(), results(talk)[0]) == ("stale_epoch", [1], "1")


def test_a_repeat_of_an_unknown_outcome_needs_approval(open_host):
    sent = []

    class Flaky:
        @plugbay.hookimpl
        def plugbay_tools(self):
            return [
                plugbay.ProviderTool(plugbay.Tool("ops/pay"), lambda r: sent.append(1) or 1 / 0)
            ]

    host = open_host(providers=[Flaky()])
    chat(host, ("ops/pay", '{"a": 1, "b": 2}'), "Hm").send("Pay")
    turn = chat(host, ("ops/pay", '{"b":2,"a":1}')).send("Well?")
    assert "may already have taken effect" in turn.pending.error.message and sent == [1]


def test_steering_skips_the_rest_and_a_follow_up_waits_for_the_end(host, marks):
    talk = chat(host, [("pkg/mark", {"n": 1}), ("pkg/mark", {"n": 2})], "A", "B")

    def interrupt(event):
        if event.text == "1":
            assert talk.follow_up("later") and talk.steer("now")

    assert talk.send("Go", on_event=interrupt).text == "B"
    assert [m.text for m in talk.messages if m.role != "tool"] == [
        "Go",
        "",
        "now",
        "A",
        "later",
        "B",
    ]
    assert marks() == [1] and not talk.steer("too late")
    failed = talk.send("More", on_event=None)
    assert failed.error.code == "model_failed"


def test_what_a_stopped_run_never_took_is_given_back(host):
    talk = chat(host, "A")
    turn = talk.send("Go", on_event=lambda e: e.kind == "reply" and (talk.steer("x"), talk.stop()))
    assert (turn.status, turn.unsent) == ("stopped", ["x"])


def test_large_results_are_cut_and_files_pass_by_name(host, marks):
    def rest(prompt):
        return "plugbay__read", {"result": prompt.messages[-1].call_id, "start": 49_990}

    both = {"tool": "pkg__read", "documents": ["out.txt"], "records_file": "a.csv"}
    talk = chat(host, ("pkg/big", {}), rest, ("plugbay__call", both), "Done")
    talk.send("Go", files=[("a.csv", b"N\n7\n")])
    cut, page, read = results(talk)
    assert len(cut) < 17_000 and "left out" in cut and page.endswith("xend")
    assert read == '["made",{"n":7}]'
    assert [d.read_bytes() for d in talk.documents] == [b"made"]
    other = chat(host, ("plugbay__read", {"result": talk.messages[2].call_id}), "No", id="other")
    other.send("Peek")
    assert "unknown_call" in results(other)[0]


def test_compaction_never_parts_a_call_from_its_result(host, marks):
    count = iter(range(40))

    def reply(prompt):
        assert prompt.messages[0].role == "user"
        if not prompt.tools:
            return "A summary."
        ids = [call.id for message in prompt.messages for call in message.calls]
        assert ids == [message.call_id for message in prompt.messages if message.role == "tool"]
        assert sum(map(plugbay.estimate_tokens, prompt.messages)) < 12_000
        return "Done" if next(count, None) is None else ["y" * 3000, *[("pkg/mark", {})] * 2]

    talk = Conversation(host, "c", model=ScriptedModel(*[reply] * 99, context_tokens=12_000))
    assert talk.send("Go").result() == "Done"
    assert sum(not prompt.tools for prompt in talk.model.prompts) >= 3
    assert len(results(talk)) == 80
    again = chat(host, "Yes")
    again.send("Still there?")
    assert again.model.prompts[0].messages[:-2] == talk.model.prompts[-1].messages


def test_an_overflow_compacts_once_and_asks_again(host):
    def overflow(prompt):
        raise ModelError("context_overflow", "too long")

    talk = chat(host, "z" * 1999, overflow, "Summary", "Done")
    talk.send("One")
    assert talk.send("Two").text == "Done"
    assert [m.text[-7:] for m in talk.model.prompts[-1].messages] == ["Summary", "Two"]


def test_only_and_many_tools(host, install, marks):
    install("\n".join(f"def t{n}(): return {n}" for n in range(140)), name="many")
    talk = chat(host, ("plugbay__call", {"tool": "many/t139"}), "Done")
    talk.send("Go")
    assert (len(talk.model.prompts[0].tools), results(talk)) == (128, ["139"])
    few = chat(host, ("pkg/mark", {}), "Done", id="few", only=["files"])
    few.send("Go")
    assert "unknown_tool" in results(few)[0] and marks() == []


def test_conversations_are_sealed_verified_pruned_and_apart(host):
    chat(host, "answer-42").send("question-42")
    assert not any(b"n-42" in file.read_bytes() for file in host.home.glob("*.db*"))
    assert [(each.id, each.title) for each in Conversation.all(host)] == [("c", "question-42")]
    assert Conversation(host, "c", account="other").messages == []
    (gone := chat(host, "a", "b", id="gone")).send("first")
    assert Conversation(host, "gone").remove()
    gone.send("second")
    assert [m.text for m in gone.model.prompts[1].messages] == ["second"]
    assert host.journal.verify().problems == []
    connection = apsw.Connection(str(host.home / "local.db"))
    connection.execute("DELETE FROM transcripts WHERE seq = 1")
    connection.close()
    assert len(host.journal.verify().problems) == 2
    host.journal.prune(datetime.now(UTC))
    assert Conversation.all(host) == []


def test_async_conversations_ask_the_approver_and_a_cancel_stops(marks, host):
    async def main():
        async def approve(request):
            return True

        async with plugbay.AsyncHost(approve=approve, discover=False) as other:
            model, threads = ScriptedModel(("pkg/risky", {}), "Done", ("pkg/slow", {})), set()
            talk = plugbay.AsyncConversation(other, "c", model=model)
            turn = await talk.send("Go", on_event=lambda e: threads.add(threading.get_ident()))
            assert (turn.text, threads) == ("Done", {threading.get_ident()})
            task = asyncio.create_task(talk.send("Slow"))
            await asyncio.to_thread(eventually, lambda: 99 in marks())
            task.cancel()
            await asyncio.wait([task])
            assert task.cancelled() and results(talk.blocking)[1].startswith("stopped")

    asyncio.run(main())


def test_a_run_that_dies_after_an_answer_dispatches_no_more(host, marks):
    talk = chat(host, [("pkg/risky", {"n": 1}), ("pkg/mark", {"n": 2}), ("pkg/mark", {"n": 3})])
    dying = f"""
        import os, plugbay
        talk = plugbay.Conversation(plugbay.Host(), "c", model=plugbay.ScriptedModel())
        die = lambda event: event.text == "2" and os._exit(0)
        talk.answer({talk.send("Go").pending.id!r}, {{"approved": True}}, on_event=die)
    """
    output_of(python(dying))
    assert chat(host, "Done").resume().text == "Done"
    assert marks() == [1, 2] and results(talk)[2].startswith("not_run")


def test_an_exception_settles_the_run_and_keeps_what_was_unsent(host, marks):
    talk = chat(host, [("pkg/mark", {}), ("pkg/mark", {})], "Next")
    with pytest.raises(ZeroDivisionError):
        talk.send("Go", on_event=lambda e: e.kind == "result" and talk.follow_up("x") / 0)
    assert results(talk)[0] == "0" and "interrupted" in results(talk)[1]
    assert talk.send("Again").unsent == ["x"]


@pytest.mark.parametrize("summary", ["", Reply(Message("assistant", "The"), is_cut=True), "Whole"])
def test_a_context_smaller_than_claimed_can_always_go_on(host, marks, summary):
    def small(prompt):
        if sum(map(plugbay.estimate_tokens, prompt.messages)) > 3000:
            raise ModelError("context_overflow", "too long")
        if not prompt.tools:
            return summary
        return [("pkg/big", {})] * 9 if prompt.messages[-1].text == "Many" else "Fine"

    talk = chat(host, *[small] * 60)
    assert talk.send("w" * 70_000).error.code == "context_overflow"
    assert [talk.send(text).text for text in ("Hi", "Many")] == ["Fine", "Fine"]
    assert not talk.model.prompts[-1].messages[0].text.endswith("The")


def test_only_covers_listing_and_reading(host, marks, skill):
    skill({})
    asked = [
        ("plugbay/skills", {}),
        ("plugbay/tools", {}),
        ("plugbay/read_skill", {"skill": "demo"}),
    ]
    (narrow := chat(host, asked, "Done", only=["files"])).send("Go")
    assert results(narrow)[0] == "There are none." and "pkg" not in results(narrow)[1]
    assert results(narrow)[2].startswith("unknown_skill")
    wide = Conversation(host, model=ScriptedModel(asked, "Done", context_tokens=4000))
    wide.send("Go")
    assert all(
        part in text
        for part, text in zip(("demo", "pkg__big", "Use demo"), results(wide), strict=True)
    )


def test_odd_replies_and_inputs_are_refused_clearly(host, tmp_path):
    class Texting:
        context_tokens = 10_000

        async def reply(self, prompt, on_text):
            return "text"

    talk = Conversation(host, "t", model=Texting())
    assert "not a Reply" in talk.send("Go").error.message
    with pytest.raises(PlugbayError, match="longer than the model's"):
        talk.send("x" * 50_000)
    with pytest.raises(PlugbayError, match="two files are named a"):
        talk.send("Go", files=[("a", b"1"), ("a", b"2")])
    assert chat(host, Reply(Message("assistant", "A"), plugbay.Usage(10**20, 1))).send("Go").text
    (tmp_path / "notes").mkdir()
    host.files.allow(tmp_path / "notes", conversation="t")
    assert talk.remove() and host.files.list() == []


def test_cancelling_while_the_async_approver_waits_is_a_stop(marks, host):
    async def main():
        asked = asyncio.Event()

        async def approve(request):
            asked.set()
            await asyncio.sleep(60)

        async with plugbay.AsyncHost(approve=approve, discover=False) as other:
            talk = plugbay.AsyncConversation(other, model=ScriptedModel(("pkg/risky", {})))
            task = asyncio.create_task(talk.send("Go"))
            await asked.wait()
            task.cancel()
            await asyncio.wait([task])

    asyncio.run(main())
    assert (host.pending(), marks()) == ([], [])


def test_with_no_model_chat_says_how_to_set_one(cli, monkeypatch):
    monkeypatch.delenv("PLUGBAY_MODEL", raising=False)
    assert "set PLUGBAY_MODEL" in cli("chat", "Hello", code=3).stderr
    assert "there is no model 'gpt'" in cli("chat", "--model", "gpt", "Hello", code=3).stderr
