import asyncio
import itertools
import threading

import grpc
import pytest
import trustme

from tests.support.entries import codes

Code = grpc.StatusCode


def failing(code, details="No.", trailers=()):
    def fail(request, context):
        context.set_trailing_metadata(trailers)
        context.abort(code, details)

    return fail


def until_cancelled(context):
    ended = threading.Event()
    context.add_callback(ended.set)
    return ended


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
    make, grpc_tool, service, status, code, write_outcome, write_sends, read_sends
):
    # A server may pass on the words of its own upstream, so they prove nothing about our request.
    service.on["Place"] = service.on["Get"] = failing(status, "failed to connect to all addresses")
    write = make(grpc_tool("Place")).invoke("t", {})
    assert (write.error.code, write.status, len(service.seen)) == (code, write_outcome, write_sends)
    assert write.upstream.status == status.value[0] and "failed to connect" in write.text
    assert (make(grpc_tool("Get")).invoke("t", {}).status, len(service.seen)) == (
        "failed",
        write_sends + read_sends,
    )


def test_pushback_is_the_servers_word_on_retrying(make, grpc_tool, service):
    service.on["Place"] = failing(Code.UNAVAILABLE, trailers=[("grpc-retry-pushback-ms", "5")])
    response = make(grpc_tool("Place", retry_policy={"retry_on": 503})).invoke("t", {})
    assert (response.status, response.retries, response.error.retry_after_s) == ("failed", 2, 0.005)
    service.on["Get"] = failing(Code.UNAVAILABLE, trailers=[("grpc-retry-pushback-ms", "-1")])
    assert make(grpc_tool("Get")).invoke("t", {}).retries == 0


async def test_the_server_sees_the_deadline_and_the_cancellation(make, grpc_tool, service, eventually):
    calls = []

    def wait(request, context):
        calls.append((context.time_remaining(), ended := until_cancelled(context)))
        ended.wait(60)
        return request

    service.on["Get"] = wait
    call = asyncio.create_task(make(grpc_tool("Get", timeout_ms=100_000)).ainvoke("t", {}))
    await asyncio.to_thread(eventually, lambda: calls)
    call.cancel()
    assert 50 < calls[0][0] < 102 and await asyncio.to_thread(calls[0][1].wait, 15)


def test_metadata_carries_the_credential_the_key_and_the_trace(make, grpc_tool, service):
    service.on["Place"] = lambda order, context: service.Order(
        note=dict(context.invocation_metadata())["authorization"]
    )
    bound = {"tenant": "principal.id", "customer_id": "principal.id"}
    entry = grpc_tool("Place", {"headers": {"X-Tenant": "{tenant}"}}, auth_ref="secret:key", bind=bound)
    reach = make(entry, secrets={"key": "token-123456"})
    response = reach.invoke("t", {}, principal="ann")
    (seen,) = service.seen
    assert (seen.metadata["x-tenant"], seen.request.customer_id) == ("ann", "ann")
    assert seen.metadata["traceparent"]
    assert seen.metadata["idempotency-key"] and response.data["note"] == "Bearer [redacted]"
    assert reach.invoke("t", {}, principal="a\r\nb: c").error.code == "invalid_arguments"


def test_the_key_can_be_a_field(make, grpc_tool, service):
    reach = make(grpc_tool("Place", idempotency={"body_field": "request_id"}))
    assert "request_id" not in reach.tools["t"].parameters["properties"]
    assert reach.invoke("t", {}).data["request_id"] and "idempotency-key" not in service.seen[0].metadata


def test_an_endless_stream_is_cut_and_cancelled(make, grpc_tool, service):
    endings = []

    def watch(request, context):
        endings.append(until_cancelled(context))
        return (
            service.Order(id=number) for number in itertools.islice(itertools.count(), request.count or None)
        )

    service.on["Watch"] = watch
    reach = make(grpc_tool("Watch", {"max_messages": 3}, read_only=True))
    whole, cut = reach.invoke("t", {"count": 3}), reach.invoke("t", {})
    assert [order["id"] for order in whole.data] == [0, 1, 2] and whole.data == cut.data
    assert (whole.status, cut.status, codes(cut)) == ("success", "partial", ["more_pages"]) and endings[
        1
    ].wait(15)
    small = make(grpc_tool("Watch", {"max_response_bytes": 20}, read_only=True))
    assert small.invoke("t", {}).error.code == "reply_too_large"


def test_a_stream_that_outlasts_the_timeout_gives_what_came(make, grpc_tool, service):
    def watch(request, context):
        yield service.Order(id=1)
        until_cancelled(context).wait(30)

    service.on["Watch"] = watch
    response = make(grpc_tool("Watch", read_only=True, timeout_ms=2500)).invoke("t", {})
    assert (response.status, len(response.data)) == ("partial", 1)


def test_a_streaming_write_is_heard_out_and_a_late_refusal_is_unknown(make, grpc_tool, service):
    def watch(request, context):
        yield from (service.Order(id=number) for number in range(5))
        if request.count:
            context.abort(Code.INVALID_ARGUMENT, "The sixth is wrong.")

    service.on["Watch"] = watch
    reach = make(grpc_tool("Watch", {"max_messages": 2}))
    assert [reach.invoke("t", {"count": count}).status for count in (0, 1)] == ["partial", "unknown"]


def test_a_reply_over_the_limit_is_not_taken_for_throttling(make, grpc_tool, service):
    service.on["Place"] = service.on["Get"] = lambda order, context: service.Order(note="x" * 2000)
    write, read = (
        make(grpc_tool(name, {"max_response_bytes": 1000})).invoke("t", {}) for name in ("Place", "Get")
    )
    assert (write.status, read.error.code, len(service.seen)) == ("unknown", "reply_too_large", 2)


def test_page_tokens_are_followed_or_announced(make, grpc_tool, service):
    service.on["List"] = lambda asked, context: service.Page(
        orders=[service.Order(id=len(asked.page_token))],
        next_page_token="" if asked.page_token == "xx" else asked.page_token + "x",
    )
    paginate = {"by": "cursor", "param": "page_token", "next": "next_page_token"}
    assert [
        order["id"] for order in make(grpc_tool("List", paginate=paginate)).invoke("t", {}).data["orders"]
    ] == [0, 1, 2]
    assert codes(make(grpc_tool("List")).invoke("t", {})) == ["more_pages"]


def test_mutual_tls(make, grpc_tool, start_grpc, tmp_path):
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
    untrusted = make(grpc_tool("Place", url, max_retries=0)).invoke("t", {})
    assert (untrusted.status, secure.seen) == ("failed", []) and "CERTIFICATE" in untrusted.text.upper()
    assert make(grpc_tool("Place", {**url, **{key: str(tmp_path / key) for key in files}})).invoke("t", {}).ok
