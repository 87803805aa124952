import asyncio
import contextlib
import json
import pickle
import threading
import uuid

import amqp
import pytest

from tests.support.programs import PASSWORD, USER


@pytest.fixture
def tool(rabbit):
    def entry(endpoint, **keys):
        where = {"type": "queue", "url": rabbit.url, **endpoint}
        return {
            "tool_id": "t",
            "description": "A message.",
            "parameters": {"n?": "any"},
            "endpoint": where,
            **keys,
        }

    return entry


@pytest.fixture
def respond(rabbit, new_queue):
    """Serve a new queue with a function from a request's JSON to a reply's bytes."""
    stopping, threads = threading.Event(), []

    def start(answer, content_type="application/json"):
        queue, connection = new_queue(), rabbit.connect()
        channel = connection.channel()

        def on_request(request):
            for correlation, body in (
                ("another", b"{}"),
                (request.correlation_id, answer(json.loads(request.body))),
            ):
                reply = amqp.Message(body, correlation_id=correlation, content_type=content_type)
                channel.basic_publish(reply, routing_key=request.reply_to)

        def serve():
            with connection:
                while not stopping.is_set():
                    with contextlib.suppress(TimeoutError):
                        connection.drain_events(timeout=0.05)

        channel.basic_publish = channel._basic_publish  # A reply needs no confirmation.
        channel.basic_consume(queue, no_ack=True, callback=on_request)
        threads.append(threading.Thread(target=serve, daemon=True))
        threads[-1].start()
        return {"queue": queue, "reply": True}

    yield start
    stopping.set()
    for thread in threads:
        thread.join()


def test_a_message_is_persistent_json_with_its_key(make, tool, channel, new_queue):
    queue = new_queue()
    response = make(tool({"queue": queue, "headers": {"kind": "order", "n": "{n}"}})).invoke(
        "t", {"n": 2**53 + 1}
    )
    message = channel.basic_get(queue, no_ack=True)
    assert (json.loads(message.body), message.content_type, message.delivery_mode) == (
        {"n": 2**53 + 1},
        "application/json",
        2,
    )
    assert message.headers["traceparent"]
    assert response.data == {"published": True, "message_id": message.message_id}
    assert (
        message.headers.items()
        >= {"kind": "order", "n": 2**53 + 1, "idempotency-key": message.message_id}.items()
    )


def test_templates_fill_the_body_and_one_word_of_the_routing_key(make, tool, channel, new_queue):
    queue, word = new_queue(), uuid.uuid4().hex
    channel.queue_bind(queue, "amq.topic", f"{word}.*.placed")
    where = {
        "exchange": "amq.topic",
        "routing_key": word + ".{city}.placed",
        "body_template": {"by": "{me}", "v": 1},
    }
    reach = make(tool(where, parameters=None, bind={"me": "principal.id"}, idempotency={"body_field": "key"}))
    response = reach.invoke("t", {"city": "杭州"}, principal="ann")
    assert json.loads(channel.basic_get(queue).body) == {
        "by": "ann",
        "v": 1,
        "key": response.data["message_id"],
    }
    for city in ("a.b", "", "x" * 300):
        assert reach.invoke("t", {"city": city}, principal="ann").error.code == "invalid_arguments"


@pytest.mark.parametrize(
    "where",
    [{"queue": "none"}, {"queue": "none", "reply": True}, {"exchange": "none"}, {"exchange": "amq.direct"}],
)
def test_a_message_that_reaches_no_queue_is_failed(make, tool, new_queue, where):
    reach = make(tool(where), tool({"queue": new_queue()}, tool_id="sound"))
    response = reach.invoke("t", {})
    assert (response.status, response.error.code) == ("failed", "not_found") and reach.invoke("sound", {}).ok


def test_a_full_queue_refuses_and_behind_an_exchange_that_is_unknown(make, tool, channel, new_queue):
    full, roomy = new_queue(**{"x-max-length": 0, "x-overflow": "reject-publish"}), new_queue()
    direct = make(tool({"queue": full})).invoke("t", {})
    assert (direct.status, direct.retries) == ("failed", 2)
    for queue in (full, roomy):
        channel.queue_bind(queue, "amq.direct", full)
    assert make(tool({"exchange": "amq.direct", "routing_key": full})).invoke("t", {}).status == "unknown"
    assert channel.basic_get(roomy) and not channel.basic_get(roomy)


