"""Queues finished spans."""

from collections.abc import Callable, Sequence
from typing import Any

from agent_reach_lc.store.traces import Traces
from agent_reach_lc.tracing.settings import Tracing
from agent_reach_lc.tracing.spans import OpenSpan


class Recorder:
    def __init__(
        self, settings: Tracing | bool = True, traces: Traces | None = None, *, is_shared: bool = False
    ) -> None:
        self.settings = settings if isinstance(settings, Tracing) else Tracing()
        self.is_on = settings is not False

    def put(self, span: OpenSpan) -> None:
        pass

    def export_to(self, sink: Callable[[Sequence[Any]], None]) -> None:
        pass

    async def flush(self) -> None:
        pass
