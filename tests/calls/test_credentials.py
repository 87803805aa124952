import asyncio
import base64
import dataclasses
import hashlib
import hmac
import html
import itertools
import json
import logging
import time
from urllib.parse import parse_qsl, quote, quote_plus

import httpx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent_reach_lc import CallContext, Reach, RegistryError
from agent_reach_lc.redaction import MASK, Redactor
from tests.support.entries import entry, post
from tests.support.server import DROP, HANG, Reply, status

SECRET = "CaNaRy/zq9+Wx7=k&v"


def using(credential):
    return {"credentials": {"c": credential}}


@pytest.mark.parametrize(
    ("credential", "header", "value"),
    [
        ({"type": "Bearer", "token": "secret:k"}, "authorization", "Bearer s3cret"),
        ({"type": "api_key", "value": "secret:k"}, "x-api-key", "s3cret"),
        (
            {"type": "api_key", "name": "Authorization", "prefix": "Token ", "value": "secret:k"},
            "authorization",
            "Token s3cret",
        ),
        ({"type": "api_key", "in": "cookie", "name": "sid", "value": "secret:k"}, "cookie", "sid=s3cret"),
        (
            {"type": "basic", "username": "ann", "password": "secret:k"},
            "authorization",
            "Basic YW5uOnMzY3JldA==",
        ),
    ],
)
def test_fixed_credentials(make, server, monkeypatch, credential, header, value):
    monkeypatch.setenv("K", "s3cret")
    assert make(entry(server.url, auth_ref="c"), registry=using(credential)).invoke("t").ok
    assert server.seen[0].headers[header] == value


def test_an_argument_cannot_replace_a_query_key(make, server):
    credential = {"type": "api_key", "in": "query", "name": "key", "value": "ours"}
    make(entry(server.url, auth_ref="c"), registry=using(credential)).invoke("t", {"key": "theirs"})
    assert server.seen[0].target == "/?key=ours"


def test_signatures(make, server):
    md5 = {
        "type": "md5",
        "secret": "s3cret",
        "key_id": "app",
        "encoding": "upper_hex",
        "query": {"appid": "{key_id}", "sign": "{signature}"},
    }
    credentials = {"credentials": {"h": {"type": "hmac", "secret": "s3cret"}, "m": md5}}
    reach = make(
        post(f"{server.url}/pay?v=1", auth_ref="h"), post(server.url, "m", auth_ref="m"), registry=credentials
    )
    reach.invoke("t", {"city": "杭州"}), reach.invoke("m", {"z": 1, "b": "x y"})
    first, second = server.seen
    message = f"POST\n/pay\nv=1\n{first.headers['x-timestamp']}\n".encode() + first.body
    assert first.headers["x-signature"] == hmac.new(b"s3cret", message, "sha256").hexdigest()
    assert second.query == {
        "appid": "app",
        "sign": hashlib.md5(b"appid=app&b=x y&z=1&key=s3cret").hexdigest().upper(),
    }


def test_secrets_come_from_a_folder_and_rotate(make, server, tmp_path):
    reach = make(entry(server.url, auth_ref="secret:shop_key"), secrets=tmp_path)
    assert "$SHOP_KEY" in reach.invoke("t").text and not server.seen
    for value in ("first", "second"):
        (tmp_path / "shop_key").write_text(f"\ufeff{value}\r\n", "utf-8")
        reach.invoke("t")
    assert [sent.headers["authorization"] for sent in server.seen] == ["Bearer first", "Bearer second"]


@pytest.mark.parametrize("source", ["folder", "mapping", "function"])
def test_a_users_own_secret_never_falls_back_to_a_shared_one(make, server, tmp_path, monkeypatch, source):
    monkeypatch.setenv("K", "shared")
    (tmp_path / "ann").mkdir()
    (tmp_path / "ann/k").write_text("anns")
    (tmp_path / "k").write_text("shared")

    async def resolver(name, principal):
        return {"ann": "anns"}.get(principal.id)

    secrets = {"folder": tmp_path, "mapping": {"ann/k": "anns", "k": "shared"}, "function": resolver}[source]
    credential = {"type": "bearer", "token": "secret:k", "per_principal": True}
    reach = make(entry(server.url, auth_ref="c"), registry=using(credential), secrets=secrets)
    assert reach.invoke("t", principal="ann").ok
    refusals = [reach.invoke("t", principal=who).error.code for who in (None, "bo", ".", "bo/../ann")]
    assert refusals == ["access_denied"] + ["credential_error"] * 3
    assert [sent.headers["authorization"] for sent in server.seen] == ["Bearer anns"]


