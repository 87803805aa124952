"""`reach traces`, `trace`, `stats`, `replay` and `check`, and the pytest fixture."""

import subprocess
import sys

import pytest

from tests.support.entries import entry, post
from tests.support.server import Reply, closed_port_url, status


@pytest.fixture
def recorded(cli, server, store, monkeypatch):
    """Two calls, recorded for replay. Gives the tools."""
    monkeypatch.setenv("REACH_STORE", store)
    monkeypatch.setenv("REACH_RECORD", "1")
    url = server.on("/", status(503), {"state": "out\x1b[2J", "price": 3})
    tools = [
        entry(url, return_schema={"keep_fields": ["state", "price"]}),
        entry(server.on("/no", status(404)), "no"),
    ]
    cli("call", "no", tools=tools)
    cli("call", "t", "n=7", "--principal", "ann")
    return tools


def test_listing_showing_and_stats(cli, recorded):
    good, bad = cli("traces", "--json").json
    assert (good["name"], good["principal"], bad["status"]) == ("t", "ann", "failed")
    assert (
        bad["trace_id"] in (failed := cli("traces", "--failed", "--since", "1h").out)
        and good["trace_id"] not in failed
    )
    tree = cli("trace", "last", "--content").out
    assert (
        "├─ attempt 1 · failed (unavailable)" in tree and '< {"state":"out' in tree and "\x1b[2J" not in tree
    )
    assert cli("trace", bad["trace_id"][-8:], "--json").json["roots"][0]["facts"]["upstream_status"] == 404
    assert [(row.split()[0], row.split()[2]) for row in cli("stats").out.splitlines()[1:]] == [
        ("no", "0%"),
        ("t", "100%"),
    ]
    assert cli("trace", "nothing").code == 1 and "such as 30m" in cli("traces", "--since", "soon").err


def test_replay_exits_with_1_on_a_regression(cli, recorded, server):
    assert "2 case(s)" in cli("traces", "--save", "set.json").out
    server.stop()
    assert cli("replay", "set.json").code == 0
    recorded[0]["return_schema"] = {"keep_fields": "state"}
    changed = cli("replay", "set.json", tools=recorded)
    assert changed.code == 1 and "result: what the model saw of t" in changed.out
    assert cli("replay", "set.json", "--json", "--allow", "result,tokens").json[0]["ok"]
    assert cli("replay", "set.json", "--update").code == cli("replay", "set.json").code == 0
    assert "Did you mean 'result'" in cli("replay", "set.json", "--allow", "results").err
    assert "Cannot load the target" in cli("replay", "set.json", "--target", "nowhere:agent").err


def test_the_fixture_makes_a_set_a_test(cli, recorded, tmp_path):
    cli("trace", "last", "--save", "set.json")
    (tmp_path / "narrow.yaml").write_text((tmp_path / "reach.yaml").read_text().replace(', "price"', ""))
    (tmp_path / "test_mine.py").write_text(
        """
import sys
def test_cheap(): assert "agent_reach_lc.reach" not in sys.modules
def test_same(reach_replay): reach_replay("set.json", "reach.yaml")
def test_narrow(reach_replay): reach_replay("set.json", "narrow.yaml")
"""
    )
    command = [sys.executable, "-m", "pytest", "-q", "--disable-plugin-autoload", "-p", "agent_reach_lc"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert "1 failed, 2 passed" in done.stdout and "what the model saw of t" in done.stdout


def test_check_names_the_broken_link_and_sends_no_write(cli, server):
    good, needs = server.on("/good", {"a": 1}), {"type": "object", "required": ["id"]}
    by_id = server.on("/id", lambda seen: {"a": 1} if seen.query["id"] == "A7" else status(404))
    tools = {
        "ok": [
            entry(good, "fine"),
            entry(by_id, "shown", parameters={**needs, "properties": {"id": {"example": "A7"}}}),
        ],
        "connection": [
            entry(closed_port_url(), "dead"),
            entry(closed_port_url(), "masked", fallback={"tool": "fine"}),
        ],
        "credential": [
            entry(good, "unset", auth_ref="secret:not_set_anywhere"),
            entry(server.on("/401", status(401)), "old"),
        ],
        "mapping": [entry(server.on("/404", status(404)), "moved")],
        "parsing": [
            entry(server.on("/broken", Reply(b"{")), "broken"),
            entry(good, "renamed", return_schema={"keep_fields": "b"}),
        ],
        "unsure": [entry(by_id, "guessed", parameters={"id": "string"})],
        "skipped": [entry(good, "private", require_principal=True)],
    }
    ran = cli(
        "check", "--json", tools=[post(f"{server.url}/write"), *(t for some in tools.values() for t in some)]
    )
    expected = {tool["tool_id"]: verdict for verdict, some in tools.items() for tool in some}
    assert ran.code == 1 and {found["tool_id"]: found["verdict"] for found in ran.json} == expected
    settled = cli("check", "guessed", "priv*", "t", "-v", "id=A7", "--principal", "ann")
    assert settled.code == 0 and "2 ok, 0 broken" in settled.out and not server.to("/write")
    assert "Did you mean 'fine'" in cli("check", "fin").err
