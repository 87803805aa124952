"""A crew's mistakes are found on loading, with no framework, and its wiring is plain data."""

import json
import subprocess
import sys

import pytest
from crewai.utilities.string_utils import interpolate_only
from hypothesis import given
from hypothesis import strategies as st

from agent_reach_lc import Reach, ReachTeam, RegistryError
from agent_reach_lc.registry.crews import Flow, filled, placeholders
from agent_reach_lc.teams.crew_models import crewai_name, langchain_name
from tests.crews.parts import agent, task
from tests.support.entries import entry

AGENTS = {
    "giver": agent(output_schema={"total": "number", "items": "array"}, tools="get"),
    "taker": agent(input_schema={"total": "number"}),
}
TOOLS = [entry("http://127.0.0.1:1/", name) for name in ("get", "put")]
TOGETHER = {"async_execution": True}


def mistakes(tasks, **sections):
    with pytest.raises(RegistryError) as raised:
        Reach.from_registry({"tools": TOOLS, "agents": AGENTS, "tasks": tasks, **sections})
    return [problem.message for problem in raised.value.problems]


def test_all_mistakes_come_at_once_with_their_lines(write):
    path = write(
        "crew.yaml",
        """
        agents:
          clerk: {capability: Files., tools: [nope]}
        crew: {inputs: {topic: string}, proces: sequential}
        tasks:
          a:
            description: On {topic}.
            agent: clerc
          b:
            description: B
            agent: clerk
            context: [c]
          c:
            description: C
            agent: clerk
            context: [b, z]
            fallback: nobody
        """,
    )
    with pytest.raises(RegistryError) as raised:
        Reach.from_registry(path)
    assert [problem.line for problem in raised.value.problems] == [2, 3, 7, 11, 15, 16]
    assert "cycle: b -> c -> b" in str(raised.value) and "Did you mean 'clerk'?" in str(raised.value)


@pytest.mark.parametrize(
    ("tasks", "told"),
    [
        ({"a": task("giver", context="a")}, "cycle: a -> a"),
        ({"a": task("giver", context="b"), "b": task("giver")}, "'b', which comes later"),
        (
            {"a": task("giver", **TOGETHER), "b": task("giver", context="a", **TOGETHER), "c": task("giver")},
            "beside it",
        ),
        ({"a": task("giver", **TOGETHER), "b": task("giver", **TOGETHER)}, "one async task at most"),
        (
            {"a": task("giver", **TOGETHER), "b": task("giver", **TOGETHER), "c": task("taker")},
            "comes from both",
        ),
        ({"a": task("giver", tools="put")}, "its agent 'giver' may not use 'put'"),
        ({"a": task("giver", tools="gett")}, "Did you mean 'get'?"),
        ({"a": task("giver", fallback="giver")}, "its own agent"),
        ({"a": task("giver", output_file="../x")}, "relative path"),
        ({"a": task("giver", " ")}, "description"),
        ({"a": task("giver", expected_outptu="X")}, "Did you mean 'expected_output'?"),
        ({"a": task("giver", output_schema={"n": "integr"}), "b": task("giver", context="a")}, "integr"),
        ({"a": task("giver"), "b": task("taker", input_from={"total": "a.totl"})}, "Did you mean 'total'?"),
        ({"a": task("giver"), "b": task("taker", input_from={"total": "x.total"})}, "there is no task 'x'"),
        ({"a": task("giver"), "b": task("taker", input_from={"totl": "a.total"})}, "not in its input_schema"),
        (
            {"a": task("giver"), "b": task("taker", input_from={"total": "a.items"})},
            "as number, but 'a' gives array",
        ),
        ([{"task_id": "a", **task("giver")}] * 2, "Duplicate task 'a'"),
        ({str(n): task("giver") for n in range(1001)}, "at most 1,000 tasks"),
    ],
)
def test_one_mistake_is_one_message(tasks, told):
    [message] = mistakes(tasks)
    assert told in message


@pytest.mark.parametrize(
    ("tasks", "told"),
    [
        ({"a": task("taker"), "b": task("giver")}, "The task 'b' does, but it is not before this one"),
        ({"a": task("giver"), "b": task("taker", context=[])}, "not in its context"),
        ({"a": task("giver", "On {topc}.")}, "Did you mean 'topic'?"),
        ({"a": task("giver"), "b": task("giver", "Pay {total}.")}, "put it in an input_schema"),
    ],
)
def test_with_declared_inputs_what_nothing_produces_is_found_on_loading(tasks, told):
    [message] = mistakes(tasks, crew={"inputs": {"topic": "string"}})
    assert told in message


