"""Keeps a ranker in step with a registry and a store: the tools, what was learned, and how calls went."""

import contextlib
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any

from agent_reach_lc.concurrency.bridge import run_sync
from agent_reach_lc.concurrency.threads import in_thread
from agent_reach_lc.discovery.documents import document_of
from agent_reach_lc.discovery.local import embeddings_of
from agent_reach_lc.discovery.ranker import Ranker
from agent_reach_lc.discovery.score import Match, Weights
from agent_reach_lc.errors import StoreError
from agent_reach_lc.registry.entries import ToolEntry
from agent_reach_lc.store.interfaces import Knowledge, Store
from agent_reach_lc.tracing.outcomes import Outcomes

SUCCESS_DAYS = 7
_REFRESH_S = 30
_GOOD = ("success", "partial")
_BAD = ("failed", "unknown", "fallback", "stale")


class KeptRanker:
    def __init__(self, store: Store, outcomes: Outcomes, embeddings: Any, weights: Weights | None) -> None:
        self._knowledge, self._outcomes = store.knowledge, outcomes
        self._is_slow = embeddings is not None
        self._ranker = Ranker(
            embeddings=embeddings_of(embeddings),
            weights=weights or Weights(),
            vector_cache=_StoredVectors(store.knowledge) if store.is_shared else None,
            progress=_ProgressBar() if sys.stderr.isatty() else None,
        )
        self._tools: Mapping[str, ToolEntry] | None = None
        self._declared: Ranker | None = None
        self._indexing = threading.Lock()
        self._calls: Counter[tuple[str, bool]] = Counter()
        self._success_rates: dict[str, float] = {}
        self._learned_version: object = None
        self._refresh_at = 0.0
        outcomes.listener = self._count

    def index(self, tools: Mapping[str, ToolEntry]) -> None:
        with self._indexing:
            if tools is not self._tools:
                self._ranker.set_documents(map(document_of, tools.values()))
                self._tools, self._declared = tools, None

    async def rank(
        self,
        tools: Mapping[str, ToolEntry],
        intent: str,
        k: int,
        allowed: Callable[[str], bool],
        threshold: float | None,
    ) -> list[Match]:
        if tools is not self._tools:
            await in_thread(self.index, tools)
        if time.time() > self._refresh_at:
            await self.refresh()

        def rank() -> list[Match]:
            return self._ranker.rank(
                intent, k=k, allowed=allowed, success_rates=self._success_rates, threshold=threshold
            )

        return await in_thread(rank) if self._is_slow else rank()

    async def learn(self, intent: str, tool_id: str) -> None:
        await in_thread(self._ranker.learn, [(intent, tool_id)])

    async def is_best_by_declaration(self, tools: Mapping[str, ToolEntry], intent: str, tool_id: str) -> bool:
        """Whether the tool also comes first on what its owner wrote and taught, without what calls added."""
        taught = [(each.intent, each.tool_id) for each in await self._knowledge.intents() if each.is_taught]

        def rank() -> list[Match]:
            with self._indexing:
                if self._declared is None:
                    self._declared = Ranker()
                    self._declared.set_documents(map(document_of, tools.values()))
                self._declared.set_learned(taught)
                return self._declared.rank(intent, k=1, threshold=0)

        return [match.tool_id for match in await in_thread(rank)] == [tool_id]

    async def refresh(self) -> None:
        """Catch up with the store, which other processes write to as well. If it is down, go on without."""
        with contextlib.suppress(StoreError):
            counts = await self._outcomes.recent(SUCCESS_DAYS)
            self._calls, self._success_rates = Counter(), {}
            for row in counts:
                self._count(row.tool_id, row.outcome, row.count)
            if (version := await self._knowledge.intents_version()) != self._learned_version:
                pairs = [(learned.intent, learned.tool_id) for learned in await self._knowledge.intents()]
                await in_thread(self._ranker.set_learned, pairs)
                self._learned_version = version
        self._refresh_at = time.time() + _REFRESH_S

    def _count(self, tool_id: str, outcome: str, times: int = 1) -> None:
        if outcome in _GOOD or outcome in _BAD:
            self._calls[tool_id, outcome in _GOOD] += times
            if bad := self._calls[tool_id, False]:
                good = self._calls[tool_id, True] + 1  # One failure alone does not make a rate of 0.
                rates = self._success_rates
                if tool_id not in rates:
                    rates = self._success_rates = dict(rates)  # A ranking may be reading the old one.
                rates[tool_id] = good / (good + bad)


class _StoredVectors:
    def __init__(self, knowledge: Knowledge) -> None:
        self._knowledge = knowledge

    def get(self, keys: list[str]) -> dict[str, bytes]:
        with contextlib.suppress(StoreError):
            return run_sync(self._knowledge.vectors(keys))
        return {}

    def put(self, vectors: dict[str, bytes]) -> None:
        with contextlib.suppress(StoreError):
            run_sync(self._knowledge.put_vectors(vectors))


class _ProgressBar:
    def __init__(self) -> None:
        self._bar: Any = None

    def __call__(self, done: int, total: int) -> None:
        if self._bar is None and done < total:
            from rich.console import Console
            from rich.progress import Progress

            self._bar = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
            self._bar.add_task("Embedding tools", total=total)
            self._bar.start()
        if self._bar:
            self._bar.update(self._bar.task_ids[0], completed=done)
            if done >= total:
                self._bar.stop()
                self._bar = None
