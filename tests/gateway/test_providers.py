import socket
import threading

import httpx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import tool

from agent_reach_lc import CallContext, GatewayError, Provider, ReachToolkit, ToolError
from agent_reach_lc.wire.allowlist import Allowlist
from tests.support.entries import entry
from tests.support.server import Handler, Server, status


def provider_token(tools="*", **provides):
    return {"rights": ["call", "provide"], "act_for": "*", "provides": {"tools": tools, **provides}}


def record(url, **keys):
    return {"agent_id": "report", "description": "Write a weekly report.", "endpoint": url, **keys}


@pytest.fixture
def gateway(make, serve, server):
    credentials = {name: {"type": "bearer", "token": f"{name}-secret-1"} for name in ("granted", "payroll")}
    tokens = {
        "team": provider_token(credentials="granted"),
        "rival": provider_token(),
        "narrow": provider_token("narrow.*"),
        "ann": {},
    }
    reach = make(entry(server.url, "shop.list"), registry={"credentials": credentials})
    return serve(reach, tokens, networks=("127.0.0.1",))


@pytest.fixture
def outside(server):
    """A server on the same port of another loopback address, which is not on the allowlist."""
    other = Server.__new__(Server)
    super(Server, other).__init__(("127.0.0.2", server.server_port), Handler)
    other.seen, other.routes, other.stopping, other.lock = [], {}, threading.Event(), threading.Lock()
    other.url = f"http://127.0.0.2:{server.server_port}"
    threading.Thread(target=other.serve_forever, args=(0.005,), daemon=True).start()
    yield other
    other.stop()


def test_register_call_renew_and_withdraw(gateway, server):
    team, ann = gateway.client("team").catalog, gateway.client("ann")
    keys = {"input_schema": {"week": "integer"}, "auth": "granted", "timeout": "30s", "rate_limit": "100/min"}
    made = team.register(record(server.on("/report", {"pages": 3}), name="Report", **keys))
    assert ann.discover("weekly report")[0].tool_id == "report"
    assert ann.invoke("report", {"week": "x"}).error.code == "invalid_arguments"
    assert ann.invoke("report", {"week": 7}).data == {"pages": 3}
    assert (server.seen[0].json, server.seen[0].headers["authorization"]) == (
        {"week": 7},
        "Bearer granted-secret-1",
    )
    assert team.renew("report").expires_at > made.expires_at
    assert [found.tool_id for found in team.providers()] == ["report"]
    team.withdraw("report")
    assert ann.invoke("report", {"week": 7}).error.code == "unknown_tool"


def test_one_that_is_not_renewed_ends_but_keeps_its_id(gateway, server, advance, eventually):
    team = gateway.client("team").catalog
    team.register(record(server.url))
    advance(61)
    eventually(lambda: "report" not in gateway.reach.tools)
    with pytest.raises(LookupError, match="Register it again"):
        team.renew("report")
    with pytest.raises(GatewayError, match="Another provider"):
        gateway.client("rival").catalog.register(record(server.url))
    team.register(record(server.url))


def test_nobody_replaces_or_ends_anothers_tool(gateway, server):
    gateway.client("team").catalog.register(record(server.url))
    rival = gateway.client("rival").catalog
    for name in ("report", "Report", "re_port", "shop.list", "shop_list", "shopList"):
        with pytest.raises(GatewayError) as raised:
            rival.register(record(server.url, agent_id=name))
        assert raised.value.code == "taken"
    for steal in (rival.renew, rival.withdraw):
        with pytest.raises(LookupError):
            steal("report")
    assert rival.providers() == []
    with pytest.raises(GatewayError, match=r"only narrow\.\*"):
        gateway.client("narrow").catalog.register(record(server.url, agent_id="other"))
    with pytest.raises(GatewayError, match="`provide`"):
        gateway.client("ann").catalog.register(record(server.url, agent_id="other"))
    gateway.client().catalog.withdraw("report")


@pytest.mark.parametrize(
    "keys",
    [
        {"endpoint": {"type": "python", "target": "tests.support.entries:codes"}},
        {"endpoint": {"type": "mcp", "command": "true"}},
        {"endpoint": "file:///no/such/file"},
        {"endpoint": "URL/${GATEWAY_SECRET}"},
        {"endpoint": "URL/?api_key=written-secret"},
        {"endpoint": "http://127.0.0.{n}/"},
        {"target": "tests.support.entries:codes"},
        {"result_validation": "tests.support.entries:codes"},
        {"adapters": {"response": "tests.support.entries:codes"}},
        {"input_schema": {"type": "object", "properties": {"a": {"$ref": "URL/schema.json"}}}},
        {"input_schema": {"type": "object", "description": "x" * 200_000}},
        {"input_schema": {"a": "strnig"}},
        {"callback": True},
        {"auth_ref": "payroll"},
        {"auth_ref": "secret:GATEWAY_SECRET"},
        {"auth": {"type": "bearer"}},
        {"headers": {"x": "${GATEWAY_SECRET}"}},
        {"fallback": {"tool": "shop.list"}},
        {"bind": {"a": "principal.email"}},
        {"upstream": "shop"},
        {"rate_limit": "often"},
    ],
)
def test_a_registration_names_nothing_that_it_was_not_granted(gateway, server, keys):
    body = httpx.Request("POST", server.url, json=record("URL", **keys)).content.replace(
        b"URL", server.url.encode()
    )
    refused = gateway.request("POST", "/providers", token="team", content=body)
    assert refused.status_code in (403, 422), refused.text
    assert (list(gateway.reach.tools), server.seen) == (["shop.list"], [])


