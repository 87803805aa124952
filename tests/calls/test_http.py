import gzip
import ssl
import time
from urllib.parse import parse_qsl, unquote

import httpx
import pytest
import trustme
from hypothesis import given
from hypothesis import strategies as st

from agent_reach_lc import Reach, jsontext
from agent_reach_lc.connectors.http_request import RequestBuilder
from agent_reach_lc.protocol import Attempt
from agent_reach_lc.templates import compile_value
from tests.support.entries import codes, entry, post
from tests.support.server import DROP, HANG, Reply, Server, closed_port_url, status


@pytest.fixture(params=["default", "httpx"])
def make(make, request):
    """Every test here runs on the default wire and on a user's own client."""
    client = lambda: {"http_client": httpx.AsyncClient()} if request.param == "httpx" else {}  # noqa: E731
    return lambda *tools, **options: make(*tools, **{**client(), **options})


def test_arguments_land_in_path_query_header_and_body(make, server):
    endpoint = {
        "method": "PATCH",
        "url": server.url + "/城市/{id}?v=2&q={q}",
        "headers": {"X-Tag": "tag {tag}", "X-Absent": "{absent}"},
        "body_template": {
            "n": "{n}",
            "deep": {"gone": "{absent}"},
            "list": ["{box.w}", "{absent}"],
            "lit": "{{x}}",
        },
    }
    schema = {
        "id": "string",
        "q": "string",
        "tag": "string",
        "n": "integer",
        "absent?": "string",
        "box": "object",
        "more?": "any",
    }
    arguments = {
        "id": "../admin?x=1",
        "q": "a&b=c #",
        "tag": "{n}",
        "n": 2**70,
        "box": {"w": False},
        "more": None,
    }
    assert make(entry(endpoint, parameters=schema)).invoke("t", arguments).status == "success"
    [sent] = server.seen
    assert sent.target == "/%E5%9F%8E%E5%B8%82/..%2Fadmin%3Fx%3D1?v=2&q=a%26b%3Dc%20%23"
    assert sent.headers["x-tag"] == "tag {n}" and "x-absent" not in sent.headers
    assert sent.json == {"n": 2**70, "list": [False], "lit": "{x}", "more": None}


def test_query_and_form_encoding(make, server):
    reach = make(
        entry(server.url), entry({"url": server.url, "method": "POST", "params_from": "form"}, "form")
    )
    arguments = {"ids": [1, 2], "on": True, "city": "杭州", "box": {"w": 1}}
    reach.invoke("t", arguments), reach.invoke("form", arguments)
    expected = [("ids", "1"), ("ids", "2"), ("on", "true"), ("city", "杭州"), ("box", '{"w":1}')]
    assert parse_qsl(server.seen[0].target[2:]) == parse_qsl(server.seen[1].body.decode()) == expected
    assert server.seen[1].headers["content-type"] == "application/x-www-form-urlencoded"


def test_a_whole_body_and_an_xml_body(make, server):
    xml = {"headers": {"Content-Type": "text/xml"}, "body_template": "<a>{v}</a>"}
    reach = make(
        post(server.url, parameters={"v": "any"}, body_template="{v}"),
        post(server.url, "x", parameters={"v": "any"}, **xml),
    )
    reach.invoke("t", {"v": [1]}), reach.invoke("x", {"v": "</a><b>"})
    assert [sent.body for sent in server.seen] == [b"[1]", b"<a>&lt;/a&gt;&lt;b&gt;</a>"]


@pytest.mark.parametrize(
    "arguments",
    [
        {"id": ".."},
        {"id": "."},
        {"id": ""},
        {"id": "1", "tag": "a\r\nX-Evil: 1"},
        {"id": "1", "role": "admin"},
        {},
    ],
)
def test_an_argument_that_cannot_stay_data_is_refused(make, server, arguments):
    schema = {"type": "object", "properties": {"id": {}, "tag": {}}, "additionalProperties": True}
    reach = make(entry(server.url + "/a/{id}?role=user", headers={"X-Tag": "{tag}"}, parameters=schema))
    assert (reach.invoke("t", arguments).error.code, server.seen) == ("invalid_arguments", [])


