"""A gateway's catalog, with the methods that `Reach` has for its own."""

from datetime import date
from typing import Any

from agent_reach_lc.catalog import Change, Version
from agent_reach_lc.catalog.providers import Provided
from agent_reach_lc.client.connection import Connection, as_type, segment
from agent_reach_lc.concurrency.bridge import sync_twin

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
