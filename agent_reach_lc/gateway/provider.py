"""`Provider`: offers a function, a Runnable or a crew to a gateway's callers."""

import asyncio
import contextlib
import logging
import signal
import threading
import time
from typing import Any, Self

from aiohttp import web

from agent_reach_lc import jsontext
from agent_reach_lc.caller import Caller, Principal
from agent_reach_lc.catalog.registration import Registration
from agent_reach_lc.catalog.tickets import CALLER_HEADER, TICKET_HEADER, hash_of
from agent_reach_lc.client import ReachClient
from agent_reach_lc.concurrency import bridge
from agent_reach_lc.concurrency.bridge import on_bridge, sync_twin
from agent_reach_lc.errors import GatewayError
from agent_reach_lc.gateway.provider_targets import entry_for
from agent_reach_lc.gateway.provider_tasks import run_task
from agent_reach_lc.gateway.sockets import listen, url_of
from agent_reach_lc.pipeline.task import RunningTask
from agent_reach_lc.protocol import ReachResponse
from agent_reach_lc.reach import Reach
from agent_reach_lc.tracing.ids import caller_from
from agent_reach_lc.wire import open_wire

logger = logging.getLogger("agent_reach_lc")
_MAX_REQUEST_BYTES = 32 << 20
_UNCUT_TOKENS = 10**9


