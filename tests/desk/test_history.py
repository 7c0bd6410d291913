"""Revisions, suggestions, revert, and how they are stored."""

from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

import plugbay
from desk_support import Model, Tab, refusal
from plugbay.desk import rebasing, shelf
from support import ending


def test_a_destructive_write_needs_approval_and_shows_its_diff(host, model, note):
    change = {"id": note, "revision": 1, "old": "two", "new": "2"}
    pending = host.call("note/replace", change)
    assert (pending.status, pending.request.risk) == ("pending", "high")
    assert "-two\n+2\n" in pending.request.plan.preview
    assert host.answer(pending.id, {"approved": True}).value["mode"] == "frontend"
    same = model.write(note, "set", text="one 2 three\n")
    assert (same.status, same.value["changed"]) == ("completed", False)


def test_the_persons_edit_wins_a_conflict_and_others_do_not_matter(model, tab, note):
    tab.type(note, 5, "!")
    receipt = model.write(note, "replace", revision=1, old="two", new="2")
    assert ending(receipt) == ("failed", "revision_conflict")
    assert 'The person typed "!"' in receipt.error.message
    model.write(note, "replace", revision=1, old="three", new="3").result()
    model.write(note, "insert", revision=1, offset=8, text="and ").result()
    assert model.text(note) == "one t!wo and 3\n"
    assert ending(model.write(note, "append", revision=99, text="x"))[1] == "revision_conflict"


def test_an_edit_made_while_the_approval_waited_wins(host, model, tab):
    tasks = model.create("todo")
    [task] = model.write(tasks, "add", items=[{"text": "a"}]).value["entity_ids"]
    pending = host.call("todo/delete", {"id": tasks, "revision": 1, "ids": [task]})
    tab.act(tasks, "edit", {"id": task, "text": "mine"})
    assert ending(host.answer(pending.id, {"approved": True})) == ("failed", "revision_conflict")
    assert model.write(tasks, "complete", revision=1, ids=[task]).status == "completed"


def test_an_item_that_the_person_edits_comes_back(model, tab):
    tasks = model.create("todo")
    both = model.write(tasks, "add", items=[{"text": "a"}, {"text": "b"}]).value["entity_ids"]
    model.write(tasks, "delete", ids=both).result()
    assert tab.act(tasks, "edit", {"id": both[0], "text": "mine"}, base=2) is None
    assert model.column(tasks, "text") == ["mine"]
    tree, pairs = model.create("mindmap"), [("a", "root"), ("b", "a"), ("c", "a")]
    model.write(tree, "add_nodes", nodes=[{"id": i, "parent": p, "text": i} for i, p in pairs])
    model.write(tree, "edit_nodes", operations=[{"kind": "delete_node", "id": "a"}]).result()
    assert tab.act(tree, "add_node", {"parent": "b", "text": "mine"}, base=3) is None
    assert model.column(tree, "text") == ["Test", "a", "b", "mine"]


def test_suggestions_need_no_approval_and_never_overwrite_each_other(desk, host, model, tab, note):
    tab.state(dirty=[note])
    receipts = [
        host.call("note/replace", {"id": note, "revision": 1, "old": old, "new": new})
        for old, new in (("one", "1"), ("three", "3"), ("one two", "12"))
    ]
    assert {(r.status, r.request.risk, r.value["mode"]) for r in receipts} == {
        ("completed", "medium", "suggestion")
    }
    assert model.text(note) == "one two three\n"
    tab.type(note, 0, "mine ")
    decided = [tab.act(note, "accept", {"suggestion": each}) for each in tab.suggestions()]
    assert decided == [None, None, "revision_conflict"]
    assert model.text(note) == "mine 1 two 3\n"
    tab.state()
    desk.revert(receipts[0].id)
    desk.revert(receipts[2].id)
    assert model.text(note) == "mine one two 3\n"
    assert model.call("workbench/query_state").value["suggestions"] == []


