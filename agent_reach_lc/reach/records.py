"""The part of `Reach` that tells its owner what has happened."""

from typing import Any

from agent_reach_lc.concurrency.bridge import sync_twin
from agent_reach_lc.pipeline import unknown_writes
from agent_reach_lc.pipeline.services import Services
from agent_reach_lc.pipeline.unknown_writes import UnknownWrite
from agent_reach_lc.store.interfaces import Event, OutcomeCount
from agent_reach_lc.tracing.reader import TraceReader
from agent_reach_lc.tracing.recorder import Recorder


class Records:
    _services: Services

    @property
    def recorder(self) -> Recorder:
        """Where adapters send their spans."""
        return self._services.recorder

    @property
    def traces(self) -> TraceReader:
        """What was recorded: `list`, `get` and `stats`."""
        return TraceReader(self.recorder, self._services.store, self._services.outcomes)

    async def aunknown_writes(self) -> list[UnknownWrite]:
        """Every principal's writes that may or may not have happened, oldest first."""
        return await unknown_writes.list_unknown(self._services.store.ledger)

    unknown_writes = sync_twin(aunknown_writes)

    async def aresolve_write(self, write_id: str, *, happened: bool, result: Any = None) -> None:
        """Record what became of an unknown write. If it happened, its key now returns `result`.

        Raises:
            LookupError: If no unknown write has this id.
        """
        await unknown_writes.resolve(self._services.store.ledger, write_id, happened=happened, result=result)

    resolve_write = sync_twin(aresolve_write)

    async def aoutcomes(self, *, days: int = 7) -> list[OutcomeCount]:
        """How many calls to each tool ended in each way, by UTC day."""
        return await self._services.outcomes.recent(days)

    outcomes = sync_twin(aoutcomes)

    async def aevents(self, *, limit: int = 100) -> list[Event]:
        """Refusals, alerts, unknown writes and drift, newest first."""
        return await self._services.store.history.events(limit)

    events = sync_twin(aevents)
