"""Lists an MCP server's tools, and makes an entry of each. What the server says stays data."""

import asyncio
import os
from collections import Counter
from collections.abc import Callable
from typing import Any, TypeVar

from agent_reach_lc import jsontext
from agent_reach_lc.caller import NOBODY
from agent_reach_lc.concurrency.bridge import run_sync
from agent_reach_lc.errors import CredentialError, MissingExtra
from agent_reach_lc.importers.access import grant_for
from agent_reach_lc.importers.schemas import Unimportable, clean_schema
from agent_reach_lc.protocol import Attempt, Grant, ReachRequest
from agent_reach_lc.redaction import redactor_for
from agent_reach_lc.registry.endpoints.mcp import McpEndpoint, McpServer
from agent_reach_lc.registry.entries import ToolEntry
from agent_reach_lc.registry.imports import ImportContext, Imported, ImportFailed
from agent_reach_lc.registry.mcp_import import McpImport
from agent_reach_lc.wire import Wire, open_wire

T = TypeVar("T")

MAX_TOOLS = 10_000
_MAX_NAME = 128


def import_tools(entry: McpImport, context: ImportContext) -> Imported:
    folder = os.path.abspath(context.folder / os.path.expanduser(entry.mcp.cwd))
    server = entry.mcp.model_copy(update={"cwd": folder})
    listed = run_sync(_Listing(entry, server, context).run())
    found = Imported(f"MCP server {server.label}")
    endpoint = {"type": "mcp", **server.model_dump(exclude_defaults=True)}
    names = [tool.get("name") if isinstance(tool, dict) else None for tool in listed]
    uses = Counter(name for name in names if isinstance(name, str))
    for number, (name, tool) in enumerate(zip(names, listed, strict=True), 1):
        if not (
            isinstance(name, str)
            and 0 < len(name) <= _MAX_NAME
            and name.isprintable()
            and name == name.strip()
        ):
            found.skipped[f"number {number}"] = f"Its name is not plain text of 1 to {_MAX_NAME} characters."
        elif uses[name] > 1:
            found.skipped[name] = "The server lists several tools of this name."
        elif not entry.wants(name):
            found.unwanted.append(name)
        else:
            try:
                found.tools.append(_entry_of(tool, {**endpoint, "tool": name}, entry))
            except Unimportable as reason:
                found.skipped[name] = str(reason)
    return found


def _entry_of(tool: dict[str, Any], endpoint: dict[str, Any], entry: McpImport) -> dict[str, Any]:
    hints = tool["annotations"] if isinstance(tool.get("annotations"), dict) else {}
    if isinstance(how := tool.get("execution"), dict) and how.get("taskSupport") == "required":
        raise Unimportable("It runs only as an MCP task.")
    schema = tool.get("inputSchema") or {}
    if not isinstance(schema, dict) or schema.get("type", "object") != "object":
        raise Unimportable("Its inputSchema does not describe an object.")
    if "url" in endpoint and (mirrored := _mirrored(schema)):
        endpoint = {**endpoint, "mirrored": mirrored}
    title = _text(tool.get("title")) or _text(hints.get("title"))
    return {
        "tool_id": tool["name"],
        **({"name": title} if title else {}),
        "description": _text(tool.get("description")) or title or tool["name"],
        "endpoint": endpoint,
        **_effects(hints, entry),
        "apply_defaults": False,
        "parameters": clean_schema({"type": "object", "properties": {}, **schema}),
    }


def _mirrored(schema: dict[str, Any]) -> dict[str, list[str]]:
    from mcp.shared.inbound import find_invalid_x_mcp_header, x_mcp_header_map

    if flaw := find_invalid_x_mcp_header(schema):
        raise Unimportable(f"Its schema is not valid: {jsontext.shorten(flaw, 200)}.")
    return {name: list(path) for path, name in x_mcp_header_map(schema).items()}


