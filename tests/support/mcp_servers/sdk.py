"""A server on the official SDK. With a file descriptor it serves HTTP on that socket, and otherwise stdio."""

import asyncio
import os
import socket
import sys
from typing import Annotated

import uvicorn
from mcp.server import MCPServer
from mcp.server.mcpserver import Context, Image
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations
from pydantic import BaseModel, Field
from starlette.responses import PlainTextResponse

READ = ToolAnnotations(read_only_hint=True)
server = MCPServer("shop")
orders = []


class Item(BaseModel):
    name: str
    cost: int


@server.tool(annotations=READ, title="Look up")
def item(name: str, cost: int = 3) -> Item:
    """Look an item up."""
    return Item(name=name, cost=cost)


@server.tool(annotations=READ)
def placed() -> list[str]:
    """List the orders."""
    return orders


@server.tool()
async def order(name: str, then: str = "") -> int:
    """Place an order."""
    orders.append(name)
    if then == "fail":
        raise ToolError("The printer jammed.")
    if then == "hang":
        await asyncio.sleep(60)
    return len(orders)


@server.tool(annotations=READ)
def photo() -> Image:
    """Take a photo."""
    return Image(data=b"\x89PNG" * 10, format="png")


@server.tool(annotations=READ)
async def report(ctx: Context) -> str:
    """Write a report, slowly."""
    await ctx.report_progress(1, 2)
    return "Written."


@server.tool(annotations=READ)
def stock(region: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Region"})]) -> str:
    """Count a region's stock."""
    return region


@server.tool(annotations=READ)
def whoami(ctx: Context) -> dict[str, str]:
    """Say how the call came."""
    return {"version": ctx.request_context.protocol_version, "pid": str(os.getpid())}


def without_discovery(app):
    """Makes it a server from before 2026."""

    async def older(scope, receive, send):
        is_discovery = (b"mcp-method", b"server/discover") in scope.get("headers", ())
        await (PlainTextResponse("Missing session ID", 400) if is_discovery else app)(scope, receive, send)

    return older


if __name__ == "__main__":
    if len(sys.argv) == 1:
        server.run()
    else:
        app = server.streamable_http_app()
        config = uvicorn.Config(without_discovery(app) if "older" in sys.argv else app, log_level="critical")
        uvicorn.Server(config).run([socket.socket(fileno=int(sys.argv[1]))])
