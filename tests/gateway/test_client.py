import asyncio
import inspect
import subprocess
import sys

import httpx
import pytest

from agent_reach_lc import GatewayError, Reach, ReachClient
from tests.support.entries import entry, post
from tests.support.gateway import OWNER
from tests.support.server import DROP, closed_port_url, status

CITY = {"city": "string"}


def test_it_has_the_methods_of_reach():
    local_only = {"from_registry", "skipped"}
    client = ReachClient("http://127.0.0.1:1", "t")
    for name in {name for name in dir(Reach) if not name.startswith("_")} - local_only:
        assert name in dir(client)
        if callable(ours := getattr(Reach, name)):
            assert (
                inspect.signature(getattr(ReachClient, name)).parameters == inspect.signature(ours).parameters
            )


def test_a_response_is_the_same_as_a_local_one(make, serve, server):
    server.on("/w", {"city": "杭州", "id": 2**70, "none": None, "ratio": 0.1})
    gateway = serve(
        make(entry(f"{server.url}/w", parameters=CITY), entry(server.on("/no", status(404)), "no"))
    )
    for call in (
        ("t", {"city": "杭州"}),
        ("t", '{"city": "x"}'),
        ("t", {"town": 1}),
        ("t", [1]),
        ("no",),
        ("nope",),
    ):
        remote, local = gateway.client().invoke(*call), gateway.reach.invoke(*call)
        for name in ("status", "data", "text", "source", "error", "warnings", "tool_id"):
            assert getattr(remote, name) == getattr(local, name)
    assert gateway.client().invoke("no").upstream.status == 404


@pytest.mark.parametrize("value", [float("nan"), "\ud800", object(), {(1,): 2}])
def test_what_json_cannot_carry_is_refused_unsent(make, serve, server, value):
    response = serve(make(post(server.url))).client().invoke("t", {"v": value})
    assert (response.error.code, server.seen) == ("invalid_arguments", [])


def test_keys_jobs_and_unknown_writes_hold(make, serve, server):
    tools = post(f"{server.url}/pay"), post(server.on("/drop", DROP), "drop")
    client = serve(make(*tools)).client()
    assert [client.invoke("t", {"n": 1}, idempotency_key="k").source for _ in range(2)] == [
        "live",
        "duplicate",
    ]
    assert client.invoke("t", {"n": 2}, idempotency_key="k").error.code == "key_conflict"
    for _ in range(2):
        with client.context(job="night"):
            client.invoke("t", {"n": 3})
    assert len(server.to("/pay")) == 2
    unknown = client.invoke("drop")
    assert (unknown.status, client.invoke("drop").error.code) == ("unknown", "held")
    assert [write.id for write in client.unknown_writes()] == [unknown.write_id]
    client.resolve_write(unknown.write_id, happened=False)
    with pytest.raises(LookupError):
        client.resolve_write(unknown.write_id, happened=False)
    client.invoke("drop")
    assert len(server.to("/drop")) == 2
    assert "write_unknown" in [event.kind for event in client.events()]


def test_discovery_and_learning(make, serve, server):
    weather = entry(server.url, "weather", description="Current weather in a city.", parameters=CITY)
    gateway = serve(make(weather, entry(server.url, "stock", description="A share's price.")))
    client = gateway.client()
    assert client.discover("weather in Oslo") == gateway.reach.discover("weather in Oslo") != []
    assert client.discover("weather in Oslo", where=lambda tool: tool.tool_id != "weather") == []
    assert client.act("current weather", {"city": "Oslo"}).tool_id == "weather"
    client.learn("ticker quote", "stock", principal="ann")
    assert client.discover("ticker quote")[0].tool_id == "stock"
    assert [found.intent for found in client.learned(principal="ann")] == ["ticker quote"]
    assert client.forget(principal="ann") == 1
    with pytest.raises(ValueError, match="exists"):
        client.learn("x", "nope")


def test_check_sends_nothing(make, serve, server):
    client = serve(make(post(server.url, parameters=CITY))).client()
    assert client.check("t") is client.check("t", {"city": "Oslo"}) is None
    assert "city" in client.check("t", {}) and "no tool" in client.check("u")
    assert server.seen == []


