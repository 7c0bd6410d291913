"""Chatting from the page."""

import itertools
import json
import threading

import pytest
from playwright.sync_api import expect

import plugbay
from model_endpoint import Endpoint, Say
from plugbay.server.running import serving
from support import FIXTURES, eventually, marker

SLOW = """
    def slow(call: Call) -> str:
        call.progress(1, 2, "halfway")
        open(waits := os.environ["PLUGIN_DATA"] + "/waits", "w").close()
        while os.path.exists(waits):
            time.sleep(0.01)
        return "slept"
"""


def say(page, text):
    expect(page.get_by_role("option", selected=True).nth(1)).to_be_attached()
    page.keyboard.press("Alt+Shift+C")
    page.keyboard.insert_text(text)
    page.keyboard.press("Enter")


def said(page):
    return page.locator("#chat .items > .said")


@pytest.fixture
def endpoint(bench, monkeypatch):
    """The real model client, with replies from the list that this gives."""
    replies = []
    with Endpoint(lambda body: replies.pop(0)) as endpoint:
        for name, value in endpoint.env.items():
            monkeypatch.setenv(name, value)
        bench.restart(model="openai:test")
        yield replies


def test_a_reply_streams_through_a_reload_and_can_be_stopped(endpoint, page):
    endpoint += [Say("One two three", hold=(hold := threading.Event()))]
    say(page, "Count")
    expect(said(page)).to_have_text(["Count", "One"])
    page.reload()
    expect(said(page)).to_have_text(["Count", "One"])
    hold.set()
    expect(said(page)).to_have_text(["Count", "One two three"])
    expect(page.get_by_role("button", name="Stop")).to_be_hidden()

    endpoint += [Say("Four five", hold=threading.Event()), Say("Six")]
    say(page, "More")
    expect(said(page).last).to_have_text("Four")
    say(page, "never read")
    expect(said(page).last).to_have_text("never read")
    page.get_by_role("button", name="Stop").click()
    expect(page.get_by_text("Stopped.")).to_be_visible()
    expect(page.get_by_label("Message")).to_have_value("never read")
    page.get_by_role("button", name="Continue").click()
    expect(said(page)).to_have_text(["Count", "One two three", "More", "Six"])


def test_a_card_shows_progress_while_the_person_steers(bench, host, install, page, tmp_path):
    install(SLOW)
    bench.script(("pkg/slow", {}), ("pkg/none", {}), "Done.")
    (tmp_path / "a.txt").write_text("abc")
    page.locator("#chat input[type=file]").set_input_files(tmp_path / "a.txt")
    say(page, "Sleep")
    card = page.get_by_role("group", name="pkg/slow")
    expect(card).to_contain_text("halfway")
    say(page, "Briefly")
    expect(said(page).last).to_have_text("Briefly")
    eventually(lambda: marker(host, "waits")).unlink()
    expect(said(page)).to_have_text(["Sleep [attached: a.txt, 3 bytes]", "Briefly", "Done."])
    card.locator("summary").press("Enter")
    expect(card.get_by_role("group", name="Result")).to_have_text('"slept"')
    expect(page.get_by_role("group", name="pkg/none")).to_contain_text("there is no tool")
    assert bench.model.prompts[1].messages[-1].text == "Briefly"


def test_a_change_waits_with_its_diff_through_a_restart(bench, host, page, tmp_path):
    (plan := tmp_path / "plan.txt").write_text("keep\nFriday\n")
    edit = {"handle": host.files.allow(plan, always=True).handle, "old": "Friday"}
    edits = [("files/edit", edit | {"new": new}) for new in ("Sunday", "Saturday", "Monday")]
    bench.script(*edits, "Moved.")
    say(page, "Move it")
    chat = page.locator("#chat")
    expect(chat.locator(".diff.added")).to_have_text("+Sunday")
    host.answer(host.pending()[0].id, {"approved": False})
    chat.get_by_role("button", name="Continue").click()
    chat.get_by_role("button", name="Deny").click()
    expect(chat.locator(".diff.added")).to_have_text("+Monday")

    bench.restart()
    page.reload()
    expect(chat.locator(".diff.removed")).to_have_text("-Friday")
    assert plan.read_text() == "keep\nFriday\n"
    page.get_by_role("link", name="Waiting").click()
    page.locator("#waiting").get_by_role("button", name="Approve").click()
    expect(said(page).last).to_have_text("Moved.")
    expect(chat.get_by_role("button", name="Approve")).to_have_count(0)
    assert plan.read_text() == "keep\nMonday\n"


def test_an_earlier_conversation_opens_from_its_end_and_can_be_erased(bench, host):
    model = plugbay.ScriptedModel(*(f"reply {number}" for number in range(60)))
    earlier = plugbay.Conversation(host, model=model)
    for number in range(60):
        earlier.send(f"message {number}")
    page = bench.open()
    page.get_by_label("Conversations").select_option(label="message 0")
    expect(said(page)).to_have_count(100)
    expect(said(page).last).to_be_in_viewport()
    page.get_by_role("button", name="Show earlier").click()
    expect(said(page).first).to_have_text("message 0")
    page.on("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Erase").click()
    expect(said(page)).to_have_count(0)
    assert plugbay.Conversation.all(host) == []


