"""The other layouts of an entry, from the file to the wire."""

import json
from pathlib import Path

import jsonschema_rs
import pytest
import yaml

from agent_reach_lc import Reach
from agent_reach_lc.demo.tour import REGISTRY
from agent_reach_lc.registry.json_schema import registry_schema

ROOT = Path(__file__).parents[2]


def test_a_capabilities_mapping(server, tmp_path):
    server.on("/token", {"access_token": "access-token-1"})
    capabilities = tmp_path / "c.yaml"
    capabilities.write_text(
        f"""
capabilities:
  leave.balance:
    name: 年假余额
    description: 按工号查询年假余额
    domain: hr/leave
    protocol: http
    method: POST
    url: {server.url}/leave
    headers: {{x-unit: north, content-type: application/json}}
    body_template:
      staffNo: {{arguments.staff_no}}
      year: "{{arguments.year}}"
      kind: annual
    auth: {{type: oauth2, scope: "hr:leave:read"}}
    timeout_ms: 2000
    max_retries: 1
    idempotent: false
    input_schema:
      staff_no: {{type: string, required: true, description: 工号}}
      year: {{type: integer}}
    output_example: {{ok: true}}
""",
        "utf-8",
    )
    alone = Reach.from_registry(capabilities).invoke("leave.balance", {"staff_no": "007"})
    assert (alone.error.code, server.seen) == ("credential_error", [])

    oauth = {"type": "oauth2", "token_url": f"{server.url}/token", "client_id": "app"}
    reach = Reach.from_registry([capabilities, {"credentials": {"hr": oauth}}])
    assert reach.invoke("leave.balance", {"staff_no": "007"}).status == "success"
    token, sent = server.seen
    assert b"scope=hr%3Aleave%3Aread" in token.body
    assert (sent.json, sent.headers["x-unit"]) == ({"staffNo": "007", "kind": "annual"}, "north")
    assert reach.tools["leave.balance"].retry_policy.max_retries == 1
    assert "staff_no` is missing" in reach.invoke("leave.balance", {}).text


@pytest.mark.parametrize(
    "place", [lambda r: r, lambda r: [r], lambda r: {"agents": [r]}, lambda r: {"providers": [r]}]
)
@pytest.mark.parametrize(
    "keys", [{"timeout_seconds": 12, "auth_ref": "chart-ref"}, {"timeout": "12s", "auth": "chart-ref"}]
)
def test_a_provider_record(server, tmp_path, monkeypatch, place, keys):
    monkeypatch.setenv("CHART_REF", "chart-token-1")
    record = {
        "agent_id": "agent-charts",
        "name": "画图",
        "description": "Draws a chart.",
        "input_schema": {"type": "object", "properties": {"points": {"type": "array"}}},
        "endpoint": f"{server.url}/invoke",
        "rate_limit": "100/min",
        **keys,
    }
    (tmp_path / "p.json").write_text(json.dumps(place(record)))
    reach = Reach.from_registry(tmp_path / "p.json")
    assert reach.invoke("agent-charts", {"points": [1]}).status == "success"
    [sent] = server.seen
    assert (sent.method, sent.json, sent.headers["authorization"]) == (
        "POST",
        {"points": [1]},
        "Bearer chart-token-1",
    )
    assert reach.tools["agent-charts"].timeout_ms == 12_000


def test_durations_and_agents_in_shorthand():
    tool = {
        "description": "D",
        "endpoint": "http://127.0.0.1:9",
        "timeout": "3s",
        "retry_policy": {"backoff": "0.5s"},
    }
    agent = {
        "capability": "Splits.",
        "input_schema": {"type": "string", "n?": "int"},
        "output_schema": {"parts": ["string"]},
    }
    reach = Reach.from_registry({"tools": {"a": tool}, "agents": {"planner": agent}})
    assert (reach.tools["a"].timeout_ms, reach.tools["a"].retry_policy.backoff_ms) == (3000, 500)
    assert reach.agents["planner"].input_schema == {
        "type": "object",
        "properties": {"type": {"type": "string"}, "n": {"type": "integer"}},
        "required": ["type"],
    }
    assert reach.agents["planner"].output_schema["properties"]["parts"] == {
        "type": "array",
        "items": {"type": "string"},
    }


@pytest.mark.parametrize(
    "path", [REGISTRY, *sorted((ROOT / "registries").glob("*.yaml"))], ids=lambda path: path.name
)
def test_the_examples_load_and_fit_the_published_schema(path):
    assert Reach.from_registry(path).tools
    jsonschema_rs.validate(registry_schema(), yaml.safe_load(path.read_text("utf-8")))


def test_the_published_schema_flags_a_slip():
    assert not jsonschema_rs.is_valid(registry_schema(), {"tools": [{"tool_id": "a", "timout_ms": 1}]})