def test_an_argument_cannot_change_the_host(make, server):
    reach = make({"tool_id": "t", "description": "D", "endpoint": "http://127.0.0.1:{port}/"})
    assert reach.invoke("t", {"port": f"1@127.0.0.1:{server.server_port}"}).error.code == "invalid_arguments"
    assert reach.invoke("t", {"port": str(server.server_port)}).status == "success"


@pytest.mark.parametrize(
    ("reply", "data", "text"),
    [
        (
            {"city": "杭州", "id": 2**64 + 1},
            {"city": "杭州", "id": 2**64 + 1},
            '{"city":"杭州","id":18446744073709551617}',
        ),
        (0, 0, "0"),
        (False, False, "false"),
        ([], [], "[]"),
        (Reply(status=204), None, "Done. The reply had no content."),
        (Reply("多云".encode("gbk"), type="text/plain; charset=GBK"), "多云", "多云"),
        (Reply(b'\xef\xbb\xbf{"a": "x\\ud83d"}', type="text/plain"), {"a": "x\ufffd"}, '{"a":"x\ufffd"}'),
        (Reply(gzip.compress(b"[1]"), headers={"Content-Encoding": "gzip"}), [1], "[1]"),
        (Reply(b"id,n\r\n007,2\r\n", type="text/csv"), [{"id": "007", "n": "2"}], '[{"id":"007","n":"2"}]'),
    ],
)
def test_replies(make, server, reply, data, text):
    response = make(entry(server.on("/", reply))).invoke("t")
    assert (response.status, response.data, response.text) == ("success", data, text)


def test_html_is_read_as_text_and_a_pdf_is_described(make, server):
    page = Reply(b"<html><script>track()</script><p>Open at nine</p></html>", type="text/html")
    pdf = Reply(b"%PDF-1.7" + bytes(range(256)) * 9, type="application/pdf")
    reach = make(entry(server.on("/", page, pdf)))
    assert reach.invoke("t").text.strip() == "Open at nine"
    response = reach.invoke("t")
    assert "application/pdf" in response.text and "JVBER" not in response.text
    assert reach.read(response.handle, "base64").data.startswith("JVBER")


def test_the_size_cap_counts_bytes_after_decompression(make, server):
    url = server.on(
        "/", Reply(gzip.compress(b"[" + b"0," * 500_000 + b"0]"), headers={"Content-Encoding": "gzip"})
    )
    capped = {"url": url, "max_response_bytes": 10_000}
    reach = make(entry(capped), entry({**capped, "method": "PUT"}, "w"))
    assert reach.invoke("t").error.code == "reply_too_large"
    write = reach.invoke("w")
    assert (write.status, codes(write), len(server.seen)) == ("partial", ["reply_too_large"], 2)


def test_connections_are_pooled_and_keep_no_cookies(make, server):
    reach = make(entry(server.on("/", status(200, {"a": 1}, set_cookie="session=alice"))))
    responses = [reach.invoke("t") for _ in range(3)]
    assert len({sent.port for sent in server.seen}) == 1
    assert not any("cookie" in sent.headers for sent in server.seen)
    assert responses[0].upstream.headers["set-cookie"] == "[redacted]"


def test_the_timeout_covers_a_dripping_reply(make, server):
    url = server.on("/", Reply({"text": "x" * 4000}, drip=True))
    reach = make(entry(url, timeout_ms=300, max_retries=0), post(url, "w", timeout_ms=300))
    assert reach.invoke("t").error.code == "timeout"
    assert reach.invoke("w").status == "partial"


