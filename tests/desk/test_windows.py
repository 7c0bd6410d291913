"""The windows, in real Chromium."""

import contextlib
import functools
import math
import random
import re
import threading
from datetime import UTC, datetime
from pathlib import Path

import pytest
from playwright.sync_api import expect

import plugbay
from browser import Bench
from desk_support import Model, Tab
from plugbay.workbench import Workbench
from support import ending, eventually

WORDS = " ".join(f"word{n}" for n in range(40))
MARKUP = '<img src=x onerror="document.title=1"><b>bold</b>'

# A loaded machine's slow frames would end each animation. `line` can also hold or cut the socket.
LINE = """
const send = WebSocket.prototype.send;
window.line = { held: null, cut: () => line.socket.close() };
line.release = () => { line.held.forEach((m) => send.call(line.socket, m)); line.held = null; };
WebSocket.prototype.send = function (message) {
  if (!this.url.endsWith("/desk")) return send.call(this, message);
  line.socket = this;
  if (line.held && message.includes('"type":"edit"')) line.held.push(message);
  else if (message !== '{"type":"slow"}') send.call(this, message);
};
"""


class Stage:
    """A workbench whose runs sleep on a clock that moves only as far as the test lets it."""

    def __init__(self, monkeypatch):
        self.now, self._until, self._moved = 0.0, math.inf, threading.Condition()
        self._is_held = False
        monkeypatch.setattr(plugbay, "Desk", functools.partial(plugbay.Desk, clock=self))
        self.bench = Bench()
        self.page = self.bench.open()
        self.page.evaluate(f"() => {{ {LINE} }}")
        expect(self.page.locator(".dk-welcome")).to_be_visible()

    @property
    def model(self):
        return Model(self.bench.host)

    def monotonic(self):
        return self.now

    def sleep(self, seconds):
        with self._moved:
            while self.now >= self._until:
                self._is_held = True
                self._moved.wait()
            self.now += seconds

    def allow(self, seconds):
        with self._moved:
            self._until, self._is_held = self.now + seconds, False
            self._moved.notify_all()

    def begin(self, threads, seconds, *write, **arguments):
        """Start a write, and return once it is held that far in."""
        self.allow(seconds)
        running = threads.submit(self.model.write, *write, **arguments)
        eventually(lambda: self._is_held)
        return running

    def open(self, app, **write):
        id = self.model.create(app)
        window = self.page.locator(f'[data-id="{id}"][data-loaded]')
        expect(window).to_be_visible()
        for tool, arguments in write.items():
            self.model.write(id, tool, **arguments).result()
        return id, window

    def shown(self, id):
        return self.page.evaluate(
            """async (id) => {
                const { EditorView } = await import("/static/lib/codemirror/index.js");
                const editor = document.querySelector(`[data-id="${id}"] .cm-editor`);
                return EditorView.findFromDOM(editor).state.doc.toString();
            }""",
            id,
        )

    def agree(self, id, text):
        eventually(lambda: self.shown(id) == text == self.model.text(id))


@pytest.fixture
def stage(home, monkeypatch):
    stage = Stage(monkeypatch)
    with contextlib.closing(stage.bench):
        yield stage
        stage.allow(math.inf)
    assert stage.bench.problems == []


def button(window, name):
    return window.get_by_role("button", name=name, exact=True)


def test_typing_pauses_an_append_and_undo_removes_only_the_typing(stage, threads):
    note, window = stage.open("note", append={"text": "first\n"})
    running = stage.begin(threads, 0.2, note, "append", text=WORDS)
    expect(window).to_have_attribute("data-agent", "acting")
    expect(window.locator(".note-caret")).to_be_attached()
    window.locator(".cm-content").hover()
    stage.page.mouse.wheel(0, 40)
    stage.allow(0.2)
    expect(window.locator(".cm-content")).to_contain_text("word20")

    window.locator(".cm-content").click()
    stage.page.keyboard.press("Control+End")
    stage.page.keyboard.type(" mine 😀")
    typed = eventually(lambda: re.search(r".* mine 😀", stage.model.text(note), re.S))[0]
    stage.allow(1)
    expect(window.locator(".dk-strip")).to_contain_text("Paused while you work")
    assert stage.model.text(note) == typed

    stage.allow(math.inf)
    assert running.result().value["user_patch"] == 'typed " mine 😀"'
    stage.agree(note, f"first\n{WORDS} mine 😀")
    expect(window.locator(".note-caret")).not_to_be_attached()
    for _ in range(10):
        stage.page.keyboard.press("Control+z")
    stage.agree(note, f"first\n{WORDS}")