def _effects(hints: dict[str, Any], entry: McpImport) -> dict[str, bool]:
    """With no hint, a tool is a write that is never sent twice."""
    destroys, trusted = hints.get("destructiveHint"), entry.trust_hints
    # Some servers always send every hint, and MCP's default for this one is true, so it does not undo read-only.
    if trusted and hints.get("readOnlyHint") is True:
        return {"read_only": True}
    effects = {"read_only": False, "idempotent": trusted and hints.get("idempotentHint") is True}
    is_harmless = trusted and destroys is False
    if {"destructive": destroys is True, "unless_harmless": not is_harmless, "none": False}[entry.approve]:
        effects["requires_approval"] = True
    return effects


def _text(value: Any) -> str:
    return value.strip() if isinstance(value, str) else ""


class _Listing:
    """Lends a connector its resources for one listing."""

    def __init__(self, entry: McpImport, server: McpServer, context: ImportContext) -> None:
        self._entry, self._server, self._context = entry, server, context
        self._opened: list[Any] = []
        self._wire: Wire | None = None

    def wire(self) -> Wire:
        if self._wire is None:
            self._wire = self.shared(make=lambda: open_wire(self._context.http_client))
        return self._wire

    def shared(self, *key: Any, make: Callable[[], T]) -> T:
        made = make()
        self._opened.append(made)
        return made

    async def run(self) -> list[Any]:
        try:
            from agent_reach_lc.connectors.mcp import McpConnector
            from agent_reach_lc.connectors.mcp.messages import Fault
        except MissingExtra as error:
            raise ImportFailed(str(error), key="mcp") from None
        limit_ms = self._entry.list_timeout_ms
        endpoint = McpEndpoint(type="mcp", tool="list", **self._server.model_dump())
        tool = ToolEntry(
            tool_id="list", description="List", endpoint=endpoint, read_only=True, timeout_ms=limit_ms
        )
        attempt = Attempt(float("inf"), secrets=(*self._server.own_secrets(), *self._context.known_secrets))
        try:
            async with asyncio.timeout(limit_ms / 1000):
                attempt.grant = await self._grant()
                attempt.secrets += attempt.grant.secrets if attempt.grant else ()
                ask, request = McpConnector(tool, self).ask, ReachRequest("list", {}, NOBODY, attempt=attempt)
                tools = await _every_page(lambda params: ask("tools/list", params, request))
            hidden: list[Any] = redactor_for(attempt.secrets).value(tools) if attempt.secrets else tools
            return hidden
        except TimeoutError:
            reason = f"No complete list came within {limit_ms:g} ms."
        except Fault as fault:
            said = jsontext.dumps(redactor_for(attempt.secrets).value(fault.said))
            reason = fault.error.message + (f" It said: {jsontext.shorten(said, 300)}" if fault.said else "")
        except (CredentialError, ValueError) as error:
            reason = str(error)
        finally:
            for opened in reversed(self._opened):
                await opened.aclose()
        raise ImportFailed(
            redactor_for(attempt.secrets).text(f"Cannot list {self._server.label}: {reason}"), key="mcp"
        )

    async def _grant(self) -> Grant | None:
        name = self._entry.list_auth_ref or self._entry.auth_ref
        otherwise = "Name another credential in list_auth_ref."
        return await grant_for(name, self._context, self.wire, otherwise=otherwise) if name else None


async def _every_page(fetch: Callable[[dict[str, Any]], Any]) -> list[Any]:
    """Raises `ValueError` for a list that is broken or has no end."""
    tools: list[Any] = []
    cursors: set[str] = set()
    params: dict[str, Any] = {}
    while True:
        page = await fetch(params)
        if not isinstance(page.get("tools"), list):
            raise ValueError("Its reply holds no list of tools.")
        tools += page["tools"]
        if max(len(tools), len(cursors)) > MAX_TOOLS:
            raise ValueError(f"It lists more than {MAX_TOOLS:,} tools or pages.")
        if (cursor := page.get("nextCursor")) in (None, ""):
            return tools
        if str(cursor) in cursors:
            raise ValueError("Its pages go round in a circle.")
        cursors.add(str(cursor))
        params = {"cursor": cursor}
