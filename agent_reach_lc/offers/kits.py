"""The sets of offers that an agent is given."""

from collections.abc import Sequence

from agent_reach_lc.offers.builtins import read_offer
from agent_reach_lc.offers.offer import Offer
from agent_reach_lc.offers.searching import ToolSearch
from agent_reach_lc.offers.selection import Offers
from agent_reach_lc.registry.entries import ToolEntry


def every_tool(offers: Offers, tools: Sequence[ToolEntry], *, read_result: bool = True) -> list[Offer]:
    reader = [read_offer(offers.reach, offers.owner, strict=offers.strict)] if tools and read_result else []
    return [*map(offers.of, tools), *reader]


def search_and_call(offers: Offers, tools: Sequence[ToolEntry]) -> list[Offer]:
    search = ToolSearch(offers, [tool.tool_id for tool in tools])
    reader = read_offer(offers.reach, offers.owner, strict=offers.strict)
    return [search.search_offer(with_schemas=True), search.call_offer(), reader]
