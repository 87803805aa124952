"""Work that is run again, and what the record then says."""

from datetime import date
from typing import TypedDict

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import StateGraph
from langgraph.types import Command, RetryPolicy

from agent_reach_lc import ReachCrew, ReachTeam
from agent_reach_lc.errors import CrewFailed
from tests.crews.parts import NO_RETRIES, agent, by_role, run, seen_by, task
from tests.support.entries import post
from tests.support.model import FAIL, call
from tests.support.server import status
from tests.teams.replies import cut_off

PAY = call("pay", n=1)
ONE_PAYER = {"agents": {"a": agent(tools="pay")}, "tasks": {"t": task("a")}}


class State(TypedDict, total=False):
    run: dict


@pytest.fixture
def shop(make, server):
    server.on("/pay", {"paid": True})
    return lambda **keys: make(post(f"{server.url}/pay", "pay", **keys))


def graph_of(team, **options):
    graph = StateGraph(State).add_node("team", lambda state: {"run": team.invoke({})}, **options)
    return graph.set_entry_point("team")


def test_a_handoff_that_failed_and_is_asked_for_again_repeats_no_write(load, scripted, shop, server):
    ask = call("ask_b", input="Pay.")
    model = scripted(by_role(a=(ask, ask, ask, "Done."), b=(PAY, FAIL, PAY, "Paid.", PAY, "Paid anew.")))
    agents = {"a": agent(delegates="b"), "b": agent(tools="pay", **NO_RETRIES)}
    record = run(load({"agents": agents, "tasks": {"t": task("a")}}, model, shop()))
    # The third handoff follows one that went well, so it is new work.
    assert len(server.to("/pay")) == len(record.writes) == 2


def test_a_task_that_crewai_restarts_twice_pays_once(scripted, shop, server):
    model = scripted(PAY, FAIL, PAY, FAIL, PAY, "Paid.")
    record = run(ReachCrew.from_yaml(ONE_PAYER, shop(), model.crew_llm()))
    assert (record.status, len(server.to("/pay")), len(record.writes)) == ("success", 1, 1)


def test_an_unknown_write_of_an_earlier_run_stays_on_the_record(load, scripted, shop, server):
    reach = shop()
    server.on("/pay", status(500), {"paid": True})
    reach.invoke("pay", {"n": 1})
    record = run(load(ONE_PAYER, scripted(call("pay", n=2), PAY, "Paid."), reach))
    assert [(write.status, write.is_open) for write in record.writes] == [
        ("success", False),
        ("unknown", True),
    ]


def test_a_team_in_a_node_that_is_retried_repeats_no_write(scripted, shop, server):
    team = ReachTeam.from_yaml(ONE_PAYER, shop(), scripted(PAY, FAIL, PAY, "Paid.").chat())
    graph = graph_of(team, retry_policy=RetryPolicy(retry_on=Exception, initial_interval=0.01)).compile()
    assert graph.invoke({})["run"]["output"] == "Paid." and len(server.to("/pay")) == 1


def test_an_approval_pauses_a_team_and_no_task_is_done_twice(scripted, shop, server):
    model = scripted(by_role(first="Noted.", a=(PAY, "Paid.")))
    crew = {
        "agents": {"first": agent(), **ONE_PAYER["agents"]},
        "tasks": {"s": task("first"), "t": task("a")},
    }
    team = ReachTeam.from_yaml(crew, shop(requires_approval=True), model.chat())
    graph, config = graph_of(team).compile(InMemorySaver()), {"configurable": {"thread_id": "1"}}
    assert graph.invoke({}, config)["__interrupt__"] and not server.seen
    resumed = graph.invoke(Command(resume=True), config)["run"]
    assert (resumed["status"], len(server.to("/pay")), len(model.requests)) == ("success", 1, 3)


def test_an_agent_in_the_config_does_not_stand_for_a_teams_agents(scripted, shop):
    crew = {**ONE_PAYER, "agents": {**ONE_PAYER["agents"], "other": agent()}}
    team = ReachTeam.from_yaml(crew, shop(), scripted(PAY, "Paid.").chat())
    (write,) = team.invoke({}, {"configurable": {"reach": {"agent": "other"}}})["writes"]
    assert (write["agent"], write["status"]) == ("a", "success")


def test_a_fallback_with_a_schema_gets_its_fields_though_the_first_agent_has_none(load, scripted):
    model = scripted(by_role(a={"state": "sent", "note": "MARKER"}, b=FAIL, c="It is sent."))
    agents = {
        "a": agent(output_schema={"state": "string", "note": "string"}),
        "b": agent(fallback="c", **NO_RETRIES),
        "c": agent(input_schema={"state": "string"}),
    }
    run(load({"agents": agents, "tasks": {"t": task("a"), "u": task("b")}}, model))
    assert '{"state":"sent"}' in seen_by(model, "c") and "MARKER" not in seen_by(model, "c")


@pytest.mark.parametrize("kind, client", [(ReachCrew, "crew_llm"), (ReachCrew, "chat"), (ReachTeam, "chat")])
def test_an_answer_that_was_cut_off_goes_on_with_a_caution(scripted, kind, client):
    model = scripted(by_role(a=cut_off("The total is 12"), b="Noted."))
    crew = {"agents": {"a": agent(), "b": agent()}, "tasks": {"t": task("a"), "u": task("b")}}
    record = run(kind.from_yaml(crew, llm=getattr(model, client)()))
    assert [one.status for one in record.tasks.values()] == ["partial", "success"]
    assert "cut off" in seen_by(model, "b")


def test_a_guardrail_that_raises_is_not_blamed_on_the_model(load, scripted):
    crew = {"agents": {"a": agent()}, "tasks": {"t": task("a", guardrail="rule")}}
    with pytest.raises(CrewFailed, match="A check of its answer raised KeyError"):
        run(load(crew, scripted("Done."), functions={"rule": lambda output: {}["missing"]}))


def test_any_value_fills_a_placeholder_and_no_empty_criteria_are_sent(load, scripted):
    model = scripted("Done.")
    run(
        load({"agents": {"a": agent()}, "tasks": {"t": task("a", "Due {day}.")}}, model),
        {"day": date(2030, 1, 2)},
    )
    assert "Due 2030-01-02." in model.text() and "criteria" not in model.text()
