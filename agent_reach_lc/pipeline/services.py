"""What the stages of one `Reach` share."""

import copy
import threading
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

from agent_reach_lc.concurrency import forks
from agent_reach_lc.credentials import KINDS
from agent_reach_lc.credentials.base import Credential, CredentialServices, RefreshTokenSink
from agent_reach_lc.credentials.secrets import Secrets
from agent_reach_lc.pipeline.trace_secrets import DeclaredSecrets
from agent_reach_lc.protocol import ApprovalRequest, Next, ReachRequest, ReachResponse
from agent_reach_lc.registry.entries import Registry, ToolEntry
from agent_reach_lc.shaping.tokens import TokenCounter
from agent_reach_lc.store.interfaces import Store
from agent_reach_lc.tracing.events import Events
from agent_reach_lc.tracing.outcomes import Outcomes
from agent_reach_lc.tracing.recorder import Recorder
from agent_reach_lc.tracing.settings import Tracing
from agent_reach_lc.wire import HttpClient, Wire, open_wire

T = TypeVar("T")
Approver: TypeAlias = Callable[[ApprovalRequest], bool | Awaitable[bool]]
TaskAcceptor: TypeAlias = Callable[[ToolEntry, ReachRequest], Awaitable[ReachResponse]]


@dataclass(frozen=True, repr=False)
class Options:
    secrets: Secrets
    token_counter: TokenCounter
    http_client: "HttpClient | None" = None
    approver: Approver | None = None
    summarizer: Any = None
    require_principal: bool = False
    on_refresh_token: RefreshTokenSink | None = None
    tracing: Tracing | bool = True


class Services:
    _version: "Services"
    _accept_task: TaskAcceptor

    def __init__(
        self,
        registry: Registry,
        store: Store,
        events: Events,
        options: Options,
        run: Callable[[ReachRequest, "Services"], Awaitable[ReachResponse]],
    ) -> None:
        self.registry, self.store, self.events, self.options = registry, store, events, options
        self.outcomes = Outcomes(store)
        declared = DeclaredSecrets(options.secrets)
        self.recorder = Recorder(
            options.tracing,
            store.traces,
            is_shared=store.is_shared,
            secrets=lambda: declared.of(self.registry),
        )
        self._run = run
        self._wire = None if options.http_client is None else open_wire(options.http_client)
        self._shared: dict[tuple[Any, ...], Any] = {}
        self._lock = threading.RLock()
        self.chains: dict[str, Next] = {}
        self.use(registry)
        forks.watch(self)

    def after_fork(self) -> None:
        forks.inherited.append(self._shared)
        self._shared, self._lock = {}, threading.RLock()
        self.use(self.registry)

    def use(self, registry: Registry) -> None:
        """Calls run on a copy that keeps one registry, so that none sees a change while it is under way."""
        version = copy.copy(self)
        version.registry, version.chains, version._version = registry, {}, version
        self.registry, self._version = registry, version
        for state in list(self._shared.values()):
            if hasattr(state, "registry_changed"):
                state.registry_changed(registry)

    @property
    def accept_task(self) -> TaskAcceptor:
        """Set by `Tasks`, which is a layer above."""
        return self._accept_task

    @accept_task.setter
    def accept_task(self, accept: TaskAcceptor) -> None:
        self._accept_task = self._version._accept_task = accept

    def call(self, request: ReachRequest) -> Awaitable[ReachResponse]:
        """Send a request down its tool's whole chain."""
        return self._run(request, self._version)

    def shared(self, *key: Any, make: Callable[[], T]) -> T:
        """State that several tools share, such as an upstream's breaker. It outlives a change of registry."""
        with self._lock:
            if key not in self._shared:
                self._shared[key] = make()
            found: T = self._shared[key]
            return found

    def wire(self) -> Wire:
        return self._wire or self.shared("wire", make=lambda: open_wire(None))

    def credential_of(self, tool: ToolEntry) -> Credential[Any] | None:
        for name in self.registry.credential_names(tool):
            return self._credential(name)
        return None

    def _credential(self, name: str) -> Credential[Any]:
        entry = self.registry.credential(name)
        services = CredentialServices(self.options.secrets, self.wire, self.options.on_refresh_token)
        version = id(self.registry.credentials.get(name))
        return self.shared("credential", name, version, make=lambda: KINDS[entry.type](name, entry, services))

    async def aclose(self) -> None:
        for state in list(self._shared.values()):
            if isinstance(state, Credential):
                state.close()
            elif hasattr(state, "aclose"):
                await state.aclose()
        await self.outcomes.flush()
        await self.recorder.flush()
        if self._wire:
            await self._wire.aclose()
        self.store.close()