def test_stop_gives_partial_and_a_second_writer_is_refused(stage, threads):
    tasks, window = stage.open("todo")
    running = stage.begin(threads, 0.1, tasks, "add", items=[{"text": each} for each in "abcd"])
    expect(window.locator("li")).to_have_count(2)
    second = stage.model.write(tasks, "add", items=[{"text": "z"}])
    assert ending(second) == ("failed", "window_busy")
    button(window, "Stop").press("Enter")
    eventually(lambda: stage.bench.desk._space("default").leases[tasks].stopped)
    stage.allow(math.inf)
    receipt = running.result()
    assert ending(receipt) == ("partial", "stopped")
    assert receipt.done == ["Add the task “a”", "Add the task “b”"]
    assert receipt.undone == ["Add the task “c”", "Add the task “d”"]
    expect(window.locator(".dk-strip")).to_contain_text("2 of 4")
    button(window, "Revert").press("Enter")
    expect(window.locator("li")).to_have_count(0)


def test_the_chats_stop_gives_partial_and_its_card_reverts(stage):
    note, window = stage.open("note")
    stage.bench.script(("note/append", {"id": note, "revision": 0, "text": WORDS}), "Done.")
    chat = stage.page.locator("#chat")
    stage.allow(0.1)
    chat.locator("textarea").fill("Write")
    button(chat, "Send").click()
    expect(window.locator(".cm-content")).to_contain_text("word1")
    button(chat, "Stop").click()
    core = stage.bench.host._core
    eventually(lambda: core.flights.of(core.scope("local", "default"), None)[0]._cancellation)
    stage.allow(math.inf)
    expect(chat).to_contain_text("partial")
    assert WORDS.startswith(typed := stage.model.text(note)) and 0 < len(typed) < len(WORDS)
    chat.get_by_role("button", name="Revert").click()
    stage.agree(note, "")


def test_a_destructive_edit_to_unsaved_work_becomes_a_suggestion(stage):
    note, window = stage.open("note", append={"text": "one two"})
    stage.page.evaluate("line.held = []")
    window.locator(".cm-content").press("Control+Home")
    stage.page.keyboard.type("unsaved ")
    stage.page.keyboard.press("Tab")
    eventually(lambda: stage.bench.desk.probe(note, ["text"]) == "dirty")
    receipt = stage.model.write(note, "replace", old="two", new="2")
    assert (receipt.value["suggestion_pending"], receipt.approved) == (True, None)
    expect(window.locator(".dk-diff del")).to_have_text("two")
    assert (stage.shown(note), stage.model.text(note)) == ("unsaved one two", "one two")
    stage.page.evaluate("line.release()")
    button(window, "Accept").click()
    stage.agree(note, "unsaved one 2")
    eventually(lambda: stage.bench.desk.probe(note, ["text"]) == "clean")


def test_revert_after_a_restart_and_unsaved_typing_through_it(stage):
    note, window = stage.open("note")
    first, second = (stage.model.write(note, "append", text=t) for t in ("alpha\n", "beta\n"))
    stage.agree(note, "alpha\nbeta\n")
    stage.page.evaluate("line.held = []")
    for key in ("Control+Home", "ArrowRight", "x"):
        window.locator(".cm-content").press(key)
    expect(window.locator(".dk-saved")).to_have_text("Unsaved")
    eventually(lambda: stage.page.evaluate("line.held.length"))
    stage.page.evaluate("line.held = null")
    stage.bench.restart()
    stage.agree(note, "axlpha\nbeta\n")
    eventually(lambda: stage.bench.desk.probe(note) == "clean")
    with pytest.raises(plugbay.PlugbayError, match="revert_conflict"):
        stage.bench.desk.revert(first.id)
    stage.bench.desk.revert(second.id)
    stage.agree(note, "axlpha\n")


def test_a_reload_of_pruned_text_splits_no_character(stage):
    note, window = stage.open("note", append={"text": "a😀"})
    stage.agree(note, "a😀")
    stage.page.evaluate("line.held = []")
    for key in ("Control+End", "Backspace", "x"):
        window.locator(".cm-content").press(key)
    stage.bench.stop()
    with plugbay.Host(providers=[plugbay.Desk()], discover=False) as host:
        Model(host).write(note, "replace", old="😀", new="😁").result()
        host.journal.prune(datetime.now(UTC))
    stage.page.evaluate("line.held = null")
    stage.bench.start_again()
    eventually(lambda: sorted(stage.model.text(note)) == sorted("a😁x"))


