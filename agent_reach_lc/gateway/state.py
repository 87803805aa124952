"""What the requests to one gateway share. All that must outlive it is in the store."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from prometheus_client import CollectorRegistry, ProcessCollector

from agent_reach_lc import jsontext
from agent_reach_lc.caller import Caller, new_id
from agent_reach_lc.catalog.live import DEFAULT_NAME
from agent_reach_lc.client.views import agent_view, tool_view
from agent_reach_lc.gateway.rights import Holder
from agent_reach_lc.gateway.tokens import Tokens
from agent_reach_lc.gateway.traces import REPORTED_BY
from agent_reach_lc.pipeline.access import gate_of
from agent_reach_lc.reach import Reach
from agent_reach_lc.registry.entries import Registry, ToolEntry
from agent_reach_lc.tracing.prometheus import Metrics

_FORMAT = 1


@dataclass(frozen=True, kw_only=True)
class Settings:
    """How a gateway runs.

    Attributes:
        catalog: The name of the catalog in the store. Replicas of one gateway share it.
        publish: Whether this replica's files become the newest version when it starts.
        networks: Where providers' endpoints may be, for a token that names none of its own.
        public_url: Where providers reach this gateway, for the callbacks of long tasks.
        worker: Whether long tasks also run in this process.
    """

    catalog: str = DEFAULT_NAME
    publish: bool = True
    networks: tuple[str, ...] = ()
    max_request_bytes: int = 10 << 20
    public_url: str | None = None
    worker: bool = True


class Gateway:
    def __init__(self, reach: Reach, tokens: Tokens, settings: Settings) -> None:
        self.reach, self.tokens, self.settings = reach, tokens, settings
        self.replica = reach.catalog.replica
        self.services = self.replica.services
        self.ledger, self.metrics = "", CollectorRegistry()
        ProcessCollector(registry=self.metrics)
        count = Metrics(self.metrics)
        # Names that clients report would be labels without limit.
        reach.recorder.export_to(
            lambda spans, dropped: count([span for span in spans if REPORTED_BY not in span.facts], dropped)
        )
        self._views: dict[int, tuple[ToolEntry, dict[str, Any]]] = {}
        self._listings: tuple[Registry | None, dict[Holder, bytes]] = (None, {})

    async def read_ledger_id(self) -> str:
        """It is kept beside the ledger, so it changes when the ledger's records are lost."""

        def step(record: Any) -> tuple[str, Any]:
            made = {"format": _FORMAT, "id": new_id()[:16]}
            return (record["id"], ...) if record else (str(made["id"]), made)

        self.ledger = await self.services.store.documents.update("gateway", "ledger", step)
        return self.ledger

    def shows(self, tool: ToolEntry, holder: Holder) -> bool:
        """A token that can only be itself is not shown what its principal is barred from."""
        if not holder.sees(tool):
            return False
        entry = holder.entry
        if tool.allow is None or entry.owner or entry.act_for or entry.vouch_for:
            return True
        for_people = tool.model_copy(update={"allow": tool.allow.model_copy(update={"agents": None})})
        return gate_of(for_people, self.services).refusal(Caller(holder.caller.principal)) is None

    def listing(self, holder: Holder) -> bytes:
        """It is made once for each registry and token, as it may hold thousands of schemas."""
        registry = self.services.registry
        tag = self.tag_for(holder, registry)
        listed, made = self._listings
        if listed is not registry:
            self._listings = (registry, made := {})
        if holder not in made:
            tools = [view for tool, view in self._views_of(registry) if self.shows(tool, holder)]
            agents = [agent_view(agent, holder.may_name(name)) for name, agent in registry.agents.items()]
            made[holder] = jsontext.dumps_sharing_gil({"tag": tag, "tools": tools, "agents": agents}).encode()
        return made[holder]

    def _views_of(self, registry: Registry) -> Iterable[tuple[ToolEntry, dict[str, Any]]]:
        known = self._views
        self._views = views = {id(t): known.get(id(t)) or (t, tool_view(t)) for t in registry.tools.values()}
        return views.values()

    def tag_for(self, holder: Holder, registry: Registry | None = None) -> str:
        return f"{self.replica.tag_of(registry or self.services.registry)}-{holder.digest}"
