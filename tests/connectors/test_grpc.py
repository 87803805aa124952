import asyncio
import itertools
import threading

import grpc
import pytest
import trustme
from google.protobuf import json_format
from hypothesis import given
from hypothesis import strategies as st

from agent_reach_lc.connectors.grpc_messages import Codec
from agent_reach_lc.registry.endpoints.grpc_methods import method_in_file
from tests.support.entries import codes
from tests.support.grpc_server import compile_protos
from tests.support.server import closed_port_url

Code = grpc.StatusCode
EMPTY = {
    "note": "",
    "customer_id": "",
    "state": "NEW",
    "lines": [],
    "totals": {},
    "seal": "",
    "weight": 0,
    "price": 0,
}


@pytest.fixture
def service(start_grpc):
    return start_grpc()


@pytest.fixture
def tool(service, descriptor_set):
    def entry(method, endpoint=None, **keys):
        where = {
            "type": "grpc",
            "url": service.url,
            "method": f"shop.Shop/{method}",
            "descriptor_set": descriptor_set,
        }
        return {"tool_id": "t", "description": "A method.", "endpoint": {**where, **(endpoint or {})}, **keys}

    return entry


def failing(code, details="No.", trailers=()):
    def fail(request, context):
        context.set_trailing_metadata(trailers)
        context.abort(code, details)

    return fail


def until_cancelled(context):
    ended = threading.Event()
    context.add_callback(ended.set)
    return ended


@pytest.mark.parametrize("source", [{}, {"descriptor_set": None}], ids=["descriptor set", "reflection"])
def test_every_kind_of_field_goes_there_and_back(make, tool, source):
    order = {
        "id": 2**53 + 1,
        "note": "杭州",
        "state": "PAID",
        "lines": [{"item": "tea", "count": 0}],
        "totals": {"eur": 2**62},
        "seal": "//4A",
        "weight": 0.1,
        "gift": False,
        "locker": 0,
        "due": "2024-02-29T01:02:03Z",
        "wait": "1.500s",
        "extra": {"a": [True, None]},
        "rank": 0,
        "attachment": {"@type": "type.googleapis.com/shop.Order.Line", "item": "x", "count": 1},
        "by_flag": {"true": {"item": "", "count": 2}},
        "history": ["NEW", "PAID"],
    }
    reply = make(tool("Get", source)).invoke("t", {**order, "parent": {"id": 1}}).data
    assert reply.pop("parent").items() >= {"id": 1, **EMPTY}.items()
    assert reply == {**EMPTY, "request_id": "", **order}


ORDERS = st.fixed_dictionaries(
    {},
    optional={
        "note": st.text(max_size=5),
        "state": st.sampled_from(["NEW", "PAID", 7]),
        "lines": st.lists(st.fixed_dictionaries({"count": st.integers(0, 2**32 - 1)}), max_size=2),
        "weight": st.floats(-(2.0**100), 2.0**100, width=32) | st.just("NaN"),
        "price": st.floats(allow_nan=False, allow_infinity=False) | st.just("-Infinity"),
        "gift": st.booleans(),
        "address": st.text(max_size=2),
        "rank": st.integers(-9, 9),
    },
)


@given(order=ORDERS, parent=ORDERS)
def test_replies_agree_with_protobufs_own_mapping(descriptor_set, order, parent):
    codec = Codec(method_in_file(descriptor_set, "shop.Shop/Get"), ())
    content = codec.encode({**order, "parent": parent})
    options = {"always_print_fields_with_no_presence": True, "preserving_proto_field_name": True}
    theirs = json_format.MessageToDict(codec._reply.FromString(content), **options)
    assert codec.decode(content) == {**theirs, "id": 0, "parent": {**theirs["parent"], "id": 0}}


def test_a_descriptor_set_gives_the_rest_of_the_entry(make, tool):
    down = {"url": closed_port_url().replace("http", "grpc")}
    entries = [tool(name, down, tool_id=name) for name in ("Get", "Put", "Place")]
    del entries[0]["description"]
    get, put, place = make(*entries).tools.values()
    assert [(t.is_read, t.is_repeatable) for t in (get, put, place)] == [
        (True, True),
        (False, True),
        (False, False),
    ]
    assert get.description == "Look an order up."
    assert get.parameters["properties"]["id"] == {"type": "integer", "description": "The order's number."}


def test_reflection_is_needed_at_load_only_for_parameters(make, mistake, tool, start_grpc):
    port = int(closed_port_url().rpartition(":")[2])
    late = {"url": f"grpc://127.0.0.1:{port}", "descriptor_set": None}
    assert "give parameters or descriptor_set" in mistake(tool("Place", late))
    reach = make(tool("Place", late, parameters={"id": "integer"}))
    assert reach.invoke("t", {"id": 1}).error.code == "unreachable"
    start_grpc(port=port)
    assert reach.invoke("t", {"id": 1}).data["id"] == 1


