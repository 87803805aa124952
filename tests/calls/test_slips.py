"""Entries and options as people really write them, where a misreading would leak or mislead."""

import pytest
from pydantic import SecretStr

from agent_reach_lc import Reach, RegistryError
from tests.support.entries import entry, post
from tests.support.server import Reply, closed_port_url


@pytest.mark.parametrize(
    "path",
    ["rows[].ssn", "rows[*].ssn", "$.rows[*].ssn", "rows.*.ssn", "rows[0].ssn", "debug, rows.ssn", "*.ssn"],
)
def test_a_path_in_query_syntax_selects_the_same_field(make, server, path):
    url = server.on("/r", {"rows": [{"id": 1, "ssn": "x"}]})
    reach = make(
        entry(url, "strip", return_schema={"strip_fields": [path]}),
        entry(url, "keep", return_schema={"keep_fields": [path]}),
    )
    assert reach.invoke("strip").data == {"rows": [{"id": 1}]}
    assert reach.invoke("keep").data == {"rows": [{"ssn": "x"}]}


def test_a_star_is_any_key_beside_the_named_ones(make, server):
    url = server.on("/r", {"ann": {"id": 1, "ssn": "x"}, "bob": {"id": 2, "ssn": "y"}, "ids[]": 3})
    reach = make(entry(url, return_schema={"strip_fields": ["*.ssn", "ann.id", "ids[]"]}))
    assert reach.invoke("t").data == {"ann": {}, "bob": {"id": 2}}


@pytest.mark.parametrize(
    ("body", "kind"),
    [
        (b'{"ssn":"S-123"}\n{"id":', "application/x-ndjson"),
        (b"<a><ssn>S-123</ssn><b>", "application/xml"),
        (b"id,ssn\n1,S-123\n", "text/plain"),
    ],
)
def test_a_stripped_field_does_not_get_through_as_text(make, server, body, kind):
    url = server.on("/r", Reply(body, type=kind), Reply(b"The ssn is not needed.\nBye.", type="text/plain"))
    reach = make(entry(url, return_schema={"strip_fields": ["ssn"]}))
    response = reach.invoke("t")
    assert (response.status, response.data) == ("partial", None)
    assert "S-123" not in response.text
    assert reach.invoke("t").text.startswith("The ssn")


def test_a_fallbacks_json_text_is_stripped(make):
    reach = make(
        entry(closed_port_url(), return_schema={"strip_fields": ["ssn"]}, fallback="other"),
        entry(lambda: '{"id": 1, "ssn": "x"}', "other", read_only=True),
    )
    assert reach.invoke("t").data == {"id": 1}


@pytest.mark.parametrize("rule", ["ok == true", "ok != False", 'state != "error"', 'rows[?a == "b"]'])
def test_a_value_that_jmespath_would_read_as_a_key_is_a_mistake(make, server, rule):
    with pytest.raises(RegistryError, match="names a key"):
        make(post(server.url, result_validation=rule))


@pytest.mark.parametrize("rule", ["ok == `true`", 'ok == @."好"', '"好" == ok', "error == null"])
def test_true_comparisons_still_load(make, server, rule):
    assert make(post(server.on("/r", {"ok": True, "好": True}), result_validation=rule)).invoke("t").ok


@pytest.mark.parametrize("secret", [SecretStr("123456789"), b"123456789", 123456789])
def test_a_secret_need_not_be_text(make, server, secret):
    for secrets in ({"key": secret}, lambda name, principal: secret):
        make(entry(server.url, auth_ref="secret:key"), secrets=secrets).invoke("t")
    assert [seen.headers["authorization"] for seen in server.seen] == ["Bearer 123456789"] * 2


def test_a_role_that_is_false_is_not_held(make, server):
    reach = make(entry(server.url, allow={"roles": ["admin"]}))
    users = [{"id": 1, "roles": {"admin": is_held}} for is_held in (False, True)]
    assert [reach.invoke("t", principal=user).ok for user in users] == [False, True]


def test_an_allow_that_names_nobody_is_a_mistake(make, server):
    with pytest.raises(RegistryError, match="Give agents, principals or roles"):
        make(entry(server.url, allow={"roles": None}))


@pytest.mark.parametrize(
    ("intent", "runs"),
    [
        ("cancel my order", True),
        ("can you cancel my order?", True),
        ("cancel Bob's order", True),
        ("was my order cancelled?", False),
        ("how do I cancel an order", False),
        ("undo the cancellation of my order", False),
        ("restore a deleted user account", False),
        ("delete a user's avatar", False),
        ("提交报销申请", True),
        ("怎么提交报销申请", False),
    ],
)
def test_act_runs_no_write_that_was_only_mentioned(make, server, intent, runs):
    described = {
        "orders.cancel": "Cancel an order.",
        "users.delete": "Delete a user account.",
        "mail.send": "Send an email to a customer.",
        "claims.submit": "提交报销申请",
    }
    reach = make(*[post(server.url, tool_id, description=text) for tool_id, text in described.items()])
    assert (reach.act(intent).ok, bool(server.seen)) == (runs, runs)


def test_a_fallback_does_not_get_round_the_check_of_whose_row_it_is(make, server):
    reach = make(
        entry(closed_port_url(), result_validation="owner == principal().id", fallback="mirror"),
        entry(server.on("/r", {"owner": "ann"}), "mirror"),
    )
    assert reach.invoke("t", principal="ann").data == {"owner": "ann"}
    refused = reach.invoke("t", principal="bob")
    assert (refused.status, refused.data) == ("failed", None)


def test_a_request_adapter_cannot_drop_a_bound_argument(make, server):
    keys = {"parameters": {"q": "string", "user": "string"}, "bind": {"user": "principal.id"}}
    reach = make(
        entry(server.url, "drops", adapters={"request": {"query": "q"}}, **keys),
        entry(server.url, "keeps", adapters={"request": {"query": "q", "uid": "user"}}, **keys),
    )
    assert [reach.invoke(name, {"q": "x"}, principal="ann").ok for name in ("drops", "keeps")] == [
        False,
        True,
    ]
    assert [seen.query for seen in server.seen] == [{"query": "x", "uid": "ann"}]


@pytest.mark.parametrize("adapter", ["{a: x, b: y, c: {d: o}}", {"a": "x", "b": "y", "c": {"d": "o"}}])
def test_a_request_adapter_sends_the_nulls_that_were_given_and_no_others(make, server, adapter):
    parameters = {"type": "object", "properties": {"x": {}, "y": {}, "o": {"type": "object"}}}
    reach = make(post(server.url, parameters=parameters, adapters={"request": adapter}))
    reach.invoke("t", {"x": None, "o": {"k": None}})
    assert server.seen[0].json == {"a": None, "c": {"d": {"k": None}}}


@pytest.mark.parametrize("life", [0, -1])
def test_a_token_that_does_not_expire_is_fetched_once(server, life):
    token_url = server.on("/token", {"access_token": "access-1234", "expires_in": life})
    credential = {"type": "oauth2", "token_url": token_url, "client_id": "a", "client_secret": "secret-1234"}
    with Reach.from_registry(
        {"credentials": {"c": credential}, "tools": [entry(server.url, auth_ref="c")]}
    ) as reach:
        assert all(reach.invoke("t").ok for _ in range(3))
    assert len(server.to("/token")) == 1
