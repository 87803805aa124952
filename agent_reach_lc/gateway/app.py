"""The gateway as an ASGI application."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator
from importlib.metadata import version
from typing import Any

from agent_reach_lc.errors import MissingExtra, RegistryError

try:
    from fastapi import FastAPI

    from agent_reach_lc.gateway.door import CALLBACKS, OPEN_PATHS, Door
except ImportError as error:
    raise MissingExtra("gateway") from error

from agent_reach_lc.concurrency.threads import in_thread
from agent_reach_lc.gateway.refusals import REFUSALS, refusal_for
from agent_reach_lc.gateway.routes import calls, catalog, records, status, tasks
from agent_reach_lc.gateway.state import Gateway, Settings
from agent_reach_lc.gateway.tokens import Tokens
from agent_reach_lc.reach import Reach
from agent_reach_lc.redaction import outline_of

logger = logging.getLogger("agent_reach_lc")
_TOKENS_POLL_S = 0.5
_DRAIN_TASKS_S = 25


def create_app(reach: Reach, tokens: Tokens, **settings: Any) -> FastAPI:
    """Takes the options of `Settings`. The server must run the application's lifespan, whose end closes `reach`."""
    gateway = Gateway(reach, tokens, Settings(**settings))
    app = FastAPI(
        title="Agent-Reach gateway",
        version=version("agent-reach-lc"),
        lifespan=lambda app: _running(gateway),
        routes=[route for part in (calls, tasks, records, catalog, status) for route in part.routes.routes],
        redoc_url=None,
        redirect_slashes=False,
        # They would export callbacks' paths and requests' bodies.
        telemetry={"tracing": False, "logs": False},
    )
    app.add_middleware(Door, gateway=gateway)
    for kind in REFUSALS:
        app.add_exception_handler(kind, refusal_for)
    describe = app.openapi
    app.openapi = lambda: _with_security(describe())  # type: ignore[method-assign]
    return app


@contextlib.asynccontextmanager
async def _running(gateway: Gateway) -> AsyncIterator[None]:
    settings = gateway.settings
    await gateway.read_ledger_id()
    await gateway.reach.catalog.ajoin(settings.catalog, publish=settings.publish)
    if settings.public_url:
        gateway.reach.tasks.callback_url = settings.public_url.rstrip("/") + CALLBACKS
    background = [asyncio.create_task(_follow(gateway.tokens))]
    if settings.worker:
        background.append(asyncio.create_task(_work(gateway.reach)))
    try:
        yield
    finally:
        # Cancelled once, the worker finishes its tasks. Cancelled again, it hands them back.
        for _ in range(2):
            for task in background:
                task.cancel()
            await asyncio.wait(background, timeout=_DRAIN_TASKS_S)
        await gateway.reach.aclose()


async def _work(reach: Reach) -> None:
    while True:
        try:
            await reach.tasks.awork()
        except Exception as error:
            logger.error("The worker stopped, and will be started again: %s", outline_of(error))
            await asyncio.sleep(5)


async def _follow(tokens: Tokens) -> None:
    while True:
        await asyncio.sleep(_TOKENS_POLL_S)
        try:
            await in_thread(tokens.reload_if_changed)
        except RegistryError as error:
            logger.error("The earlier tokens stay in force. %s", error)


def _with_security(document: dict[str, Any]) -> dict[str, Any]:
    document["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    for path, operations in document["paths"].items():
        for operation in operations.values():
            operation["security"] = (
                [] if path in OPEN_PATHS or path.startswith(CALLBACKS) else [{"token": []}]
            )
    return document
