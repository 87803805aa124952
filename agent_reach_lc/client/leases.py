"""A gateway's leases, with the methods that `Reach` has for its own."""

from typing import Any

from agent_reach_lc.client.connection import Connection
from agent_reach_lc.errors import GatewayError, StoreError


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
