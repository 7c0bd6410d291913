"""A package's own MCP servers, run in its sandbox."""

import json
import socket
from pathlib import Path

import pytest

from support import descendants, ending, eventually, is_gone, marker, write_files

SMALL = {"type": "stdio", "command": "python", "args": ["${PLUGIN_ROOT}/server.py"]}
SOURCE = Path(__file__).with_name("small_server.py").read_bytes()


@pytest.fixture
def serve(host, tmp_path):
    def install(servers, manifest=None, files=None, **options):
        own = {
            "plugin.json": json.dumps({"name": "pkg", **(manifest or {})}),
            "mcp.json": json.dumps({"mcpServers": servers}),
            "server.py": SOURCE,
        }
        folder = write_files(tmp_path / "source", own | (files or {}))
        return host.install(folder, grant=True, **options)

    return install


def test_a_server_from_pypi_runs_unmodified(host, serve):
    arguments = ["mcp-server-time", "--local-timezone", "UTC"]
    package = serve({"time": {"type": "stdio", "command": "uvx", "args": arguments}})
    assert set(package.tools) == {"time.get_current_time", "time.convert_time"}, package.notes
    given = {"source_timezone": "UTC", "time": "12:00", "target_timezone": "Asia/Tokyo"}
    done = host.call("pkg/time.convert_time", given, call_id="once")
    assert "T21:00:00+09:00" in str(done.result())
    assert host.receipt("once") == done
    assert host.call("pkg/time.convert_time", given, call_id="once").replayed
    refused = host.call("pkg/time.convert_time", given | {"time": 12})
    assert ending(refused) == ("failed", "invalid_arguments")
    failed = host.call("pkg/time.get_current_time", {"timezone": "Nowhere/Land"})
    assert ending(failed) == ("failed", "tool_error") and "Nowhere/Land" in failed.error.message


def test_its_tools_are_listed_at_install_and_validated_both_ways(host, serve):
    package = serve({"s": SMALL})
    assert package.tools["s.count"].description == "Counts."
    assert "s.broken" not in package.tools and "left out" in str(package.notes)
    assert "lookaround" in str(package.notes)
    assert host.call("pkg/s.count", {"n": 1}).value == {"n": 2}
    assert ending(host.call("pkg/s.count", {"n": "1"})) == ("failed", "invalid_arguments")
    assert ending(host.call("pkg/s.count", {"n": -1})) == ("failed", "invalid_result")
    assert host.call("pkg/s.with-spaces", {"call": "x"}).value == '{"call": "x"}'


def test_what_it_sends_becomes_the_receipt(host, serve):
    serve({"s": SMALL})
    picture = host.call("pkg/s.picture")
    (document,) = picture.documents
    assert (picture.value, document.name, document.media_type) == ("here", "2.png", "image/png")
    assert document.read_bytes() == b"\xff\x00"
    talk = host.call("pkg/s.talk")
    assert (talk.value, talk.logs, talk.progress[0].done) == ("-32601", "a stray print\n", 1)
    assert ending(host.call("pkg/s.inexact")) == ("failed", "invalid_result")


def test_it_stays_warm_through_errors_and_starts_again_after_a_crash(host, serve):
    serve({"s": SMALL})
    first = host.call("pkg/s.pid").result()
    assert str(host.call("pkg/s.fail").error) == "tool_error: it failed"
    assert str(host.call("pkg/s.refuse").error) == "tool_error: it refused"
    assert host.call("pkg/s.pid").result() == first
    assert host.call("pkg/s.pid", track="cloud").result() != first
    crashed = host.call("pkg/s.crash")
    assert ending(crashed) == ("failed", "server_failed") and "last words" in crashed.logs
    assert host.call("pkg/s.pid").result() != first


def test_cancelling_a_call_ends_the_server(host, serve, threads):
    serve({"s": SMALL})
    hanging = threads.submit(host.call, "pkg/s.hang", call_id="h")
    eventually(lambda: marker(host, "hanging"))
    (server,) = [p for p in descendants() if "server.py" in "".join(p.cmdline())]
    host.cancel("h")
    assert hanging.result().status == "cancelled" and is_gone(server)
    assert host.call("pkg/s.count", {"n": 1}).value == {"n": 2}


