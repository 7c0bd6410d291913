"""Who is served, files in and out, and the bounds on what a tab is sent."""

import hashlib
import json
import os
import signal
import subprocess
import sys
import threading
import tracemalloc
from socket import create_connection, create_server
from urllib.parse import urlsplit

import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus

from plugbay.workbench import ports, sockets, transfers
from support import COMMAND, eventually, write_files

COPY = """
    def copy(call: Call) -> None:
        with open(call.documents[0].path, "rb") as file:
            call.emit_document(call.documents[0].name, file.read())
"""


@pytest.fixture
def upload(bench, http):
    headers = {"Authorization": f"Bearer {bench.served.token}"}
    return lambda name, content: http.post(
        "/upload", params={"name": name}, content=content, headers=headers
    )


def leftovers(host):
    return list((host.home / "hosts").glob("*/uploads-*/*"))


def test_only_its_own_page_is_served_and_only_with_the_token(bench, http, socket):
    port = urlsplit(bench.served.origin).port
    headers = http.get("/").headers
    assert "default-src 'self'" in headers["content-security-policy"]
    assert "frame-ancestors 'none'" in headers["content-security-policy"]
    assert http.get("/", headers={"Host": f"localhost:{port}"}).status_code == 200
    assert http.get("/", headers={"Host": f"example.com:{port}"}).status_code == 403
    assert http.get("/static/%2e%2e/api.py").status_code == 404

    token, other = {"Authorization": f"Bearer {bench.served.token}"}, f"http://127.0.0.1:{port + 1}"
    attempts = {}, {"Authorization": "Bearer wrong"}, token | {"Origin": other}, token
    statuses = [http.post("/upload?name=a", headers=each).status_code for each in attempts]
    assert statuses == [401, 401, 403, 200]

    for path in ("/api", "/desk"):
        with pytest.raises(InvalidStatus, match="403"):
            socket(path, origin=other)
        with pytest.raises(ConnectionClosed, match="4401"):
            socket(path, token="wrong").recv(20)


def test_the_desk_answers_what_is_not_json_and_stays_connected(socket):
    desk = socket("/desk")
    halved = {"type": "edit", "id": "a", "seq": 7, "base": 0, "splices": [[0, 0, "\ud83d"]]}
    for text in ("{", "[" * 100_000, json.dumps(halved)):
        desk.send(text)
        assert (answer := json.loads(desk.recv(20)))["error"]["code"] == "invalid_arguments"
    assert (answer["type"], answer["seq"]) == ("saved", 7)


def test_requests_are_checked_and_only_some_of_the_bridge_is_open(ask):
    assert ask("install", path=".")["code"] == "unknown_method"
    assert ask("journal", limit="5")["message"].startswith("/limit: expected integer")
    assert ask("call", tool="plugbay/tools", emit=1)["code"] == "invalid_params"
    assert ask("call", tool="plugbay/tools", uploads=["none"])["code"] == "invalid_document"
    assert ask("call.show", track="cloud", call_id="none")["code"] == "unknown_call"


def test_a_document_streams_in_and_out(host, install, upload, http, ask):
    install(COPY)
    chunk, expected, received = os.urandom(1 << 20), hashlib.sha256(), hashlib.sha256()
    for _ in range(64):
        expected.update(chunk)
    tracemalloc.start()
    try:
        key = upload("größe.bin", (chunk for _ in range(64))).json()["upload"]
        call = ask("call", tool="pkg/copy", uploads=[key])
        link = ask("call.download", track="local", call_id=call["id"], what="documents")
        with http.stream("GET", link) as response:
            for part in response.iter_bytes():
                received.update(part)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert received.digest() == expected.digest()
    assert peak < 24 << 20
    assert response.headers["content-disposition"].endswith("''gr%C3%B6%C3%9Fe.bin")
    assert (http.get(link).status_code, leftovers(host)) == (404, [])


def test_an_upload_that_is_refused_or_cut_off_leaves_nothing(bench, host, upload, monkeypatch):
    for name in ("", "../x", "a/b", "a\nb"):
        assert upload(name, b"x").json()["code"] == "invalid_document"
    address = urlsplit(bench.served.origin)
    with create_connection((address.hostname, address.port)) as client:
        client.sendall(
            f"POST /upload?name=a HTTP/1.1\r\nHost: {address.netloc}\r\nContent-Length: 9\r\n"
            f"Authorization: Bearer {bench.served.token}\r\n\r\nhalf".encode()
        )
        eventually(lambda: leftovers(host))
    eventually(lambda: not leftovers(host))
    monkeypatch.setattr(transfers.limits, "DOCUMENTS_BYTES", 3)
    assert [upload("a", body).status_code for body in (b"four", iter([b"fo", b"ur"]))] == [413, 413]
    assert leftovers(host) == []


