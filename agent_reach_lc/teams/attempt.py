"""One agent's hold on a task: its lease, its time, and the watch on its tools."""

import asyncio
import contextlib
import time
from collections.abc import Callable, Coroutine
from dataclasses import dataclass, field
from typing import Any, TypeVar

from agent_reach_lc import jsontext
from agent_reach_lc.caller import Caller, calling_as, new_id
from agent_reach_lc.errors import StoreError
from agent_reach_lc.pipeline.journal import Call, Journal
from agent_reach_lc.pipeline.lease import Leases
from agent_reach_lc.registry.agents import AgentEntry
from agent_reach_lc.teams.contracts import TEXT_KEY
from agent_reach_lc.teams.trouble import Stopped, Trouble

T = TypeVar("T")

LEASE_S = 30.0
"""How long a lease outlasts a holder whose process has died."""
_WRITES_AWAITED_S = 2.0
_POLL_S = 0.02
_LOST = Trouble("lease_ended", "Its lease on the task ended.")
_winding_down: set[asyncio.Task[None]] = set()


@dataclass(eq=False)
class Attempt:
    """All that one agent is given.

    Attributes:
        inputs: Its minimal input.
        note: For an agent that takes over: why, and the writes already made. Otherwise empty.
        output_schema: What its answer must fit.
        caller: The circumstances of its calls. They are also the current context while it runs.
        state: For the adapter's own use, between the run and a repair.
        usage: The tokens that its model has spent, which the adapter adds up.
        is_cut_short: Whether its model's last reply ran into the limit of tokens, as the adapter saw.
    """

    agent: AgentEntry
    inputs: dict[str, Any]
    note: str = ""
    output_schema: dict[str, Any] | None = None
    is_fallback: bool = False
    caller: Caller = field(default_factory=Caller)
    journal: Journal = field(default_factory=Journal)
    state: Any = None
    may_decline: bool = False
    usage: int = 0
    is_cut_short: bool = False

    @property
    def is_over(self) -> bool:
        """Once true, it can neither write nor answer. Blocking code should look, and stop."""
        return self.journal.is_closed

    @property
    def prompt(self) -> str:
        """The input and the note, as a model is shown them."""
        text = self.inputs.get(TEXT_KEY)
        rest = {
            name: value
            for name, value in self.inputs.items()
            if name != TEXT_KEY or not isinstance(text, str)
        }
        parts = [text if isinstance(text, str) else "", jsontext.dumps(rest) if rest else "", self.note]
        return "\n\n".join(filter(None, parts)) or "Begin."


class Hold:
    """Runs an attempt under a lease. `stops_for` says whether a finished call of its own ends it."""

    def __init__(
        self,
        leases: Leases,
        task: str,
        attempt: Attempt,
        seconds: float,
        stops_for: Callable[[Call], Trouble | None],
    ) -> None:
        self._leases, self._attempt, self._seconds = leases, attempt, seconds
        self._task = jsontext.digest(attempt.caller.principal_id, task)
        self._stops_for, self._loop = stops_for, asyncio.get_running_loop()
        self._alarm: asyncio.Future[None] = self._loop.create_future()
        self._trouble: Trouble | None = None
        self._id, self._is_stored = new_id(), True
        attempt.journal.on_call = self._watch

    async def run(self, work: Callable[[], Coroutine[Any, Any, T]], *, may_be_held: bool) -> T:
        """Raises `Stopped`, or whatever the work raises. The lease has ended by then."""
        await self._take(may_be_held)
        held = Caller(
            leases={self._task: self._id} if self._is_stored else {}, watchers=(self._attempt.journal,)
        )
        self._attempt.caller = held.within(self._attempt.caller)
        with calling_as(self._attempt.caller):
            working = asyncio.create_task(work())
        working.add_done_callback(lambda done: done.cancelled() or done.exception())
        try:
            await self._keep(working)
        finally:
            self._attempt.journal.is_closed = True
            has_stopped = working.done() and not self._writes_running()
            if self._writes_running():
                _winding_down.add(ending := asyncio.create_task(self._cancel_after_writes(working)))
                ending.add_done_callback(_winding_down.discard)
            else:
                working.cancel()
            has_lasted = await self._release(has_stopped)
        await self._await_writes(_WRITES_AWAITED_S)
        if self._trouble or not has_lasted:
            raise Stopped(*(self._trouble or _LOST))
        return working.result()

    async def _take(self, may_be_held: bool) -> None:
        pause = _POLL_S
        try:
            while not await self._leases.hold(
                self._task, self._id, min(LEASE_S, self._seconds + 1), is_new=True
            ):
                await asyncio.sleep(pause)
                pause = min(pause * 2, 0.5)
        except StoreError:
            if may_be_held:
                raise Stopped("store_down", "The store is down, so the task cannot be leased.") from None
            self._is_stored = False  # Nobody else knows the task's id, and the journal fences this process.

    async def _keep(self, working: asyncio.Task[Any]) -> None:
        deadline = time.monotonic() + self._seconds
        while True:
            pause = min(deadline - time.monotonic(), LEASE_S / 3)
            await asyncio.wait([working, self._alarm], timeout=pause, return_when=asyncio.FIRST_COMPLETED)
            left = deadline - time.monotonic()
            if left <= 0:
                self._trouble = self._trouble or Trouble(
                    "timeout", f"It did not finish in {self._seconds:g} s."
                )
            if self._trouble or working.done():
                return
            with contextlib.suppress(StoreError):
                seconds = min(LEASE_S, left + 1)
                if self._is_stored and not await self._leases.hold(
                    self._task, self._id, seconds, is_new=False
                ):
                    self._trouble = _LOST
                    return

    async def _release(self, has_stopped: bool) -> bool:
        with contextlib.suppress(StoreError):
            return not self._is_stored or await self._leases.release(
                self._task, self._id, has_stopped=has_stopped
            )
        return True

    def _watch(self, call: Call) -> None:
        """Runs on the call's own thread, so that the very next write is already refused."""
        is_own = call.chain == self._attempt.caller.chain
        if is_own and not self._attempt.is_over and (trouble := self._stops_for(call)):
            self._trouble, self._attempt.journal.is_closed = trouble, True
            with contextlib.suppress(RuntimeError):  # The loop has closed.
                self._loop.call_soon_threadsafe(self._ring)

    def _ring(self) -> None:
        if not self._alarm.done():
            self._alarm.set_result(None)

    def _writes_running(self) -> bool:
        return any(call.is_running for call in self._attempt.journal.writes)

    async def _await_writes(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while self._writes_running() and time.monotonic() < deadline:
            await asyncio.sleep(_POLL_S)

    async def _cancel_after_writes(self, working: asyncio.Task[Any]) -> None:
        """A write that is cut short becomes unknown, so one that is under way may finish."""
        await self._await_writes(float("inf"))
        working.cancel()
