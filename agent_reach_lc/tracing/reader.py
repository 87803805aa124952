"""`reach.traces`: what was recorded."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from agent_reach_lc.caller import Caller, PrincipalLike, calling_as
from agent_reach_lc.concurrency.bridge import sync_twin
from agent_reach_lc.concurrency.threads import in_thread
from agent_reach_lc.store.interfaces import Store
from agent_reach_lc.tracing import stats
from agent_reach_lc.tracing.data import StatsList, Trace, TraceList
from agent_reach_lc.tracing.outcomes import Outcomes
from agent_reach_lc.tracing.parts import label_for, summary_of, trace_of
from agent_reach_lc.tracing.recorder import Recorder
from agent_reach_lc.tracing.spans import OpenSpan, span

MAX_PARTS = 1000
"""A trace that was written in more batches than this is read from its last ones."""


class TraceReader:
    """`principal=None` reads everyone's spans, and `""` those that have none. Any read may raise `StoreError`."""

    def __init__(self, recorder: Recorder, store: Store, outcomes: Outcomes) -> None:
        self.recorder, self._traces, self._outcomes = recorder, store.traces, outcomes

    @contextmanager
    def run(
        self,
        name: str,
        *,
        input: Any = None,
        trace_id: str | None = None,
        principal: PrincipalLike | None = None,
    ) -> Iterator[OpenSpan]:
        """Put everything in a `with` block into one trace. The span has `trace_id` and `set(output=...)`.

        Args:
            input: What a replay gives to its target.
            principal: The user for whom the block's calls are made, as in `Reach.context`.
        """
        caller = Caller.of(principal=principal, trace_id=trace_id)
        with calling_as(caller), span(self, "run", name, input=input, entry="function") as opened:
            yield opened

    async def alist(
        self,
        *,
        limit: int = 20,
        principal: str | int | None = None,
        tool: str | None = None,
        agent: str | None = None,
        failed: bool = False,
        since: float = 0.0,
    ) -> TraceList:
        """The latest traces, newest first.

        Args:
            failed: Only those in which something failed or is unknown; with `tool` or `agent`, in which that did.
            since: Seconds since 1970.
        """
        if tool and agent:
            raise ValueError("Traces are listed by tool or by agent, not by both.")
        await self.recorder.flush()
        scope, label = _scope(principal), label_for(tool=tool, agent=agent, failed=failed)
        found = TraceList()
        for trace_id in await self._traces.recent(
            principal=scope, label=label, since=since, limit=max(limit, 0)
        ):
            if parts := await self._traces.parts(trace_id, principal=scope, limit=MAX_PARTS, bodies=False):
                found.append(summary_of(parts))
        return found

    list = sync_twin(alist)

    async def aget(self, trace_id: str, *, principal: str | int | None = None) -> Trace | None:
        await self.recorder.flush()
        parts = await self._traces.parts(str(trace_id), principal=_scope(principal), limit=MAX_PARTS + 1)
        if not parts:
            return None
        return await in_thread(lambda: trace_of(parts[-MAX_PARTS:], is_whole=len(parts) <= MAX_PARTS))

    get = sync_twin(aget)

    async def alast(self, *, principal: str | int | None = None) -> Trace | None:
        """The trace that was written to last."""
        latest = await self.alist(limit=1, principal=principal)
        return await self.aget(latest[0].trace_id, principal=principal) if latest else None

    last = sync_twin(alast)

    async def astats(self, *, days: int = 7) -> StatsList:
        """Each tool's calls in the last UTC days, today included. The most called comes first."""
        totals = await self._totals(days)
        totals.pop(stats.DROPPED[0], None)
        for count in await self._outcomes.recent(min(days, 3650)):
            if count.outcome.startswith("found") and (counters := totals.get(count.tool_id)):
                counters[count.outcome] = counters.get(count.outcome, 0) + count.count
        found = [stats.stats_of(tool_id, counters) for tool_id, counters in totals.items()]
        return StatsList(sorted(found, key=lambda tool: (-tool.calls, tool.tool_id)))

    stats = sync_twin(astats)

    async def adropped(self, *, days: int = 7) -> int:
        """The spans that were lost, by any process that has written to the store since."""
        tool_id, counter = stats.DROPPED
        return (await self._totals(days)).get(tool_id, {}).get(counter, 0) + self.recorder.dropped_unwritten

    dropped = sync_twin(adropped)

    async def _totals(self, days: int) -> dict[str, dict[str, int]]:
        if days < 1:
            raise ValueError(f"days must be at least 1, not {days}.")
        await self.recorder.flush()
        return await self._traces.totals(stats.first_day(days))


def _scope(principal: str | int | None) -> str | None:
    return None if principal is None else str(principal)
