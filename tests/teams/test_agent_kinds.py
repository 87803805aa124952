import asyncio
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from langchain.agents import create_agent
from langchain_core.runnables import RunnableLambda

from agent_reach_lc import Attempt, Reach, ReachRouter, ReachToolkit, RegistryError
from agent_reach_lc.teams.contracts import checked_output, minimal_input
from agent_reach_lc.teams.trouble import Stopped
from tests.support.agents import WAYS, executor, run
from tests.support.model import FAIL, call, last_result

PAY = "Pay invoice 7."


async def shout(task):
    return task.upper()


def with_attempt(attempt: Attempt, invoice, currency="EUR"):
    return f"{attempt.agent.agent_id} {invoice} {currency}"


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize(
    ("target", "schema", "expected"),
    [
        (lambda task: task[:3], None, "Pay"),
        (shout, None, "PAY INVOICE 7."),
        (lambda fields: fields, {"invoice": "integer"}, '{"invoice":7}'),
        (lambda **fields: list(fields), {"invoice": "integer"}, '["invoice"]'),
        (with_attempt, {"invoice": "integer", "currency?": "string"}, "a 7 EUR"),
        (RunnableLambda(lambda given: {"output": given["input"], "steps": "PRIVATE"}), None, PAY),
        ((lambda given: given["ask"]) | RunnableLambda(str.upper), {"ask": "string"}, "PAY INVOICE 7."),
    ],
)
def test_any_function_or_runnable_is_an_agent(make, target, schema, expected, is_async):
    agents = {"a": {"capability": "Pays invoices.", "target": target, "input_schema": schema}}
    router, task = ReachRouter(make(registry={"agents": agents})), {"input": PAY, "invoice": "7"}
    task = task if schema else {"input": PAY}
    assert (asyncio.run(router.ainvoke(task)) if is_async else router.invoke(task))["output"] == expected


@pytest.mark.parametrize("kind", ["model", "graph", "executor"])
def test_a_model_a_graph_or_an_executor_is_an_agent_with_the_entrys_rights(team, scripted, server, kind):
    reach, model = team(), scripted(*[] if kind == "model" else [call("pay") + call("weather")], "Done.")
    tools = ReachToolkit(reach).get_tools()
    target = {
        "model": model.chat(),
        "graph": create_agent(model.chat(), tools),
        "executor": executor(model, tools),
    }
    reach.add({"agents": {"mine": {"capability": "Bakes.", "tools": "weather", "target": target[kind]}}})
    assert ReachRouter(reach, agents="mine").invoke("Bake a cake.")["output"] == "Done."
    assert "Bake a cake." in model.text() and not server.to("/pay")


def test_a_delegate_is_a_tool_that_sees_only_its_fields(team, cast):
    reach = team(cashier={"delegates": "forecaster"}, forecaster={"input_schema": {"city": "string"}})
    model = cast(
        cashier=[call("ask_forecaster", city="Rome"), last_result], forecaster=[call("weather"), "Mild."]
    )
    result = ReachRouter(reach, model=model.chat()).invoke(PAY)
    assert (result["output"], result["status"]) == ("Mild.", "success")
    assert "invoice" not in model.of("forecaster") and "MARKER" not in model.of("cashier")


def test_a_cycle_of_handoffs_stops_and_is_named(team, cast):
    reach = team(cashier={"delegates": "translator"}, translator={"delegates": "cashier"})
    model = cast(
        cashier=[call("ask_translator", input="You."), "Fine."],
        translator=[call("ask_cashier", input="No, you."), "Ok."],
    )
    result = ReachRouter(reach, model=model.chat()).invoke(PAY)
    assert result["status"] == "partial" and "cashier -> translator -> cashier" in result["warnings"][0]
    assert len(model.requests) == 4


def test_a_delegates_writes_are_not_repeated_by_a_fallback_of_the_one_who_asked(team, cast, server):
    boss = {"capability": "Manages budgets.", "delegates": "cashier"}
    reach = team(boss={**boss, "fallback": "deputy", "priority": 1}, deputy=boss)
    ask = call("ask_cashier", input="Pay 5.")
    model = cast(boss=[ask, FAIL], deputy=[ask, "Done."], cashier=[call("pay", n=5), "Paid."] * 2)
    assert ReachRouter(reach, model=model.chat()).invoke("Manage the budget.")["agent"] == "deputy"
    assert len(server.to("/pay")) == 1 and "a write, DONE" in model.of("deputy")


