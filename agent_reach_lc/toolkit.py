"""`ReachToolkit`: a registry's tools, for LangChain or for CrewAI."""

import warnings
from collections.abc import Iterable
from typing import Any, Self

from langchain_core.tools import BaseTool, BaseToolkit
from pydantic import ConfigDict, PrivateAttr, SkipValidation

from agent_reach_lc.langchain.tools import ReachTool
from agent_reach_lc.langchain.wrapping import entry_of
from agent_reach_lc.offers.builtins import read_offer
from agent_reach_lc.offers.offer import Offer
from agent_reach_lc.offers.selection import Offers, select
from agent_reach_lc.reach import Reach
from agent_reach_lc.registry.loader import Source


class ReachToolkit(BaseToolkit):
    """Hands out the tools of a `Reach`."""

    model_config = ConfigDict(arbitrary_types_allowed=True)

    reach: SkipValidation[Reach]
    _wrapped: set[str] = PrivateAttr(default_factory=set)

    def __init__(self, reach: Reach | None = None) -> None:
        """With no `reach`, the toolkit starts empty, for `wrap` to fill."""
        if not isinstance(reach, Reach | None):
            raise TypeError(
                "ReachToolkit takes a Reach. For a file or a dict, use ReachToolkit.from_registry."
            )
        super().__init__(reach=reach or Reach.from_registry({}))  # type: ignore[call-arg]

    @classmethod
    def from_registry(cls, source: Source, **options: Any) -> Self:
        """Takes the options of `Reach.from_registry`."""
        return cls(Reach.from_registry(source, **options))

    def get_tools(
        self,
        ids: str | Iterable[str] | None = None,
        *,
        domain: str | None = None,
        agent: str | None = None,
        strict: bool = False,
        read_result: bool = True,
    ) -> list[BaseTool]:
        """LangChain `StructuredTool`s.

        Args:
            ids: Tool ids or globs. By default all.
            domain: Only the tools of this domain.
            agent: Only the tools that this agent may use. Their calls are made as that agent.
            strict: Schemas for OpenAI's strict mode, as in `bind_tools(tools, strict=True)`.
            read_result: Add, last, the tool that reads what a token budget left out.
        """
        offers = Offers(self.reach, agent=agent, strict=strict)
        return [ReachTool.of(offer) for offer in self._offers(offers, ids, domain, read_result)]

    def get_tool(self, tool_id: str, *, strict: bool = False) -> BaseTool:
        """One LangChain tool."""
        return self.get_tools([tool_id], strict=strict, read_result=False)[0]

    def get_crewai_tools(
        self,
        ids: str | Iterable[str] | None = None,
        *,
        domain: str | None = None,
        agent: str | None = None,
        read_result: bool = True,
    ) -> list[Any]:
        """The same tools for CrewAI, selected as in `get_tools`. Needs the extra `crewai`."""
        from agent_reach_lc.crewai.tools import ReachCrewTool

        offers = Offers(self.reach, agent=agent, strict=True, snake_case=True)
        return [ReachCrewTool.of(offer) for offer in self._offers(offers, ids, domain, read_result)]

    def wrap(self, tool: BaseTool, **entry: Any) -> BaseTool:
        """Add a LangChain tool of your own to the registry, and return it as a registry tool.

        Args:
            entry: Any keys of a registry entry, such as `read_only`, `return_schema` and `retry_policy`.
        """
        declared = entry_of(tool, entry)
        tool_id = declared["tool_id"]
        if tool_id in self.reach.tools and tool_id not in self._wrapped:
            raise ValueError(f"The registry already has a tool {tool_id!r}. Pass another tool_id=.")
        if "retry_policy" in entry and not entry.keys() & {"read_only", "idempotent"}:
            message = (
                f"{tool_id} counts as a write, which is not retried. Pass read_only=True or idempotent=True."
            )
            warnings.warn(message, stacklevel=2)
        self.reach.add({"tools": [declared]})
        self._wrapped.add(tool_id)
        wrapped = self.get_tool(tool_id)
        wrapped.return_direct = tool.return_direct
        return wrapped

    def _offers(self, offers: Offers, ids: Any, domain: str | None, read_result: bool) -> list[Offer]:
        chosen = [
            offers.of(tool) for tool in select(self.reach, ids, domain=domain, agent=offers.owner.agent)
        ]
        return (
            [*chosen, read_offer(self.reach, offers.owner, strict=offers.strict)]
            if chosen and read_result
            else chosen
        )
