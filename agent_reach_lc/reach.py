"""`Reach`: a loaded registry, and the way to call its tools."""

from collections.abc import Awaitable, Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import replace
from types import MappingProxyType
from typing import Any, Self

from agent_reach_lc.caller import (
    NOBODY,
    Caller,
    Principal,
    PrincipalLike,
    WriteMode,
    calling_as,
    current_caller,
    new_id,
)
from agent_reach_lc.concurrency.bridge import sync_twin
from agent_reach_lc.credentials.base import RefreshTokenSink
from agent_reach_lc.credentials.secrets import Secrets, SecretSource
from agent_reach_lc.desk import Desk
from agent_reach_lc.discovery.score import Match, Weights
from agent_reach_lc.errors import Problem
from agent_reach_lc.finder import Finder, Rule
from agent_reach_lc.importers import load_registry
from agent_reach_lc.pipeline import handles, runner, unknown_writes
from agent_reach_lc.pipeline.services import Approver, Options, Services
from agent_reach_lc.pipeline.unknown_writes import UnknownWrite
from agent_reach_lc.protocol import ReachRequest, ReachResponse
from agent_reach_lc.registry.agents import AgentEntry
from agent_reach_lc.registry.crews import CrewPlan
from agent_reach_lc.registry.entries import ToolEntry
from agent_reach_lc.registry.loader import Source
from agent_reach_lc.shaping.budget import READ_TOOL
from agent_reach_lc.shaping.tokens import TokenCounter, estimate_tokens
from agent_reach_lc.store import open_store
from agent_reach_lc.store.interfaces import Event, LearnedIntent, OutcomeCount
from agent_reach_lc.tracing.events import Events
from agent_reach_lc.tracing.reader import TraceReader
from agent_reach_lc.tracing.recorder import Recorder
from agent_reach_lc.tracing.settings import Tracing
from agent_reach_lc.tracing.spans import span
from agent_reach_lc.wire import HttpClient


