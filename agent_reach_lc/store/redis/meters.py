"""Meters on Redis. Callers that wait for the same meters share one change, so a busy limit stays quick."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from agent_reach_lc.concurrency import forks
from agent_reach_lc.store.redis.link import Link
from agent_reach_lc.store.redis.session import Session
from agent_reach_lc.store.redis.shelf import Found, Put, Query, Shelf, decoded, encoded

T = TypeVar("T")

_MOST_REMEMBERED = 10_000


@dataclass(eq=False)
class _Turn(Generic[T]):
    step: Callable[[list[Any]], tuple[T, list[Any] | None]]
    keep_until: float
    verdict: tuple[T] | None = None


class RedisMeters:
    def __init__(self, link: Link) -> None:
        self._link, self._shelf = link, Shelf(link, "meters", 256 << 20, share=0.05)
        self._last_seen: Found = {}
        self.after_fork()
        forks.watch(self)

    def after_fork(self) -> None:
        self._waiting: dict[tuple[str, ...], list[_Turn[Any]]] = {}

    async def update(
        self, keys: Sequence[str], step: Callable[[list[Any]], tuple[T, list[Any] | None]], keep_until: float
    ) -> T:
        group, turn = tuple(keys), _Turn(step, keep_until)
        self._waiting.setdefault(group, []).append(turn)

        def work(session: Session) -> T:
            with self._shelf.lock_of(keys[0]):
                if turn.verdict is None:
                    self._serve(session, group, [*self._waiting.pop(group, ()), turn])
            assert turn.verdict is not None
            return turn.verdict[0]

        try:
            return await self._link.run(work)
        except BaseException:
            self._waiting.pop(group, None)  # A turn that is in no list serves itself.
            raise

    def _serve(self, session: Session, keys: Sequence[str], waiting: list[_Turn[Any]]) -> None:
        turns = [turn for turn in dict.fromkeys(waiting) if turn.verdict is None]
        keep_until = max(turn.keep_until for turn in turns)

        def change(found: Found) -> tuple[list[Any], list[Put]]:
            values, verdicts = dict(found), []
            for turn in turns:
                verdict, states = turn.step([decoded(values.get(key)) for key in keys])
                values.update(zip(keys, map(encoded, states or ()), strict=False))
                verdicts.append(verdict)
            self._last_seen.update(values)
            return verdicts, [
                Put(k, value, keep_until) for k, value in values.items() if value != found.get(k)
            ]

        def guess() -> Found:
            return {key: value for key in keys if (value := self._last_seen.get(key))}

        if len(self._last_seen) > _MOST_REMEMBERED:
            self._last_seen.clear()
        for turn, verdict in zip(
            turns, self._shelf.update(session, Query(keys), change, guess=guess), strict=True
        ):
            turn.verdict = (verdict,)
