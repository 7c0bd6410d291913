"""`plugbay mcp` and the official Python client, over both transports and both protocols."""

import asyncio
import base64
import contextlib
import json
import uuid

import httpx2
import mcp_types as types
import pytest
from anyio.from_thread import start_blocking_portal
from mcp import Client, MCPError, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from support import COMMAND, ending, eventually, write_package


def accept(**content):
    return types.ElicitResult(action="accept", content=content)


class Door:
    """A connected client, and a person who gives `answers` in turn. None is no answer ever."""

    def __init__(self, portal):
        self.portal, self.client = portal, None
        self.answers, self.asked, self.progress = [], [], []

    async def elicit(self, context, params):
        self.asked.append(params)
        return self.answers.pop(0) or await asyncio.Event().wait()

    async def hear(self, *report):
        self.progress.append(report)

    def start(self, tool, /, **arguments):
        return self.portal.start_task_soon(self.client.call_tool, tool, arguments, 60, self.hear)

    def call(self, tool, /, **arguments):
        return self.start(tool, **arguments).result()

    def read(self, uri):
        return self.portal.call(self.client.read_resource, uri).contents[0]

    def tools(self):
        return {tool.name: tool for tool in self.portal.call(self.client.list_tools).tools}


@contextlib.contextmanager
def connect(where, mode, has_a_person=True, **transport):
    @contextlib.asynccontextmanager
    async def client():
        options = {"mode": mode, "elicitation_callback": door.elicit if has_a_person else None}
        async with contextlib.AsyncExitStack() as stack:
            server = where
            if not isinstance(where, StdioServerParameters):
                web = httpx2.AsyncClient(headers=where.headers, timeout=60, trust_env=False)
                await stack.enter_async_context(web)
                server = streamable_http_client(where.url, http_client=web, **transport)
            yield await stack.enter_async_context(Client(server, **options))

    with start_blocking_portal() as portal:
        door = Door(portal)
        with portal.wrap_async_context_manager(client()) as door.client:
            assert (door.client.protocol_version in MODERN_PROTOCOL_VERSIONS) == (mode == "auto")
            yield door


def stdio(site, *options):
    return StdioServerParameters(command=str(COMMAND[0]), args=["mcp", *options], env=site.env)


@pytest.fixture(scope="module", params=["stdio-legacy", "stdio-auto", "http-legacy", "http-auto"])
def connected(request, site, http):
    transport, mode = request.param.split("-")
    with connect(http if transport == "http" else stdio(site), mode) as door:
        yield door


@pytest.fixture
def door(connected):
    connected.answers, connected.asked, connected.progress = [], [], []
    return connected


def text(result):
    return "\n".join(block.text for block in result.content if block.type == "text")


def receipt(site, result):
    return site.host.receipt(result.meta["dev.plugbay/receipt"]["id"])


def test_tools_are_listed_with_their_exact_schemas(door, site):
    listed, own = door.tools(), site.host.tools()
    assert listed["pkg__add"].description == "Add two integers."
    assert listed["pkg__add"].input_schema == own["pkg/add"].input
    assert listed["pkg__add"].output_schema["properties"] == {"result": {"type": "integer"}}
    assert listed["pkg__total"].input_schema["properties"]["records"] == {
        "type": "array",
        "items": own["pkg/total"].records,
    }
    assert listed["pkg__odd"].input_schema["properties"] == {
        "anything": {},
        "maybe": {"type": ["integer", "null"], "default": None},
    }


def test_a_call_is_journaled_and_its_result_fits_the_listed_schema(door, site):
    result = door.call("pkg__add", a=20, b=22)
    assert (result.structured_content, text(result)) == ({"result": 42}, "42")
    assert receipt(site, result).request.arguments == {"a": 20, "b": 22}
    assert door.call("pkg__tree").structured_content == {"result": [[], [[]]]}
    assert door.call("pkg__odd").structured_content == {"none": None}
    value = [2**64 - 1, 0.1, 1e300, 1.0, None, {"": None}, "é\u2028\n" * 50_000]
    assert repr(door.call("pkg__echo", value=value).structured_content) == repr({"value": value})


def test_calls_in_flight_get_their_own_results(door):
    started = [door.start("pkg__add", a=n, b=n) for n in range(30)]
    assert [text(each.result()) for each in started] == [str(2 * n) for n in range(30)]


@pytest.mark.parametrize("a", ["20", True, None, 20.5])
def test_coercible_input_is_refused(door, site, a):
    result = door.call("pkg__add", a=a, b=22)
    assert result.is_error and text(result).startswith("invalid_arguments: /a: expected integer")
    assert site.host.journal.list(limit=1)[0].status == "failed"