@pytest.mark.parametrize(
    ("method", "keys", "fault", "sends", "outcome"),
    [
        ("GET", {}, status(503), 2, "success"),
        ("GET", {}, DROP, 2, "success"),
        ("GET", {}, HANG, 2, "success"),
        ("GET", {}, Reply(b'{"cut": '), 2, "success"),
        ("GET", {}, status(404), 1, "failed"),
        ("GET", {"max_retries": 0}, status(500), 1, "failed"),
        ("GET", {"read_only": False}, DROP, 1, "unknown"),
        ("POST", {}, status(503), 1, "unknown"),
        ("POST", {}, DROP, 1, "unknown"),
        ("POST", {}, HANG, 1, "unknown"),
        ("POST", {}, status(429), 2, "success"),
        ("POST", {}, status(422), 1, "failed"),
        ("POST", {}, Reply(b'{"cut": '), 1, "partial"),
        ("POST", {"retry_policy": {"retry_on": 503}}, status(503), 2, "success"),
        ("POST", {"idempotent": True}, HANG, 2, "success"),
        ("POST", {"read_only": True}, status(502), 2, "success"),
        ("PUT", {}, DROP, 2, "success"),
        ("PUT", {"idempotent": False}, DROP, 1, "unknown"),
        ("DELETE", {}, status(500), 2, "success"),
    ],
)
def test_what_is_retried(make, server, method, keys, fault, sends, outcome):
    url = server.on("/", fault, {"ok": 1})
    reach = make(
        entry(f"{method} {url}", timeout_ms=500 if fault is HANG else 9000, **keys),
        entry(f"{server.url}/warm", "warm"),
    )
    reach.invoke("warm")  # A reused connection is where HTTP clients resend by themselves.
    response = reach.invoke("t")
    assert (response.status, len(server.to("/")), response.retries) == (outcome, sends, sends - 1)
    keys_sent = {sent.headers.get("idempotency-key") for sent in server.to("/")}
    assert len(keys_sent) == 1 and (None in keys_sent) == reach.tools["t"].is_read


def test_a_write_that_never_left_is_retried_and_fails_cleanly(make):
    response = make(post(closed_port_url())).invoke("t")
    assert (response.status, response.error.code, response.retries) == ("failed", "unreachable", 2)


def test_a_refusal_after_a_lost_attempt_is_still_unknown(make, server):
    response = make(entry(f"DELETE {server.on('/', DROP, status(404))}")).invoke("t")
    assert (response.status, response.error.code) == ("unknown", "connection_lost")


def test_retry_after_is_obeyed_unless_it_is_too_long(make, server):
    reach = make(entry(server.on("/", status(429, retry_after="0.3"), [1], status(429, retry_after=3600))))
    assert reach.invoke("t").data == [1] and server.seen[1].at - server.seen[0].at >= 0.3
    assert "3600 s" in reach.invoke("t").text and len(server.seen) == 3


def test_declared_throttling(make, server):
    limited = status(403, x_ratelimit_remaining=0, x_ratelimit_reset=int(time.time()) + 600)
    looks = {"status": 403, "headers": {"X-RateLimit-Remaining": "0"}, "reset_header": "X-RateLimit-Reset"}
    reach = make(
        post(server.on("/", limited, status(403)), throttling=looks),
        post(
            server.on("/body", {"code": 45009}, {"code": 0}), "body", throttling={"when": "code == `45009`"}
        ),
    )
    throttled = reach.invoke("t").error
    assert throttled.code == "throttled" and 500 < throttled.retry_after_s <= 600
    assert reach.invoke("t").error.code == "forbidden"
    assert reach.invoke("body").data == {"code": 0}


def test_a_4xx_gives_its_reason_short_and_stripped(make, server):
    body = {"message": "no such sku", "debug": "PRIVATE", "trace": "x" * 5000}
    response = make(
        entry(server.on("/", status(400, body)), return_schema={"strip_fields": ["debug"]})
    ).invoke("t")
    assert "no such sku" in response.text and "PRIVATE" not in response.text and len(response.text) < 500
    assert response.upstream.status == 400 and response.data is None