@pytest.mark.parametrize("schema", [{"$ref": "#"}, {"type": "object", "allOf": [{"$ref": "#"}]}])
def test_a_schema_that_is_only_itself_breaks_nobody(gateway, server, schema):
    gateway.request("POST", "/providers", record(server.url, input_schema=schema), "team")
    ann = gateway.client("ann")
    assert ann.invoke("report", {"a": 1}).text and ann.discover("weekly report", arguments={}) is not None
    assert "shop_list" in [found.name for found in ReachToolkit(ann).get_tools()]


def test_variables_stay_text(gateway, server, monkeypatch):
    monkeypatch.setenv("GATEWAY_SECRET", "never-shown")
    schema = {"a": {"type": "string", "default": "${GATEWAY_SECRET}"}}
    gateway.client("team").catalog.register(
        record(server.url, description="${GATEWAY_SECRET}", input_schema=schema)
    )
    assert gateway.client("ann").invoke("report").ok
    assert server.seen[0].json == {"a": "${GATEWAY_SECRET}"}
    assert "never-shown" not in gateway.request("GET", "/tools").text


def test_an_address_off_the_allowlist_is_refused(gateway, outside, make, serve, server):
    for url in (outside.url, outside.url.replace("127.0.0.2", "[::ffff:127.0.0.2]")):
        with pytest.raises(GatewayError, match="allowlist"):
            gateway.client("team").catalog.register(record(url))
    with pytest.raises(GatewayError, match="--allow-network"):
        serve(make()).client().catalog.register(record(server.url))


def test_a_redirect_cannot_leave_the_allowlist(gateway, server, other_server, outside):
    server.on("/away", status(307, Location=f"{outside.url}/inner"))
    server.on("/near", status(307, Location=f"{other_server.url}/"))
    client = gateway.client("team")
    for name in ("away", "near"):
        client.catalog.register(record(f"{server.url}/{name}", agent_id=name, method="GET"))
    assert "allowlist" in client.invoke("away").text and outside.seen == []
    assert client.invoke("near").ok and "reach-ticket" not in other_server.seen[0].headers


def test_a_name_that_is_pointed_elsewhere_later_is_not_reached(gateway, server, outside, monkeypatch):
    address = ["127.0.0.1"]

    async def resolve(loop, host, port, **options):
        return socket.getaddrinfo(address[0] if host == "localhost" else host, port, type=socket.SOCK_STREAM)

    monkeypatch.setattr("uvloop.Loop.getaddrinfo", resolve)
    client = gateway.client("team")
    client.catalog.register(record(f"http://localhost:{server.server_port}/"))
    address[0] = "127.0.0.2"
    response = client.invoke("report")
    assert (response.status, outside.seen, server.seen) == ("failed", [], []) and "allowlist" in response.text


def test_a_proxy_is_no_way_round_the_allowlist(gateway, server, other_server, monkeypatch):
    client = gateway.client("team")
    client.catalog.register(record(server.url))
    monkeypatch.setenv("http_proxy", other_server.url)
    monkeypatch.setenv("no_proxy", "")
    assert client.invoke("report").ok and (len(server.seen), other_server.seen) == (1, [])


@given(st.integers(0, 255), st.integers(0, 255), st.integers(1, 65535))
def test_the_allowlist_admits_exactly_its_rules(third, fourth, port):
    allowlist, address = (
        Allowlist(["127.0.1.0/24:8000-30000", " 127.0.2.7 ", "::1"]),
        f"127.0.{third % 4}.{fourth % 9}",
    )
    expected = (third % 4 == 1 and 8000 <= port <= 30000) or address == "127.0.2.7"
    assert allowlist.admits(address, port) == allowlist.admits(f"::ffff:{address}", port) == expected
    assert allowlist.admits("::1", port) and not allowlist.admits("localhost", port)


@given(st.text("127.0:/[]-f ", max_size=20))
def test_a_rule_is_read_or_named(rule):
    try:
        Allowlist([rule])
    except ValueError as error:
        assert repr(rule.strip()) in str(error)


