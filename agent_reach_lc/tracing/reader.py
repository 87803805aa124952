"""`reach.traces`: what was recorded."""

from agent_reach_lc.store.interfaces import Store
from agent_reach_lc.tracing.outcomes import Outcomes
from agent_reach_lc.tracing.recorder import Recorder


class TraceReader:
    def __init__(self, recorder: Recorder, store: Store, outcomes: Outcomes) -> None:
        self.recorder, self._store, self._outcomes = recorder, store, outcomes
