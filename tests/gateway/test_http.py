import json
import os
import re
import socket
import subprocess
import sys
import time

import pytest
import trustme
from typer.testing import CliRunner

from agent_reach_lc import GatewayError, StoreError
from agent_reach_lc.cli import app
from tests.support.entries import entry, post
from tests.support.gateway import OWNER, GatewayProcess


@pytest.mark.timeout(300)
def test_schemathesis_finds_no_server_error(make, serve, server, tmp_path):
    # It pins another jsonschema-rs than ours, so it runs from an environment of its own.
    if not (program := os.environ.get("SCHEMATHESIS")):
        pytest.skip("Set SCHEMATHESIS to the schemathesis program.")
    # No network is allowed, so no generated registration makes the gateway look up or call anything.
    gateway = serve(make(entry(server.url, "0", parameters={"a?": "string"}), post(server.url, "t")))
    options = (
        "--checks not_a_server_error,response_schema_conformance --phases fuzzing --max-examples 20 --seed 1"
    )
    command = [
        program,
        "run",
        f"{gateway.url}/openapi.json",
        "-H",
        f"Authorization: Bearer {OWNER}",
        *options.split(),
    ]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert done.returncode == 0 and server.seen, done.stdout[-5000:]


@pytest.mark.parametrize(
    ("content", "status"),
    [
        (b"", 422),
        (b"{", 400),
        (b"\xff\xfe", 400),
        (b"[" * 100_000, 400),
        (b'{"tool_id": "t", "arguments": {"n": ' + b"9" * 5000 + b"}}", 400),
        (b'{"tool_id": "t", "argumnets": {}}', 422),
        (b'{"tool_id": "t", "context": {"principal": {"name": "x"}}}', 422),
        (b'{"tool_id": "t", "context": {"chain": ' + json.dumps(list("abcdefghijk")).encode() + b"}}", 422),
        (b'{"tool_id": "\\ud800", "arguments": {"n": NaN}}', 200),
        (b'\xef\xbb\xbf{"tool_id": "t"}\r\n', 200),
    ],
    ids=range(10),
)
def test_odd_bodies_get_a_clear_answer(make, serve, server, content, status):
    answer = serve(make(entry(server.url))).request("POST", "/invoke", content=content)
    assert answer.status_code == status
    assert status == 200 or answer.json()["error"]["message"]


def test_sizes_are_capped(make, serve, server):
    gateway = serve(make(post(server.url)), max_request_bytes=10_000)
    for size in (20_000, 5_000_000):
        refused = gateway.client().invoke("t", {"text": "x" * size})
        assert (refused.status, refused.error.code) == ("failed", "request_too_large")
    assert gateway.request("POST", "/invoke", content=(b" " * 1000 for _ in range(50))).status_code == 413
    assert gateway.request("POST", "/mcp", content=b" " * 20_000).status_code == 413
    with socket.create_connection(("127.0.0.1", gateway.port), timeout=30) as connection:
        connection.sendall(b"GET /health HTTP/1.1\r\nX-Long: " + b"x" * 70_000)
        assert connection.recv(100).startswith(b"HTTP/1.1 400")
    assert server.seen == []


def test_plain_http_callers(make, serve, server):
    gateway, trace_id = serve(make(post(server.url, description="Pay an invoice."))), "c" * 32
    headers = {"Idempotency-Key": "k", "traceparent": f"00-{trace_id}-{'d' * 16}-01"}
    answers = [gateway.request("POST", "/invoke", {"tool_id": "t"}, headers=headers).json() for _ in range(2)]
    assert [(a["source"], a["trace_id"]) for a in answers] == [("live", trace_id), ("duplicate", trace_id)]
    body = {"capability_id": "t", "arguments": {}, "context": {"trace_id": "ar-1", "credential_scope": "hr"}}
    answer = gateway.request("POST", "/invoke", body).json()
    assert (answer["status"], answer["trace_id"], len(answer["warnings"])) == ("success", "ar-1", 1)
    assert gateway.request("POST", "/reach", {"intent": "pay an invoice"}).json()["tool_id"] == "t"
    checked = gateway.request("POST", "/tools/check", {"tools": ["t", "u"]}).json()
    assert [found["error"] and found["error"]["code"] for found in checked] == [None, "unknown_tool"]
    metrics = gateway.request("GET", "/metrics").text
    assert 'reach_gateway_requests_total{route="/invoke",status="200"} 3.0' in metrics
    assert re.search(r'reach_calls_total\{.*tool="t".*\} [1-9]', metrics)
    assert [
        gateway.request("GET", path, token=None).status_code for path in ("/health", "/ready", "/docs")
    ] == [200] * 3


