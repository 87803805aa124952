"""An entry of `imports` that names an MCP server."""

import shlex
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, PositiveFloat

from agent_reach_lc.registry.base import Folded, Name
from agent_reach_lc.registry.endpoints.mcp import McpServer
from agent_reach_lc.registry.imports import ImportBase


def _spelled_out(server: Any) -> Any:
    if isinstance(server, str) and server.strip().lower().startswith(("http://", "https://")):
        return {"url": server}
    words = shlex.split(server) if isinstance(server, str) else server
    return {"command": words[0], "args": words[1:]} if isinstance(words, list) and words else server


class McpImport(ImportBase):
    """The tools of an MCP server."""

    mcp: Annotated[
        McpServer, BeforeValidator(_spelled_out, json_schema_input_type=McpServer | str | list[str])
    ] = Field(repr=False)
    """A URL, a command line, or the server's keys."""
    trust_hints: bool = True
    """Whether to believe a server that calls a tool read-only, idempotent or not destructive."""
    approve: Annotated[Literal["destructive", "unless_harmless", "none"], Folded] = "destructive"
    """The writes that require approval: those marked destructive, all but those marked otherwise, or none."""
    list_auth_ref: Name | None = None
    """The credential for listing the tools, in place of `auth_ref`."""
    list_timeout_ms: PositiveFloat = 60_000
    """The time for starting the server and listing its tools."""
