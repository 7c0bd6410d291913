"""Routing, giving way, leases, pacing and the gates."""

import itertools
import subprocess
import sys
import threading
import time

import pytest

import plugbay
from desk_support import Model, Tab, refusal
from plugbay.dispatch import provided
from support import ending, eventually

WORDS = " ".join(f"word{n}" for n in range(30))
TASKS = [{"text": name} for name in "abcd"]


def statuses(tab):
    shown = (each["presence"]["status"] for each in tab.of("presence") if each["presence"])
    return [status for status, _ in itertools.groupby(shown)]


def typed(tab):
    return [each["edits"][0]["new"] for each in tab.of("changed") if each["source"] == "agent"]


def test_a_host_without_a_desk_imports_none_of_it():
    program = """if True:
        import sys, plugbay
        with plugbay.Host() as host:
            assert not [name for name in host.tools() if name.startswith(("workbench", "note"))]
        assert not [m for m in sys.modules if ".desk" in m or ".apps" in m or "resources" in m
                    and "plugbay" in m]"""
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


def test_risks_are_declared(host):
    risks = {name: tool.risk for name, tool in host.tools().items()}
    five = "list_windows", "open_app", "app_command", "close_window", "query_state"
    assert [risks[f"workbench/{name}"] for name in five] == ["low", "low", "medium", "high", "low"]
    assert [risks[f"note/{name}"] for name in ("read", "append", "set")] == [
        "low",
        "medium",
        "high",
    ]


def test_each_probe_state_has_its_route(desk, model, tab, note):
    def route():
        return desk.probe(note, ["text"]), model.write(note, "append", text=WORDS).value["mode"]

    assert route() == ("clean", "frontend")
    tab.state(dirty=[note])
    assert route() == ("dirty", "frontend")
    tab.state(hot={note: ["text"]})
    assert route() == ("hot", "frontend")
    tab.state()
    tab.send("minimise", id=note)
    assert route() == ("frozen", "frontend")
    desk.configure(control="background")
    tab.send("minimise", id=note)
    assert route() == ("frozen", "backend")
    assert tab.of("desk")[-1]["windows"][0]["unseen"]
    tab.send("close", id=note)
    assert route() == ("closed", "backend")
    desk.configure(control="off")
    assert route() == ("disabled", "backend")
    assert model.text(note).count(WORDS) == 7


def test_input_pauses_and_quiet_resumes_at_the_moved_anchor(model, tab, note, clock):
    clock.after(3, lambda: tab.type(note, 0, "😀 mine "))
    receipt = model.write(note, "append", text=WORDS)
    assert model.text(note) == f"😀 mine one two three\n{WORDS}"
    assert statuses(tab) == ["acting", "pausedByUser", "acting", "done"]
    assert receipt.value["user_patch"] == 'typed "😀 mine "'
    assert receipt.value["revision"] == 1
    assert any("Paused" in report.message for report in receipt.progress)


def test_a_person_who_keeps_working_takes_over(model, tab, note, clock):
    def work():
        if "mine" not in str(tab.of("changed")):
            tab.type(note, 0, "mine")
        tab.send("input", id=note)

    clock.meanwhile, began = work, clock.now
    receipt = model.write(note, "append", text=WORDS)
    assert ending(receipt) == ("partial", "person_took_over")
    assert 15 <= clock.now - began < 15.5
    assert 'The person typed "mine"' in receipt.error.message
    assert model.text(note) == "mineone two three\nword0 word1 "
    assert receipt.done[0].endswith(f"the first 12 of {len(WORDS)} characters")
    assert receipt.undone[0].startswith(f'the last {len(WORDS) - 12} characters, from "word2 ')


def test_a_lost_anchor_ends_the_run(model, tab, note, clock):
    clock.after(1, lambda: tab.type(note, 0, "", end=26))
    assert ending(model.write(note, "append", text=WORDS)) == ("partial", "anchor_lost")
    assert model.text(note) == ""


@pytest.mark.parametrize(("command", "done"), [("resume", 4), ("stop", 1)])
def test_an_explicit_pause_neither_resumes_nor_ends_by_itself(model, tab, clock, command, done):
    def pause():
        tab.send("steer", id=tasks, command="pause")
        clock.after(600, decide)

    def decide():
        tab.send("steer", id=tasks, command=command)
        tab.send("input", id=tasks)

    tasks = model.create("todo")
    clock.after(1, pause)
    receipt = model.write(tasks, "add", items=TASKS)
    assert clock.now > 30 and len(receipt.done) == done


