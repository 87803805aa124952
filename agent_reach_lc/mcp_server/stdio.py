"""Serves one client, which has started this process."""

import asyncio
from typing import Any

from mcp import ServerSession, types
from mcp.server import NotificationOptions
from mcp.server.stdio import stdio_server
from mcp.server.subscriptions import InMemorySubscriptionBus, ListenHandler, ToolsListChanged

from agent_reach_lc.caller import NOBODY, Caller
from agent_reach_lc.mcp_server.approvals import asking
from agent_reach_lc.mcp_server.pipes import take_stdio
from agent_reach_lc.mcp_server.service import Context, McpService

_LOOK_EVERY_S = 0.5


async def serve_stdio(service: McpService, *, caller: Caller = NOBODY, ask: bool = False) -> None:
    """Serve until stdin ends. The process's stdin and stdout are taken for good.

    Args:
        caller: Whom every call is made for.
        ask: Let the client ask its user for approvals. Otherwise such a call is `pending`, and is not sent.
    """
    pipes: Any = take_stdio()
    changes = InMemorySubscriptionBus()
    sessions: list[ServerSession] = []

    async def on_initialized(context: Context, params: Any) -> None:
        sessions[:] = [context.session]

    async def announce_changes() -> None:
        menu = service.menu
        while True:
            await asyncio.sleep(_LOOK_EVERY_S)
            if menu is not (menu := service.menu):
                await changes.publish(ToolsListChanged())
                for session in sessions:  # Before 2026, a client is told without subscribing.
                    await session.send_tool_list_changed()

    server = service.sdk_server(
        lambda context: caller,
        on_call=asking(service, caller) if ask else None,
        on_subscriptions_listen=ListenHandler(changes),
    )
    server.add_notification_handler("notifications/initialized", types.NotificationParams, on_initialized)
    options = server.create_initialization_options(NotificationOptions(tools_changed=True))
    announcing = asyncio.create_task(announce_changes())
    try:
        async with stdio_server(pipes, pipes) as (incoming, outgoing):
            await server.run(incoming, outgoing, options)
    finally:
        announcing.cancel()
