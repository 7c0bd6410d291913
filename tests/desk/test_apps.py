"""Each app's own rules."""

import time
from functools import partial

import pytest

from desk_support import Model, refusal
from support import ending

TEXT = "# A\none\n\n```\n# no heading\n```\n\n## B\ntwo\n\n# C ##\n\n## B\n"


@pytest.mark.parametrize(
    ("where", "before", "after"),
    [
        ({"heading": "#b"}, "two\n", "two\nnew\n"),
        ({"heading": "# A"}, "two\n", "two\nnew\n"),
        ({"heading": "A", "position": "after_heading"}, "# A\n", "# A\nnew\n"),
        ({"heading": "#b-1"}, "##\n\n## B\n", "##\n\n## B\nnew"),
        ({"heading": "C", "position": "after_heading"}, "# C ##\n", "# C ##\nnew\n"),
    ],
)
def test_a_heading_is_an_anchor(model, where, before, after):
    note = model.create("note")
    model.write(note, "set", text=TEXT)
    model.write(note, "append", text="new", **where).result()
    assert model.text(note) == TEXT.replace(before, after)


def test_a_notes_refusals(model):
    note = model.create("note")
    model.write(note, "set", text=TEXT)
    tries = [
        ("append", {"text": "x", "heading": "no heading"}, "anchor_lost"),
        ("append", {"text": "x", "heading": "B"}, "ambiguous_match"),
        ("append", {"text": "x" * 1_000_000}, "too_large"),
        ("insert", {"text": "x", "offset": 999}, "anchor_lost"),
        ("replace", {"old": "three", "new": ""}, "no_match"),
        ("replace", {"old": "## B", "new": ""}, "ambiguous_match"),
    ]
    for tool, given, code in tries:
        assert ending(model.write(note, tool, **given)) == ("failed", code)
    model.write(note, "replace", old="B", new="😀", all=True)
    assert model.text(note) == TEXT.replace("B", "😀")


def test_text_that_fits_two_overlapping_places_is_not_replaced(model):
    note = model.create("note")
    model.write(note, "set", text="| 0 | 0 |")
    refused = model.write(note, "replace", old="| 0 |", new="| 1 |")
    assert ending(refused) == ("failed", "ambiguous_match")


def test_a_rewrite_merges_with_the_persons_edit_on_another_line(model, tab):
    note = model.create("note")
    revision = model.write(note, "set", text="a\nb\nc\n").value["revision"]
    tab.type(note, 3, " mine")
    model.write(note, "set", revision=revision, text="A\nb\nC\n").result()
    assert model.text(note) == "A\nb mine\nC\n"


def test_a_map_stays_a_tree(desk, model):
    tree = model.create("mindmap")
    pairs = ("a", "root"), ("b", "root"), ("c", "a")
    model.write(tree, "add_nodes", nodes=[{"id": i, "parent": p, "text": i} for i, p in pairs])
    first = {"kind": "move_node", "id": "b", "parent": "root", "index": 0}
    for wrong, code in [
        ({"kind": "move_node", "id": "a", "parent": "c"}, "invalid_tree"),
        ({"kind": "update_node", "id": "a"}, "invalid_arguments"),
        ({"kind": "delete_node", "id": "root"}, "invalid_tree"),
        ({"kind": "update_node", "id": "z", "text": "z"}, "not_found"),
    ]:
        assert ending(model.write(tree, "edit_nodes", operations=[first, wrong])) == (
            "failed",
            code,
        )
    assert model.column(tree, "id") == ["root", "a", "c", "b"]
    edited = model.write(tree, "edit_nodes", operations=[first, {"kind": "delete_node", "id": "a"}])
    assert model.column(tree, "id") == ["root", "b"]
    desk.revert(edited.id)
    assert model.column(tree, "id") == ["root", "a", "c", "b"]
    chain = [{"id": f"n{n + 1}", "parent": f"n{n}" if n else "c", "text": "x"} for n in range(60)]
    assert ending(model.write(tree, "add_nodes", nodes=chain)) == ("failed", "too_large")


def test_a_task_waits_while_the_person_is_in_it(model, tab, clock):
    tasks = model.create("todo")
    a, b = model.write(tasks, "add", items=[{"text": "a"}, {"text": "b"}]).value["entity_ids"]
    tab.state(hot={tasks: [b]})
    receipt = model.write(tasks, "complete", ids=[a, b])
    assert ending(receipt) == ("partial", "person_took_over")
    assert model.column(tasks, "done") == [True, False]
    wrong = model.write(tasks, "add", items=[{"text": "c", "due": "2027-02-30"}])
    assert ending(wrong) == ("failed", "invalid_arguments")


def test_a_reviews_queue_only_grows(desk, model, tab):
    def cards(*fronts):
        return model.write(deck, "add", items=[{"front": f, "back": "x"} for f in fronts])

    deck = model.create("flashcards")
    a, b = cards("a", "b").value["entity_ids"]
    model.command("flashcards", "startReview", deck).result()
    assert tab.act(deck, "grade", {"id": a, "rating": "easy"}) is None
    added = cards("c")
    restarted = model.command("flashcards", "startReview", deck, cards=[a, b])
    assert restarted.value["state"]["review"] == {"current": b, "left": 3}
    assert ending(model.write(deck, "delete", ids=[b]))[1] == "review_in_progress"
    changed = model.write(deck, "update", items=[{"id": b, "back": "y"}])
    assert ending(changed)[1] == "review_in_progress"
    assert tab.act(deck, "grade", {"id": a, "rating": "good"}) == "revision_conflict"
    intervals = tab.ask(deck, "intervals", id=b)
    assert intervals["again"] < intervals["hard"] < intervals["good"] < 86_400 < intervals["easy"]
    for card in (b, *added.value["entity_ids"], a):
        assert tab.act(deck, "grade", {"id": card, "rating": "easy"}) is None
    state = model.call("workbench/query_state", {"id": deck}).value["state"]
    assert state == {"cards": 3, "due": 0, "review": None}
    assert refusal(desk.revert, added.id) == "revert_conflict"