def test_two_tabs_and_the_model_lose_nothing_on_a_bad_line(stage):
    note, _ = stage.open("note")
    pages, chance, written = [stage.page, stage.bench.open()], random.Random(8), []
    pages[1].evaluate(f"() => {{ {LINE} }}")
    for page in pages:
        page.locator(".cm-content").focus()
    for letter in map(chr, range(0x1F400, 0x1F400 + 60)):
        page, roll = chance.choice(pages), chance.random()
        if roll < 0.3:
            receipt = stage.model.write(note, "insert", offset=0, text=letter)
            written += [letter] * len(receipt.done)
            continue
        page.keyboard.press(chance.choice(["Home", "End", "ArrowLeft"]))
        page.keyboard.insert_text(letter)
        written.append(letter)
        if roll > 0.6:
            page.evaluate("document.querySelector('.cm-content').dispatchEvent(new Event('blur'))")
        if roll > 0.93:
            page.evaluate("line.socket && line.cut()")
    for page in pages:
        expect(page.locator(".dk-saved")).to_have_text("Saved")
    text = stage.model.text(note)
    assert sorted(text) == written
    for stage.page in pages:
        stage.agree(note, text)


def test_markup_stays_text_in_every_app(stage):
    stage.model.create("todo", MARKUP)
    note, window = stage.open("note", append={"text": f"# {MARKUP}\n"})
    stage.open("todo", add={"items": [{"text": MARKUP}]})
    stage.open("qbank", add={"items": [{"prompt": MARKUP, "answer": MARKUP, "choices": [MARKUP]}]})
    deck, _ = stage.open("flashcards", add={"items": [{"front": MARKUP, "back": MARKUP}]})
    tree, _ = stage.open("mindmap", add_nodes={"nodes": [{"parent": "root", "text": MARKUP}]})
    stage.model.command("mindmap", "setView", tree, view="outline")
    stage.model.command("flashcards", "startReview", deck)
    stage.model.command("pomodoro", "start", task=MARKUP)
    window.locator(".cm-content").click()
    eventually(lambda: stage.bench.desk.probe(note, ["text"]) == "hot")
    stage.model.write(note, "set", text=MARKUP)
    places = ".cm-content", "option:text('bold')", ".dk-diff ins", ".map-outline", ".card-front"
    for place in (*places, ".timer-task", ".question-sheet h3", ".question-choices"):
        expect(stage.page.locator(place)).to_contain_text(MARKUP)
    assert stage.page.locator("#desk :is(img:not(.cm-widgetBuffer), b)").count() == 0


def keys(page, *presses):
    """A press in quotes is typed."""
    for each in presses:
        page.keyboard.type(each[1:-1]) if each[0] == "'" else page.keyboard.press(each)


def launch(stage, title, app):
    button(stage.page, title).focus()
    keys(stage.page, "Enter", "'Mine'", "Enter")
    window = stage.page.locator(f'[data-app="{app}"]:focus-within')
    expect(window).to_be_visible()
    return window.get_attribute("data-id"), stage.page.locator(f'[data-app="{app}"]')


def test_a_map_by_keyboard_with_a_suggestion_drawn_in_it(stage):
    tree, window = launch(stage, "Mind maps", "mindmap")

    def holds(*texts):
        eventually(lambda: stage.model.column(tree, "text") == list(texts))
        expect(window.locator(".dk-saved")).to_have_text("Saved")

    keys(stage.page, "a", "'one'", "Enter")
    holds("Mine", "one")
    keys(stage.page, "s", "'two'", "Enter")
    holds("Mine", "one", "two")
    keys(stage.page, "Alt+ArrowUp")
    holds("Mine", "two", "one")
    keys(stage.page, "Delete")
    holds("Mine", "one")
    keys(stage.page, "Control+z")
    holds("Mine", "two", "one")

    keys(stage.page, "ArrowRight", "Enter", "'draft'")
    eventually(lambda: stage.bench.desk.probe(tree) == "dirty")
    doomed = stage.model.column(tree, "id")[-1]
    stage.model.write(tree, "edit_nodes", operations=[{"kind": "delete_node", "id": doomed}])
    marked = "document.querySelector('.map-canvas')._cyreg.cy.$('node.removed').map(n => n.id())"
    eventually(lambda: stage.page.evaluate(marked) == [doomed])
    expect(window.locator(".dk-suggestion")).to_contain_text("Delete the node “one”")
    keys(stage.page, "Enter")
    button(window, "Accept").press("Enter")
    holds("Mine", "draft")


