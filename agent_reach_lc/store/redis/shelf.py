"""A shelf: entries that expire, can be found by label, and stay within a size. Most concerns are kept on one.

Its keys have no time to live, so that a `volatile-*` eviction policy cannot touch them.
"""

import hashlib
import random
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack
from importlib.resources import files
from typing import Any, NamedTuple, TypeVar

from agent_reach_lc import jsontext
from agent_reach_lc.concurrency import forks
from agent_reach_lc.errors import StoreError
from agent_reach_lc.store.redis.link import Link
from agent_reach_lc.store.redis.session import Script, Session

T = TypeVar("T")
Found = dict[str, bytes]

FOREVER = float("inf")
PAGE = 500
_SCRIPT = Script(files(__package__).joinpath("shelf.lua").read_text(encoding="utf-8"))
_PATIENCE_S = 10.0
_LOCKS = 64


class Put(NamedTuple):
    """An empty value deletes. An entry kept `FOREVER` never gives way. Labels hold no space."""

    field: str
    value: bytes = b""
    keep_until: float = FOREVER
    labels: Sequence[str] = ()


class Query(NamedTuple):
    """Entries by field, and by ranges of labels. With `first_lines`, only the start of each value."""

    fields: Sequence[str] = ()
    ranges: Sequence[tuple[str, str]] = ()
    first_lines: bool = False


def labelled(label: str, *, before: str | None = None) -> tuple[str, str]:
    """The range of the entries that have this label, in the order of their fields."""
    return f"[{label} ", f"({label}!" if before is None else f"({label} {before}"


class Shelf:
    """When it is full, the entries that would expire first give way.

    Args:
        max_bytes: With 0 it has no limit.
        share: The most that it takes of the server's `maxmemory`, so that no concern starves another.
    """

    def __init__(self, link: Link, name: str, max_bytes: int = 0, share: float = 1.0) -> None:
        self.link, self._name, self.max_bytes, self._share = link, name, max_bytes, share
        self.after_fork()
        forks.watch(self)

    def after_fork(self) -> None:
        self._locks = [threading.RLock() for _ in range(_LOCKS)]

    def lock_of(self, field: str) -> AbstractContextManager[bool]:
        """At one field, the threads of a process take turns, so that only processes race."""
        return self._locks[hash(field) % _LOCKS]

    def key(self, part: str = "") -> str:
        return self.link.key(f"{self._name}:{part}" if part else self._name)

    def find(self, session: Session, query: Query) -> Found:
        return _paired(session.evaluate(_SCRIPT, self._plan(query), is_change=False))

    def fields(
        self, session: Session, label: str, *, limit: int = -1, before: str | None = None
    ) -> list[str]:
        """The last fields with a label, the last first. Those that have just expired may be among them."""
        first, last = labelled(label, before=before)
        members = session.ask("ZREVRANGEBYLEX", self.key("index"), last, first, "LIMIT", 0, limit)
        return [member.decode()[len(label) + 1 :] for member in members]

    def find_many(self, session: Session, fields: Sequence[str], *, first_lines: bool = False) -> Found:
        """In pages, so that Redis serves others in between."""
        found: Found = {}
        for start in range(0, len(fields), PAGE):
            found.update(self.find(session, Query(fields[start : start + PAGE], first_lines=first_lines)))
        return found

    def gave_way_until(self, session: Session) -> float:
        """The latest `keep_until` of an entry that gave way, or 0."""
        return float(session.ask("ZSCORE", self.key("gave-way"), "until") or 0)

    async def get(self, field: str) -> bytes | None:
        return (await self.link.run(lambda session: self.find(session, Query([field])))).get(field)

    def put_many(self, session: Session, puts: Sequence[Put]) -> None:
        for start in range(0, len(puts), PAGE):
            self._swap(session, Query(), {}, puts[start : start + PAGE], is_optional=True)

    async def put(self, *puts: Put) -> None:
        await self.link.run(lambda session: self.put_many(session, puts))

    def update(
        self,
        session: Session,
        query: Query,
        step: Callable[[Found], tuple[T, Sequence[Put]]],
        *,
        guess: Callable[[], Found] | None = None,
        turn: str | None = None,
        is_optional: bool = False,
    ) -> T:
        """Atomically show `step` what a query finds, and make the changes that it returns.

        Args:
            guess: Gives what will probably be found. A right guess saves a round trip.
            turn: Threads take turns at this name once they have clashed, instead of at the first field always.
            is_optional: Raise `StoreError` rather than grow past the limit.
        """
        deadline, pause = time.monotonic() + _PATIENCE_S, 0.0
        with ExitStack() as held:
            if turn is None:
                held.enter_context(self.lock_of(query.fields[0]))
            guessed = guess() if guess else None
            found = self.find(session, query) if guessed is None else guessed
            while True:
                verdict, puts = step(found)
                if not puts and found is not guessed:
                    return verdict
                if (current := self._swap(session, query, found, puts, is_optional=is_optional)) is None:
                    return verdict
                if turn is not None and found is not guessed:
                    held.enter_context(self.lock_of(turn))
                    current, turn, deadline = self.find(session, query), None, time.monotonic() + _PATIENCE_S
                elif time.monotonic() > deadline:
                    break
                elif pause > 0.002:
                    time.sleep(random.uniform(0, pause))
                    current = self.find(session, query)
                found, pause = current, min(pause + 0.0005, 0.02)
        raise StoreError(f"Too many processes are changing the same record of the {self._name} at once.")

    def _swap(
        self, session: Session, query: Query, seen: Found, puts: Sequence[Put], *, is_optional: bool
    ) -> Found | None:
        """Returns what the query finds now, if that is not what was seen."""
        session.connect()
        room = min(self.max_bytes, int(session.max_memory * self._share) or self.max_bytes)
        if room and any(len(put.value) > room for put in puts):
            raise StoreError(f"It is larger than the {room >> 20} MB that the store has for {self._name}.")
        joined = b"\0".join(part for field, value in seen.items() for part in (field.encode(), value))
        plan = self._plan(
            query,
            seen=hashlib.sha1(joined, usedforsecurity=False).hexdigest(),
            puts=[(put.field, str(put.keep_until), " ".join(put.labels)) for put in puts],
            room=room,
            is_optional=is_optional,
        )
        reply = session.evaluate(_SCRIPT, plan, *(put.value for put in puts), is_change=bool(puts))
        if reply == -1:
            raise ShelfFull(f"The store has no more room for {self._name}.")
        return _paired(reply) if isinstance(reply, list) else None

    def _plan(self, query: Query, **changes: Any) -> str:
        return jsontext.dumps({"shelf": self._name, "now": str(time.time()), **query._asdict(), **changes})


class ShelfFull(StoreError):
    """It holds nothing that may give way."""


def _paired(flat: list[bytes]) -> Found:
    return {field.decode(): value for field, value in zip(flat[::2], flat[1::2], strict=True)}


def encoded(value: Any) -> bytes:
    return jsontext.dumps(value).encode()


def decoded(value: bytes | None) -> Any:
    return None if value is None else jsontext.loads(value.decode())
