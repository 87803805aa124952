"""`Reach`: a loaded registry, and the way to call its tools."""

from collections.abc import Callable, Mapping
from functools import partial
from types import MappingProxyType
from typing import Any, Self

from agent_reach_lc.caller import (
    NOBODY,
    Caller,
    WriteMode,
)
from agent_reach_lc.catalog import Catalog
from agent_reach_lc.concurrency.bridge import sync_twin
from agent_reach_lc.concurrency.closing import Closing
from agent_reach_lc.credentials.base import RefreshTokenSink
from agent_reach_lc.credentials.secrets import Secrets, SecretSource
from agent_reach_lc.desk import Desk
from agent_reach_lc.discovery.score import Weights
from agent_reach_lc.errors import Problem
from agent_reach_lc.finder import Finder
from agent_reach_lc.importers import load_registry
from agent_reach_lc.pipeline import runner
from agent_reach_lc.pipeline.services import Approver, Options, Services
from agent_reach_lc.reach.discovering import Discovering
from agent_reach_lc.reach.records import Records
from agent_reach_lc.registry.agents import AgentEntry
from agent_reach_lc.registry.crews import CrewPlan
from agent_reach_lc.registry.entries import Registry, ToolEntry
from agent_reach_lc.registry.loader import Source
from agent_reach_lc.shaping.tokens import TokenCounter, estimate_tokens
from agent_reach_lc.store import open_store
from agent_reach_lc.store.interfaces import Event
from agent_reach_lc.tasks import Tasks
from agent_reach_lc.tracing.events import Events
from agent_reach_lc.tracing.settings import Tracing
from agent_reach_lc.viewable import Viewable
from agent_reach_lc.wire import HttpClient


class Reach(Discovering, Records, Closing, Viewable):
    """Calls a registry's tools, from any thread or event loop. Make one with `from_registry`."""

    def __new__(cls, *given: Any, **named: Any) -> Self:
        if given and not isinstance(given[0], Services):
            raise TypeError('Load a registry with Reach.from_registry("reach.yaml").')
        return super().__new__(cls)

    def __init__(
        self,
        services: Services,
        finder: Finder,
        desk: Desk,
        catalog: Catalog,
        base: Caller,
        load: Callable[..., Registry],
    ) -> None:
        self._services, self._finder, self._base, self._load = services, finder, base, load
        self.desk, self.catalog = desk, catalog
        self.tasks = Tasks(services, self._caller)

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
        watch: bool = False,
    ) -> Self:
        """Load a registry.

        Args:
            source: A file, a folder, a dict, or a list of them.
            store: `sqlite:///path` or `redis://host`. With none, state stays in bounded memory and no file is written.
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
            watch: Reload the registry whenever its files change. A mistake leaves the last good one serving.

        Raises:
            RegistryError: With every mistake in the registry.
            StoreError: If the store cannot be opened.
        """
        base = NOBODY if writes == "allow" else Caller(writes=writes)
        load = partial(load_registry, functions=functions, secrets=secrets, http_client=http_client)
        registry = load(source)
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
        catalog = Catalog(services, source, load, finder.registry_changed)
        if watch:
            catalog.watch()
        return cls(services, finder, desk, catalog, base, load)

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

    def add(self, source: Source) -> None:
        """Load more entries. One with an existing id takes its place. A mistake changes nothing."""
        self._services.use(self._load(source, base=self._services.registry))
        self._finder.registry_changed()

    async def aclose(self) -> None:
        """Release connections and files. It is optional, and a later call opens them again.

        It first waits for the tasks that run in this process.
        """
        await self.tasks.aclose()
        await self._services.aclose()

    close = sync_twin(aclose)

    def __repr__(self) -> str:
        return f"<Reach: {len(self.tools)} tools, {len(self.agents)} agents>"
