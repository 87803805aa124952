"""Lists and calls a registry's tools for MCP clients, whatever the transport."""

from collections.abc import Awaitable, Callable, Iterable, Mapping
from importlib.metadata import version
from typing import Any, TypeAlias

from mcp import MCPError, types
from mcp.server import Server, ServerRequestContext

from agent_reach_lc import jsontext
from agent_reach_lc.caller import Caller
from agent_reach_lc.connectors.mcp.meta import IDEMPOTENCY_KEY, TRACEPARENT
from agent_reach_lc.errors import did_you_mean
from agent_reach_lc.interface import ReachLike
from agent_reach_lc.mcp_server.menu import Listing, Menu, idempotency_key
from agent_reach_lc.mcp_server.results import sdk_result_of
from agent_reach_lc.offers.selection import select
from agent_reach_lc.protocol import ReachResponse
from agent_reach_lc.registry.entries import in_domain, matches
from agent_reach_lc.shaping.text import refusal
from agent_reach_lc.tracing.ids import caller_from

Context: TypeAlias = ServerRequestContext[Any, Any]
CallHandler: TypeAlias = Callable[[Context, types.CallToolRequestParams], Awaitable[Any]]

PAGE_SIZE = 500
_MAX_KEY_LENGTH = 255


class McpService:
    """What is served, and how it is listed.

    Args:
        ids: Tool ids or globs. By default all. Tools that are added later are served if they match.
        domain: Only the tools of this domain.
        listing: `all` lists every tool, and `search` only those that find and call one. `auto` goes by number.

    Raises:
        ValueError: With `must_match`, if an id, a glob or the domain matches nothing.
    """

    def __init__(
        self,
        reach: ReachLike,
        ids: str | Iterable[str] | None = None,
        *,
        domain: str | None = None,
        listing: Listing = "auto",
        name: str = "agent-reach",
        must_match: bool = True,
    ) -> None:
        if listing not in ("auto", "all", "search"):
            raise ValueError(f"listing must be 'auto', 'all' or 'search', not {listing!r}.")
        self._ids = None if ids is None else [ids] if isinstance(ids, str) else list(ids)
        if must_match and (self._ids is not None or domain is not None):
            select(reach, self._ids, domain=domain)
        self._reach, self._domain, self._listing, self._name = reach, domain, listing, name
        self._source: tuple[list[Any], ...] = ()

    @property
    def menu(self) -> Menu:
        """The same object for as long as the registry is the same."""
        # Lists compare by identity first, so this takes microseconds even for thousands of tools.
        source = (list(self._reach.tools.values()), list(self._reach.agents.values()))
        if source != self._source:
            tools = [
                tool
                for tool in source[0]
                if (self._ids is None or matches(tool.tool_id, self._ids))
                and (self._domain is None or in_domain(tool, self._domain))
            ]
            self._menu = Menu(self._reach, tools, self._listing)
        self._source = source
        return self._menu

    async def call(
        self, name: str, arguments: Mapping[str, Any] | None, meta: Mapping[str, Any], caller: Caller
    ) -> ReachResponse:
        menu = self.menu
        if (offer := menu.offer(name)) is None:
            hint = did_you_mean(name, menu.names_for(caller))
            return refusal("unknown_tool", f"There is no tool {jsontext.shorten(name, 100)!r}.{hint}")
        key = meta.get(IDEMPOTENCY_KEY)
        if key is not None and not (type(key) is str and 0 < len(key) <= _MAX_KEY_LENGTH):
            message = f"{IDEMPOTENCY_KEY} in _meta must be text of 1 to {_MAX_KEY_LENGTH} characters."
            return refusal("invalid_arguments", message)
        if type(meta.get(TRACEPARENT)) is str:
            caller = caller_from(meta).within(caller)
        token = idempotency_key.set(key)
        try:
            return await offer.call(arguments or {}, caller)
        finally:
            idempotency_key.reset(token)

    def page(self, cursor: str | None, caller: Caller) -> types.ListToolsResult:
        """A cursor is the name that its page starts with, so it holds on any replica."""
        menu = self.menu
        names = menu.names_for(caller)
        if cursor and cursor not in names:
            raise MCPError(types.INVALID_PARAMS, "The cursor is not valid. List the tools from the start.")
        start = names.index(cursor) if cursor else 0
        end = start + PAGE_SIZE
        return types.ListToolsResult(
            tools=list(map(menu.describe, names[start:end])),
            next_cursor=names[end] if end < len(names) else None,
        )

    def sdk_server(
        self, caller_of: Callable[[Context], Caller], *, on_call: CallHandler | None = None, **handlers: Any
    ) -> Server[Any]:
        """The official SDK's server over this service."""

        async def list_tools(context: Context, params: types.PaginatedRequestParams | None) -> Any:
            return self.page(params.cursor if params else None, caller_of(context))

        async def call_tool(context: Context, params: types.CallToolRequestParams) -> Any:
            return sdk_result_of(
                await self.call(params.name, params.arguments, params.meta or {}, caller_of(context))
            )

        return Server(
            self._name,
            version=version("agent-reach-lc"),
            get_tool_input_schema=lambda name: None,  # No argument is mirrored in a header.
            on_list_tools=list_tools,
            on_call_tool=on_call or call_tool,
            **handlers,
        )
