"""Changes that the ledger is owed, because the store was down. They are made as soon as it is back."""

import asyncio
import contextlib
import threading
from collections import deque
from collections.abc import Callable

from agent_reach_lc.concurrency import bridge
from agent_reach_lc.errors import StoreError
from agent_reach_lc.store.interfaces import Ledger, WriteRecord

Change = Callable[[WriteRecord], WriteRecord | None]

_RETRY_EVERY_S = 0.25


class Unsettled:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger, self._owed = ledger, deque[tuple[str, Change]]()
        self._retrying = threading.Lock()
        self._is_closed = False

    def add(self, write_id: str, change: Change) -> None:
        self._owed.append((write_id, change))
        self._is_closed = False
        # Other processes wait on these records, so they cannot be left until our next write.
        if self._retrying.acquire(blocking=False):
            bridge.start(self._retry())

    async def catch_up(self) -> None:
        """Raises `StoreError`."""
        for owed in list(self._owed):
            await self._ledger.change(*owed)
            with contextlib.suppress(ValueError):
                self._owed.remove(owed)

    async def _retry(self) -> None:
        try:
            while self._owed and not self._is_closed:
                await asyncio.sleep(_RETRY_EVERY_S)
                with contextlib.suppress(StoreError):
                    await self.catch_up()
        finally:
            self._retrying.release()

    async def aclose(self) -> None:
        self._is_closed = True
        with contextlib.suppress(StoreError):
            await self.catch_up()
