"""The client's copy of the gateway's tools and agents."""

import asyncio
import contextlib
import time
from collections import ChainMap
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from agent_reach_lc import jsontext
from agent_reach_lc.client.connection import Connection
from agent_reach_lc.client.views import agent_from, tool_from
from agent_reach_lc.concurrency import bridge
from agent_reach_lc.concurrency.threads import in_thread
from agent_reach_lc.errors import GatewayError
from agent_reach_lc.registry.agents import AgentEntry
from agent_reach_lc.registry.entries import ToolEntry

FRESH_S = 5
_LOOK_WITHIN_S, _FETCH_WITHIN_S = 3, 60


@dataclass(frozen=True, slots=True)
class Listed:
    tag: str
    tools: dict[str, ToolEntry]
    agents: dict[str, AgentEntry]


class Listing:
    """Fetched whole only when it is asked for whole: a program that just calls gets one entry at a time."""

    def __init__(self, connection: Connection, functions: Mapping[str, Any]) -> None:
        self._connection, self._functions = connection, functions
        self._whole: Listed | None = None
        self._single = Listed("", {}, {})
        self._built: dict[str, ToolEntry] = {}
        self._looked, self._sought = 0.0, ""

    def now(self) -> Listed:
        """Waits for the first copy. Later it holds up no event loop, and serves the last while the gateway is down."""
        if self._whole is None:
            return bridge.run_sync(self.refresh())
        if self._is_due():
            self._looked, self._sought = time.monotonic(), self._connection.catalog
            bridge.start(self._look()) if _is_in_a_loop() else bridge.run_sync(self._look())
        return self._whole

    async def latest(self) -> Listed:
        known = self._whole
        is_fresh = known and known.tag == self._connection.catalog and not self._is_due()
        return known if known and is_fresh else await self.refresh()

    async def refresh(self, wait_s: float = _FETCH_WITHIN_S) -> Listed:
        known = self._whole
        found = await self._connection.ask(
            "GET", "/tools", wait_s=wait_s, query={"unless": known and known.tag}
        )
        if known is None or found["tag"] != known.tag:
            known = await in_thread(self._listed, found)
        self._whole, self._looked, self._sought = known, time.monotonic(), known.tag
        return known

    def _listed(self, found: dict[str, Any]) -> Listed:
        """An entry that has not changed stays the same object, as most do when one provider comes or goes."""
        views = {jsontext.digest(view): view for view in found["tools"]}
        self._built = built = {
            digest: self._built.get(digest) or tool_from(view) for digest, view in views.items()
        }
        agents = {view["agent_id"]: agent_from(view, self._functions) for view in found["agents"]}
        return Listed(found["tag"], {tool.tool_id: tool for tool in built.values()}, agents)

    async def tool(self, tool_id: str) -> ToolEntry | None:
        """Raises `GatewayError`."""
        for listed in (self._whole, self._single):
            if listed and listed.tag == self._connection.catalog and tool_id in listed.tools:
                return listed.tools[tool_id]
        found = await self._connection.ask("GET", "/tools", query={"id": tool_id})
        if found["tag"] != self._single.tag:
            self._single = Listed(found["tag"], {}, {})
        self._single.tools.update({view["tool_id"]: tool_from(view) for view in found["tools"]})
        return self._single.tools.get(tool_id)

    @property
    def at_hand(self) -> Mapping[str, ToolEntry]:
        """The entries that were fetched so far, however old."""
        return ChainMap(self._single.tools, self._whole.tools if self._whole else {})

    def _is_due(self) -> bool:
        return self._connection.catalog != self._sought or time.monotonic() - self._looked > FRESH_S

    async def _look(self) -> None:
        is_behind = self._whole is None or self._whole.tag != self._connection.catalog
        with contextlib.suppress(GatewayError):
            await self.refresh(_FETCH_WITHIN_S if is_behind else _LOOK_WITHIN_S)


def _is_in_a_loop() -> bool:
    try:
        return asyncio.get_running_loop() is not None
    except RuntimeError:
        return False
