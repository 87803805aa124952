"""A gateway's long tasks, with the methods of `Reach.tasks`."""

import asyncio
import builtins
import time
from collections.abc import Callable
from typing import Any

from agent_reach_lc.caller import NOBODY, Caller, PrincipalLike
from agent_reach_lc.client.connection import Connection, as_type, segment
from agent_reach_lc.client.deliveries import Deliveries
from agent_reach_lc.concurrency.bridge import sync_twin
from agent_reach_lc.errors import GatewayError, StoreError
from agent_reach_lc.pipeline import replay
from agent_reach_lc.protocol import CallError, ReachResponse
from agent_reach_lc.shaping.text import explain, refusal
from agent_reach_lc.tasks.model import Listener, Task, follow

_LONGEST_POLL_S = 20
_OUTAGE_S = 300


class RemoteTasks:
    def __init__(
        self,
        connection: Connection,
        deliveries: Deliveries,
        caller_of: Callable[[Caller, PrincipalLike | None], Caller],
    ) -> None:
        self._connection, self._deliveries, self._caller_of = connection, deliveries, caller_of

    async def aget(
        self,
        task_id: str,
        *,
        after: int | None = None,
        wait_s: float = 0,
        everyone: bool = False,
        principal: PrincipalLike | None = None,
        caller: Caller = NOBODY,
    ) -> Task | None:
        """A task as it is now. With `wait_s`, once it has ended or has an event numbered above `after`."""
        until, query = time.monotonic() + wait_s, {"after": after, "everyone": everyone}
        while True:
            left = max(until - time.monotonic(), 0)
            try:
                found = await self._ask(
                    "GET", _path(task_id), caller, principal, wait_s=min(left, _LONGEST_POLL_S), **query
                )
            except LookupError:
                return None
            task = as_type(Task, found)
            if task.has_ended or left <= _LONGEST_POLL_S or (after is not None and task.last_event > after):
                return task

    get = sync_twin(aget)

    async def alist(
        self,
        *,
        limit: int = 100,
        everyone: bool = False,
        principal: PrincipalLike | None = None,
        caller: Caller = NOBODY,
    ) -> builtins.list[Task]:
        """This caller's tasks or, with the right `audit`, everyone's. Newest first."""
        return as_type(
            list[Task], await self._ask("GET", "/tasks", caller, principal, limit=limit, everyone=everyone)
        )

    list = sync_twin(alist)

    async def aresult(
        self,
        task_id: str,
        *,
        wait_s: float | None = None,
        on_progress: Listener | None = None,
        principal: PrincipalLike | None = None,
        caller: Caller = NOBODY,
    ) -> ReachResponse:
        """Wait for a task's response, through an outage of up to five minutes. Past `wait_s` it is `pending`."""
        patience_s = _OUTAGE_S if wait_s is None else min(wait_s, _OUTAGE_S)

        async def get(task_id: str, **waiting: Any) -> Task | None:
            until = time.monotonic() + patience_s
            while True:
                try:
                    return await self.aget(task_id, **waiting, principal=principal, caller=caller)
                except StoreError:
                    if time.monotonic() >= until:
                        raise
                    await asyncio.sleep(0.25)

        try:
            if wait_s != 0 or on_progress:
                await follow(get, task_id, wait_s, on_progress)
            return as_type(
                ReachResponse, await self._ask("GET", f"{_path(task_id)}/result", caller, principal)
            )
        except GatewayError as error:
            return _unanswered(task_id, error)

    result = sync_twin(aresult)

    async def acancel(
        self, task_id: str, *, principal: PrincipalLike | None = None, caller: Caller = NOBODY
    ) -> ReachResponse:
        """Stop a task, and say how it ended. A write that had been sent is `unknown`."""
        if replay.is_replaying():
            return replay.refuse(f"cancelling the task {task_id}")
        try:
            return as_type(
                ReachResponse, await self._ask("POST", f"{_path(task_id)}/cancel", caller, principal)
            )
        except GatewayError as error:
            return _unanswered(task_id, error)

    cancel = sync_twin(acancel)

    async def asubmit(
        self,
        name: str,
        inputs: Any = None,
        *,
        idempotency_key: str | None = None,
        deadline_s: float = 3600,
        principal: PrincipalLike | None = None,
        caller: Caller = NOBODY,
    ) -> ReachResponse:
        """Start a job that a worker has registered. The token needs the right `jobs`."""
        body = {
            "name": name,
            "arguments": inputs,
            "idempotency_key": idempotency_key,
            "deadline_s": deadline_s,
        }
        return await self._deliveries.deliver("/jobs", name, body, self._caller_of(caller, principal), None)

    submit = sync_twin(asubmit)

    async def _ask(
        self, method: str, path: str, caller: Caller, principal: PrincipalLike | None, **query: Any
    ) -> Any:
        whose = self._caller_of(caller, principal).principal_id or None
        return await self._connection.ask(method, path, query={**query, "principal": whose})


def _path(task_id: str) -> str:
    # A model may write anything here, and whatever it is must name a task and no other route.
    return f"/tasks/{segment(str(task_id).strip().replace('/', '-')[:100] or '-')}"


def _unanswered(task_id: str, error: GatewayError) -> ReachResponse:
    if not isinstance(error, StoreError):
        return refusal(error.code, str(error))
    fault = CallError("store_down", f"{error} The task is not lost: try again soon.", retryable=True)
    response = ReachResponse("pending", error=fault, task_id=task_id)
    response.text = explain(response)
    return response
