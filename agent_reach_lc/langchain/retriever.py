"""`ReachToolRetriever`: the Reach Score for LangChain's own `ToolSearchMiddleware`."""

from collections.abc import Sequence
from functools import lru_cache, partial
from typing import Any

from langchain.agents.middleware.tool_search import SearchHit
from langchain_core.tools import BaseTool

from agent_reach_lc.caller import Caller
from agent_reach_lc.concurrency.bridge import run_sync
from agent_reach_lc.concurrency.threads import in_thread
from agent_reach_lc.discovery.documents import Document
from agent_reach_lc.discovery.ranker import Ranker
from agent_reach_lc.langchain.tools import ReachTool
from agent_reach_lc.run_config import caller_of


class ReachToolRetriever:
    """Ranks registry tools with their `Reach`, for the caller, and any other tools by keywords."""

    def __init__(self, *, k: int = 5) -> None:
        self._k = k

    def retrieve(self, query: str, tools: Sequence[BaseTool], runtime: Any) -> list[SearchHit]:
        return run_sync(self.aretrieve(query, tools, runtime))

    async def aretrieve(self, query: str, tools: Sequence[BaseTool], runtime: Any) -> list[SearchHit]:
        groups: dict[Any, dict[str, BaseTool]] = {}
        for tool in tools:
            if isinstance(tool, ReachTool) and not tool.offer.is_builtin:
                groups.setdefault((tool.offer.reach, tool.offer.owner.agent), {})[tool.offer.tool_id] = tool
            else:
                groups.setdefault(None, {})[tool.name] = tool
        hits = []
        for source, group in groups.items():
            if source is None:
                documents = tuple(
                    Document(name, t.description, parameters=" ".join(t.args)) for name, t in group.items()
                )
                matches = (await in_thread(_ranker_of, documents)).rank(query, k=self._k, threshold=0)
            else:
                caller = Caller(agent=source[1]).within(caller_of(getattr(runtime, "config", None)))
                where = partial(_is_among, group)
                matches = await source[0].adiscover(query, k=self._k, where=where, threshold=0, caller=caller)
            hits += [SearchHit(group[match.tool_id], match.score) for match in matches]
        return sorted(hits, key=lambda hit: hit.score or 0, reverse=True)[: self._k]


def _is_among(group: dict[str, BaseTool], tool: Any) -> bool:
    return tool.tool_id in group


@lru_cache(maxsize=8)
def _ranker_of(documents: tuple[Document, ...]) -> Ranker:
    ranker = Ranker()
    ranker.set_documents(documents)
    return ranker
