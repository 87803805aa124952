"""What a registry's agents share: who matches a task, who holds one, and what was learned about routing."""

import threading
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from agent_reach_lc.concurrency.threads import in_thread
from agent_reach_lc.discovery.documents import Document
from agent_reach_lc.discovery.score import Match, Weights
from agent_reach_lc.pipeline.lease import Leases, StoredLeases
from agent_reach_lc.registry.agents import AgentEntry
from agent_reach_lc.store.interfaces import Documents

if TYPE_CHECKING:
    from agent_reach_lc.discovery.ranker import Ranker


class Desk:
    """`leases` must be where the pipeline runs. By default they are kept in `documents`."""

    def __init__(
        self,
        documents: Documents,
        *,
        leases: Leases | None = None,
        embeddings: Any = None,
        weights: Weights | None = None,
    ) -> None:
        self.documents, self.leases = documents, leases or StoredLeases(documents)
        self._embeddings, self._weights = embeddings, weights or Weights()
        self._indexed: tuple[dict[str, AgentEntry], Ranker] | None = None
        self._indexing = threading.Lock()

    async def match(
        self,
        agents: Mapping[str, AgentEntry],
        task: str,
        *,
        k: int,
        allowed: Callable[[str], bool] | None = None,
    ) -> list[Match]:
        """The agents whose declared capabilities fit a task, best first. `Match.tool_id` is the agent's id."""
        indexed = self._indexed
        if self._embeddings is None and indexed and indexed[0] == agents:
            return indexed[1].rank(task, k=k, allowed=allowed)
        return await in_thread(lambda: self._ranker_of(dict(agents)).rank(task, k=k, allowed=allowed))

    def _ranker_of(self, agents: dict[str, AgentEntry]) -> "Ranker":
        from agent_reach_lc.discovery.local import embeddings_of
        from agent_reach_lc.discovery.ranker import Ranker

        with self._indexing:
            if self._indexed is None or self._indexed[0] != agents:
                self._embeddings = embeddings_of(self._embeddings)
                ranker = Ranker(embeddings=self._embeddings, weights=self._weights)
                ranker.set_documents(map(_document_of, agents.values()))
                self._indexed = agents, ranker
            return self._indexed[1]


def _document_of(agent: AgentEntry) -> Document:
    return Document(
        agent.agent_id,
        agent.capability,
        name=agent.name or agent.role or "",
        domain=agent.domain or "",
        examples=tuple(agent.examples),
    )