def test_a_cut_result_is_read_back(make, serve, server):
    rows = [{"id": n, "text": f"row {n} " * 20} for n in range(3000)]
    client = serve(make(entry(server.on("/rows", rows)))).client()
    response = client.invoke("t")
    assert response.data == rows
    assert client.read(response.handle, "length(@)").data == 3000
    assert client.read(response.handle, "[[").error.code == client.read(None).error.code == "bad_query"


def test_the_approver_decides(make, serve, server):
    gateway, asked = serve(make(post(server.url, requires_approval=True))), []
    assert gateway.client().invoke("t", {"n": 1}).approval.arguments == {"n": 1}
    assert gateway.client(approver=lambda request: "no").invoke("t").error.code == "approval_denied"
    assert server.seen == []
    assert gateway.client(approver=lambda request: asked.append(request) or True).invoke("t", {"n": 2}).ok
    assert [request.arguments for request in asked] == [seen.json for seen in server.seen] == [{"n": 2}]


def test_writes_can_be_denied_or_rehearsed(make, serve, server):
    gateway = serve(make(post(server.url)))
    assert gateway.client(writes="deny").invoke("t").error.code == "writes_denied"
    assert gateway.client(writes="dry_run").invoke("t").error.code == "dry_run"
    assert server.seen == []


def test_a_trace_id_reaches_the_trace_and_the_upstream(make, serve, server):
    client, trace_id = serve(make(entry(server.url))).client(), "ab" * 16
    assert client.invoke("t", trace_id=trace_id).trace_id == trace_id
    assert trace_id in server.seen[0].headers["traceparent"]
    client.invoke("t", trace_id="order/../17")
    assert [span.name for span in client.traces.get("order/../17").find("call")] == ["t"]
    assert client.traces.get("other") is None and client.traces.last().summary.calls == 1
    assert (len(client.traces.list()), client.traces.stats()[0].calls) == (2, 2)


def test_tools_follow_the_gateway_and_outlast_it(make, serve, server):
    gateway = serve(make(entry(server.url)))
    client = gateway.client()
    first = client.tools["t"]
    assert client.tools["t"] is first and first.is_read
    gateway.reach.add({"tools": [post(server.url, "查询/a b")]})
    assert client.invoke("查询/a b").ok and not client.tools["查询/a b"].is_read
    gateway.stop()
    assert client.invoke("t").error.code == "unreachable" and len(client.tools) == 2


def test_one_client_serves_many_loops_and_an_httpx_client(make, serve, server):
    gateway = serve(make(entry(server.url)))
    for client in (gateway.client(), gateway.client(http_client=httpx.AsyncClient())):

        async def many(client=client):
            assert list(client.tools) == ["t"]
            return await asyncio.gather(*[client.ainvoke("t") for _ in range(10)])

        assert all(response.ok for _ in range(2) for response in asyncio.run(many()))


def test_faults_say_what_is_wrong(make, serve, server, monkeypatch):
    monkeypatch.delenv("REACH_TOKEN", raising=False)
    gateway = serve(make(entry(server.url)))
    assert "valid token" in gateway.client("wrong").invoke("t").text
    with pytest.raises(GatewayError, match="did not answer"):
        _ = ReachClient(closed_port_url(), "t").tools
    with pytest.raises(GatewayError, match="not the gateway"):
        _ = ReachClient(server.url, "t").tools
    with pytest.raises(ValueError, match="REACH_TOKEN"):
        ReachClient(gateway.url)
    with pytest.raises(ValueError, match="URL"):
        ReachClient("localhost:8080", "t")
    assert OWNER not in repr(gateway.client())


def test_it_needs_no_extra_and_no_closing(make, serve, server):
    program = f"""
import sys
sys.modules.update(dict.fromkeys(["fastapi", "starlette", "uvicorn", "mcp", "redis", "docket", "prometheus_client"]))
from agent_reach_lc import Provider, ReachClient
client = ReachClient({serve(make(entry(server.url))).url!r}, {OWNER!r})
print(client.invoke("t").status, *client.tools)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=90)
    assert (done.stdout, done.stderr) == ("success t\n", "")
