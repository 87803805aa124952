import json

import pytest
from graphql import introspection_from_schema

from tests.support.entries import codes
from tests.support.graphql_server import SDL, Shop
from tests.support.server import Reply, status

ORDER = "query($id: ID!) { order(id: $id) { id note courier total } }"
PLACE = "mutation($note: String!, $input: OrderInput) { place(note: $note, input: $input) { id total } }"
ORDERS = """query($first: Int = 2, $after: String) {
  orders(first: $first, after: $after) { nodes { id %s } pageInfo { hasNextPage endCursor } } }"""
BY_CURSOR = {
    "by": "cursor",
    "param": "after",
    "next": "orders.pageInfo.hasNextPage && orders.pageInfo.endCursor",
}


@pytest.fixture
def shop(server):
    service = Shop()
    server.on("/graphql", service.serve)
    return service


@pytest.fixture
def tool(server):
    def entry(query, endpoint=None, **keys):
        where = {"type": "graphql", "url": f"{server.url}/graphql", "query": query, **(endpoint or {})}
        return {"tool_id": "t", "description": "An operation.", "endpoint": where, **keys}

    return entry


def test_arguments_become_variables(make, tool, shop, server):
    response = make(tool(ORDER)).invoke("t", {"id": "7"})
    assert response.data == {"order": {"id": "7", "note": "杭州", "courier": "Bike", "total": 0}}
    assert server.seen[0].json == {"query": ORDER, "variables": {"id": "7"}}
    assert "idempotency-key" not in server.seen[0].headers and response.upstream.status == 200


def test_an_id_may_be_a_number(make, tool, shop):
    assert make(tool(ORDER)).invoke("t", {"id": 7}).data["order"]["id"] == "7"


def test_the_operation_gives_the_kind_and_the_parameters(make, tool, server):
    read, write = (make(tool(query)).tools["t"] for query in (ORDERS % "", PLACE))
    assert (read.is_read, write.is_read, write.is_repeatable, server.seen) == (True, False, False, [])
    assert read.parameters["properties"] == {
        "first": {"type": "integer", "default": 2},
        "after": {"type": "string"},
    }
    assert write.parameters["required"] == ["note"]


@pytest.mark.parametrize("form", ["sdl", "introspection"])
def test_a_schema_file_types_the_inputs_and_checks_the_query(make, mistake, tool, shop, tmp_path, form):
    text = SDL if form == "sdl" else json.dumps({"data": introspection_from_schema(shop.schema)})
    (tmp_path / "schema").write_text(text, encoding="utf-8-sig")
    typed = {"schema_file": str(tmp_path / "schema")}
    reach = make(tool(PLACE, typed))
    assert "How soon" in json.dumps(reach.tools["t"].parameters)
    assert "SLOW" in reach.invoke("t", {"note": "n", "input": {"speed": "WARP"}}).text
    assert reach.invoke(
        "t", {"note": "n", "input": {"speed": "FAST", "due": None, "parts": [{"speed": "SLOW"}]}}
    ).ok
    assert shop.placed == [{"note": "n", "input": {"speed": "FAST", "parts": [{"speed": "SLOW"}]}}]
    assert "Did you mean 'note'" in mistake(tool('{ order(id: "1") { nite } }', typed))


def test_errors_beside_data_are_partial_and_not_cached(make, tool, shop, server):
    reach = make(tool(ORDER, cache={"ttl_s": 60}))
    response, _ = reach.invoke("t", {"id": "4"}), reach.invoke("t", {"id": "4"})
    assert (response.status, response.data["order"]["id"], len(server.seen)) == ("partial", "4", 2)
    assert "order.courier: The courier is unknown" in response.text


@pytest.mark.parametrize(
    ("query", "arguments", "code", "retries"),
    [
        (ORDER, {"id": "x"}, "not_found", 0),
        ("{ nothing }", {}, "rejected", 0),
        ("{ broken }", {}, "upstream_error", 2),
    ],
)
def test_errors_without_data_are_failed(make, tool, shop, query, arguments, code, retries):
    response = make(tool(query)).invoke("t", arguments)
    assert (response.status, response.error.code, response.retries) == ("failed", code, retries)


@pytest.mark.parametrize(
    ("arguments", "outcome", "effects"),
    [
        ({"note": "refuse"}, "failed", 0),
        ({"note": "n", "input": {"speed": "WARP"}}, "failed", 0),
        ({"note": "crash"}, "failed", 1),
        ({"note": "hollow"}, "partial", 1),
    ],
)
def test_a_mutation_with_errors_says_what_it_did(make, tool, shop, arguments, outcome, effects):
    assert (make(tool(PLACE)).invoke("t", arguments).status, len(shop.placed)) == (outcome, effects)


@pytest.mark.parametrize(
    ("reply", "outcome", "sends"),
    [
        ({"errors": [{"message": "Slow down", "extensions": {"code": "THROTTLED"}}]}, "failed", 3),
        ({"errors": [{"message": "Internal error. Try later."}]}, "unknown", 1),
        ({"data": None, "errors": ["Out of stock"]}, "failed", 1),
        (
            {"data": None, "errors": [{"message": "No", "extensions": {"code": "INTERNAL_SERVER_ERROR"}}]},
            "unknown",
            1,
        ),
        ({"errors": [{"message": "No such field", "path": ["mutation Place", "place", "x"]}]}, "failed", 1),
        (status(400, {"errors": [{"message": "Bad syntax"}]}), "failed", 1),
        (status(502), "unknown", 1),
        (Reply(b"<h1>Log in</h1>", type="text/html"), "unknown", 1),
    ],
)
def test_other_servers_ways_to_fail_a_mutation(make, tool, server, reply, outcome, sends):
    server.on("/graphql", reply)
    assert (make(tool(PLACE)).invoke("t", {"note": "n"}).status, len(server.seen)) == (outcome, sends)


