import itertools
import json
from urllib.parse import urlsplit

import httpx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent_reach_lc.connectors.mcp.events import EventStream
from tests.support.mcp import calls_to, mcp_tool, over_http, result
from tests.support.server import DROP, HANG, Reply, closed_port_url, status

TOKEN = "tok-8f3a9c1d2e"


def events(*items, **options):
    text = "".join(item if isinstance(item, str) else f"data: {json.dumps(item)}\r\n\r\n" for item in items)
    return Reply(text.encode(), type="text/event-stream", **options)


def numbered():
    return map(str, itertools.count(1)).__next__


@pytest.mark.parametrize(
    ("reply", "outcome", "sent"),
    [
        (DROP, ("unknown", "connection_lost"), 1),
        (status(500), ("unknown", "upstream_error"), 1),
        (status(403), ("failed", "forbidden"), 1),
        (status(429), ("failed", "throttled"), 3),
        (Reply(None, 202), ("unknown", "bad_reply"), 1),
        (Reply(b"<html>Sign in</html>", type="text/html"), ("unknown", "bad_reply"), 1),
        ({"jsonrpc": "2.0", "id": "another", "result": {"content": []}}, ("unknown", "bad_reply"), 1),
        (events(": working\n\n"), ("unknown", "connection_lost"), 1),
        (
            events(": working\n\n", headers={"Content-Length": 999}, then_close=True),
            ("unknown", "connection_lost"),
            1,
        ),
    ],
)
def test_a_failed_write_says_truly_whether_it_may_have_landed(make, server, reply, outcome, sent):
    response = make(mcp_tool("a", over_http(server, reply))).invoke("a")
    assert (response.status, response.error.code) == outcome
    assert len(calls_to(server)) == sent


def test_a_stream_that_opens_and_then_stalls_is_no_accepted_write(make, server):
    stalled = events(": working\n\n", headers={"Content-Length": 999})
    endpoint = over_http(server, result, stalled)
    reach = make(mcp_tool("up", endpoint), mcp_tool("a", endpoint, timeout_ms=500))
    reach.invoke("up")
    response = reach.invoke("a")
    assert (response.status, response.error.code) == ("unknown", "timeout")


def test_a_fault_before_the_call_is_a_plain_failure(make, server):
    for url in (
        closed_port_url(),
        server.on("/drop", DROP),
        server.on("/500", status(500)),
        server.on("/json", {}),
    ):
        response = make(mcp_tool("a", {"url": url})).invoke("a")
        assert (response.status, response.error.no_effect) == ("failed", True)
    assert not calls_to(server)


def test_a_session_is_kept_for_each_user_and_ended_on_close(make, server):
    reach = make(mcp_tool("a", over_http(server, session=numbered())))
    for user in "aba":
        assert reach.invoke("a", principal=user).data == {"ok": True}
    assert [seen.headers["mcp-session-id"] for seen in calls_to(server)] == ["1", "2", "1"]
    assert calls_to(server)[0].headers["mcp-protocol-version"] == "2025-06-18"
    reach.close()
    assert sorted(seen.headers["mcp-session-id"] for seen in server.seen if seen.method == "DELETE") == [
        "1",
        "2",
    ]


@pytest.mark.parametrize("refusal", [status(404), status(400, {"error": {"message": "No valid session ID"}})])
def test_an_expired_session_is_opened_again(make, server, refusal):
    tool = mcp_tool(
        "a", over_http(server, refusal, result, session=numbered()), retry_policy={"max_retries": 0}
    )
    assert make(tool).invoke("a").status == "success"
    assert [seen.headers["mcp-session-id"] for seen in calls_to(server)] == ["1", "2"]


def test_a_tools_own_error_about_a_session_is_no_reason_to_send_again(make, server):
    def refusal(seen):
        return status(
            400, {"id": seen.json["id"], "error": {"code": -32000, "message": "The bank session ended."}}
        )

    assert make(mcp_tool("a", over_http(server, refusal, session=numbered()))).invoke("a").status == "unknown"
    assert len(calls_to(server)) == 1


@pytest.mark.parametrize("own_client", [False, True])
def test_a_reply_counts_though_its_stream_is_held_open(make, server, own_client):
    def reply(seen):
        ping = {"jsonrpc": "2.0", "id": seen.json["id"], "method": "ping"}
        return events(ping, result(seen), headers={"Content-Length": 9999})

    reach = make(
        mcp_tool("a", over_http(server, reply)), http_client=httpx.AsyncClient() if own_client else None
    )
    assert reach.invoke("a").data == {"ok": True}


