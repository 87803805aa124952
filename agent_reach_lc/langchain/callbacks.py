"""`ReachCallbackHandler`: what the tool layer did during a run."""

import threading
from collections import deque
from collections.abc import Callable
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler

from agent_reach_lc.interface import ReachLike
from agent_reach_lc.langchain import tracing
from agent_reach_lc.langchain.stand_ins import RUN_NAME
from agent_reach_lc.langchain.tools import response_of
from agent_reach_lc.protocol import ReachResponse

_KEPT = 200


class ReachCallbackHandler(BaseCallbackHandler):
    """Counts calls, retries, fallbacks and tokens saved. Pass it in `config={"callbacks": [handler]}`.

    Args:
        reach: Keeps the run's trace, even if the run has none of its tools.
        on_call: Given each `ReachResponse` as its call ends.

    Attributes:
        trace_id: The id of the latest run's trace.
        responses: The latest 200 responses.
        fallbacks: Calls answered by a fallback tool, a stale result or a fallback message.
        fallback_agents: Times that a fallback agent took over.
    """

    run_inline = True

    def __init__(
        self, reach: ReachLike | None = None, *, on_call: Callable[[ReachResponse], Any] | None = None
    ) -> None:
        self.trace_id: str | None = None
        self._reach = reach
        if reach:
            tracing.install()
        self.responses: deque[ReachResponse] = deque(maxlen=_KEPT)
        self.calls = self.failures = self.retries = self.fallbacks = self.fallback_agents = (
            self.tokens_saved
        ) = 0
        self._on_call = on_call
        self._lock = threading.Lock()

    def on_tool_end(self, output: Any, **kwargs: Any) -> None:
        if (response := response_of(output)) is None:
            return
        with self._lock:
            self.responses.append(response)
            self.trace_id = response.trace_id or self.trace_id
            self.calls += 1
            self.failures += not response.ok
            self.retries += response.retries
            self.fallbacks += response.source in ("fallback", "stale")
            self.tokens_saved += response.tokens_saved
        if self._on_call:
            self._on_call(response)

    def on_chain_start(self, serialized: Any, inputs: Any, **kwargs: Any) -> None:
        if kwargs.get("name") == RUN_NAME:
            with self._lock:
                self.fallback_agents += 1

    def on_llm_end(
        self, response: Any, *, run_id: UUID, parent_run_id: UUID | None = None, **kwargs: Any
    ) -> None:
        self.trace_id = tracing.join(self._reach, parent_run_id or run_id) or self.trace_id

    on_llm_error = on_chain_end = on_chain_error = on_llm_end  # type: ignore[assignment]

    def summary(self) -> dict[str, int]:
        names = ("calls", "failures", "retries", "fallbacks", "fallback_agents", "tokens_saved")
        return {name: getattr(self, name) for name in names}

    def __str__(self) -> str:
        return ", ".join(f"{name.replace('_', ' ')}: {count:,}" for name, count in self.summary().items())
