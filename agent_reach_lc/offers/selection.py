"""Picks a registry's tools, and makes an offer of each."""

from collections.abc import Awaitable, Callable, Iterable
from typing import Any

from agent_reach_lc.caller import NOBODY, Caller
from agent_reach_lc.errors import did_you_mean
from agent_reach_lc.interface import ReachLike
from agent_reach_lc.offers.builtins import BUILTIN_NAMES
from agent_reach_lc.offers.offer import Offer
from agent_reach_lc.pipeline.access import AgentNames
from agent_reach_lc.pipeline.arguments import ArgumentChecker, BadArguments
from agent_reach_lc.protocol import ReachResponse
from agent_reach_lc.registry.entries import Registry, ToolEntry, admits_agent, in_domain
from agent_reach_lc.schemas.names import tool_names
from agent_reach_lc.schemas.portable import PortableSchema
from agent_reach_lc.shaping.text import refusal
from agent_reach_lc.teams.lookup import ids_matching


def select(
    reach: ReachLike, ids: str | Iterable[str] | None, *, domain: str | None = None, agent: str | None = None
) -> list[ToolEntry]:
    """Raises `ValueError` for an id, glob or domain that matches nothing, as that is always a slip."""
    tools = reach.tools
    chosen = {tool_id: tools[tool_id] for tool_id in ids_matching(tools, ids, "tool")}
    if domain is not None:
        if not any(in_domain(tool, domain) for tool in tools.values()):
            known = {tool.domain for tool in tools.values() if tool.domain}
            raise ValueError(f"No tool is in the domain {domain!r}.{did_you_mean(domain, known)}")
        chosen = {tool_id: tool for tool_id, tool in chosen.items() if in_domain(tool, domain)}
    if agent is None:
        return list(chosen.values())
    if complaint := agent_names_of(reach).complaint(agent):
        raise ValueError(complaint)
    return [tool for tool in chosen.values() if admits_agent(tool, agent, reach.agents)]


def agent_names_of(reach: ReachLike) -> AgentNames:
    return AgentNames(Registry(reach.tools, reach.agents))


class Offers:
    """Makes offers in one style. Names are chosen over the whole registry, so no selection changes them."""

    def __init__(
        self, reach: ReachLike, *, agent: str | None = None, strict: bool = False, snake_case: bool = False
    ) -> None:
        self.reach, self.strict = reach, strict
        self.owner = Caller(agent=agent) if agent else NOBODY
        self.names = tool_names(reach.tools, snake_case=snake_case, reserved=BUILTIN_NAMES)

    def of(self, tool: ToolEntry, *, strict: bool | None = None) -> Offer:
        reach, tool_id = self.reach, tool.tool_id
        # A name made of a Chinese id says nothing, so the id goes where the model can read it.
        description = tool.description if tool_id.isascii() else f"{tool_id}: {tool.description}"
        schema = PortableSchema(
            tool.parameters, hidden=tool.bind, strict=self.strict if strict is None else strict
        )

        def send(arguments: Any, caller: Caller) -> Any:
            return reach.ainvoke(tool_id, arguments, caller=caller)

        return Offer(reach, tool_id, self.names[tool_id], description, schema, tool.is_read, send, self.owner)

    def builtin(
        self,
        name: str,
        description: str,
        parameters: dict[str, Any],
        run: Callable[[dict[str, Any], Caller], Awaitable[ReachResponse]],
        *,
        is_read: bool = True,
    ) -> Offer:
        """An offer that is no registry tool. Its arguments are repaired and checked like any tool's."""
        checker, schema = ArgumentChecker(parameters), PortableSchema(parameters, strict=self.strict)

        async def send(written: Any, caller: Caller) -> ReachResponse:
            try:
                _, arguments = checker.check(written, None)
            except BadArguments as error:
                return refusal(error.code, error.message, tool_id=name)
            return await run(arguments, caller)

        return Offer(self.reach, name, name, description, schema, is_read, send, self.owner, is_builtin=True)
