"""The fault benchmark's faulty shop and its model endpoint, in a process of their own.

They share one process so that what a model is told can be checked against what happened, as it is told.
"""

import asyncio
import json
import random
import socket
import subprocess
import sys
import uuid
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from typing import Any

import fault_model
from aiohttp import web
from fault_model import HABITS, LOOKUP, Call, Message

FAULT_RATE = 0.3
MODEL_FAILURE_RATE = 0.1
# The four kinds are equally likely: dropping, hanging, failing after the commit, and throttling.
_FAULT_WEIGHTS = {
    "drop": 2,
    "hang": 1,
    "commit, hang": 1,
    "commit, 500": 1,
    "commit, drop": 1,
    "throttle": 2,
}


@dataclass(frozen=True)
class Scenario:
    """`habits` are dealt to the tasks in turn."""

    seed: int
    honours_keys: bool
    habits: tuple[str, ...]

    def habit_of(self, order_id: int) -> str:
        return self.habits[order_id % len(self.habits)]


@dataclass
class Truth:
    """What happened in one task."""

    effects: int = 0
    misreported: int = 0
    told_unknown: int = 0
    requests: int = 0
    faults: int = 0
    lost_replies: int = 0
    """Good replies that the client did not take, as when it times out for want of CPU."""


@dataclass
class _Task:
    truth: Truth = field(default_factory=Truth)
    requests_by_method: Counter[str] = field(default_factory=Counter)
    writes_asked_for: int = 0
    effects_before_call: int | None = None
    """Set while a write's result has yet to reach the model."""
    has_good_reply: bool = False
    has_model_failed: bool = False


class _World:
    def __init__(self, scenario: Scenario) -> None:
        self._scenario = scenario
        self._tasks: defaultdict[int, _Task] = defaultdict(_Task)
        self._receipts: dict[str, dict[str, str]] = {}

    async def read(self, request: web.Request) -> web.Response:
        order_id = int(request.match_info["order_id"])
        order = {"order_id": order_id, "total": 20 + order_id % 80, "customer": f"c{order_id}@example.com"}
        return await self._serve(request, order_id, lambda: order)

    async def write(self, request: web.Request) -> web.Response:
        order_id = (await request.json())["order_id"]
        key, truth = request.headers["Idempotency-Key"], self._tasks[order_id].truth

        def commit() -> dict[str, str]:
            if not (self._scenario.honours_keys and key in self._receipts):
                truth.effects += 1
                self._receipts[key] = {"receipt": f"{order_id}-{truth.effects}"}
            return self._receipts[key]

        return await self._serve(request, order_id, commit)

    async def chat(self, request: web.Request) -> web.Response:
        messages = (await request.json())["messages"]
        order_id = fault_model.order_id_of(messages)
        task = self._tasks[order_id]
        follows_write = task.effects_before_call is not None
        _judge(task, messages)
        is_fated = self._random(order_id, "model").random() < MODEL_FAILURE_RATE
        if follows_write and is_fated and not task.has_model_failed:
            task.has_model_failed = True
            # A 400, as the provider's client would retry a 5xx before the framework saw it.
            error = {"message": "scripted failure", "type": "invalid_request_error"}
            return web.json_response({"error": error}, status=400)
        habit = HABITS[self._scenario.habit_of(order_id)]
        move = fault_model.next_move(messages, habit, task.writes_asked_for)
        if isinstance(move, Call) and move.tool != LOOKUP:
            task.writes_asked_for += 1
            task.effects_before_call = task.truth.effects
        return web.json_response(_completion(move))

    async def truths(self, request: web.Request) -> web.Response:
        return web.json_response({order_id: asdict(task.truth) for order_id, task in self._tasks.items()})

    async def _serve(self, request: web.Request, order_id: int, commit: Callable[[], Any]) -> web.Response:
        task = self._tasks[order_id]
        task.requests_by_method[request.method] += 1
        # Seeded by the request's place in its task, so every contender meets the same faults.
        dice = self._random(order_id, request.method, task.requests_by_method[request.method])
        is_faulty = dice.random() < FAULT_RATE
        task.truth.requests += 1
        task.truth.faults += is_faulty
        task.truth.lost_replies += task.has_good_reply
        task.has_good_reply = not is_faulty
        if not is_faulty:
            return web.json_response(commit())
        [fault] = dice.choices(list(_FAULT_WEIGHTS), list(_FAULT_WEIGHTS.values()))
        if fault.startswith("commit"):
            commit()
        if fault.endswith("hang"):
            await asyncio.Event().wait()  # Cancelled when the client hangs up.
        if fault.endswith("drop") and request.transport:
            request.transport.abort()
        if fault == "throttle":
            return web.json_response({"error": "Too many requests"}, status=429)
        return web.json_response({"error": "Internal error"}, status=500)

    def _random(self, *place: object) -> random.Random:
        return random.Random(repr((self._scenario.seed, *place)))


def _judge(task: _Task, messages: list[Message]) -> None:
    """Compare what the model is told about its last call with what that call did."""
    truth = task.truth
    if task.effects_before_call is not None:
        claim = fault_model.claim_of(fault_model.write_reports(messages)[-1])
        had_effect = truth.effects > task.effects_before_call
        truth.misreported += (claim == "done" and not truth.effects) or (claim == "failed" and had_effect)
        truth.told_unknown += claim == "unknown"
        truth.lost_replies += task.has_good_reply and claim != "done"
    elif task.has_good_reply:
        results = [message["content"] for message in messages if message["role"] == "tool"]
        truth.lost_replies += not (results and '"total"' in results[-1])
    task.effects_before_call, task.has_good_reply = None, False


def _completion(move: Call | str) -> dict[str, Any]:
    message: Message = {"role": "assistant", "content": move}
    if isinstance(move, Call):
        function = {"name": move.tool, "arguments": json.dumps(move.arguments)}
        call = {"id": f"call_{uuid.uuid4().hex}", "type": "function", "function": function}
        message.update(content=None, tool_calls=[call])
    finish_reason = "tool_calls" if isinstance(move, Call) else "stop"
    return {
        "id": f"chat_{uuid.uuid4().hex}",
        "object": "chat.completion",
        "created": 0,
        "model": "gpt-4o",
        "choices": [{"index": 0, "message": message, "finish_reason": finish_reason}],
        "usage": {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2},
    }


def serve(listener: socket.socket, scenario: Scenario) -> None:
    world, app = _World(scenario), web.Application()
    app.router.add_get("/orders/{order_id}", world.read)
    app.router.add_post("/payments", world.write)
    app.router.add_post("/mails", world.write)
    app.router.add_post("/v1/chat/completions", world.chat)
    app.router.add_get("/truths", world.truths)
    web.run_app(app, sock=listener, access_log=None, print=None, handler_cancellation=True)


@contextmanager
def running(scenario: Scenario) -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0), backlog=512) as listener:
        server = subprocess.Popen(
            [sys.executable, __file__, str(listener.fileno()), json.dumps(asdict(scenario))],
            pass_fds=[listener.fileno()],
        )
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.kill()
            server.wait()


if __name__ == "__main__":
    serve(socket.socket(fileno=int(sys.argv[1])), Scenario(**json.loads(sys.argv[2])))
