"""Calls the tools of MCP servers, over stdio and streamable HTTP."""

from agent_reach_lc.errors import MissingExtra

try:
    import mcp.shared.inbound  # noqa: F401
except ImportError:
    raise MissingExtra("mcp") from None

from agent_reach_lc.connectors.mcp.connector import McpConnector

__all__ = ["McpConnector"]
