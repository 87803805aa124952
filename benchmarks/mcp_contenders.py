"""The processes that `mcp_calls.py` starts. Each imports only what its own interpreter has."""

import asyncio
import functools
import json
import sys
from typing import Any

import upstream


def fastmcp(port: str, base: str) -> None:
    """At its fastest: stateless, JSON replies, no log, and aiohttp to the upstream."""
    import aiohttp
    import uvicorn
    from fastmcp import FastMCP

    server, http = FastMCP("rows"), functools.cache(aiohttp.ClientSession)

    async def fetch(method: str, size: int, **sent: Any) -> Any:
        async with http().request(method, f"{base}/rows/{size}", raise_for_status=True, **sent) as reply:
            return await reply.json()

    @server.tool
    async def read(size: int, order: str) -> dict[str, Any]:
        """Rows."""
        return await fetch("GET", size, params={"order": order})

    @server.tool
    async def write(size: int, order: str) -> dict[str, Any]:
        """Rows."""
        return await fetch("POST", size, json={"order": order})

    server.tool(read, name="read_many")
    uvicorn.run(server.http_app(stateless_http=True, json_response=True), port=int(port), log_level="error")


def sdk(port: str = "") -> None:
    """The server that both clients call."""
    from mcp.server import MCPServer
    from mcp.types import ToolAnnotations

    server = MCPServer("rows", log_level="ERROR")
    made = functools.cache(lambda size: json.loads(upstream.rows(size)))

    @server.tool(annotations=ToolAnnotations(read_only_hint=True))
    async def read(size: int) -> dict[str, Any]:
        """Rows."""
        return made(size)

    server.run("streamable-http", port=int(port)) if port else server.run()


async def take_rounds(tool: Any) -> None:
    async def calls(count: int, size: int) -> None:
        for _ in range(count):
            message = await tool.ainvoke(
                {"type": "tool_call", "id": "1", "name": "read", "args": {"size": size}}
            )
            assert message.status == "success" and "lorem" in message.text, message

    while line := await asyncio.to_thread(sys.stdin.readline):
        count, width, size = map(int, line.split())
        await asyncio.gather(*(calls(count // width, size) for _ in range(width)))
        print("done", flush=True)


def adapter(target: str) -> None:
    """With its session held open, which is its fastest way."""
    from fastmcp.client.transports import StdioTransport
    from langchain_core._api import suppress_langchain_beta_warning

    with suppress_langchain_beta_warning():
        from langchain.mcp import MCPAdapter

    async def run() -> None:
        child = StdioTransport(sys.executable, [__file__, "sdk"])
        async with MCPAdapter(child if target == "stdio" else target) as connected:
            await take_rounds((await connected.list_tools())[0])

    asyncio.run(run())


def reach(target: str) -> None:
    from agent_reach_lc import ReachToolkit

    server = ["python", __file__, "sdk"] if target == "stdio" else target
    asyncio.run(take_rounds(ReachToolkit.from_registry({"imports": [{"mcp": server}]}).get_tool("read")))


if __name__ == "__main__":
    {"fastmcp": fastmcp, "sdk": sdk, "adapter": adapter, "reach": reach}[sys.argv[1]](*sys.argv[2:])