class Reach:
    """Calls a registry's tools, from any thread or event loop. Make one with `from_registry`."""

    def __init__(
        self,
        services: Services,
        finder: Finder,
        desk: Desk,
        base: Caller,
        functions: Mapping[str, Callable[..., Any]],
    ) -> None:
        self._services, self._finder, self._base, self._functions = services, finder, base, functions
        self.desk = desk

    @classmethod
    def from_registry(
        cls,
        source: Source,
        *,
        store: str | None = None,
        embeddings: Any = None,
        weights: Weights | None = None,
        learn_from_calls: bool = True,
        functions: Mapping[str, Callable[..., Any]] | None = None,
        secrets: SecretSource | None = None,
        writes: WriteMode = "allow",
        approver: Approver | None = None,
        require_principal: bool = False,
        http_client: "HttpClient | None" = None,
        token_counter: TokenCounter | None = None,
        summarizer: Any = None,
        on_event: Callable[[Event], Any] | None = None,
        on_refresh_token: RefreshTokenSink | None = None,
        tracing: Tracing | bool = True,
    ) -> Self:
        """Load a registry.

        Args:
            source: A file, a folder, a dict, or a list of them.
            store: `sqlite:///path`. With none, state stays in bounded memory and no file is written.
            embeddings: For discovery by meaning: a LangChain `Embeddings`, `"local"`, or `"local:"` and a model.
            weights: The weights and the threshold of the Reach Score.
            learn_from_calls: Whether an intent is learned when a tool found for it is then called with success.
            functions: Functions that entries refer to by name.
            secrets: A folder, a mapping, or a function of a name and a principal. The environment comes after.
            writes: `deny` refuses every write; `dry_run` returns its request unsent.
            approver: Decides on calls that require approval. Only `True` approves.
            require_principal: Refuse every call that has no principal.
            http_client: An `httpx.AsyncClient` or async transport, for this object's use alone.
            token_counter: Counts a text's tokens, in place of the built-in estimate.
            summarizer: A chat model, or a function from prompt to text, for long text over its budget.
            on_event: Told of refusals, alerts, unknown writes and drift.
            on_refresh_token: Given a credential's name, the principal and a rotated OAuth2 refresh token.
            tracing: What is recorded of each run, or False for nothing.

        Raises:
            RegistryError: With every mistake in the registry.
            StoreError: If the store cannot be opened.
        """
        base = NOBODY if writes == "allow" else Caller(writes=writes)
        registry = load_registry(source, functions=functions)
        options = Options(
            Secrets(secrets),
            token_counter or estimate_tokens,
            http_client,
            approver,
            summarizer,
            require_principal,
            on_refresh_token,
            tracing,
        )
        opened = open_store(store)
        services = Services(registry, opened, Events(opened.history, on_event), options, runner.run)
        finder = Finder(services, embeddings, weights, learns_from_calls=learn_from_calls)
        desk = Desk(opened.documents, embeddings=embeddings, weights=weights)
        return cls(services, finder, desk, base, functions or {})

    @property
    def tools(self) -> Mapping[str, ToolEntry]:
        return MappingProxyType(self._services.registry.tools)

    @property
    def agents(self) -> Mapping[str, AgentEntry]:
        return MappingProxyType(self._services.registry.agents)

    @property
    def crew(self) -> CrewPlan | None:
        """The tasks of the latest source that had any."""
        return self._services.registry.crew

    @property
    def skipped(self) -> tuple[Problem, ...]:
        """What `imports` could not bring in, and why."""
        return self._services.registry.skipped

    @property
    def recorder(self) -> Recorder:
        """Where adapters send their spans."""
        return self._services.recorder

    @property
    def traces(self) -> TraceReader:
        """What was recorded: `list`, `get` and `stats`."""
        return TraceReader(self.recorder, self._services.store, self._services.outcomes)

    def add(self, source: Source) -> None:
        """Load more entries. One with an existing id takes its place. A mistake changes nothing."""
        self._services.use(load_registry(source, functions=self._functions, base=self._services.registry))
        self._finder.registry_changed()

    def context(
        self,
        *,
        principal: PrincipalLike | None = None,
        agent: str | None = None,
        writes: WriteMode = "allow",
        trace_id: str | None = None,
        intent: str | None = None,
        job: str | None = None,
    ) -> AbstractContextManager[Caller]:
        """Set the circumstances of every call made inside a `with` block.

        Args:
            job: The id of a piece of work that may be run again. Each block with this id is a new attempt at
                it, in which the writes of earlier attempts are not sent again.
        """
        caller = Caller.of(principal=principal, agent=agent, writes=writes, trace_id=trace_id, intent=intent)
        return calling_as(replace(caller, attempts={f"job {job}": new_id()}) if job is not None else caller)

    async def ainvoke(
        self,
        tool_id: str,
        arguments: Any = None,
        *,
        idempotency_key: str | None = None,
        trace_id: str | None = None,
        principal: PrincipalLike | None = None,
        caller: Caller = NOBODY,
    ) -> ReachResponse:
        """Call a tool. A failed call does not raise: the response says so. `caller` is for adapters."""
        caller = self._caller(caller, principal)
        response = await self._services.call(
            ReachRequest(tool_id, arguments, caller, idempotency_key, trace_id or "")
        )
        if response.status == "success":
            await self._finder.note_success(tool_id, caller)
        return response

    invoke = sync_twin(ainvoke)

    async def aread(
        self,
        handle: str,
        query: str | None = None,
        *,
        search: str | None = None,
        offset: int = 0,
        principal: PrincipalLike | None = None,
        caller: Caller = NOBODY,
    ) -> ReachResponse:
        """Read from a result that was cut: apply the JMESPath `query`, then `search`, then `offset`."""
        caller, services = self._caller(caller, principal), self._services
        count = services.options.token_counter
        asked = {"handle": handle, "query": query, "search": search, "offset": offset}
        with span(self, "tool", READ_TOOL, caller=caller, input=asked) as step:
            response = await handles.read(
                services.store.results, handle, caller, count, query, search, offset
            )
            step.set(status=response.status, output=response.text)
        response.tool_id, response.trace_id = READ_TOOL, step.trace_id
        return response

    read = sync_twin(aread)

    async def adiscover(
        self,
        intent: str,
        *,
        k: int = 5,
        domain: str | None = None,
        arguments: Mapping[str, Any] | None = None,
        where: Rule | None = None,
        threshold: float | None = None,
        principal: PrincipalLike | None = None,
        caller: Caller = NOBODY,
    ) -> list[Match]:
        """The best tools that the caller may use, best first. An empty list means "no tool".

        Args:
            arguments: Only tools that would accept these.
            where: Only tools whose entry this function accepts.
            threshold: In place of the weights' own. With 0, anything that matches at all is returned.
        """
        caller = self._caller(caller, principal)
        return await self._finder.discover(
            intent, caller, k=k, domain=domain, arguments=arguments, where=where, threshold=threshold
        )

    discover = sync_twin(adiscover)

    async def aact(
        self,
        intent: str,
        arguments: Any = None,
        *,
        domain: str | None = None,
        where: Rule | None = None,
        idempotency_key: str | None = None,
        principal: PrincipalLike | None = None,
    ) -> ReachResponse:
        """Pick a tool and call it. A write runs only on a clear match; otherwise `data` lists the candidates."""

        def invoke(tool_id: str, caller: Caller) -> Awaitable[ReachResponse]:
            return self.ainvoke(tool_id, arguments, idempotency_key=idempotency_key, caller=caller)

        asked = {"intent": intent, "arguments": arguments, "domain": domain}
        with span(self, "run", "act", caller=self._caller(NOBODY, principal), entry="act", input=asked):
            caller = self._caller(NOBODY, principal)
            return await self._finder.act(intent, arguments, caller, invoke, domain=domain, where=where)

    act = sync_twin(aact)

    async def alearn(self, intent: str, tool_id: str, *, principal: PrincipalLike | None = None) -> None:
        """Teach discovery that this tool serves this intent. Raises `ValueError` for an unknown tool."""
        await self._finder.learn(intent, tool_id, self._caller(NOBODY, principal), is_taught=True)

    learn = sync_twin(alearn)

    async def alearned(
        self, *, tool_id: str | None = None, principal: PrincipalLike | None = None, everyone: bool = False
    ) -> list[LearnedIntent]:
        """What was learned from this caller or, for the owner, from everyone."""
        scope = None if everyone else self._caller(NOBODY, principal).principal_id
        return await self._services.store.knowledge.intents(principal=scope, tool_id=tool_id)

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
        scope = None if everyone else self._caller(NOBODY, principal).principal_id
        return await self._finder.forget(principal=scope, tool_id=tool_id, intent=intent)

    forget = sync_twin(aforget)

    async def aunknown_writes(self) -> list[UnknownWrite]:
        """Every principal's writes that may or may not have happened, oldest first."""
        return await unknown_writes.list_unknown(self._services.store.ledger)

    unknown_writes = sync_twin(aunknown_writes)

    async def aresolve_write(self, write_id: str, *, happened: bool, result: Any = None) -> None:
        """Record what became of an unknown write. If it happened, its key now returns `result`.

        Raises:
            LookupError: If no unknown write has this id.
        """
        await unknown_writes.resolve(self._services.store.ledger, write_id, happened=happened, result=result)

    resolve_write = sync_twin(aresolve_write)

    async def aoutcomes(self, *, days: int = 7) -> list[OutcomeCount]:
        """How many calls to each tool ended in each way, by UTC day."""
        return await self._services.outcomes.recent(days)

    outcomes = sync_twin(aoutcomes)

    async def aevents(self, *, limit: int = 100) -> list[Event]:
        """Refusals, alerts, unknown writes and drift, newest first."""
        return await self._services.store.history.events(limit)

    events = sync_twin(aevents)

    async def aclose(self) -> None:
        """Release connections and files. It is optional, and a later call opens them again."""
        await self._services.aclose()

    close = sync_twin(aclose)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.aclose()

    def __repr__(self) -> str:
        return f"<Reach: {len(self.tools)} tools, {len(self.agents)} agents>"

    def _caller(self, caller: Caller, principal: PrincipalLike | None) -> Caller:
        if principal is not None:
            caller = replace(caller, principal=Principal.of(principal))
        return caller.within(current_caller.get()).within(self._base)
