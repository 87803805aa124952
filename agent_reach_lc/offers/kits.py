"""The sets of offers that an agent is given."""

from collections.abc import Sequence

from agent_reach_lc.offers.agents import Do, agent_offers
from agent_reach_lc.offers.offer import Offer
from agent_reach_lc.offers.reading import read_offer
from agent_reach_lc.offers.searching import MAX_TOOLS, ToolSearch
from agent_reach_lc.offers.selection import Offers, select
from agent_reach_lc.offers.waiting import wait_offers
from agent_reach_lc.registry.agents import AgentEntry
from agent_reach_lc.registry.entries import ToolEntry


def every_tool(offers: Offers, tools: Sequence[ToolEntry], *, read_result: bool = True) -> list[Offer]:
    reader = [read_offer(offers)] if tools and read_result else []
    return [*map(offers.of, tools), *wait_offers(offers, tools), *reader]


def search_and_call(offers: Offers, tools: Sequence[ToolEntry]) -> list[Offer]:
    search = ToolSearch(offers, [tool.tool_id for tool in tools])
    reader = read_offer(offers)
    return [search.search_offer(with_schemas=True), search.call_offer(), *wait_offers(offers, tools), reader]


def fitting_kit(offers: Offers, tools: Sequence[ToolEntry]) -> list[Offer]:
    """The tools, or a search of them if they are many."""
    return every_tool(offers, tools) if len(tools) <= MAX_TOOLS else search_and_call(offers, tools)


def agent_kit(offers: Offers, agent: AgentEntry, do: Do) -> list[Offer]:
    """All that a registry agent may call: its tools and its delegates."""
    reach = offers.reach
    is_registered = agent.agent_id in reach.agents
    tools = select(reach, None, agent=agent.agent_id) if is_registered else select(reach, agent.tools)
    return [*fitting_kit(offers, tools), *agent_offers(offers, agent.delegates, do)]
