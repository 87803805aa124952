import hashlib
import time

import pytest

from agent_reach_lc import GatewayError, ToolError
from agent_reach_lc.caller import Caller
from agent_reach_lc.gateway.tokens import Tokens, TokensError
from tests.support.entries import entry, post
from tests.support.gateway import OWNER
from tests.support.server import DROP

OPEN = {"/health", "/ready", "/callbacks/{token}"}
NEED_ONLY_A_TOKEN = {"/whoami", "/traces", "/traces/{trace_id}", "/writes/unknown"}


def test_every_route_wants_a_token_and_a_right(make, serve, server):
    gateway = serve(make(entry(server.url)), {"idle": {"rights": []}})
    paths = gateway.request("GET", "/openapi.json", token=None).json()["paths"]
    for path, methods in {**paths, "/mcp": ["post"]}.items():
        for method in methods if path not in OPEN else ():
            url = path.replace("{", "").replace("}", "")
            for token in (None, "wrong"):
                assert gateway.request(method, url, {}, token).status_code == 401, path
            if path not in NEED_ONLY_A_TOKEN:
                assert gateway.request(method, url, {}, "idle").status_code in (403, 422), path
    assert gateway.client("idle").invoke("t").error.code == "access_denied"
    assert gateway.request("POST", "/invoke", {"tool_id": "t"}, "idle").status_code == 403
    assert server.seen == []


def test_a_token_is_its_principal_and_no_other(make, serve, server):
    tool = entry(server.url, parameters={"who": "string"}, bind={"who": "principal.id"})
    tokens = {"ann": {}, "shop": {"principal": {"id": "s1"}, "act_for": "customer-*"}}
    gateway = serve(make(tool), tokens)
    ann, shop = gateway.client("ann"), gateway.client("shop")
    assert ann.invoke("t").ok and ann.invoke("t", principal="ann").ok
    assert shop.invoke("t").ok and shop.invoke("t", principal="customer-7").ok
    for client, claim in ((ann, "bob"), (shop, "ann"), (shop, "owner")):
        refused = client.invoke("t", principal=claim)
        assert refused.error.code == "access_denied" and "act_for" in refused.text
    assert [seen.query["who"] for seen in server.seen] == ["ann", "ann", "s1", "customer-7"]


def test_attributes_need_vouching(make, serve, server):
    tokens = {
        "ann": {"principal": {"id": "ann", "roles": ["clerk"]}, "act_for": "*"},
        "desk": {"act_for": "*", "vouch_for": {"roles": ["clerk"], "email": "*"}},
    }
    gateway = serve(make(entry(server.url, allow={"roles": "clerk"})), tokens)
    ann, desk = gateway.client("ann"), gateway.client("desk")
    assert ann.invoke("t").ok and ann.invoke("t", principal="ann").ok
    assert not ann.invoke("t", principal="bob").ok
    assert desk.invoke("t", principal={"id": "bob", "roles": ["clerk"], "email": "b@example.com"}).ok
    for client, more in (
        (ann, {"roles": ["clerk", "boss"]}),
        (desk, {"roles": "boss"}),
        (desk, {"tenant": 1}),
    ):
        assert "vouch_for" in client.invoke("t", principal={"id": "ann", **more}).text
    assert "vouch_for" in desk.invoke("t", principal={"id": "bob", "roles": {"clerk": 1, "boss": 1}}).text


def test_an_agent_must_be_granted(make, serve, server):
    agents = {"agents": [{"agent_id": "clerk", "capability": "Looks.", "tools": ["t"]}]}
    tools = entry(server.url, allow={"agents": "clerk"}), entry(server.url, "other")
    tokens = {"plain": {}, "team": {"agents": "cl*"}, "fixed": {"agent": "clerk"}}
    gateway, clerk = serve(make(*tools, registry=agents), tokens), Caller(agent="clerk")
    assert "may not act as" in gateway.client("plain").invoke("t", caller=clerk).text
    assert gateway.client("team").invoke("t", caller=clerk).ok
    fixed = gateway.client("fixed")
    assert fixed.invoke("t").ok and not fixed.invoke("other").ok
    assert not fixed.invoke("other", caller=Caller(agent="nobody")).ok


def test_approving_is_a_right(make, serve, server):
    gateway = serve(
        make(post(server.url, requires_approval=True)), {"bot": {}, "ui": {"rights": ["call", "approve"]}}
    )
    refused = gateway.client("bot", approver=lambda request: True).invoke("t")
    assert "`approve`" in refused.text and server.seen == []
    assert gateway.client("ui", approver=lambda request: True).invoke("t").ok


