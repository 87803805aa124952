"""An entry of `imports` that names an MCP server."""

from typing import Any

from agent_reach_lc.registry.imports import ImportBase


class McpImport(ImportBase):
    """The tools of an MCP server."""

    mcp: Any