def test_a_list_by_keyboard_keeps_a_draft_through_the_models_work(stage):
    tasks, window = launch(stage, "To-do", "todo")
    keys(stage.page, "'a'", "Enter", "'b'", "Enter")
    expect(window.locator("li")).to_have_count(2)
    window.locator("li textarea").last.focus()
    keys(stage.page, "Alt+ArrowUp", "End", "' draft'")
    eventually(lambda: stage.model.column(tasks, "text") == ["b", "a"])
    stage.model.write(tasks, "add", items=[{"text": "c"}]).result()
    expect(window.locator("li")).to_have_count(3)
    keys(stage.page, "Enter", "Shift+Tab", "Space")
    eventually(lambda: stage.model.column(tasks, "done") == [True, False, False])
    assert stage.model.column(tasks, "text") == ["b draft", "a", "c"]
    keys(stage.page, "F6")
    expect(button(stage.page, "Notes")).to_be_focused()


def test_a_review_and_an_answer_outlast_the_models_changes(stage):
    deck, window = launch(stage, "Flashcards", "flashcards")
    keys(stage.page, "'uno'", "Tab", "'one'", "Enter")
    expect(button(window, "Review")).to_be_enabled()
    button(window, "Review").press("Enter")
    expect(window.locator(".card-review")).to_be_focused()
    keys(stage.page, "Space")
    stage.model.write(deck, "add", items=[{"front": "dos", "back": "two"}]).result()
    expect(window).to_contain_text("Card 1 of 2")
    expect(window.locator(".card-back")).to_have_text("one")
    keys(stage.page, "3")
    expect(window.locator(".card-front")).to_have_text("dos")

    bank, window = stage.open("qbank", add={"items": [{"prompt": "Capital?", "answer": "Oslo"}]})
    button(window, "Practise").press("Enter")
    window.get_by_label("Your answer").focus()
    keys(stage.page, "'Os'")
    stage.model.write(bank, "add", items=[{"prompt": "Other?", "answer": "x"}]).result()
    expect(window).to_contain_text("Question 1 of 2")
    keys(stage.page, "'lo'", "Enter")
    expect(window.locator(".question-verdict")).to_contain_text("Right.")


def test_the_timer_and_files_by_keyboard(stage, tmp_path):
    page = stage.page
    button(page, "Pomodoro").press("Enter")
    expect(page.get_by_label("Task")).to_be_focused()
    page.get_by_label("Strict").press("Space")
    page.get_by_label("Task").press("Enter")
    expect(button(page, "Pause")).to_be_focused()
    keys(page, "Enter")
    expect(page.locator(".dk-notice")).to_contain_text("A strict focus cannot be paused.")

    (tmp_path / "granted").mkdir()
    (file := tmp_path / "granted/a.txt").write_text("one")
    button(page, "Files").press("Enter")
    expect(page.locator('[name="path"]')).to_be_focused()
    page.keyboard.insert_text(str(file.parent))
    keys(page, "Enter")
    page.locator('[data-path="a.txt"] button').press("Enter")
    expect(page.locator(".files-text")).to_be_focused()
    keys(page, "'mine '")
    file.write_text("theirs")
    keys(page, "Control+s")
    expect(button(page, "Save over it")).to_be_visible()
    assert file.read_text() == "theirs"
    button(page, "Save over it").press("Enter")
    eventually(lambda: file.read_text() == "mine one")


def is_typing(stage, id):
    eventually(lambda: stage.bench.desk._space("default").is_typed_in(id))


def test_a_command_leaves_the_field_that_is_being_typed_in(stage):
    questions = [{"prompt": each, "answer": "Oslo"} for each in "ab"]
    bank, window = stage.open("qbank", add={"items": questions})
    button(window, "Practise").click()
    window.get_by_label("Your answer").press_sequentially("Os")
    is_typing(stage, bank)
    other = stage.model.column(bank, "id")[1]
    refused = stage.model.command("qbank", "focusQuestion", bank, question=other)
    assert "the person is typing" in refused.error.message
    keys(stage.page, "'lo'", "Enter")
    expect(window.locator(".question-verdict")).to_contain_text("Right.")

    button(stage.page, "Pomodoro").click()
    stage.page.get_by_label("Task").press_sequentially("Wri")
    is_typing(stage, "pomodoro")
    assert ending(stage.model.command("pomodoro", "start")) == ("failed", "unsaved_work")
    stage.model.command("pomodoro", "stop").result()


def test_a_review_beside_a_half_written_card_shows_no_answer(stage):
    deck, window = stage.open("flashcards", add={"items": [{"front": "uno", "back": "one"}]})
    window.get_by_placeholder("Front").fill("do")
    is_typing(stage, deck)
    stage.page.get_by_label("Message").focus()
    eventually(lambda: stage.model.command("flashcards", "startReview", deck).error is None)
    expect(window.locator(".card-front")).to_have_text("uno")
    expect(window.locator("li")).to_be_hidden()
    expect(window.get_by_placeholder("Front")).to_be_visible()


