"""What discovery keeps, on Redis: learned intents and vectors."""

import time
from collections.abc import Callable
from dataclasses import replace

from agent_reach_lc.store.interfaces import MAX_INTENTS_PER_TOOL, VECTOR_BYTES, VECTOR_LIFE_S, LearnedIntent
from agent_reach_lc.store.redis.link import Link
from agent_reach_lc.store.redis.session import Session
from agent_reach_lc.store.redis.shelf import Found, Put, Query, Shelf, decoded, encoded

_EVERY_TOOL = "tools"


class RedisKnowledge:
    """All the intents of one tool are one entry."""

    def __init__(self, link: Link) -> None:
        self._link, self._intents = link, Shelf(link, "intents")
        self._vectors = Shelf(link, "vectors", VECTOR_BYTES, share=0.1)

    async def add_intent(self, learned: LearnedIntent) -> None:
        def add(known: list[LearnedIntent]) -> list[LearnedIntent]:
            same = [
                old for old in known if (old.principal, old.intent) == (learned.principal, learned.intent)
            ]
            newest = replace(learned, is_taught=any(one.is_taught for one in (learned, *same)))
            # What a person taught outlasts what was picked up from calls.
            return _in_order([*(old for old in known if old not in same), newest])[-MAX_INTENTS_PER_TOOL:]

        await self._link.run(lambda session: self._change(session, learned.tool_id, add))

    async def intents(
        self, *, principal: str | None = None, tool_id: str | None = None
    ) -> list[LearnedIntent]:
        found = await self._link.run(lambda s: self._intents.find_many(s, self._tools(s, tool_id)))
        return _in_order([one for one in _intents_in(found) if principal in (None, one.principal)])

    async def intents_version(self) -> object:
        return await self._link.ask("GET", self._intents.key("changes"))

    async def forget(self, *, principal: str | None, tool_id: str | None, intent: str | None) -> int:
        def remove(known: list[LearnedIntent]) -> list[LearnedIntent]:
            return [o for o in known if not (principal in (None, o.principal) and intent in (None, o.intent))]

        def work(session: Session) -> int:
            if count := -sum(self._change(session, tool, remove) for tool in self._tools(session, tool_id)):
                # An intent's vector is among them, under a hash.
                session.ask("UNLINK", *map(self._vectors.key, ("", "until", "bytes")))
            return count

        return await self._link.run(work)

    async def vectors(self, keys: list[str]) -> dict[str, bytes]:
        return await self._link.run(lambda session: self._vectors.find_many(session, keys))

    async def put_vectors(self, vectors: dict[str, bytes]) -> None:
        keep_until = time.time() + VECTOR_LIFE_S
        await self._vectors.put(*(Put(key, vector, keep_until) for key, vector in vectors.items()))

    def _tools(self, session: Session, tool_id: str | None) -> list[str]:
        return self._intents.fields(session, _EVERY_TOOL) if tool_id is None else [tool_id]

    def _change(
        self, session: Session, tool_id: str, change: Callable[[list[LearnedIntent]], list[LearnedIntent]]
    ) -> int:
        """Returns how many more intents the tool has."""

        def step(found: Found) -> tuple[int, list[Put]]:
            before = _intents_in(found)
            after = change(before)
            put = Put(tool_id, encoded(after) if after else b"", labels=[_EVERY_TOOL])
            return len(after) - len(before), [] if after == before else [put]

        return self._intents.update(session, Query([tool_id]), step)


def _intents_in(found: Found) -> list[LearnedIntent]:
    return [LearnedIntent(**one) for value in found.values() for one in decoded(value)]


def _in_order(intents: list[LearnedIntent]) -> list[LearnedIntent]:
    return sorted(intents, key=lambda one: (one.is_taught, one.at))