@pytest.mark.parametrize(("page_leaves", "status"), [(False, "completed"), (True, "partial")])
def test_a_pause_uses_none_of_the_timeout_while_a_page_could_resume_it(
    desk, model, tab, clock, page_leaves, status
):
    def pause():
        tab.send("steer", id=tasks, command="pause")
        if page_leaves:
            tab.page.close()
        clock.after(1, outwait)

    def outwait():
        time.sleep(2.1)
        Tab(desk).send("steer", id=tasks, command="resume")

    tasks = model.create("todo")
    clock.after(1, pause)
    assert model.write(tasks, "add", items=TASKS, options={"timeout": 2}).status == status


@pytest.mark.parametrize("way", ["strip", "stop", "cancel", "close", "gate"])
def test_each_way_to_stop_gives_partial(desk, host, model, tab, clock, way):
    tasks = model.create("todo")
    ways = {
        "strip": lambda: tab.send("steer", id=tasks, command="stop"),
        "stop": host.stop,
        "cancel": lambda: host.cancel("run"),
        "close": lambda: tab.send("close", id=tasks),
        "gate": lambda: desk.configure(control="off"),
    }
    clock.after(2, ways[way])
    receipt = model.write(tasks, "add", items=TASKS, revision=0, options={"call_id": "run"})
    assert receipt.status == "partial"
    assert receipt.done == ["Add the task “a”", "Add the task “b”"]
    assert receipt.undone == ["Add the task “c”", "Add the task “d”"]
    again = model.write(tasks, "add", items=TASKS, revision=0, options={"call_id": "run"})
    assert again.replayed and again == receipt
    assert model.column(tasks, "text") == ["a", "b"]


def test_a_stop_before_anything_is_saved_is_cancelled(host, model, tab, note, clock):
    tab.send("input", id=note)
    clock.after(1, host.stop)
    receipt = model.write(note, "append", text="x")
    assert (*ending(receipt), receipt.done) == ("cancelled", "stopped", [])


def test_a_second_writer_is_refused_in_any_process(model, note, clock, another):
    (other_desk, other), refused = another(), []
    first = model.write(note, "append", text="first")

    def write():
        refused.extend(ending(each.write(note, "append", text="x")) for each in (model, other))
        refused.append(refusal(other_desk.revert, first.id))

    clock.after(1, write)
    assert model.write(note, "append", text=WORDS).status == "completed"
    assert refused == [("failed", "window_busy")] * 2 + ["window_busy"]
    assert other.write(note, "append", text="x").status == "completed"


def test_pacing(desk, model, tab, note, clock):
    def play(**changed):
        desk.configure(**changed)
        tab.heard.clear()
        began, receipt = clock.now, model.write(note, "append", text=WORDS + "\n")
        assert "".join(typed(tab)) == WORDS + "\n"
        assert len(tab.of("presence")) <= 2 + 5 * (clock.now - began) >= len(receipt.progress)
        return round((len(typed(tab)) - 1) / (clock.now - began or 1))

    assert play(pacing="normal") == 30
    assert all(8 <= len(words) <= 40 for words in typed(tab)[:-1])
    assert (play(pacing="demo"), play(pacing="fast")) == (15, 0)
    model.create("todo")
    assert play(pacing="normal", control="background") == 12
    clock.after(2, lambda: tab.send("slow"))
    assert play() and len(typed(tab)) == 3
    tab.state(reduced_motion=True)
    assert play() == 0


def test_a_third_animation_is_applied_at_once(model, tab, clock):
    waiting, sizes = [model.create("note") for _ in range(3)], []

    def begin():
        note = waiting.pop()
        clock.after(1, lambda: waiting and begin())
        sizes.append(model.write(note, "append", text=WORDS).value["revision"])

    begin()
    assert sizes[0] == 1 and min(sizes[1:]) > 10
    assert any(each["presence"].get("crowded") for each in tab.of("presence"))


def test_the_two_gates(desk, model, note, another):
    def codes(model):
        calls = {
            "list_windows": {},
            "query_state": {"id": note},
            "open_app": {"app": "pomodoro"},
            "app_command": {"app": "pomodoro", "action": "stop"},
            "close_window": {"id": note},
        }
        return [ending(model.call(f"workbench/{n}", given))[1] for n, given in calls.items()]

    added = model.write(note, "append", text="x")
    desk.configure(control="off")
    assert codes(model) == [None, None, *["workbench_disabled"] * 3]
    assert refusal(desk.revert, added.id) == "workbench_disabled"
    desk.configure(control="follow", enabled=False)
    assert codes(model) == codes(another()[1]) == ["workbench_disabled"] * 5
    desk.configure(enabled=True)
    assert codes(model) == [None] * 5
    assert refusal(desk.configure, control="on") == "invalid_option"


