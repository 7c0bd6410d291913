"""Conversations that belong to the server."""

import asyncio
import contextlib
import gc
import threading
from datetime import datetime

import pytest

import plugbay
from playbook import COST, plays
from plugbay import CloudConversation, PlugbayError
from plugbay.server import accounts, conversations, credits
from plugbay.server.limits import Limits
from plugbay.server.running import serving
from plugbay.server.store import now
from support import eventually, write_files

ADD = "work/add", {"a": 20, "b": 22}


def held():
    tasks = (each for each in gc.get_objects() if type(each) is asyncio.Task and not each.done())
    return threading.active_count(), sum(1 for _ in tasks)


def told(events):
    return [
        (e.kind, e.text, e.call and e.call.name, e.receipt and e.receipt.status) for e in events
    ]


def test_both_tracks_give_the_same_conversation_and_events(me, host, model, skill, tmp_path):
    skill({"up.py": "open('b.txt', 'w').write(open('a.csv').read().upper())"})
    write_files(tmp_path, {"a.csv": "n\nx\n"})
    text = plays(
        [ADD, ("work/add", {"a": "1"}), ("work/none", {})],
        ("plugbay__call", {"tool": "work__echo", "records_file": "a.csv"}),
        ("plugbay/read_skill", {"skill": "demo"}),
        ("plugbay__run", {"skill": "demo", "script": "up.py", "files": ["a.csv"]}),
        ("plugbay__read", {"document": "b.txt"}),
        "Done",
    )
    seen = []
    for talk in plugbay.Conversation(host, model=model), CloudConversation(host):
        events = []
        turn = talk.send(text, files=[tmp_path / "a.csv"], on_event=events.append)
        assert "up.py" in turn.pending.request.summary
        turn = talk.answer(turn.pending.id, {"approved": True}, on_event=events.append)
        said = [(each.role, each.text, each.is_error) for each in talk.messages]
        made = [(each.name, each.read_bytes()) for each in talk.documents]
        kept = told(event for event in events if event.kind not in ("text", "result"))
        results = [(e.text, e.receipt and e.receipt.status) for e in events if e.kind == "result"]
        seen.append((turn, said, made, kept, results, model.last.tools, model.last.system))
    assert seen[0] == seen[1]
    assert seen[1][2] == [("b.txt", b"N\nX\n")]


def test_credits_are_charged_by_run_until_there_are_none(person, host, work):
    (me := person(balance=25)).sign_in(host)
    talk = CloudConversation(host)
    assert talk.send(plays(ADD)).text == "42"
    assert (talk.run["credits"], me.balance) == (2 * COST, 5)
    assert talk.send(plays(ADD)).error.code == "no_credits"
    charges = credits.ledger(me.server.store, me.name)[1:]
    assert [each.run == talk.run["id"] for each in charges] == [False, False, True]
    with pytest.raises(PlugbayError, match="no_credits"):
        talk.resume()
    credits.give(me.server.store, me.name, 100)
    assert talk.resume().text == "42"


def test_a_run_ends_when_the_storage_is_full(person, tmp_path):
    model = plugbay.ScriptedModel(*[["x" * 600_000, ("plugbay__read", {})]] * 3)
    with serving(tmp_path, {"scripted": model}, limits=Limits(storage_mb=1)) as server:
        me = person(server=server, balance=10**9)
        run = me.run_when(me.post("runs", text="Hi")["id"], "failed")
    assert (run["error"]["code"], len(model.prompts)) == ("storage_full", 2)


def test_a_models_failure_is_free_and_says_nothing_of_its_own(me, host):
    turn = CloudConversation(host).send(plays("fail"))
    assert (turn.error.code, "sk-" in str(turn.error), me.balance) == ("model_failed", False, 1000)


def test_several_watch_and_each_can_resume(me, device, runs, tmp_path, go):
    slow = {"until": str(tmp_path / "said"), "say": "Hello"}
    run = me.post("runs", text=plays(("work/wait", {}), slow))["id"]
    first, second = me.events(run), me.events(run)
    early = [next(first) for _ in range(3)]
    assert [each["kind"] for each in early] == ["message", "reply", "call"]
    assert next(second) == early[0]
    first.close()
    eventually(runs)
    go()
    assert next(each for each in second if each["kind"] == "text")["text"] == "Hel"
    (tmp_path / "said").touch()
    assert [each["kind"] for each in second] == ["reply", "turn"]
    rest = list(me.events(run, **{"Last-Event-ID": str(early[-1]["id"])}))
    assert early + rest == list(me.events(run))
    assert (rest[-1]["status"], rest[-1]["text"]) == ("completed", "Hello")