def test_a_token_sees_and_calls_only_its_tools(make, serve, server):
    tools = [
        entry(server.url, name, description=f"Find {name} records.") for name in ("shop_list", "hr_list")
    ]
    barred = entry(server.url, "shop_admin", allow={"roles": "boss"})
    gateway = serve(
        make(*tools, barred, post(server.url, "shop_pay")), {"app": {"tools": "shop*", "writes": "deny"}}
    )
    client = gateway.client("app")
    assert list(client.tools) == ["shop_list", "shop_pay"]
    assert client.invoke("hr_list").error.code == "unknown_tool"
    assert "hr_list" not in client.invoke("hr_lis").text
    assert "hr_list" not in [match.tool_id for match in client.discover("hr_list records", threshold=0)]
    assert client.act("find hr_list records").tool_id != "hr_list"
    assert gateway.request("GET", "/tools/hr_list", token="app").status_code == 404
    assert client.invoke("shop_pay").error.code == "writes_denied"


def test_handles_keys_traces_and_writes_are_their_principals(make, serve, server):
    rows = server.on("/rows", [{"n": n, "text": f"word {n} " * 30} for n in range(900)])
    tools = entry(rows), post(f"{server.url}/pay", "pay"), post(server.on("/drop", DROP), "drop")
    rights = {"rights": ["call", "resolve"]}
    gateway = serve(make(*tools), {"ann": rights, "bob": rights})
    ann, bob = gateway.client("ann"), gateway.client("bob")
    cut, unknown = ann.invoke("t"), ann.invoke("drop")
    assert ann.read(cut.handle, "length(@)").ok and bob.read(cut.handle).error.code == "handle_expired"
    assert ann.traces.get(cut.trace_id) and bob.traces.get(cut.trace_id) is None
    assert bob.traces.list(tool="t") == bob.unknown_writes() == [] != ann.traces.list(tool="t")
    bob.invoke("pay", trace_id=cut.trace_id)
    assert [span.name for span in bob.traces.get(cut.trace_id).find("call")] == ["pay"]
    assert [span.name for span in ann.traces.get(cut.trace_id).find("call")] == ["t"]
    assert [c.invoke("pay", idempotency_key="k").source for c in (ann, bob)] == ["live", "live"]
    with pytest.raises(LookupError):
        bob.resolve_write(unknown.write_id, happened=False)
    for pry in (lambda: bob.traces.list(principal="ann"), lambda: bob.learned(everyone=True), bob.events):
        with pytest.raises(GatewayError, match="token 'bob'"):
            pry()
    ann.resolve_write(unknown.write_id, happened=True)


def test_what_a_tool_does_to_answer_is_not_its_callers(make, serve, server):
    def average() -> int:
        reach.invoke("inner_log", {"salary": 9100})
        reach.tasks.result(reach.invoke("inner_slow").task_id)
        return len(reach.invoke("inner").data)

    inner = server.on("/inner", {"salary": 9100})
    reach = make(
        entry(average, "average", read_only=True, parameters={}),
        entry(inner, "inner"),
        entry(inner, "inner_slow", mode="task"),
        post(server.on("/drop", DROP), "inner_log"),
    )
    gateway = serve(reach, {"ann": {"tools": "average"}})
    called = gateway.client("ann").invoke("average")
    for path in (f"/traces/{called.trace_id}", "/writes/unknown"):
        assert "salary" in gateway.request("GET", path).text
        assert "salary" not in gateway.request("GET", path, token="ann").text
    assert gateway.client("ann").tasks.list() == [] != gateway.client().tasks.list(everyone=True)


def test_an_agent_that_is_not_granted_keeps_its_instructions(make, serve, server):
    agents = [{"agent_id": "hr", "capability": "Staff.", "instructions": "Keep quiet.", "tools": ["t"]}]
    gateway = serve(
        make(entry(server.url), registry={"agents": agents}), {"ann": {}, "team": {"agents": "hr"}}
    )
    assert gateway.client("team").agents["hr"].instructions == "Keep quiet."
    assert "quiet" not in gateway.request("GET", "/tools", token="ann").text
    with pytest.raises(ToolError, match="see `agents`"):
        gateway.client("ann").agents["hr"].target({})


def test_a_rehearsal_shows_the_endpoint_to_an_auditor_alone(make, serve, server):
    gateway, body = (
        serve(make(post(server.url)), {"ann": {}}),
        {"tool_id": "t", "context": {"writes": "dry_run"}},
    )
    assert server.url in gateway.request("POST", "/invoke", body).text
    assert server.url not in gateway.request("POST", "/invoke", body, "ann").text