def test_it_is_confined(host, serve, tmp_path, monkeypatch):
    monkeypatch.setenv("OUTSIDE", "the host's")
    serve({"s": SMALL | {"env": {"MODE": "quiet"}}})
    (tmp_path / "private").write_text("private")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        for tool, arguments in [
            ("read", {"path": str(tmp_path / "private")}),
            ("read", {"path": str(host.key_path)}),
            ("write", {"path": "$PLUGIN_ROOT/new"}),
            ("connect", {"port": listener.getsockname()[1]}),
        ]:
            assert host.call(f"pkg/s.{tool}", arguments).error.message == "PermissionError"
    assert host.call("pkg/s.write", {"path": "$PLUGIN_DATA/own"}).value == "1"
    assert host.call("pkg/s.env", {"name": "OUTSIDE"}).value == "0 "
    assert host.call("pkg/s.env", {"name": "MODE"}).value == "5 quiet"


def test_grants_give_it_a_destination_and_secrets_as_variables(host, serve):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        permissions = {"secrets": ["KEY"], "network": [f"127.0.0.1:{port}"]}
        extension = {"abi": 1, "tools": {}, "permissions": permissions}
        serve({"s": SMALL}, {"extensions": {"dev.plugbay": extension}})

        def approved(tool, **arguments):
            pending = host.call(f"pkg/s.{tool}", arguments)
            assert pending.status == "pending"
            return host.answer(pending.id, {"approved": True})

        assert approved("pid").error.code == "secret_missing"
        for secret in ("the first secret", "the second secret"):
            host.secrets.set("pkg", "KEY", secret)
            assert approved("env", name="KEY").value == f"{len(secret)} [redacted]"
        assert approved("connect", port=port).value == "connected"


def test_a_server_that_cannot_run_is_a_note_and_keeps_no_other_out(serve):
    unusable = {
        "remote": ({"type": "streamable-http", "url": "https://example.com"}, "only stdio"),
        "npx": ({"command": "npx", "args": ["thing"]}, "needs the network"),
        "outside": ({"command": "./../python"}, "stay inside"),
        "absent": ({"command": "no-such-program"}, "No such file"),
        "dies": ({"command": "python", "args": ["-c", "exit('bad start')"]}, "bad start"),
        "option": ({"command": "uvx", "args": ["--index", "x", "thing"]}, "not --index"),
        "url": ({"command": "uvx", "args": ["--from", "git+https://x.example/y", "y"]}, "a URL"),
    }
    package = serve({name: entry for name, (entry, _) in unusable.items()} | {"s": SMALL})
    assert {tool.server for tool in package.tools.values()} == {"s"}
    for name, (_, reason) in unusable.items():
        assert any(name in note and reason in note for note in package.notes), name


def test_what_another_host_would_skip_runs_with_a_note(serve):
    package = serve({"s": {"command": "python", "args": SMALL["args"], "timeout": 1}})
    assert package.tools
    for departure in '"$schema"', 'no "type"', "unknown keys: 'timeout'":
        assert any(departure in note for note in package.notes), departure


def test_a_vendors_layout_with_a_node_server(host, tmp_path, program):
    program("node")
    server = {"command": "node", "args": ["${CLAUDE_PLUGIN_ROOT}/server.js"]}
    files = {
        ".claude-plugin/plugin.json": '{"name": "vendor"}',
        ".mcp.json": json.dumps({"js": server}),
        "server.js": """
            const tools = [{ name: "hi", inputSchema: { type: "object" } }];
            const result = { tools, content: [{ type: "text", text: "hello" }] };
            require("readline").createInterface({ input: process.stdin }).on("line", (line) => {
              const { id } = JSON.parse(line);
              if (id) console.log(JSON.stringify({ jsonrpc: "2.0", id, result }));
            });
        """,
    }
    host.install(write_files(tmp_path / "vendor", files))
    assert host.call("vendor/js.hi").result() == "hello"


def test_a_server_may_be_old_or_modern_but_not_unknown(host, serve):
    versions = {"old": "2024-11-05", "modern": "2026-07-28", "odd": "1999-01-01"}
    package = serve({name: SMALL | {"env": {"VERSION": each}} for name, each in versions.items()})
    for name in "old", "modern":
        assert host.call(f"pkg/{name}.count", {"n": 1}).value == {"n": 2}
    assert ending(host.call("pkg/modern.ask")) == ("failed", "invalid_result")
    assert "odd.count" not in package.tools and "1999-01-01" in str(package.notes)
