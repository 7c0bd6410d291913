"""What no well-behaved client sends: `plugbay mcp` byte by byte."""

import contextlib
import json
import subprocess
import uuid

import httpx2
import pytest

from support import COMMAND

VERSION = "2026-07-28"
ENVELOPE = {
    "io.modelcontextprotocol/protocolVersion": VERSION,
    "io.modelcontextprotocol/clientCapabilities": {},
}
CLIENT = {"name": "test", "version": "1"}
HELLO = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": CLIENT}
INEXACT = ['{"value": 1, "value": 2}', '{"value": 0.10000000000000000001}', '{"value": NaN}']


def request(method, params):
    return json.dumps({"jsonrpc": "2.0", "id": 7, "method": method, "params": params})


def call(tool, arguments):
    line = request("tools/call", {"name": tool, "arguments": "?", "_meta": ENVELOPE})
    return line.replace('"?"', arguments)


@pytest.fixture(scope="module")
def web():
    with httpx2.Client(trust_env=False, timeout=60) as client:
        yield client


@pytest.fixture
def post(web, http):
    def post(body, headers):
        usual = {
            "Content-Type": "application/json",
            "Accept": "application/json, text/event-stream",
        }
        if "_meta" in body:
            usual |= {"MCP-Protocol-Version": VERSION, "Mcp-Method": "tools/call"}
            usual |= {"Mcp-Name": "pkg__echo"}
        return web.post(http.url, content=body, headers=usual | headers)

    return post


@pytest.mark.parametrize(
    "body", [request("initialize", HELLO), call("pkg__echo", "{}")], ids=["handshake", "modern"]
)
def test_http_checks_the_token_the_host_and_the_origin(http, post, body):
    assert http.url.startswith("http://127.0.0.1:")
    good = http.headers
    for headers, status in [
        ({}, 401),
        ({"Authorization": good["Authorization"][:-1]}, 401),
        ({"Authorization": good["Authorization"].replace("Bearer", "Basic")}, 401),
        (good | {"Host": "rebound.example"}, 421),
        (good | {"Origin": "https://other.example"}, 403),
        (good | {"Origin": "null"}, 403),
        (good | {"Origin": "https://app.example"}, 200),
        (good, 200),
    ]:
        assert post(body, headers).status_code == status, headers


def test_a_browser_may_call_only_from_a_named_origin(web, http):
    asks = {"Access-Control-Request-Method": "POST"}
    asks |= {"Access-Control-Request-Headers": "authorization"}
    for origin, allowed in [("https://app.example",) * 2, ("https://other.example", None)]:
        reply = web.options(http.url, headers=asks | {"Origin": origin})
        assert reply.headers.get("Access-Control-Allow-Origin") == allowed


@pytest.mark.parametrize("arguments", INEXACT)
def test_http_refuses_json_that_would_be_changed(http, post, arguments):
    reply = post(call("pkg__echo", arguments), http.headers)
    assert (reply.status_code, reply.json()["id"]) == (400, 7)
    assert "/params/arguments/value" in reply.json()["error"]["message"]


def test_options_that_would_do_nothing_are_refused(cli):
    assert "no package nope" in cli("mcp", "--only", "nope", code=3).stderr
    for option in ("--port", "--bind", "--origin"):
        assert f"{option} needs --http" in cli("mcp", option, "1", code=2).stderr


def test_a_short_token_is_refused(cli, monkeypatch):
    monkeypatch.setenv("PLUGBAY_MCP_TOKEN", "short")
    assert "16 or more" in cli("mcp", "--http", "--port", "0", code=2).stderr


def test_a_header_that_a_proxy_may_route_by_must_agree_with_its_argument(http, post):
    body, headers = call("pkg__route", '{"value": "eu"}'), http.headers | {"Mcp-Name": "pkg__route"}
    assert post(body, headers | {"Mcp-Param-Region": "eu"}).status_code == 200
    assert post(body, headers | {"Mcp-Param-Region": "us"}).status_code == 400


def test_stdio_ends_on_input_that_cannot_be_polled(site):
    done = subprocess.run([*COMMAND, "mcp"], env=site.env, stdin=subprocess.DEVNULL, stdout=-1)
    assert (done.returncode, done.stdout) == (0, b"")