def test_the_workbench_tools(desk, model, tab, note):
    desk.configure(control="background")
    tasks = model.create("todo", "Tasks")
    assert model.call("workbench/open_app", {"app": "todo", "id": tasks}).value["created"]
    tab.state(dirty=[note])
    listed = model.call("workbench/list_windows").value
    assert [(w["title"], w["dirty"]) for w in listed["windows"]] == [
        ("Test", True),
        ("Tasks", False),
    ]
    assert listed["focused"] == model.call("workbench/query_state").value["id"] == note
    assert ending(model.call("workbench/close_window", {"id": note})) == ("failed", "unsaved_work")
    assert ending(model.command("note", "fly", note)) == ("failed", "unsupported_action")
    wrong_app = model.call("workbench/open_app", {"app": "todo", "id": note})
    assert ending(wrong_app) == ("failed", "not_found")


@pytest.fixture
def faulty(open_host, tmp_path):
    """An app whose second operation does `trouble` once the call has been admitted."""

    def faulty(trouble):
        def edits(name):
            def put(bin):
                if name == "b" and desk._space("default").leases:
                    trouble()
                return [bin.put(name, {"order": 1})]

            return plugbay.Operation(name, put)

        class Provider:
            @plugbay.hookimpl
            def plugbay_apps(self):
                add = plugbay.Writer("", {}, lambda given: list(map(edits, given["names"])))
                read = plugbay.Action({}, lambda bin, given: {"names": list(bin.items)})
                return [plugbay.App("bin", "Bin", "bin", tmp_path, read, {"add": add})]

        model = Model(open_host(providers=[desk := plugbay.Desk(), Provider()]))
        return model, model.create("bin")

    return faulty


def test_an_apps_exception_is_failed_or_partial(faulty):
    model, bin = faulty(lambda: 1 / 0)
    assert ending(model.write(bin, "add", names=["b"])) == ("failed", "tool_error")
    receipt = model.write(bin, "add", names=["a", "b"])
    assert (*ending(receipt), receipt.done, receipt.undone) == (
        "partial",
        "tool_error",
        ["a"],
        ["b"],
    )


def test_a_hung_run_is_unknown_and_keeps_its_lease(faulty, monkeypatch):
    monkeypatch.setattr(provided, "GRACE_S", 0.01)
    release = threading.Event()
    model, bin = faulty(lambda: (model.host.stop(), release.wait()))
    assert ending(model.write(bin, "add", names=["b"])) == ("unknown", "stopped")
    assert ending(model.write(bin, "add", names=["c"])) == ("failed", "window_busy")
    release.set()
    eventually(lambda: model.write(bin, "add", names=["c"]).status == "completed")
    assert model.read(bin)["names"] == ["c"]


def test_a_model_id_used_in_two_conversations_is_two_calls(host, model):
    note = model.create("note")
    given = f'{{"id": "{note}", "revision": 0, "text": "x"}}'
    asked = plugbay.Reply(
        plugbay.Message("assistant", "", (plugbay.ToolCall("note__append", given, "same"),))
    )
    for _ in range(2):
        plugbay.Conversation(host, model=plugbay.ScriptedModel(asked, "Done.")).send("Add x")
    assert model.text(note) == "x\nx"


@pytest.mark.parametrize(
    "message",
    [
        None,
        [],
        {"type": ["edit"]},
        {"type": "close"},
        {"type": "open", "id": "\ud800"},
        {"type": "edit", "seq": 2**80, "id": {}},
        {"type": "create", "app": "nothing", "title": "x"},
        {"type": "configure", "settings": {"control": "all"}},
    ],
)
def test_a_bad_message_is_answered_and_harms_nothing(desk, model, tab, note, message):
    tab.page.receive(message)
    assert tab.heard[-1]["error"]["code"] in ("invalid_arguments", "not_found")
    assert tab.type(note, 0, "😀") is None
    assert tab.type(note, 1, "x") == tab.type(note, 99, "x") == "invalid_arguments"
    assert model.text(note) == "😀one two three\n"


def test_no_message_is_over_8_kb(desk, model, note):
    model.write(note, "set", text='"\x01語' * 30_000)
    late = Tab(desk)
    assert late.of("snapshot")[0]["text"] == model.text(note)
    assert max(map(len, late.raw)) < 8192
