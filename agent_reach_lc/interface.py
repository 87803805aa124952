"""All that the adapters know of the core."""

from collections.abc import Mapping
from typing import Any, Protocol

from agent_reach_lc.caller import Caller
from agent_reach_lc.protocol import ReachResponse
from agent_reach_lc.registry.entries import AgentEntry, ToolEntry


class ReachLike(Protocol):
    @property
    def tools(self) -> Mapping[str, ToolEntry]: ...

    @property
    def agents(self) -> Mapping[str, AgentEntry]: ...

    async def ainvoke(
        self, tool_id: str, arguments: Any = None, *, caller: Caller = ...
    ) -> ReachResponse: ...

    async def aread(
        self,
        handle: str,
        query: str | None = None,
        *,
        search: str | None = None,
        offset: int = 0,
        caller: Caller = ...,
    ) -> ReachResponse: ...