def test_reported_spans_are_the_tokens_own_word(make, serve, server):
    gateway = serve(make(entry(server.url)), {"ann": {}, "bob": {}})
    step = {"trace_id": "r", "span_id": "a" * 16, "kind": "model", "name": "made-up", "status": "success"}
    step |= {
        "started": time.time(),
        "duration_ms": 1,
        "facts": {"attempts": 1, "scope": 1, "input_tokens": 3},
    }
    for odd, status in (
        ({"principal": "bob"}, 403),
        ({"kind": "call"}, 422),
        ({"facts": {"score": []}}, 422),
        ({}, 200),
    ):
        assert gateway.request("POST", "/traces", {"spans": [step | odd]}, "ann").status_code == status
    (span,) = gateway.client().traces.get("r").roots
    assert (span.principal, span.facts) == ("ann", {"input_tokens": 3, "reported_by": "ann"})
    assert gateway.client("bob").traces.get("r") is None
    assert "made-up" not in gateway.request("GET", "/metrics").text


async def test_a_lease_fences_across_the_hop_and_is_its_principals(make, serve, server):
    gateway = serve(make(post(server.url)), {"ann": {}, "bob": {}})
    ann, bob = gateway.client("ann"), gateway.client("bob")
    assert await ann.desk.leases.hold("task", "one", 60, is_new=True)
    assert not await gateway.client("ann").desk.leases.hold("task", "two", 60, is_new=True)
    assert not await bob.desk.leases.release("task", "one", has_stopped=False)
    assert (await ann.ainvoke("t", caller=Caller(leases={"task": "one"}))).ok
    assert await ann.desk.leases.release("task", "one", has_stopped=False)
    assert (await ann.ainvoke("t", caller=Caller(leases={"task": "one"}))).error.code == "lease_ended"


def test_no_client_sees_an_endpoint_or_a_secret(make, serve, server, monkeypatch):
    monkeypatch.setenv("HOOK_TOKEN", "path-secret-123")
    server.on("/path-secret-123", lambda seen: {"echo": [seen.headers, seen.target]})
    endpoint = {"url": server.url + "/${HOOK_TOKEN}", "headers": {"X-Api-Key": "header-secret-123"}}
    registry = {
        "credentials": {"inner_login": {"type": "bearer", "token": "bearer-secret-123"}},
        "agents": [
            {"agent_id": "a", "capability": "x", "crewai": {"embedder": {"api_key": "crew-secret-123"}}}
        ],
    }
    gateway = serve(make(entry(endpoint, auth_ref="inner_login"), registry=registry), {"app": {}})
    for token in (OWNER, "app"):
        called = gateway.request("POST", "/invoke", {"tool_id": "t"}, token)
        paths = ("/tools", "/tools/t", f"/traces/{called.json()['trace_id']}")
        shown = "".join(gateway.request("GET", path, token=token).text for path in paths)
        assert "secret-123" not in called.text + shown
    assert called.json()["upstream"] is None
    assert server.url not in shown and "inner_login" not in shown


def test_a_file_as_people_save_it(tmp_path, monkeypatch):
    monkeypatch.setenv("ONE", "first\n")
    monkeypatch.setenv("TWO", "second")
    hashed = hashlib.sha256(b"third").hexdigest().upper()
    text = "Tokens:\n  a: {token: '${ONE}', Rights: [Call, null]}\n  b:\n    token: secret:two\n"
    text += f"  c: {{sha256: {hashed}}}\n  d:\n"
    (path := tmp_path / "tokens.yaml").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    tokens = Tokens(path)
    assert [tokens.holder(token).name for token in (b"first", b"second", b"third")] == ["a", "b", "c"]
    assert tokens.holder(b"secret:two") is tokens.holder(hashed.lower().encode()) is None


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("tokens:\n  a: {token: hush1, right: [call]}", r":2: .*Did you mean 'rights'"),
        ("tokens:\n  a: {token: hush1, rights: [fly]}", "rights"),
        ("tokens:\n  a: {token: hush1}\n  b: {token: hush1}", r":3: .*same token as 'a'"),
        ("tokens:\n  a: {rights: call}", "one of token and sha256"),
        ("tokens:\n  a: {token: '${NOT_SET_ANYWHERE}'}", "not set"),
        ("tokens:\n  a: {token: 'hush 1'}", "no spaces"),
        ("tokens:\n  a: {token: hush1, rights: provide}", "go together"),
        (
            "tokens:\n  a: {token: hush1, rights: provide, provides: {tools: a, networks: localhost}}",
            "host name",
        ),
        ("tokens:\n  a: hush1", "keys such as"),
        ("- hush1", "under `tokens`"),
        ("", "empty"),
    ],
)
def test_a_mistake_is_named_without_the_token(tmp_path, text, said):
    (path := tmp_path / "tokens.yaml").write_text(text)
    with pytest.raises(TokensError, match=said) as raised:
        Tokens(path)
    assert "hush" not in str(raised.value)


def test_a_short_token_is_for_loopback_alone():
    assert Tokens.of_owner("short").holder(b"short").entry.owner
    with pytest.raises(TokensError, match="at least 16"):
        Tokens.of_owner("short", min_length=16)