def test_a_function_is_served_to_the_gateway_alone(gateway):
    calls = []

    def book(room: int, context: CallContext) -> dict:
        """Book a meeting room."""
        calls.append((room, context.principal.id, context.trace_id))
        if room == 0:
            raise ToolError("There is no such room.")
        return {"floor": 12 // (room - 1)}

    ann = gateway.client("ann")
    with Provider(book, gateway.client("team")) as provider:
        assert ann.tools["book"].description == "Book a meeting room."
        assert ann.invoke("book", {"room": 4}, trace_id="order-17").data == {"floor": 4}
        assert calls == [(4, "ann", "order-17")]
        refused = ann.invoke("book", {"room": 0})
        assert refused.status == "failed" and "no such room" in refused.text
        assert ann.invoke("book", {"room": 1}).status == "unknown"
        for headers in ({}, {"reach-ticket": "guessed"}):
            assert httpx.post(provider.url, json={"room": 4}, headers=headers).status_code == 401
        assert len(calls) == 3
    assert "book" not in gateway.reach.tools


def test_one_providers_ticket_does_not_open_another(gateway, server):
    gateway.client("rival").catalog.register(record(server.on("/", lambda seen: seen.headers)))
    echoed = gateway.client("ann").invoke("report")
    headers = {name: server.seen[0].headers[name] for name in ("reach-ticket", "reach-caller")}
    assert headers["reach-ticket"] not in echoed.text
    with Provider(lambda: 1, gateway.client("team"), tool_id="one", description="One.") as provider:
        assert httpx.post(provider.url, json={}, headers=headers).status_code == 401


def test_a_provider_registers_again_when_it_was_dropped(gateway, eventually):
    with Provider(lambda: 1, gateway.client("team"), tool_id="one", description="One.", ttl_s=1):
        gateway.client().catalog.withdraw("one")
        eventually(lambda: gateway.client("ann").invoke("one").data == 1)


def test_runnables_and_tools(gateway, scripted):
    @tool
    def add(a: int, b: int) -> int:
        """Add two numbers."""
        return a + b

    def shout(text: str) -> str:
        return text.upper()

    model, team, ann = scripted("A fine week."), gateway.client("team"), gateway.client("ann")
    chain = ChatPromptTemplate([("user", "Sum up {topic}.")]) | model.chat()
    with (
        Provider(add, team, read_only=True),
        Provider(RunnableLambda(shout), team, description="Shout."),
        Provider(chain, team, tool_id="sum_up", description="Sum up a topic."),
    ):
        assert ann.invoke("add", {"a": 1, "b": 2}).data == 3 and ann.tools["add"].is_read
        assert ann.invoke("shout", {"input": "hey"}).data == "HEY"
        assert ann.invoke("sum_up", {"topic": "sales"}).data == "A fine week."
        assert "Sum up sales." in model.text()
    with pytest.raises(ValueError, match="description="):
        Provider(chain, team, tool_id="sum_up")


def test_a_crew(gateway, scripted):
    from crewai import Agent, Crew, Task

    model = scripted("The report.")
    agent = Agent(role="Writer", goal="Write.", backstory="Writes.", llm=model.crew_llm())
    crew = Crew(
        agents=[agent], tasks=[Task(description="Report on {topic}.", expected_output="Text.", agent=agent)]
    )
    with Provider(crew, gateway.client("team"), tool_id="write", description="Write a report."):
        ann = gateway.client("ann")
        assert ann.tools["write"].parameters["required"] == ["topic"]
        for topic in ("sales", "costs"):
            assert ann.invoke("write", {"topic": topic}).data == "The report."
            assert f"Report on {topic}." in model.text()


def test_the_trace_the_depth_limit_and_denied_writes_hold_across_hops(gateway, server):
    team, seen = gateway.client("team"), []

    def hop(number):
        def call_next(context: CallContext, to: str = "") -> str:
            seen.append((context.trace_id, context.principal.id))
            return team.invoke(to or f"hop{number + 1}").text

        return Provider(call_next, team, tool_id=f"hop{number}", description="Pass on.", read_only=True)

    providers = [hop(number) for number in range(12)]
    for provider in providers:
        provider.start()
    try:
        deep = gateway.client("ann").invoke("hop0")
        assert "too_deep" in deep.text and seen == [(deep.trace_id, "ann")] * 10
        calls = gateway.client("ann").traces.get(deep.trace_id).walk()
        assert [depth for depth, span in calls if span.kind == "call"] == list(range(11))
        assert "provider hop0 -> provider hop0" in team.invoke("hop0", {"to": "hop0"}).text
        team.catalog.register(record(server.url))
        assert "writes_denied" in gateway.client("ann", writes="deny").invoke("hop0", {"to": "report"}).text
    finally:
        for provider in providers:
            provider.stop()


def test_a_provider_is_served_by_every_replica(make, serve, store, eventually):
    first, second = (serve(make(store=store), networks=("127.0.0.1",)) for _ in range(2))
    with Provider(lambda: 1, first.client(), tool_id="one", description="One."):
        eventually(lambda: second.client().invoke("one").data == 1)
    eventually(lambda: "one" not in second.reach.tools)