def test_undo_brings_back_no_review_of_a_deleted_card(model, tab):
    deck = model.create("flashcards")
    cards = model.write(deck, "add", items=[{"front": "a", "back": "b"}]).value["entity_ids"]
    assert tab.act(deck, "startReview") is tab.act(deck, "endReview") is None
    model.write(deck, "delete", ids=cards).result()
    assert tab.act(deck, "undo", {"revision": 3}) == "revert_conflict"
    model.write(deck, "add", items=[{"front": "c", "back": "d"}]).result()


def test_questions_are_marked_and_keep_the_answer_in_progress(model, tab):
    bank = model.create("qbank")
    asked = model.write(bank, "add", items=[{"prompt": "Capital?", "answer": "Oslo"}])
    [question] = asked.value["entity_ids"]
    tab.act(bank, "draft", {"id": question, "text": "Os"})
    model.write(bank, "update", items=[{"id": question, "prompt": "Of Norway?"}]).result()
    assert model.column(bank, "given") == [{"text": "Os", "correct": None}]
    stale = model.write(bank, "delete", revision=1, ids=[question])
    assert ending(stale) == ("failed", "revision_conflict")
    tab.act(bank, "submit", {"id": question, "text": " oslo "})
    assert model.column(bank, "given")[0]["correct"] is True
    wrong = model.write(bank, "add", items=[{"prompt": "?", "answer": "a", "choices": ["b"]}])
    assert ending(wrong) == ("failed", "invalid_arguments")


def test_a_strict_pomodoro_refuses_a_pause(model, tab, monkeypatch):
    now = [1000.0]
    monkeypatch.setattr(time, "time", lambda: now[0])
    model.command("pomodoro", "start", minutes=10).result()
    now[0] += 60
    model.command("pomodoro", "pause").result()
    now[0] += 3600
    assert model.command("pomodoro", "resume").value["state"]["left_s"] == 540
    tab.act("pomodoro", "configure", {"strict": True})
    refused = model.command("pomodoro", "pause")
    assert (*ending(refused), bool(refused.error.hint)) == ("failed", "strict_mode", True)
    assert tab.act("pomodoro", "pause") == "strict_mode"
    assert tab.act("pomodoro", "configure", {"strict": False}) == "strict_mode"
    now[0] += 600
    state = model.call("pomodoro/read").value
    assert (state["phase"], state["left_s"], state["finished"]) == ("break", 240, 1)


def test_the_files_app_keeps_to_its_grants(host, model, tab, tmp_path):
    (folder := tmp_path / "granted/sub").mkdir(parents=True)
    (folder / "a.txt").write_bytes(b"one\r\n")
    (tmp_path / "outside.txt").write_text("secret")
    handle = host.files.allow(folder.parent, always=True).handle
    file = {"handle": handle, "path": "sub/a.txt"}
    assert model.command("files", "reveal", **file).value["state"]["folder"]["path"] == "sub"
    assert tab.ask("files", "read", handle=handle, path="../outside.txt") == "permission_denied"
    assert tab.ask("files", "grant", path=str(host.home), writable=True) == "invalid_option"
    read = tab.ask("files", "read", **file)["sha256"]
    saved = tab.ask("files", "save", **file, text="two\n", sha256=read)
    assert (folder / "a.txt").read_bytes() == b"two\r\n"
    model.call("files/edit", file | {"old": "two", "new": "three"}).result()
    assert tab.of("cue")[-1]["data"]["event"] == "files://changed"
    for stale in (saved, None):
        assert tab.ask("files", "save", **file, text="mine", sha256=stale) == "file_changed"
    host.files.allow(folder.parent, always=True, writable=False)
    assert tab.ask("files", "save", **file, text="mine", sha256=saved) == "permission_denied"
    assert (folder / "a.txt").read_bytes() == b"three\r\n"


@pytest.mark.parametrize("action", ["openFolder", "reveal"])
def test_a_files_command_has_only_the_grants_of_its_own_call(host, tmp_path, action):
    (tmp_path / "granted/there").mkdir(parents=True)
    handle = host.files.allow(tmp_path / "granted", conversation="mine").handle

    def codes(**where):
        command = partial(Model(host, **where).command, "files", action, handle=handle)
        return [ending(command(path=path))[1] for path in ("there", "missing")]

    assert codes(conversation="mine") == [None, "not_found"]
    for where in ({}, {"conversation": "other"}, {"conversation": "mine", "track": "cloud"}):
        assert codes(**where) == ["permission_denied"] * 2


def test_undo_is_no_way_out_of_a_strict_focus(model, tab):
    tab.send("open", id="pomodoro")
    assert tab.act("pomodoro", "configure", {"strict": True}) is None
    model.command("pomodoro", "start").result()
    assert tab.act("pomodoro", "undo", {"revision": 1}) == "revert_conflict"
