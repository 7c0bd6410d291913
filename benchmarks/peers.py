"""The peers and the hand-made floor."""

import contextlib
import subprocess
import sys
from pathlib import Path

import apsw
import orjson
from mcp import ClientSession, StdioServerParameters
from mcp.client.stdio import stdio_client
from work import work

SERVER = Path(__file__).with_name("mcp_server.py")

_ECHO = """
import os, orjson
while request := os.read(0, 65536):
    arguments = orjson.loads(request)
    os.write(1, orjson.dumps(arguments["a"] + arguments["b"]))
"""


@contextlib.asynccontextmanager
async def mcp_session(command=(sys.executable, SERVER), env=None):
    """Gives `call(tool, arguments)`, on a newly started server."""
    program, *args = map(str, command)
    parameters = StdioServerParameters(command=program, args=args, env=env)
    async with stdio_client(parameters) as streams, ClientSession(*streams) as session:
        await session.initialize()

        async def call(tool, arguments):
            result = await session.call_tool(tool, arguments)
            assert not result.is_error, result
            return result.structured_content

        yield call


@contextlib.contextmanager
def floor(folder):
    """Two durable commits around a pipe round trip: no validation, sealing or sandbox."""
    database = apsw.Connection(f"{folder}/floor.db")
    database.execute(
        """PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;
        CREATE TABLE calls (id TEXT PRIMARY KEY, request BLOB, result BLOB)"""
    ).fetchall()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    count = 0

    def call(arguments):
        nonlocal count
        count += 1
        call_id, request = f"{count:020}", orjson.dumps(arguments)
        database.execute("INSERT INTO calls VALUES (?, ?, NULL)", (call_id, request))
        child.stdin.write(request)
        result = child.stdout.read(65536)
        database.execute("UPDATE calls SET result = ? WHERE id = ?", (result, call_id))
        return orjson.loads(result)

    with subprocess.Popen([sys.executable, "-c", _ECHO], **pipes) as child:
        yield call
    database.close()


@contextlib.contextmanager
def dbos_steps(folder):
    """Gives `run(measure)`, which calls `measure(step)` inside one DBOS workflow on SQLite."""
    from dbos import DBOS

    url = f"sqlite:///{folder}/dbos.sqlite"
    DBOS(config={"name": "bench", "system_database_url": url, "log_level": "ERROR"})
    step = DBOS.step()(work.add)
    measures = []

    @DBOS.workflow()
    def workflow():
        return measures.pop()(step)

    def run(measure):
        measures.append(measure)
        return workflow()

    DBOS.launch()
    try:
        yield run
    finally:
        DBOS.destroy()
