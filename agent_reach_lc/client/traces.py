"""A gateway's traces, with the methods that `Reach` has for its own."""

import builtins
from typing import Any

from agent_reach_lc.client.connection import Connection, as_type, segment
from agent_reach_lc.concurrency.bridge import sync_twin
from agent_reach_lc.tracing.data import StatsList, ToolStats, Trace, TraceList, TraceSummary
from agent_reach_lc.tracing.recorder import Recorder


class RemoteTraces:
    """With no `principal`: everyone's for a token with the right `audit`, and otherwise the token's own."""

    def __init__(self, connection: Connection, recorder: Recorder) -> None:
        self._connection, self.recorder = connection, recorder

    async def _ask(self, method: str, path: str, query: dict[str, Any]) -> Any:
        await self.recorder.flush()
        return await self._connection.ask(method, path, query=query)

    async def alist(
        self,
        *,
        limit: int = 20,
        principal: str | int | None = None,
        tool: str | None = None,
        agent: str | None = None,
        failed: bool = False,
        since: float = 0.0,
    ) -> builtins.list[TraceSummary]:
        query = dict(limit=limit, principal=principal, tool=tool, agent=agent, failed=failed, since=since)  # noqa: C408
        return TraceList(as_type(list[TraceSummary], await self._ask("GET", "/traces", query=query)))

    list = sync_twin(alist)

    async def aget(self, trace_id: str, *, principal: str | int | None = None) -> Trace | None:
        try:
            return as_type(
                Trace, await self._ask("GET", f"/traces/{segment(trace_id)}", query={"principal": principal})
            )
        except LookupError:
            return None

    get = sync_twin(aget)

    async def alast(self, *, principal: str | int | None = None) -> Trace | None:
        for newest in await self.alist(limit=1, principal=principal):
            return await self.aget(newest.trace_id, principal=principal)
        return None

    last = sync_twin(alast)

    async def astats(self, *, days: int = 7) -> builtins.list[ToolStats]:
        return StatsList(as_type(list[ToolStats], await self._ask("GET", "/stats", query={"days": days})))

    stats = sync_twin(astats)
