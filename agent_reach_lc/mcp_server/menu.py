"""One version of a registry, as MCP tools."""

from collections.abc import Sequence
from contextvars import ContextVar
from dataclasses import replace
from functools import cached_property
from typing import Any, Literal, TypeAlias

from mcp.types import Tool, ToolAnnotations

from agent_reach_lc.caller import Caller
from agent_reach_lc.interface import ReachLike
from agent_reach_lc.offers.builtins import CALL_TOOL, SEARCH_TOOL
from agent_reach_lc.offers.kits import search_and_call
from agent_reach_lc.offers.offer import Offer
from agent_reach_lc.offers.searching import MAX_TOOLS
from agent_reach_lc.offers.selection import Offers, agent_names_of
from agent_reach_lc.pipeline.access import Gate
from agent_reach_lc.registry.entries import ToolEntry

Listing: TypeAlias = Literal["auto", "all", "search"]

idempotency_key: ContextVar[str | None] = ContextVar("reach_mcp_key", default=None)
"""The key of the call being served. It must reach the tool through `call_tool` too."""


class _KeyedOffers(Offers):
    def of(self, tool: ToolEntry, *, strict: bool | None = None) -> Offer:
        def send(arguments: Any, caller: Caller) -> Any:
            key = idempotency_key.get()
            return self.reach.ainvoke(tool.tool_id, arguments, idempotency_key=key, caller=caller)

        return replace(super().of(tool, strict=strict), send=send)


class Menu:
    """Schemas are made when first needed, so a large registry costs little until it is listed."""

    def __init__(self, reach: ReachLike, tools: Sequence[ToolEntry], listing: Listing) -> None:
        self._reach, self._listing = reach, listing
        self._offers = _KeyedOffers(reach)
        self._entries = {self._offers.names[tool.tool_id]: tool for tool in tools}
        self._builtins = {offer.name: offer for offer in search_and_call(self._offers, tools)}
        self._made = dict(self._builtins)

    def offer(self, name: str) -> Offer | None:
        """A tool can be called by its name whether it is listed or not."""
        if name not in self._made and name in self._entries:
            self._made[name] = self._offers.of(self._entries[name])
        return self._made.get(name)

    def names_for(self, caller: Caller) -> list[str]:
        """The tools that this caller may use, or the tools that find and call them."""
        names = [name for name, gate in self._gates.items() if gate.refusal(caller) is None]
        if self._listing == "search" or (self._listing == "auto" and len(names) > MAX_TOOLS):
            return list(self._builtins)
        helpers = [name for name in self._builtins if name not in (SEARCH_TOOL, CALL_TOOL)]
        return [*names, *helpers] if names else []

    def describe(self, name: str) -> Tool:
        offer, entry = self.offer(name), self._entries.get(name)
        assert offer is not None
        return Tool(
            name=name,
            title=entry.name if entry else None,
            description=offer.description,
            input_schema=offer.schema.shown,
            annotations=_annotations(offer, entry),
        )

    @cached_property
    def _gates(self) -> dict[str, Gate]:
        # Credentials are not known here. A tool that needs a user's own is listed, and refused when called.
        names, no_credential = agent_names_of(self._reach), {"auth_ref": None, "auth": None}
        return {
            name: Gate(tool.model_copy(update=no_credential), names, require_principal=False)
            for name, tool in self._entries.items()
        }


def _annotations(offer: Offer, entry: ToolEntry | None) -> ToolAnnotations:
    if offer.is_read or entry is None:
        return ToolAnnotations(read_only_hint=offer.is_read)
    # No entry says that a write is harmless, so the hint is true or absent, which clients read as true.
    destroys = entry.requires_approval or getattr(entry.endpoint, "method", None) == "DELETE"
    return ToolAnnotations(
        read_only_hint=False, idempotent_hint=entry.is_repeatable, destructive_hint=destroys or None
    )
