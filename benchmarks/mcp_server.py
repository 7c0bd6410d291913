"""The peer: the same functions behind the MCP Python SDK, over stdio, with default settings."""

from mcp.server.mcpserver import MCPServer
from typing_extensions import TypedDict
from work import work


class Row(TypedDict):
    employee: str
    date: str
    hours: float
    project: str


server = MCPServer("work")
server.tool()(work.add)


@server.tool()
async def add_async(a: int, b: int) -> int:
    """The SDK runs a plain function in a thread, and this one without that hop."""
    return work.add(a, b)


@server.tool()
def totals(rows: list[Row]) -> dict[str, float]:
    return work.total_hours(rows)


server.run()
