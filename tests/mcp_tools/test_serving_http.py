"""The ASGI application, on a real socket, with the official client."""

import asyncio
import contextlib
import socket

import httpx
import httpx2
import pytest
import uvicorn
from mcp import Client, MCPError
from mcp.client.streamable_http import streamable_http_client

from agent_reach_lc import CallContext, ToolError
from agent_reach_lc.caller import Caller
from agent_reach_lc.mcp_server import McpApp, McpService
from tests.support.entries import entry, post
from tests.support.server import DROP, Reply

OUTCOME, KEY = "agent-reach/outcome", "agent-reach/idempotency-key"
CALLERS = {
    b"ann": Caller.of(principal={"id": "ann", "roles": ["admin"]}),
    b"bob": Caller.of(principal="bob"),
    b"reader": Caller.of(principal="reader", writes="deny"),
}


def add(a: int, b: int = 1) -> dict:
    """Add two numbers."""
    if a < 0:
        raise ToolError("Too small.")
    return {"sum": a + b}


def whoami(context: CallContext) -> dict:
    """Say who calls."""
    return {"id": context.principal.id, "trace": context.trace_id}


def app_of(reach, *ids, **options):
    service = McpService(reach, ids or None, **options)
    return McpApp(service, caller_of=lambda scope: CALLERS.get(dict(scope["headers"]).get(b"user")))


@contextlib.asynccontextmanager
async def serving(app):
    listener = socket.create_server(("127.0.0.1", 0))
    server = uvicorn.Server(uvicorn.Config(app, log_level="critical", lifespan="off"))
    running = asyncio.create_task(server.serve([listener]))
    try:
        yield f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
    finally:
        server.should_exit = True
        await running


@pytest.fixture(params=["auto", "legacy"])
def connect(request):
    @contextlib.asynccontextmanager
    async def connected(app, user="ann"):
        async with (
            serving(app) as url,
            httpx2.AsyncClient(headers={"user": user}, timeout=60, verify=False) as http,
            Client(streamable_http_client(url, http_client=http), mode=request.param) as client,
        ):
            yield client

    return connected


async def names(client):
    return [tool.name for tool in (await client.list_tools()).tools]


async def test_tools_are_listed_with_legal_names_and_their_entries_hints(make, connect, server):
    reach = make(
        entry(add, "math.add", read_only=True, name="Add"),
        post(server.url, "order"),
        entry(f"DELETE {server.url}", "erase"),
    )
    async with connect(app_of(reach)) as client:
        tools = {tool.name: tool for tool in (await client.list_tools()).tools}
    assert {name: tool.annotations.model_dump(exclude_none=True) for name, tool in tools.items()} == {
        "math_add": {"read_only_hint": True},
        "order": {"read_only_hint": False, "idempotent_hint": False},
        "erase": {"read_only_hint": False, "idempotent_hint": True, "destructive_hint": True},
        "read_result": {"read_only_hint": True},
    }
    assert (tools["math_add"].title, tools["math_add"].input_schema["required"]) == ("Add", ["a"])


async def test_each_outcome_is_marked(make, connect, server):
    reach = make(
        entry(add, "add", read_only=True),
        post(server.on("/lost", DROP), "lost"),
        post(server.on("/pay", {}), "pay", requires_approval=True),
    )
    async with connect(app_of(reach)) as client:
        good = await client.call_tool("add", {"a": "2"})
        calls = [("add", {"a": -1}), ("add", {}), ("adds", {}), ("lost", {}), ("pay", {})]
        bad = [await client.call_tool(*call) for call in calls]
    assert (good.is_error, good.content[0].text, good.structured_content) == (False, '{"sum":3}', {"sum": 3})
    assert all(result.is_error and result.structured_content is None for result in bad)
    assert [(result.meta[OUTCOME]["status"], result.meta[OUTCOME]["code"]) for result in bad] == [
        ("failed", "rejected"),
        ("failed", "invalid_arguments"),
        ("failed", "unknown_tool"),
        ("unknown", "connection_lost"),
        ("pending", "approval_required"),
    ]
    assert "Did you mean 'add'" in bad[2].content[0].text and not server.to("/pay")


