"""The processes that `speed.py` starts, one for each contender. Each imports only what its interpreter has.

A contender reads a round from each line of its input, and prints the seconds that the round took.
"""

import asyncio
import functools
import inspect
import json
import logging
import os
import sys
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

from speed_model import ORDERS, scripted_model, tool_call

clock = time.process_time if os.environ.get("SPEED_CLOCK") == "cpu" else time.perf_counter
Call = Callable[[dict[str, Any]], Any]
"""Takes the arguments, and gives (or gives an awaitable of) the result."""


class LangChainUser:
    """The ways that start from a LangChain tool."""

    async def tool(self, name: str) -> Any:
        raise NotImplementedError

    async def langchain_sync(self, name: str) -> Call:
        tool = await self.tool(name)
        return lambda arguments: tool.invoke(tool_call(name, arguments))

    async def langchain_async(self, name: str) -> Call:
        tool = await self.tool(name)
        return lambda arguments: tool.ainvoke(tool_call(name, arguments))

    async def run_of(self, executor_class: Any, name: str) -> Call:
        from langchain_classic.agents import create_tool_calling_agent
        from langchain_core.prompts import ChatPromptTemplate

        prompt = ChatPromptTemplate([("human", "{input}"), ("placeholder", "{agent_scratchpad}")])
        tools = [await self.tool(name)]
        agent = create_tool_calling_agent(scripted_model(name, {"city": "Hangzhou"}), tools, prompt)
        executor = executor_class(agent=agent, tools=tools)
        return lambda arguments: executor.invoke({"input": "Fetch the rows."})["output"]

    def graph_of(self, name: str, **options: Any) -> Call:
        from langchain.agents import create_agent

        agent = create_agent(scripted_model(name, {"city": "Hangzhou"}), **options)
        return lambda arguments: agent.invoke({"messages": "Fetch the rows."})["messages"][-1]


class HandWritten(LangChainUser):
    """Functions on pooled httpx clients, in each framework's stock classes."""

    def __init__(self, folder: Path) -> None:
        import httpx

        self.client, self.async_client = httpx.Client(timeout=60), httpx.AsyncClient(timeout=60)
        self.endpoints = json.loads((folder / "endpoints.json").read_text())

    def functions(self, name: str) -> tuple[Any, Any]:
        method, url = self.endpoints[name]
        place = "params" if method == "GET" else "json"

        def rows(city: str, days: int = 1) -> Any:
            """Fetch rows."""
            sent: dict[str, Any] = {place: {"city": city, "days": days}}
            return self.client.request(method, url, **sent).raise_for_status().json()

        async def arows(city: str, days: int = 1) -> Any:
            sent: dict[str, Any] = {place: {"city": city, "days": days}}
            return (await self.async_client.request(method, url, **sent)).raise_for_status().json()

        return rows, arows

    async def tool(self, name: str) -> Any:
        from langchain_core.tools import StructuredTool

        return StructuredTool.from_function(*self.functions(name), name=name)

    async def invoke(self, name: str) -> Call:
        rows = self.functions(name)[0]
        return lambda arguments: rows(**arguments)

    async def ainvoke(self, name: str) -> Call:
        rows = self.functions(name)[1]
        return lambda arguments: rows(**arguments)

    async def executor(self, name: str) -> Call:
        from langchain_classic.agents import AgentExecutor

        return await self.run_of(AgentExecutor, name)

    async def middleware(self, name: str) -> Call:
        return self.graph_of(name, tools=[await self.tool(name)])

    async def crewai(self, name: str) -> Call:
        from crewai.tools import tool

        made = tool(name)(self.functions(name)[0])
        return lambda arguments: str(made.run(**arguments))  # A crew gives its model the text.


class AgentReach(LangChainUser):
    """With default settings: it also validates, traces, records writes and fits replies to a token budget."""

    def __init__(self, folder: Path, store: str | None = None) -> None:
        from agent_reach_lc import Reach, ReachToolkit

        self.folder, self.reach = folder, Reach.from_registry(folder / "calls.yaml", store=store)
        self.toolkit = ReachToolkit(self.reach)

    async def tool(self, name: str) -> Any:
        return self.toolkit.get_tool(name)

    async def invoke(self, name: str) -> Call:
        return functools.partial(self.reach.invoke, name)

    async def ainvoke(self, name: str) -> Call:
        return functools.partial(self.reach.ainvoke, name)

    async def executor(self, name: str) -> Call:
        from agent_reach_lc import ReachAgentExecutor

        return await self.run_of(ReachAgentExecutor, name)

    async def middleware(self, name: str) -> Call:
        from agent_reach_lc import ReachMiddleware

        return self.graph_of(name, middleware=[ReachMiddleware(self.toolkit)])

    async def crewai(self, name: str) -> Call:
        made = self.toolkit.get_crewai_tools(name)[0]
        return lambda arguments: made.run(**arguments)

    async def gateway(self, name: str) -> Call:
        from agent_reach_lc import ReachClient

        return functools.partial(ReachClient((self.folder / "reach.url").read_text()).ainvoke, name)

    async def load(self, path: Path) -> int:
        return len(self.toolkit.from_registry(path.with_suffix(".yaml")).get_tools(read_result=False))