def test_a_large_result_is_sent_a_little_at_a_time(install, ask, http):
    install("""
        def much(call: Call) -> str:
            for number in range(30_000):
                call.emit_record({"n": 2**63 + number})
            print("log " * 200_000)
            return "é" * 1_000_000
    """)
    call = ask("call", tool="pkg/much")
    place = {"track": "local", "call_id": call["id"]}
    assert len(json.dumps(call)) < 300_000
    assert (call["parts"]["value"]["is_cut"], call["parts"]["logs"]["is_cut"]) == (True, True)
    last = ask("call.records", **place, side="records", start=29_999)
    assert (last["total"], last["rows"]) == (30_000, [[str(2**63 + 29_999)]])
    assert http.get(ask("call.download", **place, what="value")).json() == "é" * 1_000_000
    assert http.get(ask("call.download", **place, what="records")).text.count("\n") == 30_000


def test_a_refusal_is_shown_as_it_was_written_and_apart_from_its_id(host, ask):
    host.call("plugbay/tools", "{oops", call_id="same")
    host.call("plugbay/tools", call_id="same")
    shown = [
        ask("call.show", track="local", call_id="same", seq=line["seq"])
        for line in ask("journal")["calls"]
    ]
    assert [(each["status"], each["parts"]["arguments"]["text"]) for each in shown] == [
        ("completed", "{}"),
        ("failed", "{oops"),
    ]


def test_a_tab_that_does_not_read_is_dropped(bench, socket, monkeypatch):
    sends, closed = [], threading.Event()

    def connect(send, connect=bench.desk.connect):
        page = connect(send)
        page.close = lambda close=page.close: (close(), closed.set())
        sends.append(send)
        return page

    monkeypatch.setattr(bench.desk, "connect", connect)
    monkeypatch.setattr(sockets, "UNREAD_BYTES", 1 << 20)
    socket("/desk", max_queue=1, close_timeout=0)
    [send] = eventually(lambda: sends)
    eventually(lambda: send({"text": "x" * 500_000}) or closed.is_set())
    assert closed.is_set()


@pytest.mark.parametrize("case", ["unsaved", "saved", "long ago", "taken", "a second start"])
def test_a_port_is_used_again_only_for_a_tab_with_unsaved_edits(bench, socket, monkeypatch, case):
    desk, port = socket("/desk"), urlsplit(bench.served.origin).port
    state = {"type": "state", "visible": True, "reduced_motion": False, "hot": {}}
    desk.send(json.dumps({"type": "hello", "page": "a", "have": {}}))
    desk.send(json.dumps(state | {"dirty": [] if case == "saved" else ["note"]}))
    desk.send(json.dumps({"type": "open", "id": "none"}))
    while json.loads(desk.recv(20))["type"] != "problem":
        pass
    bench.stop()
    if case == "a second start":
        bench.start()
        bench.stop()
    if case == "long ago":
        monkeypatch.setattr(ports, "KEPT_S", 0)
    with create_server(("127.0.0.1", port if case == "taken" else 0)):
        bench.start()
    assert (urlsplit(bench.served.origin).port == port) == (case == "unsaved")


def test_the_command_keeps_the_token_off_the_browsers_command_line(tmp_path):
    record = (
        f'stat -c %a "${{1#file://}}" > {tmp_path}/draft; cat "${{1#file://}}" >> {tmp_path}/draft'
    )
    script = (
        f'#!/bin/sh\n{record}\necho "$@" > {tmp_path}/argv; mv {tmp_path}/draft {tmp_path}/seen'
    )
    (write_files(tmp_path, {"browser": script}) / "browser").chmod(0o755)
    environment = os.environ | {"BROWSER": str(tmp_path / "browser")}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*COMMAND, "workbench"], env=environment, **pipes) as process:
        try:
            url = process.stdout.readline().strip()
            eventually((tmp_path / "seen").exists)
        finally:
            process.send_signal(signal.SIGINT)
        errors = process.stderr.read()
    token, argv = url.partition("#token=")[2], (tmp_path / "argv").read_text().strip()
    assert (process.returncode, url.startswith("http://127.0.0.1:")) == (0, True), errors
    assert (tmp_path / "seen").read_text().startswith("600\n")
    assert url in (tmp_path / "seen").read_text()
    assert token not in argv + errors
    assert not os.path.exists(argv.removeprefix("file://"))


def test_the_command_says_what_is_wrong(bench, cli):
    taken = urlsplit(bench.served.origin).port
    assert "cannot listen" in cli("workbench", "--no-browser", "--port", taken, code=2).stderr
    assert "no model 'nope'" in cli("workbench", "--no-browser", "--model", "nope", code=3).stderr
    code = "import sys, plugbay; sys.modules['starlette'] = None; plugbay.command_line()"
    done = subprocess.run([sys.executable, "-c", code, "workbench"], capture_output=True, text=True)
    assert "with its workbench extra" in done.stderr
