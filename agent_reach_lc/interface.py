"""All that the adapters know of the core."""

from collections.abc import Callable, Mapping
from typing import Any, Protocol

from agent_reach_lc.caller import Caller
from agent_reach_lc.desk import Desk
from agent_reach_lc.discovery.score import Match
from agent_reach_lc.protocol import ReachResponse
from agent_reach_lc.registry.agents import AgentEntry
from agent_reach_lc.registry.entries import ToolEntry
from agent_reach_lc.tasks.model import TasksLike
from agent_reach_lc.tracing.recorder import Recorder


class ReachLike(Protocol):
    @property
    def tools(self) -> Mapping[str, ToolEntry]: ...

    @property
    def agents(self) -> Mapping[str, AgentEntry]: ...

    @property
    def desk(self) -> Desk: ...

    @property
    def recorder(self) -> Recorder: ...

    @property
    def tasks(self) -> TasksLike: ...

    async def ainvoke(
        self, tool_id: str, arguments: Any = None, *, idempotency_key: str | None = None, caller: Caller = ...
    ) -> ReachResponse: ...

    async def adiscover(
        self,
        intent: str,
        *,
        k: int = 5,
        where: Callable[[ToolEntry], bool] | None = None,
        threshold: float | None = None,
        caller: Caller = ...,
    ) -> list[Match]: ...

    async def aread(
        self,
        handle: str,
        query: str | None = None,
        *,
        search: str | None = None,
        offset: int = 0,
        caller: Caller = ...,
    ) -> ReachResponse: ...
