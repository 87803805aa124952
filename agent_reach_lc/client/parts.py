"""A gateway's catalog, traces and leases, with the methods that `Reach` has for its own."""

import builtins
from datetime import date
from typing import Any

from agent_reach_lc.catalog import Change, Version
from agent_reach_lc.catalog.providers import Provided
from agent_reach_lc.client.connection import Connection, as_type, segment
from agent_reach_lc.concurrency.bridge import sync_twin
from agent_reach_lc.errors import GatewayError, StoreError
from agent_reach_lc.tracing.data import StatsList, ToolStats, Trace, TraceList, TraceSummary
from agent_reach_lc.tracing.recorder import Recorder

_RELOAD_WITHIN_S = 300


class RemoteCatalog:
    """Versions need the right `catalog`, and registrations the right `provide`."""

    def __init__(self, connection: Connection) -> None:
        self._ask = connection.ask

    async def areload(self, *, note: str = "") -> Version:
        """Have the replica that answers read its files again. Raises `RegistryError`."""
        return as_type(
            Version, await self._ask("POST", "/catalog/reload", {"note": note}, wait_s=_RELOAD_WITHIN_S)
        )

    reload = sync_twin(areload)

    async def aversions(self) -> list[Version]:
        return as_type(list[Version], await self._ask("GET", "/catalog/versions"))

    versions = sync_twin(aversions)

    async def adiff(self, old: int | None = None, new: int | None = None) -> list[Change]:
        return as_type(list[Change], await self._ask("GET", "/catalog/diff", query={"old": old, "new": new}))

    diff = sync_twin(adiff)

    async def arollback(self, to: int | None = None) -> Version:
        # Sent twice, "the one before" would be the version that was just left.
        found = await self._ask(
            "POST", "/catalog/rollback", {"to": to}, wait_s=_RELOAD_WITHIN_S, once=to is None
        )
        return as_type(Version, found)

    rollback = sync_twin(arollback)

    async def adeprecate(
        self,
        tool_id: str,
        *,
        message: str | None = None,
        use: str | None = None,
        sunset: date | str | None = None,
    ) -> Version:
        body = {"tool_id": tool_id, "message": message, "use": use, "sunset": sunset}
        return as_type(Version, await self._ask("POST", "/catalog/deprecate", body))

    deprecate = sync_twin(adeprecate)

    async def areinstate(self, tool_id: str) -> Version:
        return as_type(Version, await self._ask("POST", "/catalog/reinstate", {"tool_id": tool_id}))

    reinstate = sync_twin(areinstate)

    async def aproviders(self) -> list[Provided]:
        """The token's live registrations or, with the right `catalog`, everyone's."""
        return as_type(list[Provided], await self._ask("GET", "/providers"))

    providers = sync_twin(aproviders)

    async def aregister(self, registration: dict[str, Any]) -> Provided:
        """Offer a capability until its `ttl_s` passes without a renewal."""
        return as_type(Provided, await self._ask("POST", "/providers", registration))

    register = sync_twin(aregister)

    async def arenew(self, tool_id: str) -> Provided:
        """Raises `LookupError` if it has to be registered again."""
        return as_type(Provided, await self._ask("POST", f"/providers/{segment(tool_id)}/renew"))

    renew = sync_twin(arenew)

    async def awithdraw(self, tool_id: str) -> None:
        await self._ask("DELETE", f"/providers/{segment(tool_id)}", once=True)

    withdraw = sync_twin(awithdraw)

    async def ticket_valid_s(self, tool_id: str, hashed: str) -> float:
        """For how long the ticket with this hash proves that a call comes from the gateway."""
        return float((await self._ask("GET", f"/providers/{segment(tool_id)}/tickets/{hashed}"))["valid_s"])


class RemoteTraces:
    """With no `principal`: everyone's for a token with the right `audit`, and otherwise the token's own."""

    def __init__(self, connection: Connection, recorder: Recorder) -> None:
        self._connection, self.recorder = connection, recorder

    async def _ask(self, method: str, path: str, query: dict[str, Any]) -> Any:
        await self.recorder.flush()
        return await self._connection.ask(method, path, query=query)

    async def alist(
        self,
        *,
        limit: int = 20,
        principal: str | int | None = None,
        tool: str | None = None,
        agent: str | None = None,
        failed: bool = False,
        since: float = 0.0,
    ) -> builtins.list[TraceSummary]:
        query = dict(limit=limit, principal=principal, tool=tool, agent=agent, failed=failed, since=since)  # noqa: C408
        return TraceList(as_type(list[TraceSummary], await self._ask("GET", "/traces", query=query)))

    list = sync_twin(alist)

    async def aget(self, trace_id: str, *, principal: str | int | None = None) -> Trace | None:
        try:
            return as_type(
                Trace, await self._ask("GET", f"/traces/{segment(trace_id)}", query={"principal": principal})
            )
        except LookupError:
            return None

    get = sync_twin(aget)

    async def alast(self, *, principal: str | int | None = None) -> Trace | None:
        for newest in await self.alist(limit=1, principal=principal):
            return await self.aget(newest.trace_id, principal=principal)
        return None

    last = sync_twin(alast)

    async def astats(self, *, days: int = 7) -> builtins.list[ToolStats]:
        return StatsList(as_type(list[ToolStats], await self._ask("GET", "/stats", query={"days": days})))

    stats = sync_twin(astats)


class RemoteLeases:
    def __init__(self, connection: Connection) -> None:
        self._ask = connection.ask

    async def hold(self, task: str, lease: str, seconds: float, *, is_new: bool) -> bool:
        return await self._lasts("hold", {"task": task, "lease": lease, "seconds": seconds, "is_new": is_new})

    async def release(self, task: str, lease: str, *, has_stopped: bool) -> bool:
        # A second release would say that the lease had ended, and the holder's answer would be dropped.
        return await self._lasts(
            "release", {"task": task, "lease": lease, "has_stopped": has_stopped}, once=True
        )

    async def _lasts(self, action: str, body: dict[str, Any], *, once: bool = False) -> bool:
        try:
            return bool((await self._ask("POST", f"/leases/{action}", body, once=once))["lasts"])
        except GatewayError as error:
            raise StoreError(str(error)) from None
