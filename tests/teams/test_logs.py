"""An exception's text may hold any secret, so a log names only its type and where it was raised."""

import logging

import pytest

from agent_reach_lc import ReachRouter, ReachTeam
from agent_reach_lc.redaction import outline_of
from tests.support.agents import WAYS, run
from tests.support.entries import entry
from tests.support.model import FAIL

KEY = "sk-CaNaRy-0123456789"


def leak(given):
    try:
        raise KeyError("sk-CaNaRy-0123456789")
    except KeyError as error:
        error.add_note(KEY)
        raise PermissionError(f"Incorrect key: {KEY}") from error


@pytest.fixture
def check_log(caplog):
    caplog.set_level(logging.DEBUG, "agent_reach_lc")

    def check():
        ours = [record for record in caplog.records if record.name.startswith("agent_reach_lc")]
        assert "CaNaRy" not in caplog.text
        assert not any(record.exc_info for record in ours)
        assert all(clue in caplog.text for clue in ("PermissionError", "KeyError", "in leak"))

    return check


@pytest.mark.parametrize("way", [WAYS[0], WAYS[-1]], ids=str)
def test_a_fallback_agent_that_raises(make, server, scripted, check_log, way):
    with pytest.raises(Exception, match="Error code"):
        run(way, scripted(FAIL), make(entry(server.url)), fallback_agent=leak)
    check_log()


def test_a_target_that_raises(make, check_log):
    reach = make(registry={"agents": {"a": {"capability": "Helps.", "target": leak}}})
    assert ReachRouter(reach).invoke("Help.")["status"] == "failed"
    check_log()


def test_a_listener_that_raises(check_log):
    agents = {"a": {"capability": "Helps.", "target": lambda text: "Done."}}
    team = ReachTeam.from_yaml({"agents": agents, "tasks": {"one": {"description": "Go.", "agent": "a"}}})
    assert team.kickoff(on_progress=leak).status == "success"
    check_log()


def test_a_python_tool_that_raises(make, check_log):
    assert make(entry(leak, read_only=True)).invoke("t", {"given": 1}).error.code == "tool_raised"
    check_log()


def test_a_job_that_raises(make, server, check_log):
    reach = make(entry(server.url, auth_ref="secret:shop"), secrets={"shop": KEY})
    reach.tasks.register("job", leak)
    response = reach.tasks.result(reach.tasks.submit("job").task_id)
    assert "Incorrect key: [redacted]" in response.text and "CaNaRy" not in response.error.message
    check_log()


def test_an_outline_shows_the_lines_of_this_package(make):
    with pytest.raises(ValueError, match="has no model") as raised:
        ReachRouter(make(registry={"agents": {"a": {"capability": "Helps."}}}))
    assert "has no model" in outline_of(raised.value) and "Helps." not in outline_of(raised.value)


def test_an_outline_follows_groups_and_ends_at_a_loop():
    first, second = OSError(KEY), TypeError(KEY)
    first.__cause__, second.__cause__ = second, first
    assert outline_of(ExceptionGroup(KEY, [first])).split() == ["ExceptionGroup", "OSError", "TypeError"]