def test_the_crew_section_is_checked():
    one = {"a": task("taker")}
    assert mistakes(one, crew={"manager": "taker"}) == ["crew: a manager needs process: hierarchical."]
    assert "no tools" in mistakes(one, crew={"process": "Hierarchical", "manager": "giver"})[0]
    assert (
        "under a manager" in mistakes({"a": task("giver", tools="get")}, crew={"process": "hierarchical"})[0]
    )
    assert mistakes(None, crew={"name": "x"}) == ["A crew needs tasks."]


def test_declared_inputs_are_typed_given_defaults_and_closed(scripted):
    inputs = {"n": "integer", "tone": {"type": "string", "default": "dry"}}
    source = {
        "agents": {"a": agent()},
        "crew": {"inputs": inputs},
        "tasks": {"t": task("a", "{n} {tone} jokes")},
    }
    model = scripted("Ha.")
    team = ReachTeam.from_yaml(source, llm=model.chat())
    team.kickoff({"n": "3"})
    assert "3 dry jokes" in model.text()
    with pytest.raises(RegistryError, match=r"(?s)2 mistakes.*Did you mean 'tone'.*`n` is missing"):
        team.kickoff({"tones": "wet"})


def test_a_file_with_no_tasks_does_not_run_an_earlier_crew():
    reach = Reach.from_registry({"tools": TOOLS, "agents": AGENTS, "tasks": {"a": task("giver")}})
    with pytest.raises(RegistryError, match="It has no tasks"):
        ReachTeam.from_yaml({"agents": {"new": agent()}}, reach)


def test_the_wiring_is_plain_data():
    tasks = {
        "a": task("giver", **TOGETHER),
        "b": task("taker", **TOGETHER),
        "c": task("taker"),
        "d": task("giver"),
    }
    plan = Reach.from_registry({"tools": TOOLS, "agents": {**AGENTS, "idle": agent()}, "tasks": tasks}).crew
    assert plan.stages == [["a", "b"], ["c"], ["d"]] and plan.members == ["giver", "taker"]
    fields = [Flow("inputs", "b", "total", "total"), Flow("a", "c", "total", "total")]
    assert plan.flows == [*fields, *(Flow(source, "d") for source in "abc")]
    assert json.loads(json.dumps(plan.as_dict()))["flows"][1] == {
        "source": "a",
        "task": "c",
        "field": "total",
    }


@given(st.text('{}ab_-1 "', max_size=30))
def test_ascii_placeholders_follow_crewais_rule(text):
    values = {name: f"<{len(name)}>" for name in ("unused", *placeholders(text))}
    assert filled(text, values) == interpolate_only(text, values)


def test_a_models_name_may_be_spelled_either_way():
    assert crewai_name("google_genai:x") == "gemini/x" and langchain_name("gemini/x") == "google_genai:x"
    assert (
        crewai_name("ollama/llama3:8b")
        == "ollama/llama3:8b"
        == crewai_name(langchain_name("ollama/llama3:8b"))
    )


def test_a_team_runs_with_crewai_absent():
    program = """
import sys
sys.modules["crewai"] = None
from agent_reach_lc import ReachTeam
agents = {"a": {"capability": "Counts.", "target": lambda n: {"n": n + 1}, "input_schema": {"n": "integer"},
                "output_schema": {"n": "integer"}}}
tasks = {name: {"description": "Add one.", "agent": "a"} for name in "xy"}
print(ReachTeam.from_yaml({"agents": agents, "tasks": tasks}).invoke({"n": 1})["output"])
"""
    ran = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert ran.stdout == "{'n': 3}\n", ran.stderr


def test_a_registry_split_into_files_of_these_names_is_not_stock(write, scripted):
    write("ours/agents.yaml", "agents: {a: {capability: Helps.}}")
    folder = write("ours/tasks.yaml", "tasks: {t: {description: Do it., agent: a}}").parent
    assert not ReachTeam.from_yaml(folder, llm=scripted("Ok").chat()).plan.is_stock