def test_a_row_that_another_tab_saved_is_replaced_only_on_a_second_enter(stage):
    tasks, window = stage.open("todo", add={"items": [{"text": "a"}]})
    window.locator("li textarea").fill("mine")
    edit = {"id": stage.model.column(tasks, "id")[0], "text": "theirs"}
    Tab(stage.bench.desk).act(tasks, "edit", edit)
    keys(stage.page, "Enter")
    expect(window.locator(".dk-notice")).to_contain_text('Another tab saved "theirs"')
    assert stage.model.column(tasks, "text") == ["theirs"]
    keys(stage.page, "Enter")
    expect(window.locator(".dk-notice")).to_be_hidden()
    assert stage.model.column(tasks, "text") == ["mine"]


def test_a_refused_rename_waits_for_the_editor_of_another_node(stage):
    tree, window = launch(stage, "Mind maps", "mindmap")
    keys(stage.page, "Enter", "'mine'")
    Tab(stage.bench.desk).act(tree, "update_node", {"id": "root", "text": "theirs"})
    with stage.bench.desk._space("default").lock:
        keys(stage.page, "Enter", "a")
    expect(window.locator(".dk-notice")).to_be_visible()
    keys(stage.page, "Escape")
    expect(window.get_by_label("Node text")).to_have_value("mine")
    keys(stage.page, "Enter")
    eventually(lambda: stage.model.column(tree, "text") == ["mine"])


def test_a_chat_card_follows_its_suggestion(stage):
    tasks, window = stage.open("todo", add={"items": [{"text": "a"}]})
    window.get_by_label("New task").fill("half")
    eventually(lambda: stage.bench.desk.probe(tasks) == "dirty")
    given = {"id": tasks, "revision": 1, "ids": stage.model.column(tasks, "id")}
    stage.bench.script(("todo/delete", given), "Done.")
    chat = stage.page.locator("#chat")
    chat.locator("textarea").fill("Delete")
    button(chat, "Send").click()
    expect(chat.locator(".badge")).to_have_text("suggestion waits")
    expect(button(chat, "Revert")).to_be_hidden()
    button(chat, "Review it").click()
    expect(button(window, "Accept")).to_be_focused()
    keys(stage.page, "Enter")
    expect(chat.locator(".badge")).to_have_text("suggestion accepted")
    expect(button(chat, "Revert")).to_be_visible()


def test_reveal_shows_the_file_or_says_why_not(stage, tmp_path):
    (folder := tmp_path / "granted").mkdir()
    (folder / "a.csv").write_bytes(b"a,b\n1,2\r\n3,4\n")
    where = {"handle": stage.bench.host.files.allow(folder, always=True, writable=True).handle}
    button(stage.page, "Files").click()
    (row := stage.page.locator('[data-path="a.csv"] button')).click()
    expect(stage.page.locator(".files-text")).to_be_focused()
    keys(stage.page, "Control+End", "'5,6'")
    stage.page.get_by_label("Message").focus()
    reveal = functools.partial(stage.model.command, "files", "reveal", path="a.csv", **where)
    eventually(lambda: stage.bench.desk.probe("files") == "dirty")
    assert ending(reveal()) == ("failed", "unsaved_work")
    button(stage.page, "Save").click()
    eventually(lambda: reveal().error is None)
    expect(row).to_be_visible()
    assert (folder / "a.csv").read_bytes() == b"a,b\n1,2\r\n3,4\n5,6"


def test_the_app_in_the_docs_is_shown(stage, tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs/apps.md").read_text()
    program = page.split("```python\n")[-1].partition("desk = ")[0]
    monkeypatch.chdir(tmp_path)
    exec(program, defined := {"plugbay": plugbay})
    desk = plugbay.Desk()
    with plugbay.Host(providers=[defined["Pins"](), desk], discover=False) as host:
        with pytest.raises(plugbay.PlugbayError, match=re.escape(f"{tmp_path}/view/view.js")):
            Workbench(host, desk)
        Path("view").mkdir()
        for name, text in re.findall(r"```\w+ title=(\S+)\n(.*?)```", page, re.S):
            Path(name).write_text(text)
        with Workbench(host, desk) as served:
            stage.page.goto(served.url)
            _, window = launch(stage, "Pins", "pins")
            keys(stage.page, "'Ship it'", "Enter")
            expect(window.locator("li")).to_have_text("Ship it")
