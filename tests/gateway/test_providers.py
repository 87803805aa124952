import socket
import threading

import httpx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent_reach_lc import GatewayError, ReachToolkit
from agent_reach_lc.wire.allowlist import Allowlist
from tests.support.gateway import record
from tests.support.server import Handler, Server, status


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