@pytest.mark.parametrize(
    ("code", "outcome", "then"),
    [(301, "failed", []), (302, "partial", []), (303, "success", ["GET"]), (307, "success", ["POST"])],
)
def test_a_redirected_write(make, server, code, outcome, then):
    response = make(post(server.on("/", status(code, location="/next")))).invoke("t", {"a": 1})
    assert (response.status, [sent.method for sent in server.seen]) == (outcome, ["POST", *then])


def test_a_fault_behind_a_writes_receipt_is_never_retried(make, server):
    server.on("/receipt", status(503))
    response = make(entry(f"PUT {server.on('/', status(303, location='/receipt'))}")).invoke("t")
    assert (response.status, len(server.to("/"))) == ("partial", 1)


def test_secrets_do_not_follow_a_redirect_to_another_origin(make, server, other_server):
    away = status(302, location=f"{other_server.url}/there?sig=a+b")
    echoing = lambda seen: status(302, location=f"{other_server.url}{seen.target}")  # noqa: E731
    credentials = {"k": {"type": "api_key", "in": "query", "name": "key", "value": "secret-value-1"}}
    url = server.on("/", status(302, location="/here"), away, echoing, status(302, location="/"))
    reach = make(
        entry(url, auth_ref="k", headers={"X-Org": "private"}), registry={"credentials": credentials}
    )
    assert reach.invoke("t").ok and server.to("/here")[0].query == {"key": "secret-value-1"}
    assert reach.invoke("t").ok
    assert [reach.invoke("t").error.code for _ in range(2)] == ["redirect", "redirect"]
    [elsewhere] = other_server.seen
    assert elsewhere.target == "/there?sig=a+b" and "x-org" not in elsewhere.headers


def test_proxy_and_ca_variables_are_followed(make, server, monkeypatch, tmp_path):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    secure = Server(tls=context)
    assert make(post(secure.url)).invoke("t").error.code == "unreachable"
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    assert make(post(secure.url)).invoke("t").status == "success"
    secure.stop()

    target = closed_port_url() + "/via"
    monkeypatch.setenv("http_proxy", server.url)
    monkeypatch.setenv("no_proxy", "")
    assert make(entry(target)).invoke("t").ok and server.seen[0].target == target
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    assert make(entry(target)).invoke("t").error.code == "unreachable"


def test_a_mock_transport(make):
    transport = httpx.MockTransport(lambda request: httpx.Response(200, json={"path": request.url.path}))
    assert make(entry("http://127.0.0.1:9/mock"), http_client=transport).invoke("t").data == {"path": "/mock"}
    with pytest.raises(TypeError, match="AsyncClient"):
        make(http_client=httpx.Client())


async def test_a_connection_closed_while_the_loop_was_blocked_does_not_make_a_write_unknown(make, server):
    reach = make(post(server.on("/", Reply({"n": 1}, then_close=True))))
    for _ in range(3):
        assert (await reach.ainvoke("t")).status == "success"
        time.sleep(0.1)


@given(st.text(min_size=1).filter(lambda text: text not in (".", "..")))
def test_any_text_stays_one_segment_and_one_query_value(text):
    tool = Reach.from_registry(
        {"tool_id": "t", "description": "D", "endpoint": "http://h/a/{v}/z?q={v}"}
    ).tools["t"]
    url = RequestBuilder(tool).build({"v": text}, None).finish(Attempt()).url
    path, _, query = url.removeprefix("http://h/").partition("?")
    assert [unquote(segment) for segment in path.split("/")] == ["a", text, "z"]
    assert parse_qsl(query) == [("q", text)] and url.isascii()


@given(st.text(), st.text())
def test_an_argument_is_never_read_as_a_template(first, second):
    filled = compile_value({"a": "<{a}|{b}>", "b": "{b}"})({"a": first + "{b}", "b": second})
    assert filled == {"a": f"<{first}{{b}}|{second}>", "b": second}
    assert jsontext.loads(jsontext.dumps_sharing_gil([filled] * 20)) == [filled] * 20