def test_a_ping_in_the_stream_is_answered(make, server, eventually):
    endpoint = over_http(
        server, lambda seen: events({"jsonrpc": "2.0", "id": "p", "method": "ping"}, result(seen))
    )
    make(mcp_tool("a", endpoint)).invoke("a")
    eventually(
        lambda: (
            [seen.json for seen in calls_to(server, None)] == [{"jsonrpc": "2.0", "id": "p", "result": {}}]
        )
    )


def test_a_stream_is_resumed_without_sending_the_write_again(make, server):
    endpoint = over_http(
        server, events("id: 7\nretry: 1\ndata:\n\n"), lambda _: events(result(calls_to(server)[0]))
    )
    assert make(mcp_tool("a", endpoint)).invoke("a").status == "success"
    assert len(calls_to(server)) == 1
    assert (server.seen[-1].method, server.seen[-1].headers["last-event-id"]) == ("GET", "7")


@pytest.mark.parametrize("refusal", [status(404), status(307, Location="/mcp"), status(401)])
def test_a_refused_resumption_leaves_the_write_unknown(make, server, refusal):
    endpoint = over_http(server, events("id: 7\nretry: 1\ndata:\n\n"), refusal, session=numbered())
    assert make(mcp_tool("a", endpoint)).invoke("a").status == "unknown"
    assert len(calls_to(server)) == 1


def test_a_read_that_times_out_is_cancelled(make, server, eventually):
    endpoint = over_http(server, result, HANG)
    slow = mcp_tool("a", endpoint, read_only=True, timeout_ms=300, retry_policy={"max_retries": 0})
    reach = make(mcp_tool("up", endpoint), slow)
    reach.invoke("up")
    assert reach.invoke("a").error.code == "timeout"
    eventually(lambda: calls_to(server, "notifications/cancelled"))


def test_a_redirect_is_followed_within_the_origin_alone(make, server, other_server):
    over_http(server, path="/mcp/")
    near = server.on("/mcp", status(307, Location="/mcp/"))
    far = server.on("/far", status(307, Location=over_http(other_server)["url"]))
    reach = make(mcp_tool("near", {"url": near}), mcp_tool("far", {"url": far}))
    assert reach.invoke("near").status == "success"
    assert (reach.invoke("far").error.code, other_server.seen) == ("redirect", [])


@pytest.mark.parametrize("wrap", [lambda message: message, events])
def test_a_reply_over_the_cap_is_refused(make, server, wrap):
    endpoint = over_http(server, lambda seen: wrap(result(seen, "x" * 300_000))) | {
        "max_response_bytes": 9999
    }
    reach = make(mcp_tool("r", endpoint, read_only=True), mcp_tool("w", endpoint))
    assert reach.invoke("r").error.code == "reply_too_large"
    assert reach.invoke("w").status == "partial"


def test_each_user_sends_their_own_credential_and_never_sees_it(make, server):
    reach = make(
        mcp_tool("a", over_http(server, lambda seen: result(seen, seen.headers)), auth_ref="own"),
        registry={"credentials": {"own": {"type": "bearer", "token": "secret:key", "per_principal": True}}},
        secrets={f"{user}/key": TOKEN + user for user in "ab"},
    )
    for user in "ab":
        del server.seen[:]
        response = reach.invoke("a", principal=user)
        assert {seen.headers["authorization"] for seen in server.seen} == {f"Bearer {TOKEN}{user}"}
        assert response.data["authorization"] == "Bearer [redacted]"


def test_a_key_in_the_url_stays_out_of_every_record(make, server):
    url = over_http(server, lambda seen: result(seen, [seen.target]))["url"]
    reach = make(mcp_tool("a", {"url": f"{url}?api_key={TOKEN}"}))
    response = reach.invoke("a")
    assert urlsplit(calls_to(server)[0].target).query == f"api_key={TOKEN}"
    assert TOKEN not in f"{response.text} {response.upstream} {reach.tools['a']!r}"


@given(
    st.lists(st.lists(st.text("ab :{é", min_size=1), min_size=1, max_size=3), max_size=4),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.integers(1, 9),
)
def test_events_are_the_same_however_the_body_is_cut(sent, end, step):
    body = "\ufeff" + "".join(
        "".join(f"data: {line}{end}" for line in lines) + f": note{end}{end}" for lines in sent
    )
    stream, raw = EventStream(), (body + "data: unfinished").encode()
    found = [event for at in range(0, len(raw), step) for event in stream.feed(raw[at : at + step])]
    assert found == ["\n".join(lines).encode() for lines in sent]
