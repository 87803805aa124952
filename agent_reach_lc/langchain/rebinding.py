"""Shows a classic agent's model a shortlist, although the agent was built with all tools bound."""

from collections.abc import Sequence
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.runnables import RunnableSequence
from langchain_core.tools import BaseTool

from agent_reach_lc.langchain.tools import ReachTool, registry_offers
from agent_reach_lc.offers.searching import ToolSearch
from agent_reach_lc.offers.selection import Offers


class Rebinder:
    def __init__(self, agent: Any, position: int, search: ToolSearch) -> None:
        self._agent, self._position, self.search = agent, position, search
        self.search_tool = ReachTool.of(search.search_offer(with_schemas=False))
        binding = agent.runnable.steps[position]
        # The definitions stay as the provider's client wrote them, with options such as `strict`.
        bound = binding.kwargs["tools"]
        self._searchable = {name: tool for tool in bound if (name := _name_in(tool)) in search}
        self._always = [tool for tool in bound if _name_in(tool) not in search]
        self._always += binding.bound.bind_tools([self.search_tool]).kwargs["tools"]

    @classmethod
    def of(cls, agent: Any, tools: Sequence[BaseTool], max_tools: int | None) -> "Rebinder | None":
        """None if the tools are few, or if the agent has them in its prompt and not bound to its model."""
        offers = registry_offers(tools)
        if max_tools is None or len(offers) <= max_tools:
            return None
        for position, step in enumerate(getattr(getattr(agent, "runnable", None), "steps", ())):
            if isinstance(getattr(step, "bound", None), BaseChatModel) and step.kwargs.get("tools"):
                style = Offers(offers[0].reach, agent=offers[0].owner.agent)
                ids = [offer.tool_id for offer in offers if offer.reach is style.reach]
                return cls(agent, position, ToolSearch(style, ids))
        return None

    def agent_with(self, names: Sequence[str]) -> Any:
        steps = list(self._agent.runnable.steps)
        shown = [self._searchable[name] for name in names if name in self._searchable]
        steps[self._position] = steps[self._position].bind(tools=[*self._always, *shown])
        return self._agent.model_copy(update={"runnable": RunnableSequence(*steps)})


def _name_in(definition: Any) -> Any:
    """OpenAI and Bedrock wrap a definition; Anthropic does not."""
    if not isinstance(definition, dict):
        return getattr(definition, "name", None)
    return (definition.get("function") or definition.get("toolSpec") or definition).get("name")