def test_an_agent_is_a_tool_for_any_langchain_agent(team, cast, scripted, server):
    inner = cast(cashier=[call("pay", n=1), FAIL])
    tools = ReachToolkit(team()).get_agent_tools("cash*", model=inner.chat())
    outer = scripted(call("ask_cashier", input=PAY), last_result)
    answer = create_agent(outer.chat(), tools).invoke({"messages": ["Go."]})["messages"][-1].text
    assert answer.startswith("Failed (agent_failed)") and 'pay {"n":1}: a write, DONE' in answer


def test_an_agent_is_a_tool_for_a_crewai_agent(team, cast, scripted):
    crewai = pytest.importorskip("crewai")
    inner, outer = (
        cast(forecaster=[call("weather"), "Mild."]),
        scripted(call("ask_forecaster", input="Rome?"), last_result),
    )
    tools = ReachToolkit(team()).get_crewai_agent_tools("forecaster", model=inner.chat())
    agent = crewai.Agent(role="Host", goal="Help.", backstory="Kind.", llm=outer.crew_llm(), tools=tools)
    task = crewai.Task(description="Go.", expected_output="Text.", agent=agent)
    assert crewai.Crew(agents=[agent], tasks=[task]).kickoff().raw == "Mild." and "MARKER" not in outer.text()


@pytest.mark.parametrize("way", WAYS[::4] + WAYS[1::4])
def test_a_stand_in_from_the_registry_is_held_to_its_entry(team, scripted, way):
    reach = team(
        cashier={
            "target": lambda task: {"receipt": 1.5},
            "output_schema": {"receipt": "string"},
            "fallback": "b",
        },
        b={"capability": "Stands in.", "target": lambda task: task},
    )
    answer, record = run(way, scripted(FAIL), reach, fallback_agent="cashier")
    assert record["agent"] == "b" and answer.startswith("The task.\n\n[You are taking over")


def test_result_validation_fails_a_canned_answer(make):
    agent = {"capability": "Pays.", "target": lambda task: {"success": False}, "result_validation": "success"}
    result = ReachRouter(make(registry={"agents": {"a": agent}})).invoke(PAY)
    assert (result["status"], result["data"], result["setbacks"][0]["reason"]) == (
        "failed",
        None,
        "invalid_output",
    )


def test_agent_keys_load_from_a_file_as_people_write_them(tmp_path):
    (tmp_path / "own_agents.py").write_text("def clerk(task):\n    return 'Hi'\n")
    (tmp_path / "team.yaml").write_text(
        "agents:\n  a: {Description: Greets., name: Greeter, timeout: 30s, target: 'own_agents:clerk', duty: Default}\n"
        "  b: {role: Writer, goal: Write well., timeout_seconds: 2,\n"
        "    delegates: a, max_iter: 3, verbose: true}\n"
    )
    a, b = Reach.from_registry(tmp_path / "team.yaml").agents.values()
    assert (a.capability, a.timeout_ms, a.duty, a.target("")) == ("Greets.", 30_000, "default", "Hi")
    assert (b.capability, b.timeout_ms, b.delegates) == ("Writer. Write well.", 2000, ["a"])
    assert (b.max_iterations, b.crewai) == (3, {"verbose": True})


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"delegates": "bb"}, "'bb' does not exist. Did you mean 'b'"),
        ({"delegates": "a"}, "to itself"),
        ({"duty": "writer"}, "has the duty 'writer' already"),
        ({"target": "nowhere:nothing"}, "Cannot import"),
        ({"target": 5}, "Give a function or a Runnable"),
        ({"timeuot": "3s"}, "Did you mean 'timeout'"),
    ],
)
def test_a_wrong_agent_key_is_a_load_error(keys, message):
    with pytest.raises(RegistryError, match=message):
        Reach.from_registry(
            {"agents": {"a": {"capability": "A.", **keys}, "b": {"capability": "B.", "duty": "writer"}}}
        )


SCHEMA = {"type": "object", "properties": {"kept": {"type": "string"}}, "required": ["kept"]}
PROSE = st.text(st.characters(exclude_characters="{}[`", exclude_categories=["Cs"]), max_size=20)


@given(st.text(), st.dictionaries(st.text(), st.text(), max_size=3), PROSE, PROSE, st.booleans())
def test_an_object_is_found_among_prose_and_keeps_only_declared_fields(kept, extra, before, after, is_fenced):
    fields = {**extra, "kept": kept}
    written = json.dumps(fields)
    written = f"```json\n{written}\n```" if is_fenced else written
    assert checked_output(SCHEMA, before + written + after) == minimal_input(SCHEMA, fields) == {"kept": kept}


@given(st.text() | st.recursive(st.none() | st.integers() | st.text(), st.lists))
def test_any_other_answer_is_refused_cleanly(answer):
    with pytest.raises(Stopped):
        checked_output(SCHEMA, answer)
