"""The way to Redis from any thread or loop, which fails quickly while Redis is down.

The blocking client does the work, on threads. So it belongs to no loop, and a caller that is cancelled leaves
no change half made.
"""

import contextlib
import threading
import time
from collections.abc import Callable
from typing import Any, TypeVar

from redis import exceptions

from agent_reach_lc import jsontext
from agent_reach_lc.concurrency import forks
from agent_reach_lc.concurrency.slots import Slots
from agent_reach_lc.concurrency.threads import in_thread, submit
from agent_reach_lc.errors import StoreError
from agent_reach_lc.store.interfaces import UnconfirmedChange
from agent_reach_lc.store.redis.address import Address
from agent_reach_lc.store.redis.session import Script, Session

T = TypeVar("T")

MAX_CONNECTIONS = 16
_PROBE_EVERY_S = 0.1
_APPLY = Script("""
for _, command in ipairs(cjson.decode(ARGV[1])) do redis.call(unpack(command)) end
return 1
""")


class Link:
    def __init__(self, address: Address) -> None:
        self.address = address
        self._idle: list[Session] = []
        self.after_fork()
        forks.watch(self)
        self.transact(Session.connect)

    def after_fork(self) -> None:
        forks.inherited.extend(self._idle)
        self._idle, self._slots = [], Slots(MAX_CONNECTIONS)
        self._probing, self._is_silent = threading.Lock(), False

    def key(self, name: str) -> str:
        return f"{self.address.prefix}:{name}"

    async def run(self, work: Callable[[Session], T]) -> T:
        await self._slots.acquire()
        try:
            return await in_thread(self.transact, work)
        finally:
            self._slots.release()

    async def ask(self, *command: Any) -> Any:
        return await self.run(lambda session: session.ask(*command))

    def transact(self, work: Callable[[Session], T]) -> T:
        """`run`, for a thread that may wait."""
        if self._is_silent:
            raise StoreError(f"Redis at {self.address.name} does not answer.")
        try:
            session = self._idle.pop()
        except IndexError:
            session = Session(self.address)
        try:
            return work(session)
        except (exceptions.RedisError, OSError) as error:
            if isinstance(error, exceptions.TimeoutError) and self._probing.acquire(blocking=False):
                self._is_silent = True
                submit(self._probe)
            is_unconfirmed = session.is_in_doubt and not isinstance(error, exceptions.ResponseError)
            kind = UnconfirmedChange if is_unconfirmed else StoreError
            raise kind(f"Redis at {self.address.name} cannot be used: {_cause(error)}.") from None
        finally:
            session.is_in_doubt = False
            self._idle.append(session)

    def _probe(self) -> None:
        """Do the waiting for a silent server here, so that no call has to."""
        session = Session(self.address)
        try:
            while self._is_silent:
                with contextlib.suppress(exceptions.TimeoutError):
                    return session.connect()
                time.sleep(_PROBE_EVERY_S)
        finally:
            session.close()
            self._is_silent = False
            self._probing.release()

    def close(self) -> None:
        """The next use connects again."""
        self._is_silent = False
        with contextlib.suppress(IndexError):
            while True:
                self._idle.pop().close()


def apply(session: Session, *commands: tuple[Any, ...]) -> None:
    """Run commands together, and once."""
    session.evaluate(_APPLY, jsontext.dumps([list(map(str, command)) for command in commands]))


def _cause(error: Exception) -> str:
    # A server that does not know a command quotes its arguments, and those of AUTH are the password.
    if isinstance(error, exceptions.AuthenticationError) or "AUTH" in str(error).upper():
        return "the user name or the password is missing or wrong"
    if "maxmemory" in str(error):
        return "it is full (maxmemory)"
    return jsontext.shorten(str(error), 200).rstrip(".")
