"""A stdio MCP server that misbehaves on request. It runs inside a package's sandbox."""

import json
import os
import socket
import sys
import time

OBJECT = {"type": "object"}
COUNT = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
LOOKS_AHEAD = {"properties": {"call": {"type": "string", "pattern": "^(?!x)"}}}
PLAIN = "pid ask fail refuse crash inexact picture talk read write connect hang env"
PAGES = [
    [{"name": name, "inputSchema": OBJECT} for name in PLAIN.split()],
    [
        {"name": "count", "description": "Counts.", "inputSchema": COUNT, "outputSchema": COUNT},
        {"name": "with spaces", "inputSchema": LOOKS_AHEAD},
        {"name": "broken", "inputSchema": {"properties": {"a": {"type": "nothing"}}}},
    ],
]


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def text(value, **more):
    return {"result": {"content": [{"type": "text", "text": str(value)}], **more}}


def call(name, arguments):
    match name:
        case "pid":
            return text(os.getpid())
        case "count":
            n = arguments["n"]
            return text("", structuredContent={"n": n + 1 if n >= 0 else "negative"})
        case "fail":
            return text("it failed", isError=True)
        case "refuse":
            return {"error": {"code": -32602, "message": "it refused"}}
        case "crash":
            sys.exit("last words")
        case "inexact":
            return text("", structuredContent={"n": 10**30})
        case "ask":
            return {"result": {"resultType": "input_required", "requestState": "later"}}
        case "picture":
            image = {"type": "image", "data": "/wA=", "mimeType": "image/png"}
            return {"result": {"content": [{"type": "text", "text": "here"}, image]}}
        case "talk":
            print("a stray print", flush=True)
            send(method="notifications/progress", params={"progressToken": "call", "progress": 1})
            send(id="q", method="sampling/createMessage", params={})
            return text(json.loads(input())["error"]["code"])
        case "read":
            with open(arguments["path"]) as file:
                return text(file.read())
        case "write":
            with open(os.path.expandvars(arguments["path"]), "w") as file:
                return text(file.write("x"))
        case "connect":
            with socket.create_connection(("127.0.0.1", arguments["port"]), 5):
                return text("connected")
        case "hang":
            with open(os.path.join(os.environ["PLUGIN_DATA"], "hanging"), "w"):
                time.sleep(100)
        case "env":
            value = os.environ.get(arguments["name"], "")
            return text(f"{len(value)} {value}")
    return text(json.dumps(arguments))


def answer(method, params):
    version = os.environ.get("VERSION")
    if version == "2026-07-28":
        if params.get("_meta", {}).get("io.modelcontextprotocol/protocolVersion") != version:
            return {"error": {"code": -32602, "message": "no version"}}
        if method == "server/discover":
            return {"result": {"supportedVersions": [version]}}
    if method == "initialize":
        about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "small", "version": "1"}}
        return {"result": {"protocolVersion": version or params["protocolVersion"], **about}}
    if method == "tools/list":
        first = {"tools": PAGES[0], "nextCursor": "" if version == "2026-07-28" else "next"}
        return {"result": {"tools": PAGES[1]} if "cursor" in params else first}
    try:
        return call(params["name"], params["arguments"])
    except OSError as error:
        return text(type(error).__name__, isError=True)


for line in sys.stdin:
    if "id" in (request := json.loads(line)):
        send(id=request["id"], **answer(request["method"], request["params"]))