async def test_the_official_mcp_client_is_held_to_its_token(make, serve, server):
    import httpx2
    from mcp import Client
    from mcp.client.streamable_http import streamable_http_client

    tool = entry(server.url, "mine", parameters={"who": "string"}, bind={"who": "principal.id"})
    gateway = serve(make(tool, entry(server.url, "other")), {"ann": {"tools": ["mine", "later*"]}})
    async with (
        httpx2.AsyncClient(headers={"Authorization": "Bearer ann"}) as http,
        Client(streamable_http_client(f"{gateway.url}/mcp", http_client=http)) as client,
    ):
        assert [found.name for found in (await client.list_tools()).tools] == ["mine", "read_result"]
        assert not (await client.call_tool("mine")).is_error and (await client.call_tool("other")).is_error
    assert [seen.query for seen in server.seen] == [{"who": "ann"}]


def test_a_store_that_is_down_shows_and_its_address_does_not(make, serve, server, store, monkeypatch):
    gateway = serve(make(entry(server.url), store=store))

    def down(*args):
        raise StoreError(f"{store} is gone.")

    monkeypatch.setattr("agent_reach_lc.store.sqlite.database.Database._transact", down)
    assert [gateway.request("GET", path).status_code for path in ("/health", "/ready")] == [200, 503]
    with pytest.raises(StoreError, match=r"^The gateway's store does not answer\.$"):
        gateway.client().events()
    assert gateway.client().invoke("t").ok


@pytest.fixture
def registry(tmp_path, server):
    (path := tmp_path / "reach.json").write_text(json.dumps({"tools": [post(f"{server.url}/pay")]}))
    return path


def reach(*arguments, **env):
    done = CliRunner().invoke(app, list(map(str, arguments)), env=env, catch_exceptions=False)
    return done.exit_code, done.output


def test_serve_makes_a_token_manages_its_catalog_and_drains(registry, server, eventually):
    with GatewayProcess("-r", registry, token="") as gateway:
        assert gateway.url.startswith("http://127.0.0.1:")
        eventually(lambda: "Token: " in gateway.output)
        token = re.search(r"Token: (\S+)", gateway.output)[1]
        env = {"REACH_TOKEN": token, "REACH_GATEWAY": gateway.url}
        registry.write_text(json.dumps({"tools": [post(server.url, "other")]}))
        assert reach("catalog", "reload", **env) == (
            0,
            "Version 2 is served.\n+ tool other\n- tool t\n    may break callers: it is gone\n",
        )
        assert reach("catalog", "rollback", **env)[1].startswith("Version 3 is served.")
        with pytest.raises(GatewayError, match=r"There is no version 9\. Versions 1 to 3 are kept"):
            reach("catalog", "rollback", 9, **env)

        def stop_meanwhile(seen):
            gateway.process.terminate()
            time.sleep(0.5)
            return {"paid": True}

        server.on("/pay", stop_meanwhile)
        assert gateway.client(token).invoke("t").data == {"paid": True}


def test_serve_over_tls_with_tokens_that_can_be_revoked(registry, tmp_path, monkeypatch, eventually):
    authority, tokens = trustme.CA(), tmp_path / "tokens.yaml"
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "cert.pem")
    tokens.write_text("tokens: {ann: {token: first}}")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    with GatewayProcess("-r", registry, "--tokens", tokens, "--tls-cert", tmp_path / "cert.pem") as gateway:
        assert gateway.url.startswith("https") and gateway.client("first").invoke("t").ok
        assert gateway.client(OWNER).invoke("t").error.code == "unauthorized"
        tokens.write_text("tokens: [")
        eventually(lambda: "earlier tokens stay" in gateway.output)
        assert gateway.client("first").invoke("t").ok
        tokens.write_text("tokens: {ann: {token: second}}")
        eventually(lambda: not gateway.client("first").invoke("t").ok)
        assert gateway.client("second").whoami()["name"] == "ann"


def test_serve_says_why_it_cannot_start(registry, server):
    code, said = reach("serve", "-r", registry, "--port", server.server_port)
    assert code == 2 and "already in use" in said and "Traceback" not in said


def test_serve_names_the_extra_that_it_lacks(registry):
    program = "import sys; sys.modules['fastapi'] = None; from agent_reach_lc.cli import main; main()"
    done = subprocess.run(
        [sys.executable, "-c", program, "serve", "-r", registry], capture_output=True, text=True
    )
    assert done.returncode == 2 and done.stderr.startswith('This needs the "gateway" extra.')
