import json

from support import write_files, write_skill

SERVER = """
    import json, sys
    for line in sys.stdin:
        request = json.loads(line)
        result = {
            "tools/list": {"tools": [{"name": "one", "inputSchema": {}}]},
            "tools/call": {"content": [{"type": "text", "text": "1"}]},
        }.get(request["method"], {})
        if "id" in request:
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
"""


def write_server(folder, source):
    config = json.dumps({"mcpServers": {"c": {"command": "python", "args": ["s.py"]}}}, indent=2)
    write_files(folder, {"plugin.json": '{"name": "calc"}', "mcp.json": config, "s.py": source})
    return folder


def test_a_call_to_a_servers_tool_becomes_a_case(cli, tmp_path):
    folder = write_server(tmp_path / "calc", SERVER)
    cli("install", folder)
    cli("call", "calc/c.one", "--id", "a")
    cli("journal", "case", "a", "--into", folder, "--name", "one")
    assert json.loads((folder / "cases/one.json").read_text())["tool"] == "c.one"


def test_check_names_the_line_of_a_server_that_fails(cli, tmp_path):
    folder = write_server(tmp_path / "calc", "raise ValueError('no good')")
    shown = cli("check", folder, code=1).stdout
    (finding,) = (line for line in shown.splitlines() if "is not run" in line)
    assert "mcp.json:3" in finding
    assert finding.endswith("exited. ValueError: no good")


def test_a_skill_used_only_from_its_folder_is_suggested_by_path(cli, tmp_path):
    cli("run", write_skill(tmp_path / "demo", {"go.py": "print(1)"}), "go.py")
    assert "./demo" in cli("run", "demo", "go.py", code=125).stderr