@pytest.mark.parametrize("track", ["local", "cloud"])
def test_progress_reaches_the_caller_after_an_approval_too(me, host, model, go, track):
    def on_event(event):
        if event.kind == "progress":
            heard.append((event.call.name, event.text, event.fraction))
            go()

    heard = []
    talk = CloudConversation(host) if track == "cloud" else plugbay.Conversation(host, model=model)
    pending = talk.send(plays(("work/guarded_wait", {}))).pending
    assert talk.answer(pending.id, {"approved": True}, on_event=on_event).text == "went"
    assert heard == [("work__guarded_wait", "half way", 0.5)]


def test_a_run_id_begins_one_run(me, device, runs):
    asked = {"id": "one", "text": plays(("work/count", {}))}
    assert me.post("runs", **asked)["conversation"] == me.post("runs", **asked)["conversation"]
    assert (me.run_when("one", "completed")["text"], runs()) == ("1", 1)
    assert me.post("runs", id="one", text="other")["error"]["code"] == "run_conflict"


@pytest.mark.parametrize("during", ["model", "tool", "wait"])
def test_after_a_stop_nothing_is_asked_or_run(me, host, device, threads, runs, model, during):
    first = {
        "model": {"until": "/none", "say": "Hm"},
        "tool": [("work/wait", {}), ("work/count", {})],
    }
    talk, text = CloudConversation(host), plays(first.get(during, [("work/send", {}), ADD]))
    sending = threads.submit(talk.send, text)
    if during == "wait":
        sending.result()
    else:
        eventually(
            runs if during == "tool" else lambda: model.last and model.last.messages[0].text == text
        )
        with pytest.raises(PlugbayError, match="conversation_busy"):
            talk.send(plays("Hi"))
    talk.stop()
    me.run_when(talk.run["id"], "stopped")
    assert sending.result().status == ("waiting" if during == "wait" else "stopped")
    assert (runs(), me.balance) == (during == "tool", 1000 - COST * (during != "model"))
    assert [each.role for each in talk.messages[1:]] == ["assistant", "tool", "tool"] * (
        during != "model"
    )
    eventually(lambda: not host.pending(track="cloud"))
    assert talk.send(plays(ADD)).text == "42"


def test_a_new_message_cancels_what_waited(me, host, runs):
    talk = CloudConversation(host)
    pending = talk.send(plays(("work/send", {}))).pending
    assert talk.send(plays(ADD)).text == "42"
    with pytest.raises(PlugbayError, match="not_pending"):
        talk.answer(pending.id, {"approved": True})
    assert (runs(), host.receipt(pending.id, track="cloud").status) == (0, "cancelled")


def test_a_view_is_answered_strictly_and_from_anywhere(me, host):
    talk = CloudConversation(host)
    pending = talk.send(plays(("work/ask", {}))).pending
    assert (pending.view.title, talk.resume().pending.id) == ("How many?", pending.id)
    with pytest.raises(PlugbayError, match="invalid_answer"):
        talk.answer(pending.id, {"n": "7"})
    me.post(f"calls/{pending.id}/answer?wait=0", answer={"n": 7})
    assert talk.resume().text == talk.resume().text == "7"
    assert "`plugbay cloud answer`" in pending.error.hint
    assert {entry["step"] for entry in me.audit() if entry["action"] == "call.answered"} == {1}


def test_steering_skips_the_rest_and_a_follow_up_comes_last(me, host, threads, runs, go):
    talk = CloudConversation(host)
    sending = threads.submit(talk.send, plays([("work/wait", {}), ("work/count", {})]))
    eventually(runs)
    assert talk.follow_up(plays("Third")) and talk.steer(plays("Second"))
    go()
    assert (sending.result().text, runs()) == ("Third", 1)
    assert [each.text for each in talk.messages if each.role == "assistant"] == [
        "",
        "Second",
        "Third",
    ]
    assert not talk.steer("late")


def test_a_repeat_of_what_may_have_happened_needs_approval(me, open_host):
    class Flaky:
        @plugbay.hookimpl
        def plugbay_tools(self):
            return [plugbay.ProviderTool(plugbay.Tool("bank/pay"), lambda request: 1 / 0)]

    turn = CloudConversation(open_host(providers=[Flaky()])).send(plays(*[("bank/pay", {})] * 2))
    assert "may already have taken effect" in turn.pending.error.message