def test_with_no_model_it_says_how_to_set_one_and_keeps_the_message(bench, monkeypatch):
    monkeypatch.delenv("PLUGBAY_MODEL", raising=False)
    bench.restart(model=None)
    say(page := bench.open(), "Hello")
    expect(page.locator("#chat").get_by_role("alert")).to_contain_text("model_unavailable")
    expect(page.get_by_label("Message")).to_have_value("Hello")
    page.get_by_label("Chat track").select_option("cloud")
    expect(page.get_by_text("You are not signed in")).to_be_visible()


@pytest.fixture
def server(bench, host, tmp_path):
    """A real server, with the bench's model, to which the host is signed in."""
    with serving(tmp_path, {"scripted": bench.model}) as server:
        plugbay.SignIn(server.url, server.token("tester", balance=10**6)).keep(host)
        yield server


def test_a_chat_on_the_cloud_track_runs_its_tools_here(bench, host, install, server, tmp_path):
    source = "def size(call: Call) -> int:\n    return call.documents[0].path.stat().st_size"
    install(source, tools={"size": {"risk": "high"}})
    bench.script(("plugbay__call", {"tool": "pkg/size", "documents": ["a.txt"]}), "Three bytes.")
    (tmp_path / "a.txt").write_text("abc")
    chat = (page := bench.open()).locator("#chat")
    expect(chat).to_contain_text("on this machine")
    page.get_by_label("Chat track").select_option("cloud")
    expect(chat).to_contain_text("on the server")
    chat.locator("input[type=file]").set_input_files(tmp_path / "a.txt")
    say(page, "How long?")
    expect(chat.get_by_role("button", name="Approve")).to_be_visible()
    page.reload()
    chat.get_by_role("button", name="Approve").click()
    expect(said(page).last).to_have_text("Three bytes.")
    expect(chat.locator(".call .badge")).to_have_text("completed")
    assert [(each.track, each.value) for each in host.journal.export()] == [("cloud", 3)]
    assert plugbay.Conversation.all(host) == []
    assert len(plugbay.CloudConversation.all(host)) == 1


def test_a_cloud_chat_goes_on_when_an_approver_answers_elsewhere(bench, host, install, server):
    install("def send() -> int:\n    return 1", tools={"send": {"risk": "high"}})
    bench.script(("pkg/send", {}), "Sent.")
    pending = (chat := plugbay.CloudConversation(host)).send("Send it").pending
    page = bench.open()
    page.get_by_label("Chat track").select_option("cloud")
    page.get_by_label("Conversations").select_option(chat.id)
    expect(page.locator("#chat").get_by_role("button", name="Approve")).to_be_visible()
    expect(page.get_by_role("button", name="Continue")).to_be_hidden()
    with plugbay.Cloud(host) as cloud:
        cloud.post_answer(pending.id, {"approved": True}, None)
    expect(said(page)).to_have_text(["Send it", "Sent."])


def test_resuming_a_cloud_run_shows_no_reply_twice(bench, host, server, socket):
    bench.script("Hello.")
    (chat := plugbay.CloudConversation(host)).send("Hi")
    api, where = socket(), {"track": "cloud", "conversation": chat.id}
    api.send(json.dumps({"jsonrpc": "2.0", "id": 1, "method": "talk.resume", "params": where}))
    told = [*itertools.takewhile(lambda each: "id" not in each, map(json.loads, api))]
    assert [each["method"] for each in told] == ["talk", "talk"]
    assert [item["text"] for item in told[-1]["params"]["items"]] == ["Hi", "Hello."]


def test_a_cloud_run_is_steered_and_stopped(bench, host, install, server):
    install(SLOW)
    bench.script(("pkg/slow", {}))
    chat = (page := bench.open()).locator("#chat")
    expect(chat).to_contain_text("on this machine")
    page.get_by_label("Chat track").select_option("cloud")
    expect(chat).to_contain_text("on the server")
    say(page, "Sleep")
    expect(chat.locator(".call")).to_contain_text("halfway")
    say(page, "never read")
    expect(said(page).last).to_have_text("never read")
    chat.get_by_role("button", name="Stop").click()
    expect(page.get_by_label("Message")).to_have_value("never read")
    expect(chat.locator(".call .badge")).to_have_text("cancelled")


def test_a_call_that_a_server_relayed_is_answered_through_it(host, server, ask):
    host.install(FIXTURES / "pending-view")
    with plugbay.Cloud(host) as cloud:
        with plugbay.Device(host):
            asked = cloud.call("pending-view/review", records=[{"employee": "7", "amount": 1}])
        place = {"track": "cloud", "call_id": asked.id, "step": asked.step}
        assert ask("answer", **place, answer="{}")["code"] == "invalid_answer"
        answered = ask("answer", **place, answer='{"action": "approve", "rows": [0]}')
        assert answered["status"] == cloud.receipt(asked.id).status == "completed"


def test_the_model_works_in_an_app_beside_the_chat_and_its_card_reverts_it(bench, host, page):
    where = {"id": host.call("note/create", {"title": "Plan"}).result()["id"]}
    bench.script(("note/append", where | {"revision": 0, "text": "Pay on Friday"}), "Noted.")
    say(page, "Note it")
    expect(said(page).last).to_have_text("Noted.")
    expect(written := page.locator("#desk .cm-line", has_text="Pay on Friday")).to_be_in_viewport()
    card = page.locator("#chat").get_by_role("group", name="note/append")
    card.get_by_role("button", name="Revert").click()
    expect(card).to_contain_text("reverted")
    expect(written).to_have_count(0)
    assert host.call("note/read", where).value["text"] == ""