async def test_a_cut_result_stays_cut_and_only_its_owner_reads_on(make, connect, server):
    rows = {"rows": [{"n": n, "note": f"row {n}"} for n in range(3000)]}
    app = app_of(make(entry(server.on("/rows", rows), "rows")))
    async with connect(app) as client:
        cut = await client.call_tool("rows")
        reading = {"handle": cut.meta[OUTCOME]["handle"], "query": "length(rows)"}
        assert cut.structured_content is None
        assert "3000" in (await client.call_tool("read_result", reading)).content[0].text
    async with connect(app, "bob") as client:
        assert (await client.call_tool("read_result", reading)).is_error


async def test_a_task_is_pending_but_no_error_and_can_be_waited_for(make, connect):
    async with connect(app_of(make(entry(add, "add", mode="task")))) as client:
        begun = await client.call_tool("add", {"a": 1})
        assert (begun.is_error, begun.meta[OUTCOME]["status"]) == (False, "pending")
        assert "wait_for_task" in await names(client)
        ended = await client.call_tool("wait_for_task", {"task_id": begun.meta[OUTCOME]["task_id"]})
    assert ended.structured_content == {"sum": 2}


async def test_an_image_is_passed_as_one(make, connect, server):
    async with connect(app_of(make(entry(server.on("/i", Reply(b"\x89PNG", type="image/png")))))) as client:
        image = (await client.call_tool("t")).content[1]
    assert (image.mime_type, image.data) == ("image/png", "iVBORw==")


async def test_a_key_in_meta_makes_a_write_happen_once_by_either_way(make, connect, server):
    async with connect(app_of(make(post(server.url, "order")))) as client:
        first = await client.call_tool("order", {"n": 1}, meta={KEY: "k1"})
        again = await client.call_tool(
            "call_tool", {"name": "order", "arguments": {"n": 1}}, meta={KEY: "k1"}
        )
        assert [result.meta[OUTCOME]["source"] for result in (first, again)] == ["live", "duplicate"]
        assert (await client.call_tool("order", {"n": 1}, meta={KEY: 7})).is_error
        await client.call_tool("order", {"n": 1})
    assert len(server.seen) == 2


async def test_the_caller_comes_from_the_host_and_the_trace_from_meta(make, connect):
    meta = {"traceparent": f"00-{'ab' * 16}-{'cd' * 8}-01", "principal": "ann"}
    async with connect(app_of(make(entry(whoami, read_only=True))), "bob") as client:
        assert (await client.call_tool("t", meta=meta)).structured_content == {
            "id": "bob",
            "trace": "ab" * 16,
        }


@pytest.mark.parametrize(
    ("user", "shown"), [("ann", "add order purge"), ("bob", "add order"), ("reader", "add")]
)
async def test_a_caller_is_shown_what_it_may_use(make, connect, server, user, shown):
    tools = [entry(add, "add", read_only=True), post(server.url, "order")]
    reach = make(*tools, post(server.url, "purge", allow={"roles": ["admin"]}))
    async with connect(app_of(reach), user) as client:
        assert await names(client) == [*shown.split(), "read_result"]
        assert (await client.call_tool("purge")).is_error == (user != "ann")


async def test_the_list_follows_the_registry_within_its_selection(make, connect):
    reach = make(entry(add, "math.add"), entry(add, "hidden"))
    async with connect(app_of(reach, "math.*")) as client:
        assert await names(client) == ["math_add", "read_result"]
        reach.add({"tools": [entry(add, "math.sum")]})
        assert not (await client.call_tool("math_sum", {"a": 1})).is_error
        assert "math_sum" in await names(client)
        assert (await client.call_tool("hidden", {"a": 1})).is_error
        assert (await client.call_tool("call_tool", {"name": "hidden", "arguments": {"a": 1}})).is_error