def test_a_revoked_token_or_a_sign_out_ends_a_run(me, host, threads, runs, go):
    sending = threads.submit((talk := CloudConversation(host)).send, plays(("work/wait", {}), ADD))
    eventually(runs)
    run = talk.run["id"]
    plugbay.SignIn.forget(host)
    eventually(lambda: host.receipt(talk.messages[1].calls[0].id, track="cloud"))
    go()
    assert (sending.result().status, sending.result().error.code) == ("stopped", "stale_epoch")
    accounts.revoke(me.server.store, me.token_id)
    ended = eventually(lambda: [each for each in me.audit() if each["action"] == "run.ended"])
    assert (ended[0]["run"], ended[0]["status"], me.balance) == (run, "stopped", 1000 - COST)


@pytest.mark.parametrize("track", ["local", "cloud"])
def test_a_file_grant_does_not_pass_to_the_next_conversation_of_that_id(
    me, host, model, tmp_path, track
):
    def sees(talk):
        return "folder" in talk.send(plays(("files/list", {}))).text

    folder = write_files(tmp_path / "folder", {"a.txt": ""})
    is_local = track == "local"
    talk = (
        plugbay.Conversation(host, "same", model=model)
        if is_local
        else CloudConversation(host, "same")
    )
    for _ in range(2):
        host.files.allow(folder, conversation="same", track=track)
        talk.send(plays("Hi"))
        assert sees(talk)
        host.journal.prune(datetime.now()) if is_local else me.http.delete("conversations/same")
    assert not sees(talk)
    assert host.files.list() == []


@pytest.mark.parametrize("is_connected", [True, False])
def test_a_call_that_its_owner_cancels_on_the_device_waits_no_longer(me, host, is_connected):
    (talk := CloudConversation(host)).send(plays(("work/send", {})))
    with contextlib.ExitStack() as stack:
        if is_connected:
            stack.enter_context(plugbay.Device(host))
        assert host.cancel(talk.run["pending"], track="cloud")
        with plugbay.Device(host):
            assert me.run_when(talk.run["id"], "completed")["text"].startswith("cancelled")


def test_erasing_and_pruning_leave_no_content(me, host, device):
    def rows():
        tables = "conversations", "runs", "calls", "uploads"
        sql = "SELECT COUNT(*) FROM {} WHERE account = ?"
        return [me.server.store.query(sql.format(table), me.name)[0][0] for table in tables]

    talks = [CloudConversation(host) for _ in range(2)]
    for talk in talks:
        copy = "plugbay__call", {"tool": "work__copy", "documents": ["a"]}
        talk.send(plays(copy, ("work/send", {})), files=[("a", bytes(100_000))])
    assert [each.id for each in CloudConversation.all(host)] == [
        talk.id for talk in reversed(talks)
    ]
    assert (talks[0].remove(), talks[0].remove(), talks[0].messages) == (True, False, [])
    eventually(lambda: rows() == [1, 1, 3, 2])
    conversations.prune(me.server.store, now())
    assert rows() == [1, 1, 3, 2]
    talks[1].answer(talks[1].run["pending"], {"approved": False})
    conversations.prune(me.server.store, now(-60))
    assert talks[1].messages
    conversations.prune(me.server.store, now())
    eventually(lambda: rows() == [0, 0, 0, 0])


def test_suspended_runs_hold_no_thread_or_task_and_go_on_after_a_restart(
    request, database, person, host, work, model, tmp_path, runs
):
    database = database and request.getfixturevalue("postgres").new_database()
    options = {"database": database, "limits": Limits(workers=2)}
    with serving(tmp_path, {"playbook": model}, **options) as first:
        (me := person(balance=10_000, server=first)).sign_in(host)
        with plugbay.Device(host):
            pass
        before = held()
        begun = [me.post("runs", text=plays(("work/count", {})))["id"] for _ in range(60)]
        eventually(lambda: first.store.query("SELECT COUNT(*) FROM calls") == [(60,)])
        eventually(lambda: all(now < then + 15 for now, then in zip(held(), before, strict=True)))
    port = int(first.url.rpartition(":")[2])
    with serving(tmp_path, {"playbook": model}, port=port, **options), plugbay.Device(host):
        assert all(me.run_when(run, "completed")["text"].isdigit() for run in begun)
    assert runs() == 60