@pytest.fixture
def oauth(make, server):
    numbers = itertools.count(1)

    def setup(*tools, life=3600, replies=(), options=None, **keys):
        def issue(seen):
            time.sleep(0.05)
            n = next(numbers)
            return {"access_token": f"access-{n}", "refresh_token": f"refresh-{n}", "expires_in": life}

        url = server.on("/token", *[issue if reply is None else reply for reply in replies or [None]])
        credential = {
            "type": "oauth2",
            "token_url": url,
            "client_id": "app",
            "client_secret": "app-secret",
            **keys,
        }
        return make(
            *(tools or [entry(server.url, auth_ref="c")]), registry=using(credential), **(options or {})
        )

    return setup


def tokens_used(server):
    return [sent.headers["authorization"].removeprefix("Bearer ") for sent in server.to("/")]


async def test_one_token_serves_any_number_of_waiters_for_each_scope(oauth, server):
    reach = oauth(
        entry(server.url, auth_ref="c"),
        entry(server.url, "admin", auth_ref="c", auth={"scope": "admin"}),
        scope="read",
    )
    await asyncio.gather(*[reach.ainvoke("t") for _ in range(20)], asyncio.to_thread(reach.invoke, "t"))
    await reach.ainvoke("admin")
    assert tokens_used(server) == ["access-1"] * 21 + ["access-2"]
    forms = [dict(parse_qsl(sent.body.decode())) for sent in server.to("/token")]
    assert forms == [{"grant_type": "client_credentials", "scope": scope} for scope in ("read", "admin")]


def test_a_token_is_renewed_ahead_with_no_call_waiting(oauth, server, eventually):
    reach = oauth(life=1)
    reach.invoke("t")
    eventually(lambda: len(server.to("/token")) == 2)
    first, second = server.to("/token")
    assert second.at - first.at > 0.7 and len(server.to("/")) == 1


def test_a_good_token_serves_on_while_its_renewal_hangs(oauth, server, advance, eventually):
    reach = oauth(life=100, replies=[None, HANG])
    reach.invoke("t")
    advance(85)
    assert all(reach.invoke("t").ok for _ in range(3))
    eventually(lambda: len(server.to("/token")) == 2)
    assert tokens_used(server) == ["access-1"] * 4


def test_calls_fail_fast_while_the_token_server_is_down(oauth, server, advance):
    reach = oauth(post(server.url, auth_ref="c"), replies=[HANG, None], timeout_ms=300)
    assert {(r.status, r.error.code) for r in (reach.invoke("t") for _ in range(5))} == {
        ("failed", "credential_error")
    }
    assert len(server.seen) == 1
    advance(5)
    assert reach.invoke("t").ok


async def test_a_401_renews_the_token_once(oauth, server):
    server.on("/", lambda seen: status(401) if seen.headers["authorization"].endswith("-1") else {"ok": 1})
    reach = oauth(post(server.url, auth_ref="c"))
    assert all(response.ok for response in await asyncio.gather(*[reach.ainvoke("t") for _ in range(10)]))
    assert len(server.to("/token")) == 2
    server.on("/", status(401))
    assert (await reach.ainvoke("t")).error.code == "unauthorized" and len(server.to("/token")) == 3


def test_each_user_has_a_refresh_token_that_rotates(oauth, server, advance):
    secrets = {"ann/rt": "anns-first", "bo/rt": "bos-first"}

    def save(name, principal, token):
        secrets[f"{principal.id}/rt"] = token

    reach = oauth(
        refresh_token="secret:rt", per_principal=True, options={"secrets": secrets, "on_refresh_token": save}
    )
    for user, later in (("ann", 0), ("bo", 0), ("ann", 0), ("ann", 4000)):
        advance(later)
        reach.invoke("t", principal=user)
    assert tokens_used(server) == ["access-1", "access-2", "access-1", "access-3"]
    sent = [dict(parse_qsl(seen.body.decode()))["refresh_token"] for seen in server.to("/token")]
    assert sent == ["anns-first", "bos-first", "refresh-1"]


