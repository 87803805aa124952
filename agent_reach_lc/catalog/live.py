"""`Catalog`: changes a `Reach`'s registry while it runs. Each change is whole, or does not happen."""

from collections.abc import Callable
from dataclasses import replace
from datetime import date

from agent_reach_lc.catalog.changes import Change, changes_between, with_deprecations
from agent_reach_lc.catalog.files import anchored
from agent_reach_lc.catalog.replica import Replica
from agent_reach_lc.catalog.versions import Head, Version
from agent_reach_lc.concurrency.bridge import sync_twin
from agent_reach_lc.errors import did_you_mean
from agent_reach_lc.pipeline.services import Services
from agent_reach_lc.registry.deprecation import Deprecation
from agent_reach_lc.registry.entries import Registry
from agent_reach_lc.registry.sources import Source

DEFAULT_NAME = "default"


class Catalog:
    """Versions are this object's own until it joins the catalog in the store, as a gateway does."""

    def __init__(
        self,
        services: Services,
        source: Source,
        load: Callable[[Source], Registry],
        on_change: Callable[[], None],
    ) -> None:
        self.replica = Replica(services, anchored(source), load, on_change)

    @property
    def version(self) -> int:
        """The number of the version that this process serves."""
        return self.replica.version.number if self.replica.version else 1

    @property
    def problem(self) -> str | None:
        """Why the newest files, or the newest version, are not being served."""
        return self.replica.problem

    def watch(self) -> None:
        """Reload whenever the registry's files change. Raises `ValueError` if it has none."""
        self.replica.watch()

    async def ajoin(self, name: str = DEFAULT_NAME, *, publish: bool = True) -> None:
        """Serve the catalog of this name in the store, and follow it from now on.

        Args:
            publish: Make this process's files the newest version, unless they were the last to be published.
        """
        await self.replica.alone(lambda: self.replica.join(name, publish=publish))

    join = sync_twin(ajoin)

    async def areload(self, *, note: str = "", by: str | None = None) -> Version:
        """Read the files again. Raises `RegistryError`, and then the last good version goes on serving."""
        return await self.replica.alone(lambda: self.replica.reload(note=note or "Reloaded.", by=by))

    reload = sync_twin(areload)

    async def aversions(self) -> list[Version]:
        """The versions that are kept, oldest first."""
        return (await self.replica.alone(self.replica.head)).versions

    versions = sync_twin(aversions)

    async def adiff(self, old: int | None = None, new: int | None = None) -> list[Change]:
        """By default, what the newest version changed. Raises `LookupError`."""
        head, stored = await self.replica.alone(self.replica.head), self.replica.versions
        after = head.versions[-1] if new is None else head.numbered(new)
        before = head.numbered(max(after.number - 1, 1) if old is None else old)
        return changes_between(
            *[with_deprecations(await stored.snapshot(v), v.deprecated) for v in (before, after)]
        )

    diff = sync_twin(adiff)

    async def arollback(self, to: int | None = None, *, by: str | None = None) -> Version:
        """Add a version that equals an earlier one, by default the one before the newest.

        Raises:
            LookupError: If that version is not kept.
            RegistryError: If it needs a secret or a function that is no longer there.
        """

        async def work() -> Version:
            head = await self.replica.head()
            target = head.numbered(head.versions[-1].number - 1 if to is None else to)
            await self.replica.restored(target, await self.replica.versions.snapshot(target))
            note = f"Rolled back to version {target.number}."
            return await self.replica.change(
                lambda now: now.followed_by(now.numbered(target.number), by=by, note=note)
            )

        return await self.replica.alone(work)

    rollback = sync_twin(arollback)

    async def adeprecate(
        self,
        tool_id: str,
        *,
        message: str | None = None,
        use: str | None = None,
        sunset: date | str | None = None,
        by: str | None = None,
    ) -> Version:
        """Mark a tool as going away, in this and later versions. Raises `LookupError` or `ValueError`."""
        notice = Deprecation.model_validate({"message": message, "use": use, "sunset": sunset})
        return await self.replica.alone(lambda: self._mark(tool_id, notice, by))

    deprecate = sync_twin(adeprecate)

    async def areinstate(self, tool_id: str, *, by: str | None = None) -> Version:
        """Undo `deprecate`. Raises `LookupError`."""
        return await self.replica.alone(lambda: self._mark(tool_id, None, by))

    reinstate = sync_twin(areinstate)

    async def _mark(self, tool_id: str, notice: Deprecation | None, by: str | None) -> Version:
        await self.replica.serve(await self.replica.head())
        tools = self.replica.declared.tools
        for name in (tool_id, notice and notice.use):
            if isinstance(name, str) and name not in tools:
                raise LookupError(f"The registry has no tool {name!r}.{did_you_mean(name, tools)}")

        def change(head: Head) -> Head:
            notices = dict(head.versions[-1].deprecated)
            if notice is not None:
                notices[tool_id] = notice.model_dump(mode="json", exclude_none=True)
            elif notices.pop(tool_id, None) is None and tools[tool_id].deprecated:
                raise LookupError(f"{tool_id} is deprecated by its own entry. Change that, and reload.")
            note = f"{'Deprecated' if notice else 'Reinstated'} {tool_id}."
            return head.followed_by(replace(head.versions[-1], deprecated=notices), by=by, note=note)

        return await self.replica.change(change)