def test_a_mutation_whose_resolver_failed_is_not_sent_again_for_its_key_or_job(make, tool, shop):
    reach = make(tool(PLACE, idempotent=True))
    keyed = [reach.invoke("t", {"note": "crash"}, idempotency_key="k") for _ in range(2)]
    for _ in range(2):
        with reach.context(job="j"):
            again = reach.invoke("t", {"note": "crash"})
    assert [(each.status, each.source) for each in (keyed[1], again)] == [("failed", "duplicate")] * 2
    assert len(shop.placed) == 2 and "may have changed something" in keyed[0].text


def test_an_error_after_an_attempt_that_may_have_landed_is_unknown(make, tool, server):
    server.on("/graphql", status(502), {"data": None, "errors": ["It exists already"]})
    assert make(tool(PLACE, idempotent=True)).invoke("t", {"note": "n"}).status == "unknown"


def test_a_refusal_of_a_later_field_does_not_clear_an_earlier_one(make, tool, server):
    refusal = {"message": "No", "path": ["b"], "extensions": {"code": "FORBIDDEN"}}
    server.on("/graphql", {"data": None, "errors": [refusal]})
    assert (
        make(tool('mutation { a: place(note: "a") { id } b: place(note: "b") { id } }'))
        .invoke("t", {})
        .status
        == "unknown"
    )


def test_pages_are_followed_or_announced(make, tool, shop):
    merged = make(tool(ORDERS % "", paginate=BY_CURSOR)).invoke("t", {})
    assert (merged.status, [node["id"] for node in merged.data["orders"]["nodes"]]) == (
        "success",
        list("12345"),
    )
    assert codes(make(tool(ORDERS % "")).invoke("t", {})) == ["more_pages"]


def test_errors_on_a_later_page_are_not_lost(make, tool, shop):
    merged = make(tool(ORDERS % "courier", paginate=BY_CURSOR)).invoke("t", {})
    assert (merged.status, codes(merged), len(merged.data["orders"]["nodes"])) == (
        "partial",
        ["incomplete"],
        5,
    )


def test_headers_credentials_bind_and_keys_travel_as_over_http(make, tool, shop, server):
    entry = tool(
        PLACE, {"headers": {"X-Tenant": "{tenant}"}}, bind={"tenant": "principal.id"}, auth_ref="secret:key"
    )
    assert make(entry, secrets={"key": "token-123456"}).invoke("t", {"note": "n"}, principal="ann").ok
    (seen,) = server.seen
    assert (seen.headers["x-tenant"], seen.headers["authorization"]) == ("ann", "Bearer token-123456")
    assert (
        seen.json["variables"] == {"note": "n"}
        and seen.headers["idempotency-key"]
        and seen.headers["traceparent"]
    )


@pytest.mark.parametrize("data", [None, {"order": {"id": "1"}}])
def test_a_secret_in_an_error_is_hidden_even_where_the_message_is_cut(make, tool, server, data):
    server.on("/graphql", {"data": data, "errors": [{"message": "x" * 185 + " token-1234567890123456"}]})
    response = make(tool(ORDER, auth_ref="secret:key"), secrets={"key": "token-1234567890123456"}).invoke(
        "t", {"id": "1"}
    )
    assert "token-123" not in repr(response)


def test_one_of_several_operations_and_the_size_limit(make, tool, shop):
    both = 'query A { order(id: "1") { ...F } } mutation B { place(note: "n") { id } } fragment F on Order { id }'
    assert make(tool(both, {"operation_name": "A"})).invoke("t", {}).data == {"order": {"id": "1"}}
    small = make(tool(both, {"operation_name": "B", "max_response_bytes": 5})).invoke("t", {})
    assert (small.status, codes(small), len(shop.placed)) == ("partial", ["reply_too_large"], 1)


@pytest.mark.parametrize(
    ("query", "endpoint", "keys", "told"),
    [
        ("query {\n order(", {}, {}, "Line 2 of the query"),
        ("{ order(id: $id) { id } }", {}, {}, "'$id' is not defined"),
        ("subscription { placed { id } }", {}, {}, "subscription"),
        ("query A { a } query B { b }", {}, {}, "operation_name"),
        ("query Orders { a }", {"operation_name": "Order"}, {}, "Did you mean 'Orders'"),
        (ORDER, {}, {"parameters": {"idd": "string"}}, "needs $id"),
        (ORDER, {}, {"parameters": {"id": "string", "me": "string"}}, "'me' is not a variable"),
        (ORDER, {"url": "ftp://x"}, {}, "endpoint.url"),
        (ORDER, {"schema_file": "nowhere.graphql"}, {}, "Cannot read"),
        ("{a" * 5000 + "}" * 5000, {}, {}, "nested too deeply"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_wrong_entry_is_explained(mistake, tool, query, endpoint, keys, told):
    assert told in mistake(tool(query, endpoint, **keys))