def test_a_server_without_reflection_is_explained(make, mistake, tool, start_grpc):
    mute = {"url": start_grpc(reflection=False).url, "descriptor_set": None}
    assert "does not offer reflection" in mistake(tool("Get", mute))
    response = make(tool("Place", mute, parameters={})).invoke("t", {})
    assert response.status == "failed" and "does not offer reflection" in response.text


@pytest.mark.parametrize(
    "arguments",
    [{"address": "a", "locker": 1}, {"locker": 2**40}, {"seal": "no way"}, {"lines": [{"itme": "x"}]}],
)
def test_what_does_not_fit_the_message_is_not_sent(make, tool, service, arguments):
    assert (make(tool("Place")).invoke("t", arguments).error.code, service.seen) == ("invalid_arguments", [])


def test_a_request_that_is_a_bare_value(make, tool):
    assert make(tool("Shout")).invoke("t", {"value": "hey"}).data == "hey"


@pytest.mark.parametrize(
    ("status", "code", "write_outcome", "write_sends", "read_sends"),
    [
        (Code.INVALID_ARGUMENT, "rejected", "failed", 1, 1),
        (Code.NOT_FOUND, "not_found", "failed", 1, 1),
        (Code.PERMISSION_DENIED, "forbidden", "failed", 1, 1),
        (Code.UNAUTHENTICATED, "unauthorized", "failed", 1, 1),
        (Code.RESOURCE_EXHAUSTED, "throttled", "failed", 3, 3),
        (Code.UNAVAILABLE, "unavailable", "unknown", 1, 3),
        (Code.INTERNAL, "upstream_error", "unknown", 1, 3),
        (Code.DEADLINE_EXCEEDED, "timeout", "unknown", 1, 3),
        (Code.DATA_LOSS, "upstream_error", "unknown", 1, 1),
    ],
)
def test_statuses_follow_the_retry_rules(
    make, tool, service, status, code, write_outcome, write_sends, read_sends
):
    # A server may pass on the words of its own upstream, so they prove nothing about our request.
    service.on["Place"] = service.on["Get"] = failing(status, "failed to connect to all addresses")
    write = make(tool("Place")).invoke("t", {})
    assert (write.error.code, write.status, len(service.seen)) == (code, write_outcome, write_sends)
    assert write.upstream.status == status.value[0] and "failed to connect" in write.text
    assert (make(tool("Get")).invoke("t", {}).status, len(service.seen)) == (
        "failed",
        write_sends + read_sends,
    )


def test_pushback_is_the_servers_word_on_retrying(make, tool, service):
    service.on["Place"] = failing(Code.UNAVAILABLE, trailers=[("grpc-retry-pushback-ms", "5")])
    response = make(tool("Place", retry_policy={"retry_on": 503})).invoke("t", {})
    assert (response.status, response.retries, response.error.retry_after_s) == ("failed", 2, 0.005)
    service.on["Get"] = failing(Code.UNAVAILABLE, trailers=[("grpc-retry-pushback-ms", "-1")])
    assert make(tool("Get")).invoke("t", {}).retries == 0


async def test_the_server_sees_the_deadline_and_the_cancellation(make, tool, service, eventually):
    calls = []

    def wait(request, context):
        calls.append((context.time_remaining(), ended := until_cancelled(context)))
        ended.wait(60)
        return request

    service.on["Get"] = wait
    call = asyncio.create_task(make(tool("Get", timeout_ms=100_000)).ainvoke("t", {}))
    await asyncio.to_thread(eventually, lambda: calls)
    call.cancel()
    assert 50 < calls[0][0] < 102 and await asyncio.to_thread(calls[0][1].wait, 15)


def test_metadata_carries_the_credential_the_key_and_the_trace(make, tool, service):
    service.on["Place"] = lambda order, context: service.Order(
        note=dict(context.invocation_metadata())["authorization"]
    )
    bound = {"tenant": "principal.id", "customer_id": "principal.id"}
    entry = tool("Place", {"headers": {"X-Tenant": "{tenant}"}}, auth_ref="secret:key", bind=bound)
    reach = make(entry, secrets={"key": "token-123456"})
    response = reach.invoke("t", {}, principal="ann")
    (seen,) = service.seen
    assert (seen.metadata["x-tenant"], seen.request.customer_id) == ("ann", "ann")
    assert seen.metadata["traceparent"]
    assert seen.metadata["idempotency-key"] and response.data["note"] == "Bearer [redacted]"
    assert reach.invoke("t", {}, principal="a\r\nb: c").error.code == "invalid_arguments"


def test_the_key_can_be_a_field(make, tool, service):
    reach = make(tool("Place", idempotency={"body_field": "request_id"}))
    assert "request_id" not in reach.tools["t"].parameters["properties"]
    assert reach.invoke("t", {}).data["request_id"] and "idempotency-key" not in service.seen[0].metadata