def test_a_call_admitted_as_a_suggestion_never_writes(model, tab, clock):
    tree = model.create("mindmap")
    model.write(tree, "add_nodes", nodes=[{"id": "a", "parent": "root", "text": "a"}])
    tab.state(dirty=[tree])
    clock.after(1, tab.state)
    add = {"kind": "add_node", "parent": "root"}
    batch = [add | {"text": "b"}, {"kind": "delete_node", "id": "a"}, add | {"text": "c"}]
    receipt = model.write(tree, "edit_nodes", operations=batch)
    assert (*ending(receipt), receipt.approved) == ("partial", "suggestion_pending", None)
    assert (len(receipt.done), len(receipt.undone)) == (1, 2)
    assert model.column(tree, "text") == ["Test", "a", "b"]


def test_unsaved_work_counts_after_a_disconnect_and_elsewhere(desk, tab, note, clock, another):
    tab.state(dirty=[note])
    tab.page.close()
    assert another()[1].write(note, "set", text="gone").value["mode"] == "suggestion"
    clock.now += 121
    assert desk.probe(note) == "frozen"


def test_another_processes_changes_reach_the_page(tab, note, another):
    another()[1].write(note, "append", text="far").result()
    tab.send("poll")
    event = {name: tab.of("changed")[-1][name] for name in ("event", "source", "entity_ids")}
    assert event == {"event": "note://changed", "source": "agent", "entity_ids": ["text"]}


def test_revert_survives_a_restart_runs_once_and_keeps_later_edits(host, model, tab, note, another):
    added = model.write(note, "append", text="added by the model", options={"track": "cloud"})
    replaced = model.write(note, "replace", old="by the", new="by a")
    tab.type(note, 0, "mine ")
    host.close()
    desk, model = another()
    assert refusal(desk.revert, added.id, track="cloud") == "revert_conflict"
    assert refusal(desk.revert, added.id) == "not_revertible"
    desk.revert(replaced.id)
    desk.revert(added.id, track="cloud")
    assert model.text(note) == "mine one two three\n"
    assert not desk.can_revert(added)
    assert refusal(desk.revert, added.id, track="cloud") == "not_revertible"


def test_revert_refuses_to_cut_off_the_persons_node(desk, model, tab):
    tree = model.create("mindmap")
    added = model.write(tree, "add_nodes", nodes=[{"id": "a", "parent": "root", "text": "a"}])
    tab.act(tree, "add_node", {"parent": "a", "text": "mine"})
    assert refusal(desk.revert, added.id) == "revert_conflict"
    assert tab.act(tree, "undo", {"revision": 1}) == "not_revertible"
    assert tab.act(tree, "undo", {"revision": 2}) is None
    desk.revert(added.id)
    assert model.column(tree, "id") == ["root"]


@given(st.lists(st.tuples(*[st.integers(0, 30)] * 2, st.integers(0, 3), st.booleans()), max_size=8))
def test_undo_takes_back_only_the_marked_edits(steps):
    """Each character is unique, so what must remain can be said without any positions."""
    letters = map(chr, range(0x1F600, 0x1F700))
    start = "".join(next(letters) for _ in range(12))
    now = plugbay.Resource("r", "note", "a", encoded=start.encode("utf-16-le"))
    history, expected = [], set(start)
    for at, length, added, is_own in steps:
        at %= len(now.text) + 1
        edit = now.splice(at, at + length % 4, "".join(next(letters) for _ in range(added)))
        now = now.edited([edit])
        history.append((edit, is_own))
        if not is_own:
            expected = expected - set(edit.old) | set(edit.new)
    try:
        text = now.edited(rebasing.undo(history, now)).text
    except rebasing.Conflict:
        assert len({is_own for _, is_own in history}) == 2
        return
    assert sorted(text) == sorted(expected)
    assert [c for c in text if c in start] == [c for c in start if c in text]


def test_it_is_sealed_backed_up_and_kept_apart_by_account(host, model, note, tmp_path, open_host):
    model.write(note, "append", text="a plain secret")
    stored = b"".join(path.read_bytes() for path in host.home.glob("*.db*"))
    assert not [word for word in (b"plain secret", b"one two", note.encode()) if word in stored]
    stranger = Model(host, account="other").call("note/read", {"id": note})
    assert ending(stranger) == ("failed", "not_found")
    host.backup(tmp_path / "copy", tmp_path / "key")
    copy = open_host(tmp_path / "copy", key_file=tmp_path / "key", providers=[plugbay.Desk()])
    assert Model(copy).text(note) == "one two three\na plain secret"
    assert copy.journal.verify().problems == []


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE changes SET sealed = randomblob(60) WHERE revision = 1",
        "UPDATE changes SET at = 0",
        "UPDATE changes SET run = NULL",
        "DELETE FROM changes WHERE revision = 2",
        "DELETE FROM snapshots",
        "UPDATE resources SET account = 'other'",
    ],
)
def test_verify_finds_damage(host, model, note, damage):
    model.write(note, "append", text="x")
    host._core.home.catalog.commit([[(damage, ())]])
    [problem] = host.journal.verify().problems
    assert problem.startswith("apps: ")


