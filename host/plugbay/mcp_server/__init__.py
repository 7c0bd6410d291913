"""The host as an MCP server, on the official SDK."""