def test_access_is_enforced_at_the_call_and_recorded(make, server):
    agents = {
        "agents": {"clerk": {"capability": "C", "tools": ["t"]}, "boss": {"capability": "B", "tools": ["*"]}}
    }
    reach = make(
        entry(server.url, allow={"principals": ["ann", 7], "roles": ["audit"]}),
        entry(server.url, "secret", allow={"agents": ["boss"]}),
        entry(server.url, "open"),
        registry=agents,
    )
    users = ["ann", 7, {"id": "bo", "roles": ["audit"]}, {"id": "cy", "roles": "auditor"}, None]
    assert [reach.invoke("t", principal=user).ok for user in users] == [True, True, True, False, False]
    for agent, expected in (("boss", [True, True]), ("clerk", [False, False]), (None, [False, True])):
        with reach.context(agent=agent):
            assert [reach.invoke(name).ok for name in ("secret", "open")] == expected
    refusals = {(event.tool_id, event.principal, event.agent) for event in reach.events()}
    assert {("t", "cy", None), ("open", None, "clerk")} < refusals and len(server.seen) == 6
    assert make(entry(server.url), require_principal=True).invoke("t").error.code == "access_denied"


@pytest.mark.parametrize("connector", ["http", "python"])
def test_bind_keeps_a_user_to_their_own_rows(make, server, connector):
    endpoint = server.on("/", lambda seen: seen.query) if connector == "http" else lambda **given: given
    schema = {
        "type": "object",
        "properties": {"owner": {"type": "string"}, "org": {}},
        "additionalProperties": True,
    }
    bind = {"owner": "principal.id", "org": "principal.org.code"}
    reach, ann = (
        make(entry(endpoint, parameters=schema, bind=bind, aliases={"user": "owner"})),
        {"id": 7, "org": {"code": "x"}},
    )
    assert reach.invoke("t", principal=ann).data == {"owner": "7", "org": "x"}
    assert [reach.invoke("t", {key: "8"}, principal=ann).error.code for key in ("owner", "user")] == [
        "invalid_arguments"
    ] * 2
    assert [reach.invoke("t", principal=who).error.code for who in (None, "no org")] == ["access_denied"] * 2


@pytest.mark.parametrize(
    "rule", ["owner == principal().id", lambda row, principal: row["owner"] == principal.id]
)
def test_validation_can_see_the_principal(make, server, rule):
    reach = make(
        entry(
            server.on("/", {"owner": "ann", "title": "PRIVATE", "status": "PRIVATE"}), result_validation=rule
        )
    )
    assert reach.invoke("t", principal="ann").ok
    refused = reach.invoke("t", principal="bo")
    assert not refused.ok and not reach.invoke("t").ok and "PRIVATE" not in str(dataclasses.asdict(refused))


KINDS = {
    "bearer": {"type": "bearer", "token": SECRET},
    "query": {"type": "api_key", "in": "query", "name": "k", "value": "secret:canary"},
    "cookie": {"type": "api_key", "in": "cookie", "value": "secret:canary"},
    "basic": {"type": "basic", "username": "u", "password": "secret:canary"},
    "hmac": {"type": "hmac", "secret": "secret:canary"},
    "oauth2": {"type": "oauth2", "client_id": "app", "client_secret": "secret:canary"},
    "written": None,
}