class FastMcp(LangChainUser):
    """`from_openapi` on a pooled client, called through FastMCP's own client or LangChain's adapter."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.server = folder, self.server_of(folder / "calls.json")

    def server_of(self, path: Path) -> Any:
        import httpx2
        from fastmcp import FastMCP

        document = json.loads(path.read_text())
        client = httpx2.AsyncClient(base_url=document["servers"][0]["url"], timeout=60)
        return FastMCP.from_openapi(document, client)

    async def through(self, target: Any, name: str) -> Call:
        from fastmcp import Client

        client = await Client(target).__aenter__()  # Its session stays open, which is its fastest way.
        return functools.partial(client.call_tool, name)

    async def ainvoke(self, name: str) -> Call:
        return await self.through(self.server, name)

    async def tool(self, name: str) -> Any:
        from langchain_core._api import suppress_langchain_beta_warning

        with suppress_langchain_beta_warning():
            from langchain.mcp import MCPAdapter

        self.adapter = await MCPAdapter(self.server).__aenter__()
        return next(tool for tool in await self.adapter.list_tools() if tool.name == name)

    async def gateway(self, name: str) -> Call:
        return await self.through((self.folder / "fastmcp.url").read_text() + "/mcp", name)

    async def load(self, path: Path) -> int:
        return len(await self.server_of(path).list_tools())

    def serve(self, port: str) -> None:
        import uvicorn

        app = self.server.http_app(stateless_http=True, json_response=True)
        uvicorn.run(app, port=int(port), log_level="error")


class Utcp(LangChainUser):
    """UTCP's client on the converted OpenAPI document. Its LangChain tools are async only."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.base_url = json.loads((folder / "calls.json").read_text())["servers"][0]["url"]

    async def client_of(self, path: Path) -> tuple[Any, list[Any]]:
        from utcp.utcp_client import UtcpClient

        manual = {
            "name": "api",
            "call_template_type": "text",
            "content": path.read_text(),
            # UTCP takes these from its user, and not from a document.
            "base_url": self.base_url,
            "allowed_communication_protocols": ["http"],
        }
        client = await UtcpClient.create(config={"manual_call_templates": [manual]})
        return client, await client.config.tool_repository.get_tools()

    async def ainvoke(self, name: str) -> Call:
        client, _ = await self.client_of(self.folder / "calls.json")
        return lambda arguments: client.call_tool(f"api.{name}", self.placed(name, arguments))

    async def langchain_async(self, name: str) -> Call:
        from langchain_utcp_adapters import load_utcp_tools

        client, _ = await self.client_of(self.folder / "calls.json")
        tool = next(tool for tool in await load_utcp_tools(client) if tool.name == f"api.{name}")
        return lambda arguments: tool.ainvoke(tool_call(name, self.placed(name, arguments)))

    async def load(self, path: Path) -> int:
        from langchain_utcp_adapters import convert_utcp_tool_to_langchain_tool

        client, tools = await self.client_of(path)
        return len([convert_utcp_tool_to_langchain_tool(client, tool) for tool in tools])

    def placed(self, name: str, arguments: dict[str, Any]) -> dict[str, Any]:
        return {"body": arguments} if name.startswith("write") else arguments


def check(result: Any) -> None:
    """Outside the timing: the upstream's rows came back, and not a failure or an earlier call's record."""
    response = getattr(result, "artifact", None) or result
    assert getattr(response, "source", "live") == "live", result
    assert "lorem ipsum" in str(getattr(response, "text", response)), str(result)[:1000]


async def run_round(call: Call, count: int, width: int) -> float:
    async def calls() -> Any:
        for _ in range(count // width):
            result = call({"city": "Hangzhou", "days": next(ORDERS)})
            result = await result if inspect.isawaitable(result) else result
        return result

    started = clock()
    results = await asyncio.gather(*(calls() for _ in range(width)))
    seconds = clock() - started
    for result in results:
        check(result)
    return seconds


async def take_rounds(contender: Any) -> None:
    calls: dict[tuple[str, str], Call] = {}
    while line := await asyncio.to_thread(sys.stdin.readline):
        way, subject, count, width = json.loads(line)
        if way == "load":
            started = clock()
            assert await contender.load(Path(subject)) == count
            print(clock() - started, flush=True)
            continue
        if (way, subject) not in calls:
            calls[way, subject] = await getattr(contender, way)(subject)
        print(await run_round(calls[way, subject], count, width), flush=True)


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    kind, scratch, *options = sys.argv[1:]
    if kind == "FastMcpServer":
        FastMcp(Path(scratch)).serve(*options)
    else:
        asyncio.run(take_rounds(globals()[kind](Path(scratch), *options)))