def test_records_go_in_and_come_out(door):
    result = door.call("pkg__total", records=[{"hours": 1.5}] * 300)
    assert result.structured_content == {"result": 450}
    assert "200 of 300 records" in text(result)
    uri = "plugbay://calls/" + result.meta["dev.plugbay/receipt"]["id"]
    assert len(json.loads(door.read(uri).text)["records"]) == 300
    for records in ([{"hours": "1"}], {}, "", None):
        assert text(door.call("pkg__total", records=records)).startswith("invalid_records")


def test_failures_are_results_and_an_unknown_tool_is_an_error(door):
    failed, partial = door.call("pkg__fail"), door.call("pkg__fail", partly=True)
    assert failed.is_error and text(failed).startswith("own: no")
    assert partial.is_error and "Done: ['a']. Not done: ['b']" in text(partial)
    with pytest.raises(MCPError, match="there is no tool"):
        door.call("pkg__absent")


def test_progress(door):
    assert text(door.call("pkg__count")) == "counted"
    eventually(lambda: len(door.progress) == 2)
    assert door.progress == [(1, 2, "half"), (2, 2, "all")]


def test_an_approval_shows_the_call_and_then_runs_it(door, site):
    door.answers = [accept(approved=True)]
    result = door.call("pkg__send", to="ann")
    assert result.structured_content == {"result": "sent to ann"}
    assert receipt(site, result).approved
    assert receipt(site, result).request.summary in door.asked[0].message
    assert eventually(lambda: door.progress) == [(1, 1, "sent")]


def test_only_a_yes_approves(door, site):
    noes = [types.ElicitResult(action=action) for action in ("decline", "cancel")]
    for no in [*noes, accept(), accept(approved=False), accept(approved="true")]:
        door.answers = [no]
        result = door.call("pkg__send", to="ann")
        assert result.is_error and ending(receipt(site, result)) == ("cancelled", "denied")


def test_views_are_asked_in_turn_and_again_if_the_answer_is_refused(door):
    door.answers = [
        accept(name="ann"),
        accept(name="Ann", tags="[1]"),
        accept(action="keep", rows=["1"]),
    ]
    assert door.call("pkg__greet").structured_content == {
        "form": {"name": "Ann", "tags": [1]},
        "table": {"action": "keep", "rows": [1]},
    }
    assert ["invalid_answer: /name" in each.message for each in door.asked] == [False, True, False]


def test_a_form_that_is_not_flat_is_asked_for_as_json(door):
    fields = {"n": {"type": "integer", "minimum": 0.5, "default": 1.5}, "pick": {"enum": [1, 2]}}
    door.answers = [accept(n=3, pick="2"), accept(answer='{"a": [1]}')]
    assert text(door.call("pkg__ask", schema={"properties": fields})) == '{"n":3,"pick":2}'
    assert text(door.call("pkg__ask", schema={"minProperties": 1})) == '{"a":[1]}'


def test_a_declined_view_cancels_and_three_wrong_answers_leave_it_pending(door, site):
    door.answers = [types.ElicitResult(action="decline"), *[accept(name="ann")] * 3]
    assert receipt(site, door.call("pkg__greet")).status == "cancelled"
    assert receipt(site, door.call("pkg__greet")).status == "pending"


def test_cancelling_ends_the_running_call(door, site):
    running = door.start("pkg__wait", mark=(mark := uuid.uuid4().hex))
    site.wait_until_running(mark)
    assert "still running" in text(door.call("plugbay__receipt", id=site.last().id))
    running.cancel()
    site.wait_until_cancelled()
    assert text(door.call("pkg__add", a=1, b=1)) == "2"


def test_documents_go_in_as_bytes_and_come_out_as_resources(door):
    given = {"name": "a b.bin", "base64": base64.b64encode(b"\xff\x00").decode()}
    link = door.call("plugbay__call", tool="pkg__reverse", documents=[given]).content[-1]
    assert (link.name, link.size) == ("out/a b.bin", 2)
    assert base64.b64decode(door.read(link.uri).blob) == b"\x00\xff"
    again = door.call("plugbay__call", tool="pkg__reverse", documents=[{"uri": link.uri}])
    assert door.read(again.content[-1].uri).blob == given["base64"]
    wrong = door.call("plugbay__call", tool="pkg__reverse", documents=[given | {"base64": "?"}])
    assert text(wrong).startswith("invalid_document")