async def test_a_large_registry_is_searched_or_paged(make, connect, server, monkeypatch):
    monkeypatch.setattr("agent_reach_lc.mcp_server.service.PAGE_SIZE", 30)
    reach = make(
        *(entry(server.url, f"t{n}") for n in range(50)), entry(add, "add", description="Sum two numbers.")
    )
    async with connect(app_of(reach)) as client:
        assert await names(client) == ["search_tools", "call_tool", "read_result"]
        assert (
            '"name":"add"'
            in (await client.call_tool("search_tools", {"query": "sum numbers"})).content[0].text
        )
    async with connect(app_of(reach, listing="all")) as client:
        first = await client.list_tools()
        second = await client.list_tools(cursor=first.next_cursor)
        assert (len({tool.name for tool in first.tools + second.tools}), second.next_cursor) == (52, None)
        with pytest.raises(MCPError, match="cursor"):
            await client.list_tools(cursor="stale")


async def test_one_registry_calls_another_and_keeps_its_outcomes(make, server):
    inner = make(entry(add, "add"), post(server.on("/lost", DROP), "lost"))
    async with serving(app_of(inner)) as url:
        registry = {"imports": [{"mcp": {"url": url, "headers": {"user": "ann"}}}]}
        outer = await asyncio.to_thread(make, registry=registry)
        assert (await outer.ainvoke("add", {"a": 1})).data == {"sum": 2}
        assert (await outer.ainvoke("add", {"a": -1})).status == "failed"
        assert (await outer.ainvoke("lost")).status == "unknown"
    assert len(server.seen) == 1


CALL = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "t", "arguments": {}}}
ENVELOPE = {
    "io.modelcontextprotocol/protocolVersion": "2026-07-28",
    "io.modelcontextprotocol/clientCapabilities": {},
}
MODERN = {**CALL, "params": {"name": "t", "_meta": ENVELOPE}}
ROUTING = {"mcp-protocol-version": "2026-07-28", "mcp-method": "tools/call", "mcp-name": "t"}


@pytest.fixture
def ask(make, server):
    transport = httpx.ASGITransport(app_of(make(post(server.url))))

    def send(method="POST", headers=(), **body):
        usual = {
            "user": "ann",
            "accept": "application/json, text/event-stream",
            "content-type": "application/json",
        }
        client = httpx.AsyncClient(transport=transport)
        return client.request(method, "http://reach.test/mcp", headers=usual | dict(headers), **body)

    return send


@pytest.mark.parametrize(("body", "headers"), [(CALL, {}), (MODERN, ROUTING)])
async def test_the_short_path_answers_as_the_sdk_does(ask, monkeypatch, body, headers):
    short = (await ask(json=body, headers=headers)).json()
    monkeypatch.setattr("agent_reach_lc.mcp_server.asgi._plain_call", lambda *request: None)
    long = (await ask(json=body, headers=headers)).json()
    for reply in (short, long):
        del reply["result"]["_meta"][OUTCOME]["trace_id"]
        reply["result"]["_meta"][OUTCOME].pop("write_id", None)
    assert short == long


@pytest.mark.parametrize(
    ("request_", "status"),
    [
        ({"json": CALL, "headers": {"user": "nobody"}}, 401),
        ({"content": b" " * 5_000_000}, 413),
        ({"content": b"{"}, 400),
        ({"content": b"[" * 100_000}, 400),
        ({"json": [CALL]}, 400),
        ({"json": CALL, "headers": {"content-type": "text/plain"}}, 400),
        ({"json": CALL, "headers": {"accept": "text/html"}}, 406),
        ({"json": {**CALL, "params": {"name": "t", "arguments": []}}}, 200),
        ({"json": {key: CALL[key] for key in CALL.keys() - {"id"}}}, 202),
        ({"json": MODERN, "headers": {**ROUTING, "mcp-name": "other"}}, 400),
        ({"json": CALL, "headers": {"mcp-protocol-version": "2099-01-01"}}, 400),
        ({"method": "GET"}, 405),
    ],
)
async def test_a_bad_request_runs_nothing(ask, server, request_, status):
    reply = await ask(**request_)
    assert reply.status_code == status and b'"result"' not in reply.content
    assert server.seen == []