def test_prune_erases_history_and_keeps_content(desk, host, model, tab, note, another):
    for _ in range(300):
        tab.type(note, 0, "x")
    old = model.write(note, "replace", old="two", new="2")
    moment = datetime.now(UTC)
    new = model.write(note, "append", text="new")
    host.journal.prune(moment)
    assert host._core.home.catalog.query("SELECT count(*) FROM changes") == [(1,)]
    assert host.journal.verify().problems == []
    assert another()[1].text(note) == "x" * 300 + "one 2 three\nnew"
    assert refusal(desk.revert, old.id) == "not_revertible"
    assert ending(model.write(note, "set", revision=1, text=""))[1] == "revision_conflict"
    desk.revert(new.id)
    late = Tab(desk)
    late.send("hello", page="late", have={note: 1})
    assert late.of("snapshot")[-1]["text"] == "x" * 300 + "one 2 three\n"


def test_a_run_that_is_partly_pruned_is_not_partly_reverted(desk, host, model, note, clock):
    clock.after(2, lambda: host.journal.prune(datetime.now(UTC)))
    added = model.write(note, "append", text="several words " * 5)
    assert (added.status, desk.can_revert(added)) == ("completed", False)


def test_a_dismissed_suggestion_leaves_nothing(desk, model, tab, note):
    tab.state(dirty=[note])
    suggested = model.write(note, "set", text="gone")
    assert desk.can_revert(suggested)
    tab.act(note, "dismiss", {"suggestion": tab.suggestions()[0]})
    assert not desk.can_revert(suggested)
    assert tab.act(note, "accept", {"suggestion": tab.suggestions()[0]}) == "not_found"
    assert model.text(note) == "one two three\n"


def test_deleting_a_resource_leaves_no_row(host, model, tab, note):
    tab.send("delete", id=note)
    count = "SELECT count(*) FROM (SELECT 1 FROM changes UNION SELECT 1 FROM snapshots)"
    assert host._core.home.catalog.query(count) == [(0,)]
    assert ending(model.call("note/read", {"id": note})) == ("failed", "not_found")


def test_an_answer_given_during_a_run_still_counts_at_the_next_write(model, tab, clock):
    bank, question = model.create("qbank"), {"prompt": "Capital?", "answer": "Oslo"}
    [asked] = model.write(bank, "add", items=[question]).value["entity_ids"]
    clock.after(1, lambda: tab.act(bank, "draft", {"id": asked, "text": "Os"}))
    added = model.write(bank, "add", items=[question] * 2).value
    assert added["read_again"]
    deleted = model.write(bank, "delete", revision=added["revision"], ids=[asked])
    assert ending(deleted) == ("failed", "revision_conflict")


def test_a_page_hears_of_changes_to_a_resource_that_left_the_cache(
    model, tab, note, another, monkeypatch
):
    monkeypatch.setattr(shelf, "_CACHED", 1)
    model.create("todo")
    another()[1].write(note, "append", text="far").result()
    tab.send("poll")
    tab.type(note, 0, "mine ")
    assert model.text(note) == "mine one two three\nfar"


def test_the_strip_reverts_only_the_run_that_it_showed(model, tab, note):
    first, second = (model.write(note, "append", text=text) for text in ("a\n", "b\n"))
    assert tab.send("revert", id=note, run=first.id) == "not_revertible"
    assert model.text(note) == "one two three\na\nb\n"
    assert tab.send("revert", id=note, run=second.id) is None
    assert model.text(note) == "one two three\na\n"


def test_a_resource_with_unsaved_work_in_another_process_is_not_deleted(model, tab, note, another):
    Tab(another()[0]).state(dirty=[note])
    assert tab.send("delete", id=note) == "unsaved_work"
    assert model.text(note) == "one two three\n"
