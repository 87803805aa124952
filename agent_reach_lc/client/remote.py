"""`ReachClient` itself: how it is made, and what it lists and looks up."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from types import MappingProxyType
from typing import Any

from agent_reach_lc.caller import NOBODY, Caller, PrincipalLike, WriteMode
from agent_reach_lc.client.calling import RemoteCalling
from agent_reach_lc.client.catalog import RemoteCatalog
from agent_reach_lc.client.connection import Connection, as_type, context_of, segment
from agent_reach_lc.client.deliveries import Deliveries
from agent_reach_lc.client.leases import RemoteLeases
from agent_reach_lc.client.listing import Listing
from agent_reach_lc.client.spans import SpanSender
from agent_reach_lc.client.tasks import RemoteTasks
from agent_reach_lc.client.traces import RemoteTraces
from agent_reach_lc.concurrency.bridge import sync_twin
from agent_reach_lc.concurrency.closing import Closing
from agent_reach_lc.desk import Desk
from agent_reach_lc.errors import Problem, RegistryError
from agent_reach_lc.importers import load_registry
from agent_reach_lc.pipeline.services import Approver
from agent_reach_lc.pipeline.unknown_writes import UnknownWrite
from agent_reach_lc.registry.agents import AgentEntry
from agent_reach_lc.registry.crews import CrewPlan
from agent_reach_lc.registry.entries import Registry, ToolEntry
from agent_reach_lc.registry.sources import Source
from agent_reach_lc.store import open_store
from agent_reach_lc.store.interfaces import Event, LearnedIntent, OutcomeCount
from agent_reach_lc.tracing.recorder import Recorder
from agent_reach_lc.tracing.settings import Tracing
from agent_reach_lc.viewable import Viewable
from agent_reach_lc.wire import HttpClient


class ReachClient(RemoteCalling, Closing, Viewable):
    """Calls a gateway's tools, from any thread or event loop. It connects at its first use.

    Args:
        endpoint: The gateway's URL, or those of several replicas, which are tried in turn.
        token: By default `$REACH_TOKEN`.
        writes: `deny` refuses every write; `dry_run` returns its request unsent.
        approver: Decides on calls that require approval. The token needs the right `approve`.
        functions: Code for agents whose entries name some, as `{"clerk.target": function}`.
        timeout_s: The longest wait for a call. By default it follows from the tool's own timeout and retries.
        http_client: An `httpx.AsyncClient` or async transport, for proxies and mTLS.
        tracing: For the steps of agents and models in this process, which are sent to the gateway's traces.
    """

    def __init__(
        self,
        endpoint: str | Sequence[str],
        token: str | None = None,
        *,
        writes: WriteMode = "allow",
        approver: Approver | None = None,
        functions: Mapping[str, Any] | None = None,
        timeout_s: float | None = None,
        http_client: "HttpClient | None" = None,
        tracing: Tracing | bool = True,
    ) -> None:
        token = (token or os.environ.get("REACH_TOKEN") or "").strip()
        if not token or not (token.isascii() and token.isprintable()):
            raise ValueError("A gateway wants a token of printable ASCII. Pass token=, or set REACH_TOKEN.")
        try:
            self._connection = Connection(
                [endpoint] if isinstance(endpoint, str) else endpoint, token, http_client
            )
        except (ValueError, IndexError):
            raise ValueError(
                "endpoint must be a URL such as http://127.0.0.1:8080, with no password."
            ) from None
        self._base, self._approver = NOBODY if writes == "allow" else Caller(writes=writes), approver
        self._listing = Listing(self._connection, functions or {})
        self._deliveries = Deliveries(self._connection, timeout_s)
        self.recorder = Recorder(tracing)
        if self.recorder.settings.store:
            self.recorder.export_to(SpanSender(self._connection))
        self.tasks = RemoteTasks(self._connection, self._deliveries, self._caller)
        self._functions, self._own = functions or {}, Registry()
        self.catalog = RemoteCatalog(self._connection)
        self.traces = RemoteTraces(self._connection, self.recorder)

    @property
    def tools(self) -> Mapping[str, ToolEntry]:
        """The tools that the token may see, without their endpoints. Raises `GatewayError` at first."""
        return MappingProxyType(self._listing.now().tools)

    @property
    def agents(self) -> Mapping[str, AgentEntry]:
        return MappingProxyType({**self._listing.now().agents, **self._own.agents})

    @property
    def crew(self) -> CrewPlan | None:
        """The tasks of the latest added source that had any."""
        return self._own.crew

    def add(self, source: Source) -> None:
        """Load agents and tasks that run here, with the gateway's tools. Raises `RegistryError`, also for a tool."""
        # The gateway's entries may refer to tools that the token cannot see, so only their names count here.
        tools = {name: tool.model_copy(update={"fallback": None}) for name, tool in self.tools.items()}
        named = {
            name: agent.model_copy(update={"tools": []}) for name, agent in self._listing.now().agents.items()
        }
        base = replace(self._own, tools=tools, agents={**named, **self._own.agents})
        loaded = load_registry(source, functions=self._functions, base=base)
        if own := [name for name, tool in loaded.tools.items() if tool is not tools.get(name)]:
            message = f"A client has no tools of its own ({', '.join(own)}). Move them to the gateway, or use Provider."
            raise RegistryError(
                [Problem(str(source) if isinstance(source, str | os.PathLike) else "<dict>", None, message)]
            )
        agents = {name: agent for name, agent in loaded.agents.items() if agent is not named.get(name)}
        self._own = Registry(agents=agents, crew=loaded.crew)

    @cached_property
    def desk(self) -> Desk:
        return Desk(open_store(None).documents, leases=RemoteLeases(self._connection))

    async def arefresh(self) -> None:
        """Fetch the tools and agents now. Async code can thereby avoid the one wait in `tools`."""
        await self._listing.refresh()

    refresh = sync_twin(arefresh)

    async def awhoami(self) -> dict[str, Any]:
        """The token's name, principal and rights."""
        return dict(await self._connection.ask("GET", "/whoami"))

    whoami = sync_twin(awhoami)

    async def acheck(
        self, tool_id: str, arguments: Any = None, *, principal: PrincipalLike | None = None
    ) -> str | None:
        """Why this call would be refused, or None. Nothing is sent. Without arguments, they are not checked."""
        context = context_of(self._caller(NOBODY, principal))
        body = {"tools": [{"tool_id": tool_id, "arguments": arguments}], "context": context}
        (found,) = await self._connection.ask("POST", "/tools/check", body)
        return str(found["error"]["message"]) if found["error"] else None

    check = sync_twin(acheck)

    async def alearn(self, intent: str, tool_id: str, *, principal: PrincipalLike | None = None) -> None:
        """Teach discovery that this tool serves this intent. Raises `ValueError` for an unknown tool."""
        context = context_of(self._caller(NOBODY, principal))
        await self._connection.ask(
            "POST", "/learned", {"intent": intent, "tool_id": tool_id, "context": context}
        )

    learn = sync_twin(alearn)

    async def alearned(
        self, *, tool_id: str | None = None, principal: PrincipalLike | None = None, everyone: bool = False
    ) -> list[LearnedIntent]:
        """What was learned from this caller or, with the right `audit`, from everyone."""
        query = {"tool_id": tool_id, "everyone": everyone, "principal": self._principal_id(principal)}
        return as_type(list[LearnedIntent], await self._connection.ask("GET", "/learned", query=query))

    learned = sync_twin(alearned)

    async def aforget(
        self,
        intent: str | None = None,
        *,
        tool_id: str | None = None,
        principal: PrincipalLike | None = None,
        everyone: bool = False,
    ) -> int:
        """Forget what `learned` would list, or one intent of it. Returns how many were forgotten."""
        query = {
            "intent": intent,
            "tool_id": tool_id,
            "everyone": everyone,
            "principal": self._principal_id(principal),
        }
        return int((await self._connection.ask("DELETE", "/learned", query=query, once=True))["forgotten"])

    forget = sync_twin(aforget)

    async def aunknown_writes(self) -> list[UnknownWrite]:
        """Writes that may or may not have happened, with those whose reply this client never got."""
        found = await self._connection.ask(
            "GET", "/writes/unknown", query={"principal": self._principal_id(None)}
        )
        return sorted(
            [*as_type(list[UnknownWrite], found), *self._deliveries.unknown()], key=lambda w: w.sent_at
        )

    unknown_writes = sync_twin(aunknown_writes)

    async def aresolve_write(self, write_id: str, *, happened: bool, result: Any = None) -> None:
        """Record what became of an unknown write. Raises `LookupError` if none has this id."""
        if not self._deliveries.release(write_id):
            body = {"happened": happened, "result": result, "context": context_of(self._caller(NOBODY, None))}
            await self._connection.ask("POST", f"/writes/{segment(write_id)}/resolve", body, once=True)

    resolve_write = sync_twin(aresolve_write)

    async def aoutcomes(self, *, days: int = 7) -> list[OutcomeCount]:
        """How many calls to each tool ended in each way, by UTC day. Needs the right `audit`."""
        return as_type(
            list[OutcomeCount], await self._connection.ask("GET", "/outcomes", query={"days": days})
        )

    outcomes = sync_twin(aoutcomes)

    async def aevents(self, *, limit: int = 100) -> list[Event]:
        """Refusals, alerts, unknown writes and drift, newest first. Needs the right `audit`."""
        return as_type(list[Event], await self._connection.ask("GET", "/events", query={"limit": limit}))

    events = sync_twin(aevents)

    async def aclose(self) -> None:
        """Release connections. It is optional, and a later call opens them again."""
        await self.recorder.flush()
        await self._connection.wire.aclose()

    close = sync_twin(aclose)

    def __repr__(self) -> str:
        return f"<ReachClient: {', '.join(self._connection.endpoints)}>"

    def _caller(self, caller: Caller, principal: PrincipalLike | None) -> Caller:
        caller = super()._caller(caller, principal)
        if (agent := caller.agent) and agent in self._own.agents and agent not in caller.chain:
            # The gateway refuses a name that it does not know, unless the chain says that the agent runs here.
            return replace(caller, chain=(*caller.chain, agent))
        return caller

    def _principal_id(self, principal: PrincipalLike | None) -> str | None:
        return self._caller(NOBODY, principal).principal_id or None
