"""Offers for more tools than a model can be shown: a search tool, a call tool and a shortlist."""

import contextlib
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import Any

from agent_reach_lc import jsontext
from agent_reach_lc.caller import Caller
from agent_reach_lc.offers.builtins import CALL_TOOL, SEARCH_TOOL
from agent_reach_lc.offers.offer import Offer
from agent_reach_lc.offers.selection import Offers
from agent_reach_lc.protocol import ReachResponse
from agent_reach_lc.registry.entries import ToolEntry
from agent_reach_lc.registry.policies import DEFAULT_TOKENS
from agent_reach_lc.shaping.text import refusal
from agent_reach_lc.shaping.tokens import estimate_tokens
from agent_reach_lc.teams.steps import Step

MAX_TOOLS = 40
"""Above this many registry tools, an agent is shown a shortlist."""
SHORTLIST = 12
_FOUND = 5
_MAX_ADDED = 20
_MUST_BE_SHOWN = 3
_NOTHING_FOUND = "No tool matches. Try other words; if none matches, tell the user that you cannot do it."

_SEARCH_PARAMETERS = {
    "type": "object",
    "properties": {"query": {"type": "string", "description": "What you need to do, in a few words"}},
    "required": ["query"],
}
_CALL_PARAMETERS = {
    "type": "object",
    "properties": {"name": {"type": "string"}, "arguments": {"type": "object"}},
    "required": ["name"],
}


class ToolSearch:
    """Searches a set of the registry's tools, and no others."""

    def __init__(self, offers: Offers, tool_ids: Iterable[str]) -> None:
        self._offers, self._reach = offers, offers.reach
        self._ids = {offers.names[tool_id]: tool_id for tool_id in tool_ids}
        entries = dict(self._reach.tools)  # A tool that is withdrawn later then gives a plain error.
        self._offer_of = cache(lambda name: offers.of(entries[self._ids[name]], strict=False))

    def __contains__(self, name: object) -> bool:
        return name in self._ids

    def search_offer(self, *, with_schemas: bool) -> Offer:
        """Without schemas, the agent adds each tool found to the model's own list."""

        async def search(arguments: dict[str, Any], caller: Caller) -> ReachResponse:
            found = [
                self._definition(name, with_schemas)
                for name in await self._best(arguments["query"], caller, _FOUND)
            ]
            while len(found) > 1 and estimate_tokens(jsontext.dumps(found)) > DEFAULT_TOKENS:
                found.pop()
            return ReachResponse(
                data=found, text=jsontext.dumps(found) if found else _NOTHING_FOUND, tool_id=SEARCH_TOOL
            )

        then = f"Run one with {CALL_TOOL}." if with_schemas else "Those found can then be called."
        description = f"Find tools among {len(self._ids)}, when none that you have fits. {then}"
        return self._offers.builtin(SEARCH_TOOL, description, _SEARCH_PARAMETERS, search)

    def call_offer(self) -> Offer:
        async def call(arguments: dict[str, Any], caller: Caller) -> ReachResponse:
            name = arguments["name"]
            if name not in self._ids:
                return refusal(
                    "unknown_tool", f"There is no tool {jsontext.shorten(name, 100)!r}. Use {SEARCH_TOOL}."
                )
            return await self._offer_of(name).call(arguments.get("arguments", {}), caller)

        description = f"Run a tool that {SEARCH_TOOL} found, with arguments that fit its parameters."
        return self._offers.builtin(CALL_TOOL, description, _CALL_PARAMETERS, call, is_read=False)

    async def shortlist(
        self, requests: Sequence[str], caller: Caller, previous: Sequence[str] = ()
    ) -> list[str]:
        """The best tools for the user's last request, filled up from the one before it.

        The previous list stays while it holds the best few, so that a provider's prompt cache stays warm.
        """
        caller = self._offers.owner.within(caller)
        best = await self._best(requests[-1], caller, SHORTLIST) if requests else []
        if previous and set(best[:_MUST_BE_SHOWN]) <= set(previous):
            return list(previous)
        if len(best) < SHORTLIST and len(requests) > 1:
            best += await self._best(" ".join(requests[-2:]), caller, SHORTLIST)
        return sorted(list(dict.fromkeys(best))[:SHORTLIST])

    def visible(self, shortlist: Sequence[str], met: Iterable[str]) -> list[str]:
        """The shortlist, and after it the tools that the model has called or found, in the order met."""
        added = [name for name in met if name in self._ids and name not in shortlist]
        latest = set(list(dict.fromkeys(reversed(added)))[:_MAX_ADDED])
        return [*shortlist, *(name for name in dict.fromkeys(added) if name in latest)]

    async def _best(self, intent: str, caller: Caller, k: int) -> list[str]:
        names = self._offers.names

        def is_offered(tool: ToolEntry) -> bool:
            return names.get(tool.tool_id) in self._ids

        # No threshold: the model can pass over a weak match, but cannot use one that it never saw.
        matches = await self._reach.adiscover(intent, k=k, where=is_offered, threshold=0, caller=caller)
        return [names[match.tool_id] for match in matches]

    def _definition(self, name: str, with_schema: bool) -> dict[str, Any]:
        offer = self._offer_of(name)
        if with_schema:
            return {"name": name, "description": offer.description, "parameters": offer.schema.shown}
        return {"name": name, "description": jsontext.shorten(offer.description, 100)}


def names_met(steps: Iterable[Step]) -> Iterator[str]:
    """The tools that these calls used or found."""
    for step in steps:
        yield step.tool
        if step.tool == SEARCH_TOOL:
            with contextlib.suppress(ValueError, TypeError, KeyError):
                yield from [found["name"] for found in jsontext.loads(step.text)]