def test_skills_are_resources(door):
    (skill,) = door.portal.call(door.client.list_resources).resources
    assert (skill.name, skill.description) == ("demo", "Does demo.")
    assert "# Use demo" in door.read(skill.uri).text
    assert door.read(f"{skill.uri}/notes/a%20b.md").text == "Notes"
    for uri in (
        f"{skill.uri}/%2E%2E/plugin.json",
        f"{skill.uri}/notes",
        "plugbay://calls/no",
        "x:y",
    ):
        with pytest.raises(MCPError, match=r"unknown_\w+: "):
            door.read(uri)


def test_a_script_is_reviewed_once_and_run(door, site):
    site.host.grants.revoke("demo")
    door.answers = [accept(approved=True)]
    given = {"skill": "demo", "script": "go.py", "files": [{"name": "in.txt", "text": "file"}]}
    result = door.call("plugbay__run", **given, args=["0"], stdin="in")
    assert (result.is_error, text(result)) == (False, "IN file\n")
    assert "sys.stdin.read()" in door.asked[0].message
    assert base64.b64decode(door.read(result.content[-1].uri).blob) == b"\xff\x00"
    failed = door.call("plugbay__run", **given, args=["3"])
    assert failed.is_error and text(failed).endswith("exit code 3")


@pytest.mark.parametrize("mode", ["legacy", "auto"])
def test_a_client_that_cannot_ask_leaves_the_call_pending(site, http, mode):
    with connect(http, mode, has_a_person=False) as door:
        waiting = door.call("pkg__send", to="ann")
        call_id = receipt(site, waiting).id
        assert waiting.is_error and f"plugbay approve {call_id}" in text(waiting)
        site.host.answer(call_id, {"approved": True})
        assert text(door.call("plugbay__receipt", id=call_id)) == "sent to ann"


def test_cancelling_while_a_person_is_asked_ends_the_call(site, http):
    with connect(http, "legacy") as door:
        door.answers = [None]
        asking = door.start("pkg__send", to="ann")
        eventually(lambda: door.asked)
        asking.cancel()
        site.wait_until_cancelled()


def test_an_answer_counts_once_and_only_for_its_own_question(site, http):
    with connect(http, "auto") as door:

        def call(**options):
            calling = door.client.session.call_tool
            options["allow_input_required"] = True
            return door.portal.call(lambda: calling("pkg__send", {"to": "ann"}, **options))

        state, yes = call().request_state, {"question": accept(approved=True)}
        assert text(call(request_state=site.last().id, input_responses=yes)).startswith("stale")
        assert site.last().status == "pending"
        first, again = (call(request_state=state, input_responses=yes) for _ in range(2))
        assert text(first) == "sent to ann" and again == first


def test_a_tool_is_called_by_the_hosts_name_and_its_large_document_read(door):
    documents = [{"name": "a", "base64": "/wA="}]
    result = door.call(
        "plugbay__call", tool="pkg/reverse", arguments={"times": 2**20}, documents=documents
    )
    (link,) = (block for block in result.content if block.type == "resource_link")
    assert base64.b64decode(door.read(link.uri).blob) == b"\0\xff" * 2**20


def test_only_hides_other_packages_and_an_account_other_accounts(site, tmp_path):
    source = "def a__b(): return 1\ndef c(): return 2"
    site.host.install(write_package(tmp_path / "near", source, name="near.by"))
    hidden = site.host.call("pkg/add", {"a": 1, "b": 1}, account="ann").id
    anothers = site.host.call("near.by/c").id
    with connect(stdio(site, "--only", "near.by", "--account", "ann"), "auto") as door:
        names = [name for name in door.tools() if not name.startswith("plugbay__")]
        assert [text(door.call(name)) for name in names] == ["1", "2"]
        assert door.portal.call(door.client.list_resources).resources == []
        for call_id in (hidden, anothers):
            assert text(door.call("plugbay__receipt", id=call_id)).startswith("unknown_call")
        run = door.call("plugbay__run", skill="demo", script="go.py")
        assert text(run).startswith("unknown_skill")
        with pytest.raises(MCPError, match="there is no tool"):
            door.call("plugbay__call", tool="pkg__add")
    site.host.remove("near.by")


@pytest.mark.parametrize("mode", ["legacy", "auto"])
def test_a_large_result_after_progress_needs_the_clients_limit_lifted(http, mode):
    with connect(http, mode, max_sse_event_size=None) as door:
        door.answers.append(accept(approved=True))
        assert len(text(door.call("pkg__send", to="x" * 1_100_000))) > 1 << 20
        assert door.progress