def test_stdio_outlives_bad_lines_and_ends_with_its_input(site):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([*COMMAND, "mcp"], env=site.env, text=True, **pipes) as server:

        def ask(line):
            print(line, file=server.stdin, flush=True)
            return json.loads(server.stdout.readline())

        assert ask("not json")["error"]["code"] == -32700
        for line, number in [
            ("[]", None),
            ('{"id": 7}', 7),
            ('{"id": 1.5, "method": "a"}', None),
            ('{"id": true, "result": {}}', None),
        ]:
            reply = ask(line)
            assert (reply["id"], reply["error"]["code"]) == (number, -32600)
        deep = "[" * 245 + "]" * 245
        echoed = ask(call("pkg__echo", f'{{"value": {deep}}}'))["result"]["structuredContent"]
        assert echoed == {"value": json.loads(deep)}
        for arguments in INEXACT:
            reply = ask(call("pkg__echo", arguments))
            assert (reply["id"], reply["error"]["code"]) == (7, -32700)
        assert ask(call("pkg__add", '{"a": 1, "b": 2}'))["result"]["content"][0]["text"] == "3"
        mark = uuid.uuid4().hex
        print(call("pkg__wait", json.dumps({"mark": mark})), file=server.stdin, flush=True)
        site.wait_until_running(mark)
        assert server.communicate()[1] == ""
    assert (server.returncode, site.last().status) == (0, "cancelled")


@contextlib.contextmanager
def stdio(site, version):
    """After the handshake: a function that sends its lines and returns the next message."""
    pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
    with subprocess.Popen([*COMMAND, "mcp"], env=site.env, text=True, **pipes) as server:

        def ask(*lines):
            print(*lines, sep="\n", file=server.stdin, flush=True)
            return json.loads(server.stdout.readline())

        hello = HELLO | {"protocolVersion": version, "capabilities": {"elicitation": {}}}
        assert ask(request("initialize", hello))["result"]["protocolVersion"] == version
        print('{"jsonrpc": "2.0", "method": "notifications/initialized"}', file=server.stdin)
        yield ask


def old_call(tool, /, **arguments):
    return request("tools/call", {"name": tool, "arguments": arguments})


def answer(question, **content):
    result = {"action": "accept", "content": content}
    return json.dumps({"jsonrpc": "2.0", "id": question["id"], "result": result})


def test_an_inexact_notification_or_answer_gets_no_reply_and_holds_up_no_call(site):
    with stdio(site, "2025-11-25") as ask:
        notice = '{"jsonrpc": "2.0", "method": "notifications/other", "params": {"n": NaN}}'
        assert ask(notice, request("ping", {})) == {"jsonrpc": "2.0", "id": 7, "result": {}}
        question = ask(old_call("pkg__ask", schema={"properties": {"n": {"type": "integer"}}}))
        reply = ask(answer(question, n=10**30))
        assert reply["id"] == 7 and "waits for a person" in reply["result"]["content"][0]["text"]


def test_a_protocol_without_resource_links_gets_addresses_as_text(site):
    documents = [{"name": "a.txt", "text": "ab"}]
    with stdio(site, "2025-03-26") as ask:
        result = ask(old_call("plugbay__call", tool="pkg/reverse", documents=documents))["result"]
    assert {block["type"] for block in result["content"]} == {"text"}
    assert f"plugbay://calls/{site.last().id}/out/a.txt" in result["content"][-1]["text"]


def test_a_protocol_without_multiple_choice_gets_rows_as_text(site):
    with stdio(site, "2025-06-18") as ask:
        table = ask(answer(ask(old_call("pkg__greet")), name="Ann"))
        assert table["params"]["requestedSchema"]["properties"]["rows"]["type"] == "string"
        result = ask(answer(table, action="keep", rows="[1]"))["result"]
    assert result["structuredContent"]["table"]["rows"] == [1]


@pytest.mark.parametrize("over_http", [False, True])
def test_sigterm_cancels_a_running_call(site, web, threads, over_http):
    mark, token = uuid.uuid4().hex, uuid.uuid4().hex
    line = call("pkg__wait", json.dumps({"mark": mark}))
    command = [*COMMAND, "mcp", *["--http", "--port", "0"] * over_http]
    pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
    env = site.env | {"PLUGBAY_MCP_TOKEN": token}
    with subprocess.Popen(command, env=env, text=True, **pipes) as server:
        if over_http:
            headers = {
                "Authorization": f"Bearer {token}",
                "Content-Type": "application/json",
                "Accept": "application/json, text/event-stream",
                "MCP-Protocol-Version": VERSION,
                "Mcp-Method": "tools/call",
                "Mcp-Name": "pkg__wait",
            }
            threads.submit(
                web.post, server.stdout.readline().strip(), content=line, headers=headers
            )
        else:
            print(line, file=server.stdin, flush=True)
        site.wait_until_running(mark)
        server.terminate()
        server.wait()
    assert (server.returncode, site.last().status) == (0, "cancelled")