class Provider:
    """Serves one capability over HTTP, and keeps it registered while it runs. Only its gateway can call it.

    Args:
        target: A function, a LangChain tool or Runnable, a CrewAI crew or a `ReachCrew`.
        gateway: A client whose token has the right `provide`.
        tool_id: By default the target's name.
        description: By default its docstring.
        host: The address to listen on. With `port=0`, any free port is taken.
        url: Where the gateway reaches it, if that is not the address it listens on.
        store: Keeps the results of writes across restarts, as in `Reach.from_registry`.
        registration: Other keys of a registration, such as `read_only`, `input_schema` and `timeout_seconds`.

    Raises:
        ValueError: For a mistake in the registration. `RegistryError` for one in the target's signature.
    """

    def __init__(
        self,
        target: Any,
        gateway: ReachClient,
        *,
        tool_id: str | None = None,
        description: str | None = None,
        host: str = "127.0.0.1",
        port: int = 0,
        url: str | None = None,
        store: str | None = None,
        **registration: Any,
    ) -> None:
        if not isinstance(gateway, ReachClient):
            raise TypeError(
                "gateway must be a ReachClient, such as ReachClient('http://127.0.0.1:8080', token)."
            )
        entry = entry_for(target, read_only=bool(registration.get("read_only")))
        self.tool_id: str = tool_id or entry.get("tool_id") or ""
        if not self.tool_id or self.tool_id.startswith("<"):
            raise ValueError("The target has no name of its own. Pass tool_id=.")
        named = {"agent_id": self.tool_id, "description": "-", "endpoint": url or "http://127.0.0.1"}
        given = Registration.model_validate(
            {**named, "callback": registration.get("mode") == "task", **registration}
        )
        if given.method != "POST":
            raise ValueError("A Provider is called by POST. Say what it does with read_only= or idempotent=.")
        if description:
            entry["description"] = description.replace("${", "$${")
        elif entry.get("endpoint") is not target and "description" not in entry:
            raise ValueError("Say what it does, for the models that will call it. Pass description=.")
        self._reach = _local_reach({**entry, "tool_id": self.tool_id}, given, store)
        tool = self._reach.tools[self.tool_id]
        self._registration = given.model_copy(
            update={"description": tool.description, "input_schema": tool.parameters}
        )
        self._gateway, self._address, self._given_url = gateway, (host, port), url
        self.url = url or ""
        self._tickets: dict[str, float] = {}
        self._wire, self._tasks = open_wire(None), set[asyncio.Task[None]]()
        self._running: contextlib.AsyncExitStack | None = None

    async def astart(self) -> None:
        """Listen and register. Raises `GatewayError` if the gateway refuses, and `OSError` if the port is taken."""
        await on_bridge(self._start())

    start = sync_twin(astart)

    async def astop(self) -> None:
        """Withdraw, and finish the calls and tasks under way."""
        running, self._running = self._running, None
        if running:
            await on_bridge(running.aclose())

    stop = sync_twin(astop)

    def serve(self) -> None:
        """Run until Ctrl-C or SIGTERM, from the main thread."""
        stopped = threading.Event()
        signal.signal(signal.SIGTERM, lambda *_: stopped.set())
        with self, contextlib.suppress(KeyboardInterrupt):
            stopped.wait()

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    async def __aenter__(self) -> Self:
        await self.astart()
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.astop()

    def __repr__(self) -> str:
        return f"<Provider: {self.tool_id}>"

    async def _start(self) -> None:
        if self._running:
            return
        async with contextlib.AsyncExitStack() as stack:
            listener = stack.enter_context(listen(*self._address))
            self.url = self._given_url or f"{url_of(listener)}/"
            stack.push_async_callback(self._reach.aclose)
            stack.push_async_callback(self._finish_tasks)
            app = web.Application(client_max_size=_MAX_REQUEST_BYTES)
            app.router.add_post("/{path:.*}", self._handle)
            runner = web.AppRunner(app, access_log=None)
            await runner.setup()
            stack.push_async_callback(runner.cleanup)
            # On the bridge with no context, so that the starter's principal is lent to no call.
            await asyncio.wrap_future(bridge.start(web.SockSite(runner, listener).start()))
            await self._register()
            stack.push_async_callback(self._withdraw)
            stack.callback(bridge.start(self._keep_registered()).cancel)
            self._running = stack.pop_all()

    async def _finish_tasks(self) -> None:
        await asyncio.gather(*self._tasks, return_exceptions=True)
        await self._wire.aclose()

    async def _register(self) -> None:
        keys = self._registration.model_dump(exclude_defaults=True)
        await self._gateway.catalog.aregister({**keys, "endpoint": self.url})

    async def _keep_registered(self) -> None:
        while True:
            await asyncio.sleep(self._registration.ttl_s / 3)
            try:
                try:
                    await self._gateway.catalog.arenew(self.tool_id)
                except LookupError:
                    await self._register()
            except GatewayError as error:
                logger.warning("%s was not renewed, and will be tried again: %s", self.tool_id, error)

    async def _withdraw(self) -> None:
        with contextlib.suppress(GatewayError):  # It then ends when its time is up.
            await self._gateway.catalog.awithdraw(self.tool_id)

    async def _handle(self, request: web.Request) -> web.Response:
        try:
            if not await self._is_from_gateway(request.headers.get(TICKET_HEADER, "")):
                return _reply(401, {"error": "Only the gateway may call this provider."})
        except GatewayError:
            return _reply(429, {"error": "The gateway could not be asked about this call."})
        told, place = jsontext.loads(request.headers[CALLER_HEADER]), request.headers
        caller = Caller(Principal.of(told["principal"]), writes=told["writes"], chain=tuple(told["chain"]))
        call = self._reach.ainvoke(
            self.tool_id,
            await request.text(),
            idempotency_key=request.headers.get("idempotency-key"),
            caller=caller_from(place, trace_id=told["trace_id"]).within(caller),
        )
        if self._registration.callback:
            task = RunningTask(place["reach-task-id"], callback_url=place["reach-callback-url"])
            self._tasks.add(running := asyncio.create_task(run_task(self._wire, task, call)))
            running.add_done_callback(self._tasks.discard)
            return _reply(202, {})
        response = await call
        return _reply(200, response.data) if response.error is None else _fault(response)

    async def _is_from_gateway(self, ticket: str) -> bool:
        hashed, now = hash_of(ticket), time.monotonic()
        if ticket and self._tickets.get(hashed, 0) <= now:
            valid_s = await self._gateway.catalog.ticket_valid_s(self.tool_id, hashed)
            self._tickets = {
                k: until for k, until in {**self._tickets, hashed: now + valid_s}.items() if until > now
            }
        return self._tickets.get(hashed, 0) > now


def _local_reach(entry: dict[str, Any], given: Registration, store: str | None) -> Reach:
    """It checks arguments and answers a repeated key. Retries, limits, trimming and tracing are the gateway's."""
    tool = {
        **entry,
        **({"parameters": given.input_schema} if given.input_schema else {}),
        "read_only": bool(given.read_only),
        "idempotent": given.idempotent,
        "timeout_ms": min(given.deadline_s if given.callback else given.timeout_seconds, 86_400) * 1000,
        "retry_policy": {"max_retries": 0},
        "health_check": False,
        "return_schema": {"max_tokens": _UNCUT_TOKENS},
    }
    return Reach.from_registry(
        {"tools": [tool], "upstreams": {"*": {"breaker": {"failures": 0}}}}, store=store, tracing=False
    )


def _fault(response: ReachResponse) -> web.Response:
    """The status tells the gateway whether anything may have changed."""
    error = response.error
    assert error is not None
    is_turned_away = error.no_effect and response.status == "failed"
    return _reply(500 if not is_turned_away else 429 if error.retryable else 422, {"error": error.message})


def _reply(status: int, value: Any) -> web.Response:
    return web.Response(status=status, text=jsontext.dumps(value), content_type="application/json")