def test_an_endless_stream_is_cut_and_cancelled(make, tool, service):
    endings = []

    def watch(request, context):
        endings.append(until_cancelled(context))
        return (
            service.Order(id=number) for number in itertools.islice(itertools.count(), request.count or None)
        )

    service.on["Watch"] = watch
    reach = make(tool("Watch", {"max_messages": 3}, read_only=True))
    whole, cut = reach.invoke("t", {"count": 3}), reach.invoke("t", {})
    assert [order["id"] for order in whole.data] == [0, 1, 2] and whole.data == cut.data
    assert (whole.status, cut.status, codes(cut)) == ("success", "partial", ["more_pages"]) and endings[
        1
    ].wait(15)
    small = make(tool("Watch", {"max_response_bytes": 20}, read_only=True))
    assert small.invoke("t", {}).error.code == "reply_too_large"


def test_a_stream_that_outlasts_the_timeout_gives_what_came(make, tool, service):
    def watch(request, context):
        yield service.Order(id=1)
        until_cancelled(context).wait(30)

    service.on["Watch"] = watch
    response = make(tool("Watch", read_only=True, timeout_ms=2500)).invoke("t", {})
    assert (response.status, len(response.data)) == ("partial", 1)


def test_a_streaming_write_is_heard_out_and_a_late_refusal_is_unknown(make, tool, service):
    def watch(request, context):
        yield from (service.Order(id=number) for number in range(5))
        if request.count:
            context.abort(Code.INVALID_ARGUMENT, "The sixth is wrong.")

    service.on["Watch"] = watch
    reach = make(tool("Watch", {"max_messages": 2}))
    assert [reach.invoke("t", {"count": count}).status for count in (0, 1)] == ["partial", "unknown"]


def test_a_reply_over_the_limit_is_not_taken_for_throttling(make, tool, service):
    service.on["Place"] = service.on["Get"] = lambda order, context: service.Order(note="x" * 2000)
    write, read = (
        make(tool(name, {"max_response_bytes": 1000})).invoke("t", {}) for name in ("Place", "Get")
    )
    assert (write.status, read.error.code, len(service.seen)) == ("unknown", "reply_too_large", 2)


def test_page_tokens_are_followed_or_announced(make, tool, service):
    service.on["List"] = lambda asked, context: service.Page(
        orders=[service.Order(id=len(asked.page_token))],
        next_page_token="" if asked.page_token == "xx" else asked.page_token + "x",
    )
    paginate = {"by": "cursor", "param": "page_token", "next": "next_page_token"}
    assert [
        order["id"] for order in make(tool("List", paginate=paginate)).invoke("t", {}).data["orders"]
    ] == [0, 1, 2]
    assert codes(make(tool("List")).invoke("t", {})) == ["more_pages"]


def test_mutual_tls(make, tool, start_grpc, tmp_path):
    authority = trustme.CA()
    ours, theirs = authority.issue_cert("client"), authority.issue_cert("127.0.0.1")
    pair = (theirs.private_key_pem.bytes(), theirs.cert_chain_pems[0].bytes())
    secure = start_grpc(credentials=grpc.ssl_server_credentials([pair], authority.cert_pem.bytes(), True))
    files = {
        "ca_file": authority.cert_pem,
        "cert_file": ours.cert_chain_pems[0],
        "key_file": ours.private_key_pem,
    }
    for key, blob in files.items():
        blob.write_to_path(tmp_path / key)
    url = {"url": secure.url.replace("grpc:", "grpcs:")}
    untrusted = make(tool("Place", url, max_retries=0)).invoke("t", {})
    assert (untrusted.status, secure.seen) == ("failed", []) and "CERTIFICATE" in untrusted.text.upper()
    assert make(tool("Place", {**url, **{key: str(tmp_path / key) for key in files}})).invoke("t", {}).ok


@pytest.mark.parametrize(
    ("method", "endpoint", "keys", "told"),
    [
        ("Plase", {}, {}, "Did you mean 'shop.Shop/Place'"),
        ("Get", {"method": "shop.Shap/Get", "descriptor_set": None}, {}, "Did you mean 'shop.Shop'"),
        ("Upload", {}, {}, "takes a stream"),
        ("Get", {}, {"parameters": {"nate": "string"}}, "not a field of shop.Order"),
        ("Get", {"url": "127.0.0.1:1"}, {}, "grpcs://host:port"),
        ("Get", {"descriptor_set": __file__}, {}, "not a descriptor set"),
        ("Get", {"headers": {"grpc-timeout": "1S"}}, {}, "not a legal name"),
        ("Get", {"ca_file": "ca.pem"}, {}, "need a grpcs://"),
    ],
)
def test_a_wrong_entry_is_explained(mistake, tool, method, endpoint, keys, told):
    assert told in mistake(tool(method, endpoint, **keys))


def test_a_descriptor_set_without_its_imports_is_explained(mistake, tool, tmp_path):
    lacking = compile_protos(tmp_path / "lacking.binpb", with_imports=False)
    assert "--include_imports" in mistake(tool("Get", {"descriptor_set": lacking}))
