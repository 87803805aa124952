"""One process's side of a catalog: it publishes its files, and serves whatever version is the newest."""

import asyncio
import logging
import math
import time
import weakref
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from dataclasses import replace
from functools import cached_property
from typing import Any, TypeVar

from agent_reach_lc import jsontext
from agent_reach_lc.caller import new_id
from agent_reach_lc.catalog.changes import with_deprecations
from agent_reach_lc.catalog.files import FileWatch, paths_in
from agent_reach_lc.catalog.providers import Providers
from agent_reach_lc.catalog.snapshots import KINDS, Snapshot, Snapshots
from agent_reach_lc.catalog.versions import Head, Version, Versions
from agent_reach_lc.concurrency import bridge
from agent_reach_lc.concurrency.threads import in_thread
from agent_reach_lc.errors import Problem, ReachError, RegistryError, StoreError
from agent_reach_lc.pipeline.services import Services
from agent_reach_lc.redaction import outline_of
from agent_reach_lc.registry.entries import Registry
from agent_reach_lc.registry.loader import load_registry
from agent_reach_lc.registry.sources import Source
from agent_reach_lc.store import open_store

logger = logging.getLogger("agent_reach_lc")
T = TypeVar("T")
POLL_S = 0.5
_RETRY_S = 10


class Replica:
    """Its coroutines run inside `alone`. `declared` is the version being served, without providers."""

    def __init__(
        self,
        services: Services,
        source: Source,
        load: Callable[[Source], Registry],
        on_change: Callable[[], None],
    ) -> None:
        self.services, self._source, self._load, self._on_change = services, source, load, on_change
        self._own = self.declared = self._served = services.registry
        self.version: Version | None = None
        self.problem: str | None = None
        self._snapshots, self._snapshot = Snapshots(), dict[str, dict[str, str]]()
        self._added: dict[str, dict[str, Any]] = {kind: {} for kind in KINDS}
        self._is_joined = False
        self._files: FileWatch | None = None
        self._provided: list[dict[str, Any]] = []
        self._providers_seen, self._tagged = "", (self._served, "")
        # What `Versions.recover` needs, should the store lose the version being served.
        self._for_recovery: tuple[Snapshot, str] = ({}, "")
        self._failed: tuple[Version | None, float] = (None, 0.0)
        self._lock, self._polling = asyncio.Lock(), list[Future[None]]()

    @cached_property
    def versions(self) -> Versions:
        return Versions(open_store(None).documents, "")

    @cached_property
    def providers(self) -> Providers:
        return Providers(open_store(None).documents, "")

    def tag_of(self, registry: Registry) -> str:
        """Differs whenever the tools do, and is equal on replicas that serve the same ones."""
        tagged, tag = self._tagged
        return tag if registry is tagged else f"{tag}-{id(registry):x}"

    async def alone(self, work: Callable[[], Awaitable[T]]) -> T:
        async def locked() -> T:
            async with self._lock:
                return await work()

        return await bridge.on_bridge(locked())

    def watch(self) -> None:
        if not any(paths_in(self._source)):
            raise ValueError("Only a registry that is loaded from files can be watched.")
        self._files = self._files or FileWatch(self._source)
        self._start_polling()

    async def join(self, name: str, *, publish: bool) -> None:
        documents = self.services.store.documents
        self.versions, self.providers = Versions(documents, name), Providers(documents, name)
        self.version, self._is_joined = None, True
        await self._follow(await self._publish_own() if publish else await self.versions.head())
        self._start_polling()

    async def head(self) -> Head:
        """A new catalog starts from this process's files, and one that the store has lost from what is served."""
        head = await self.versions.head()
        if head.versions:
            return head
        return await (
            self.versions.recover(self.version, *self._for_recovery) if self.version else self._publish_own()
        )

    async def reload(self, *, note: str, by: str | None) -> Version:
        await self.head()
        try:
            await in_thread(self._read_files)
        except RegistryError as error:
            self.problem = str(error)
            raise
        head = await self.versions.publish(self._snapshot, by=by, note=note, only_if_new=False)
        return await self.serve(head, anew=True)  # Even in the same version, a function may be another.

    async def change(self, change: Callable[[Head], Head]) -> Version:
        return await self.serve(await self.versions.change(change))

    async def announce_providers(self) -> None:
        await self.head()
        await self._follow(await self.versions.change(lambda head: replace(head, providers=new_id())))

    async def restored(self, version: Version, snapshot: Snapshot) -> Registry:
        marked = with_deprecations(snapshot, version.deprecated)
        return await in_thread(self._restore, marked, f"version {version.number}")

    async def serve(self, head: Head, *, anew: bool = False) -> Version:
        newest = head.versions[-1]
        if anew or newest != self.version:
            snapshot = await self.versions.snapshot(newest)
            await in_thread(self._use, await self.restored(newest, snapshot), newest)
            self.problem, self._for_recovery = None, (snapshot, head.published)
            logger.info("Serving version %s of the catalog: %s", newest.number, newest.note)
        return newest

    async def _publish_own(self) -> Head:
        await in_thread(self._take_snapshot)
        return await self.versions.publish(self._snapshot, by=None, note="Loaded at start.", only_if_new=True)

    def _take_snapshot(self) -> None:
        self._snapshot = self._snapshot or self._snapshots.take(self._own)

    def _read_files(self) -> None:
        registry = self._load(self._source)
        if self._own.tools and not registry.tools:
            # A file that is being replaced is often empty for a moment.
            raise RegistryError(
                [Problem(str(next(paths_in(self._source), "")), None, "It has no tools left.")]
            )
        self._with_additions(registry)
        self._own, self._snapshot = registry, self._snapshots.take(registry)

    def _restore(self, snapshot: Snapshot, label: str) -> Registry:
        self._take_snapshot()
        try:
            return self._with_additions(self._snapshots.restore(snapshot, self._own, label))
        except RegistryError as lacking:
            try:  # This process's own files may have gained the secret or the function that is lacking.
                self._read_files()
            except RegistryError:
                raise lacking from None
            return self._with_additions(self._snapshots.restore(snapshot, self._own, label))

    def _with_additions(self, registry: Registry) -> Registry:
        """What `Reach.add` loaded is in no version, and outlives each."""
        self._note_additions()
        if not any(self._added.values()):
            return registry
        merged: dict[str, Any] = {kind: {**getattr(registry, kind), **self._added[kind]} for kind in KINDS}
        return load_registry({}, base=replace(registry, **merged))

    def _note_additions(self) -> None:
        now, served = self.services.registry, self._served
        for kind in KINDS if now is not served else ():
            before = getattr(served, kind)
            self._added[kind].update({k: v for k, v in getattr(now, kind).items() if before.get(k) is not v})

    def _use(self, declared: Registry, version: Version | None) -> None:
        declared = self._with_additions(declared)
        provided = self.providers.tools(self._provided, declared) if self._provided else {}
        self.declared, self._served = declared, replace(declared, tools={**declared.tools, **provided})
        added = new_id() if any(self._added.values()) else None
        makings = (
            version and version.digest,
            version and version.deprecated,
            _without_expiry(self._provided),
            added,
        )
        self._tagged = (self._served, jsontext.digest(makings))
        self.services.use(self._served)
        self.version = version
        self._on_change()

    async def _follow(self, head: Head) -> None:
        newest, now = head.versions[-1] if head.versions else None, time.time()
        if newest and (newest != self._failed[0] or now > self._failed[1]):
            try:
                await self.serve(head)
            except RegistryError as error:
                self._failed = (newest, now + _RETRY_S)
                self._report(f"Version {newest.number} cannot be served here. {error}")
        first_expiry = min((record["expires_at"] for record in self._provided), default=math.inf)
        if head.providers != self._providers_seen or now > first_expiry:
            before, self._provided = self._provided, await self.providers.records()
            self._providers_seen = head.providers
            if _without_expiry(before) != _without_expiry(self._provided):
                await in_thread(self._use, self.declared, self.version)

    async def poll(self) -> None:
        files = self._files
        if files is not None and bool(await in_thread(files.has_settled_change)):
            try:
                await self.reload(note="The files changed.", by=None)
            except RegistryError as error:
                self._report(f"The changed files are not served. {error}")
            except StoreError:
                files.forget()
        if self._is_joined:
            await self._follow(await (self.head() if self.version else self.versions.head()))

    def _report(self, problem: str) -> None:
        self.problem = problem
        logger.error("%s", problem)

    def _start_polling(self) -> None:
        if not self._polling:
            self._polling.append(bridge.start(_poll_while_alive(weakref.ref(self))))
            self.services.shared("catalog", make=lambda: self)

    async def aclose(self) -> None:
        self._files = None
        while self._polling:
            self._polling.pop().cancel()


def _without_expiry(records: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return [{**record, "expires_at": 0} for record in records]


async def _poll_while_alive(reference: weakref.ref[Replica]) -> None:
    while True:
        await asyncio.sleep(POLL_S)
        if (replica := reference()) is None:
            return
        try:
            await replica.alone(replica.poll)
        except ReachError as error:
            logger.debug("The catalog was not read, so the last version goes on serving: %s", error)
        except Exception as error:
            logger.error("Following the catalog failed: %s", outline_of(error))
        del replica
