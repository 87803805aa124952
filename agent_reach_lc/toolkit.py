"""`ReachToolkit`: a registry's tools, for LangChain or for CrewAI."""

import warnings
from collections.abc import Callable, Iterable
from typing import Any, Self

from langchain_core.tools import BaseTool, BaseToolkit
from langchain_core.tools import tool as as_tool
from pydantic import ConfigDict, SkipValidation

from agent_reach_lc.concurrency.collector import collector_paused
from agent_reach_lc.interface import ReachLike
from agent_reach_lc.langchain import retries
from agent_reach_lc.langchain.tools import ReachTool
from agent_reach_lc.langchain.wrapping import entry_of
from agent_reach_lc.offers.kits import every_tool, search_and_call
from agent_reach_lc.offers.selection import Offers, select
from agent_reach_lc.reach import Reach
from agent_reach_lc.registry.entries import ToolEntry
from agent_reach_lc.registry.loader import Source

PROVIDER_LIMIT = 128


class ReachToolkit(BaseToolkit):
    """Hands out the tools of a `Reach`."""

    model_config = ConfigDict(arbitrary_types_allowed=True)

    reach: SkipValidation[Any]

    def __init__(self, reach: ReachLike | None = None) -> None:
        """With no `reach`, the toolkit starts empty, for `wrap` to fill."""
        if reach is not None and not hasattr(reach, "ainvoke"):
            raise TypeError(
                "ReachToolkit takes a Reach or a ReachClient. For a file or a dict, use ReachToolkit.from_registry."
            )
        super().__init__(reach=reach or Reach.from_registry({}))  # type: ignore[call-arg]
        retries.install()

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
        tools = select(self.reach, ids, domain=domain, agent=agent)
        with collector_paused():
            offers = every_tool(
                Offers(self.reach, agent=agent, strict=strict), tools, read_result=read_result
            )
            _warn_if_too_many(
                len(offers), "ReachAgentExecutor shows a shortlist; for other agents use get_search_tools()"
            )
            return list(map(ReachTool.of, offers))

    def get_search_tools(
        self,
        ids: str | Iterable[str] | None = None,
        *,
        domain: str | None = None,
        agent: str | None = None,
        strict: bool = False,
    ) -> list[BaseTool]:
        """`search_tools`, `call_tool` and `read_result`, through which any agent reaches any number of tools."""
        tools = select(self.reach, ids, domain=domain, agent=agent)
        return list(map(ReachTool.of, search_and_call(Offers(self.reach, agent=agent, strict=strict), tools)))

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

        tools = select(self.reach, ids, domain=domain, agent=agent)
        with collector_paused():
            offers = every_tool(self._for_crewai(agent), tools, read_result=read_result)
            _warn_if_too_many(len(offers), "Use get_crewai_search_tools()")
            return list(map(ReachCrewTool.of, offers))

    def get_crewai_search_tools(
        self, ids: str | Iterable[str] | None = None, *, domain: str | None = None, agent: str | None = None
    ) -> list[Any]:
        """The tools of `get_search_tools`, for CrewAI."""
        from agent_reach_lc.crewai.tools import ReachCrewTool

        tools = select(self.reach, ids, domain=domain, agent=agent)
        return list(map(ReachCrewTool.of, search_and_call(self._for_crewai(agent), tools)))

    def get_crewai_agent(self, agent_id: str, *, llm: Any = None, **keys: Any) -> Any:
        """A registry agent as a CrewAI `Agent`, with its tools, schemas and fallback. `keys` are `Agent`'s."""
        from agent_reach_lc.crewai.crew import registry_agent

        return registry_agent(self.reach, agent_id, llm, keys)

    def get_agent_tools(
        self, ids: str | Iterable[str] | None = None, *, model: Any = None, strict: bool = False
    ) -> list[BaseTool]:
        """Registry agents as LangChain tools, by ids or globs. `model` serves those that name no `llm`."""
        from agent_reach_lc.langchain.agents import AgentRunner

        offers = AgentRunner(self.reach, model).as_offers(Offers(self.reach, strict=strict), ids)
        return list(map(ReachTool.of, offers))

    def get_crewai_agent_tools(
        self, ids: str | Iterable[str] | None = None, *, model: Any = None
    ) -> list[Any]:
        """The tools of `get_agent_tools`, for CrewAI. `model` is a LangChain chat model or its name."""
        from agent_reach_lc.crewai.tools import ReachCrewTool
        from agent_reach_lc.langchain.agents import AgentRunner

        offers = AgentRunner(self.reach, model).as_offers(self._for_crewai(None), ids)
        return list(map(ReachCrewTool.of, offers))

    def _repr_html_(self) -> str:
        return str(self.reach._repr_html_())

    def _for_crewai(self, agent: str | None) -> Offers:
        return Offers(self.reach, agent=agent, strict=True, snake_case=True)

    def wrap(self, tool: BaseTool | Callable[..., Any], **entry: Any) -> BaseTool:
        """Add a LangChain tool or a function of your own to the registry, and return it as a registry tool.

        Args:
            entry: Any keys of a registry entry, such as `read_only`, `return_schema` and `retry_policy`.
        """
        if not isinstance(self.reach, Reach):
            raise TypeError("wrap needs a local Reach. To share a tool through a gateway, use a provider.")
        tool = tool if isinstance(tool, BaseTool) else as_tool(tool)
        declared = entry_of(tool, entry)
        tool_id = declared["tool_id"]
        if tool_id in self.reach.tools and not _is_wrapped(self.reach.tools[tool_id]):
            raise ValueError(f"The registry already has a tool {tool_id!r}. Pass another tool_id=.")
        if "retry_policy" in entry and not entry.keys() & {"read_only", "idempotent"}:
            message = (
                f"{tool_id} counts as a write, which is not retried. Pass read_only=True or idempotent=True."
            )
            warnings.warn(message, stacklevel=2)
        self.reach.add({"tools": [declared]})
        wrapped = self.get_tool(tool_id)
        wrapped.return_direct = tool.return_direct
        return wrapped


def _is_wrapped(tool: ToolEntry) -> bool:
    return getattr(getattr(tool.endpoint, "target", None), "__module__", None) == entry_of.__module__


def _warn_if_too_many(count: int, advice: str) -> None:
    if count > PROVIDER_LIMIT:
        warnings.warn(
            f"{count} tools are more than the {PROVIDER_LIMIT} that OpenAI accepts. {advice}.", stacklevel=3
        )