async def test_each_request_gets_its_own_reply(make, tool, respond):
    reach = make(tool({**respond(lambda asked: json.dumps({"twice": asked["n"] * 2})), "max_connections": 4}))
    responses = await asyncio.gather(*(reach.ainvoke("t", {"n": n}) for n in range(30)))
    assert [response.data for response in responses] == [{"twice": 2 * n} for n in range(30)]


@pytest.mark.parametrize(
    ("keys", "status"), [({}, "unknown"), ({"read_only": True, "max_retries": 0}, "failed")]
)
def test_a_request_that_nobody_answers_expires(make, tool, channel, new_queue, eventually, keys, status):
    queue = new_queue()
    reach = make(
        tool({"queue": queue, "reply": True}, timeout_ms=700, **keys),
        tool({"queue": new_queue()}, tool_id="first"),
    )
    assert reach.invoke("first", {}).ok
    response = reach.invoke("t", {})
    assert (response.status, response.error.code) == (status, "timeout")
    eventually(lambda: channel.queue_declare(queue, passive=True).message_count == 0)


def test_a_reply_is_never_unpickled(make, tool, respond):
    where = respond(lambda asked: pickle.dumps({"a": 1}), "application/x-python-serialize")
    assert make(tool(where)).invoke("t", {}).data["media_type"] == "application/x-python-serialize"


@pytest.mark.parametrize(("body", "limit"), [(b'{"cut', 100), (b"[1, 2, 3]", 5)])
def test_a_reply_that_cannot_be_used(make, tool, respond, body, limit):
    where = {**respond(lambda asked: body), "max_response_bytes": limit}
    assert [make(tool(where, read_only=flag)).invoke("t", {}).status for flag in (True, False)] == [
        "failed",
        "partial",
    ]


def test_the_password_is_never_shown(make, tool, rabbit, respond):
    where = respond(lambda asked: json.dumps({"url": rabbit.url}))
    reach = make(
        tool(where), tool({**where, "url": rabbit.url.replace(PASSWORD, "wrong-word")}, tool_id="wrong")
    )
    echoed, refused = reach.invoke("t", {}), reach.invoke("wrong", {})
    assert (echoed.status, refused.error.code, refused.retries) == ("success", "unauthorized", 0)
    shown = f"{echoed} {echoed.data} {echoed.upstream} {refused} {refused.upstream} {reach.tools}"
    assert PASSWORD not in shown and "wrong-word" not in shown


def test_a_credential_gives_the_password(make, tool, rabbit, new_queue):
    where = {"queue": new_queue(), "url": f"amqp://{USER}@127.0.0.1:{rabbit.port}/%2F"}
    assert make(tool(where, auth_ref="secret:broker"), secrets={"broker": PASSWORD}).invoke("t", {}).ok


def test_tls_checks_the_certificate_and_its_name(make, tool, rabbit, new_queue):
    def status(host, **trust):
        url = f"amqps://{USER}:{PASSWORD}@{host}:{rabbit.tls_port}"
        reach = make(tool({"queue": new_queue(), "url": url, **trust}))
        return {reach.invoke("t", {}).status for _ in range(2)}

    assert status("localhost", ca_file=rabbit.ca_file) == {"success"}
    assert status("localhost") == status("127.0.0.1", ca_file=rabbit.ca_file) == {"failed"}


@pytest.mark.parametrize(
    ("endpoint", "keys", "told"),
    [
        ({}, {}, "either queue, or exchange"),
        ({"queue": "{n}"}, {}, "cannot choose the queue"),
        ({"queue": "é" * 128}, {}, "at most 255 bytes"),
        ({"queue": "q", "url": "redis://u:hunter2@127.0.0.1"}, {}, "Only AMQP"),
        ({"exchange": "e", "routing_key": "{m}"}, {}, "{m} in routing_key"),
        ({"queue": "q", "body_template": "fixed"}, {}, "no place for 'n'"),
        ({"queue": "q"}, {"parameters": None}, "Say what the message holds"),
    ],
)
def test_a_wrong_entry_is_explained(mistake, tool, endpoint, keys, told):
    message = mistake(tool(endpoint, **keys))
    assert told in message and "hunter2" not in message
