"""One conversation through everything: the real gateway, SDKs, sandbox and files."""

import contextlib
import io
import json

import docx
import pytest

from gateway_process import serving
from model_endpoint import Endpoint, Say
from plugbay import BridgeClient, Conversation
from plugbay.authoring.playing import request
from support import COMMAND, FIXTURES, on_a_terminal

SHEET = FIXTURES / "attendance-tally/samples/timesheet.csv"


def calling(name, **arguments):
    return Say("Next.", calls=[(name, json.dumps(arguments))])


@pytest.mark.parametrize("model", ["openai:m", "anthropic:m"])
def test_from_a_csv_to_a_report_and_a_changed_file(host, cli, tmp_path, model):
    for name in ("attendance-tally", "pending-view", "hours-report"):
        host.install(FIXTURES / name)
    (claims := tmp_path / "claims.csv").write_text("employee,amount\n007,42.5\n")
    handle = host.files.allow(claims, conversation="c").handle
    report = {"skill": "hours-report", "script": "scripts/report.py", "args": [SHEET.name]}
    script = [
        calling("files__read_csv", handle=handle),
        Say(calls=[("attendance-tally__tally", '{"month": ')]),
        calling("plugbay__call", tool="attendance-tally__tally", records_file=SHEET.name),
        calling("pending-view__review", records=[{"employee": "007", "amount": 42.5}]),
        calling("plugbay__read_skill", skill="hours-report"),
        calling("plugbay__run", files=[SHEET.name], **report),
        calling("files__edit", handle=handle, old="42.5", new="0"),
        Say("All done."),
    ]
    with (
        Endpoint(script) as endpoint,
        serving(tmp_path / "server", [model], endpoint.env) as gateway,
    ):
        cli("login", gateway.url, stdin=gateway.account("someone", 1_000_000))
        talk = Conversation(host, "c", model=f"gateway:{model}")
        turn = talk.send("Do November", files=[SHEET])
        turn = talk.answer(turn.pending.id, {"action": "approve", "rows": [0]})
        assert "hours, written to" in turn.pending.request.summary
        turn = talk.answer(turn.pending.id, {"approved": True})
        assert "+007,0" in turn.pending.request.summary and "42.5" in claims.read_text()
        assert talk.answer(turn.pending.id, {"approved": True}).result() == "All done."
        assert endpoint.rejected == []
    assert claims.read_text() == "employee,amount\n007,0\n"
    failures = [message.is_error for message in talk.messages if message.role == "tool"]
    assert failures == [False, True] + [False] * 5
    made = {document.name: document.read_bytes() for document in talk.documents}
    assert docx.Document(io.BytesIO(made["report.docx"])).tables[0].cell(1, 0).text == "007"


def test_a_conversation_over_the_bridge(marks):
    script = [calling("plugbay__read", document="a.txt"), calling("pkg__risky", n=3), Say("Done")]
    with Endpoint(script) as endpoint:
        with contextlib.closing(BridgeClient(f"{COMMAND[0]} bridge", endpoint.env)) as bridge:
            chat = {"conversation": "c", "model": "anthropic:m"}
            files = [{"name": "a.txt", "base64": "aGk="}]
            pending = request(bridge, "chat.send", chat | {"text": "Go", "files": files})["pending"]
            assert "pkg/risky" in pending["summary"]
            answer = {"call_id": pending["id"], "answer": {"approved": True}}
            assert request(bridge, "chat.answer", chat | answer)["text"] == "Done"
            assert request(bridge, "chat.messages", {"conversation": "c"})[2]["text"] == "hi"
            assert request(bridge, "chat.steer", {"conversation": "c", "text": "x"}) is False
            assert [each["id"] for each in request(bridge, "chat.list", {})] == ["c"]
        assert (marks(), endpoint.rejected) == ([3], [])


def test_the_command_waits_resumes_and_asks_on_a_terminal(cli, marks, monkeypatch, tmp_path):
    script = [calling("pkg__risky", n=1), calling("pkg__big"), Say("Done \x1b]52;")]
    with Endpoint([*script, calling("pkg__risky", n=2), Say("Again")]) as endpoint:
        for name, value in (endpoint.env | {"PLUGBAY_MODEL": "openai:m"}).items():
            monkeypatch.setenv(name, value)
        last = cli("chat", "-c", "c", "--json", stdin="Go", code=4).stdout.splitlines()[-1]
        cli("approve", json.loads(last)["pending"]["id"], "--yes")
        resumed = cli("chat", "-c", "c", "--resume", "--out", "out")
        assert resumed.stdout == "Next.\nDone \\u001b]52;\n"
        code, screen = on_a_terminal("chat", "-c", "c", typed="More\ny\n\x04")
        assert (code, marks()) == (0, [1, 2]) and "Approve this call?" in screen
    assert (tmp_path / "out/out.txt").read_text() == "made"
    (tmp_path / "out/out.txt").write_text("mine")
    assert "not_saved" in cli("chat", "-c", "c", "--resume", "--out", "out", code=3).stderr
    cli("chat", "-c", "c", "--resume", "--out", "late")
    assert (tmp_path / "late/out.txt").read_text() == "made"
    assert "Again" in cli("chats", "c").stdout and " Go" in cli("chats").stdout
    cli("chats", "c", "--remove")
    assert "unknown_conversation" in cli("chats", "c", code=3).stderr
