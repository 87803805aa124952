"""Serves a registry to MCP clients, over stdio and as an ASGI application."""

import agent_reach_lc.connectors.mcp  # noqa: F401  (It raises `MissingExtra` without the SDK.)
from agent_reach_lc.mcp_server.asgi import McpApp
from agent_reach_lc.mcp_server.service import McpService
from agent_reach_lc.mcp_server.stdio import serve_stdio

__all__ = ["McpApp", "McpService", "serve_stdio"]