@pytest.mark.parametrize("own_client", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_no_credential_appears_anywhere(make, server, store, tmp_path, caplog, monkeypatch, kind, own_client):
    caplog.set_level(logging.DEBUG)
    monkeypatch.setenv("CANARY", SECRET)
    monkeypatch.setenv("SHOP_TOKEN", SECRET)
    token_url = server.on("/token", {"access_token": "CaNaRy-access-token"})

    def echo(seen):
        whole = json.dumps([seen.target, seen.headers]).replace("/", "\\/")
        return {"headers": seen.headers, "url": seen.target, "nested": whole, SECRET: "as a key"}

    replies = [
        lambda seen: status(200, echo(seen), x_echo=seen.target),
        lambda seen: status(200, {"rows": [echo(seen)] * 3, "filler": list(range(9000))}),
        lambda seen: status(400, "x" * 290 + SECRET),
        lambda seen: Reply(f"<p>{html.escape(SECRET)}</p>".encode(), 500, type="text/html"),
        DROP,
    ]
    credential = KINDS[kind] and {**KINDS[kind], **({"token_url": token_url} if kind == "oauth2" else {})}
    auth = {"auth_ref": "c"} if credential else {"headers": {"X-Custom": "${SHOP_TOKEN}"}}
    reach = make(
        entry(server.on("/r", *replies), max_retries=0, cache={"ttl_s": 99}, **auth),
        post(server.on("/w", *replies), "w", **auth),
        registry=using(credential) if credential else None,
        store=store,
        http_client=httpx.AsyncClient() if own_client else None,
    )
    responses = [reach.invoke(tool, {"n": n}, idempotency_key=str(n)) for tool in "tw" for n in range(5)]
    responses.append(reach.read(responses[1].handle, "rows[-1]"))
    assert [response.ok for response in responses] == [True, True, False, False, False] * 2 + [True]
    visible = [
        *map(dataclasses.asdict, responses),
        responses,
        reach,
        dict(reach.tools),
        reach.unknown_writes(),
        reach.events(),
    ]
    everything = (
        str(visible) + caplog.text + "".join(path.read_text("latin-1") for path in tmp_path.glob("reach.db*"))
    )
    for trace in ("CaNaRy", "zq9", base64.b64encode(f"u:{SECRET}".encode()).decode()[4:20]):
        assert trace not in everything


def test_a_python_tools_secret_and_a_broken_resolver_leak_nothing(make, caplog):
    caplog.set_level(logging.DEBUG)

    def leaky(fail: bool, call: CallContext):
        if fail:
            raise RuntimeError(f"bad key {call.secret}")
        return {"used": call.secret, "context": repr(call)}

    def resolver(name, principal):
        if principal:
            raise ValueError(SECRET)
        return SECRET

    reach = make(entry(leaky, auth_ref="secret:k"), secrets=resolver)
    responses = [
        reach.invoke("t", {"fail": fail}, principal=who)
        for fail, who in ((False, None), (True, None), (False, "x"))
    ]
    assert responses[0].data["used"] == MASK and "bad key" in responses[1].text
    assert "CaNaRy" not in str(responses) + caplog.text


def test_a_registry_error_quotes_no_secret(monkeypatch):
    monkeypatch.setenv("API_TOKEN", SECRET)
    with pytest.raises(RegistryError) as caught:
        Reach.from_registry(
            {
                "tools": [entry("http://h", rate_limit="${API_TOKEN}")],
                **using({"type": "bearer", "tokn": SECRET}),
            }
        )
    assert len(caught.value.problems) == 2 and "CaNaRy" not in str(caught.value)


ENCODINGS = [
    str,
    quote,
    quote_plus,
    html.escape,
    lambda s: json.dumps(s)[1:-1],
    lambda s: quote(quote(s, safe="")),
]


@given(
    st.text(st.characters(categories=("L", "N", "P", "S", "Zs")), min_size=8),
    st.sampled_from(ENCODINGS),
    st.integers(0, 5),
)
def test_a_secret_is_found_however_it_is_written(secret, encode, shift):
    redactor = Redactor([secret])
    assert redactor.text(f"\n{encode(secret)}\n").strip("\n\\;") == MASK
    assert redactor.finds(base64.b64encode(b"x" * shift + secret.encode() + b"tail").decode())


@pytest.mark.parametrize("saved", ["k3y-value", "Bearer k3y-value"])
@pytest.mark.parametrize(
    "credential",
    [
        {"type": "bearer", "token": "secret:k"},
        {"type": "api_key", "name": "Authorization", "prefix": "Bearer ", "value": "secret:k"},
    ],
)
def test_a_secret_saved_with_its_scheme_gets_it_once(make, server, monkeypatch, credential, saved):
    monkeypatch.setenv("K", saved)
    make(entry(server.url, auth_ref="c"), registry={"credentials": {"c": credential}}).invoke("t")
    assert server.seen[0].headers["authorization"] == "Bearer k3y-value"
