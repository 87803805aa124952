"""`with` and `async with`, for whatever has `aclose`."""

from typing import Self

from agent_reach_lc.concurrency.bridge import run_sync


class Closing:
    async def aclose(self) -> None:
        raise NotImplementedError

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        run_sync(self.aclose())

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.aclose()
