"""One file, run on CrewAI and on LangChain: minimal context, fallback and the record of writes."""

import json
import threading
from pathlib import Path

import pytest

from agent_reach_lc import CrewFailed
from tests.crews.parts import NO_RETRIES, agent, by_role, role_of, run, seen_by, task
from tests.support.entries import entry, post
from tests.support.model import FAIL, call
from tests.support.server import DROP, status

AMOUNT = {"amount": "integer"}


def test_a_marker_in_one_agents_private_context_reaches_no_later_agent(load, scripted, make, server):
    reach = make(entry(server.on("/", {"city": "Oslo", "note": "MARK-TOOL"}), "lookup"))
    source = {
        "agents": {
            "finder": agent(
                instructions="You are finder. MARK-PROMPT",
                tools="lookup",
                input_schema={"card": "string"},
                output_schema={"city": "string", "risk": "string"},
            ),
            "planner": agent(
                input_schema={"city": "string"}, output_schema={"plan": "string"}, fallback="spare"
            ),
            "spare": agent(),
            "writer": agent(input_schema={"plan": "string", "city": "string"}),
        },
        "tasks": {
            "find": task("finder", "Find. MARK-TASK"),
            "plan": task("planner"),
            "write": task("writer"),
        },
    }
    found = 'I saw MARK-PROSE. {"city": "Oslo", "risk": "MARK-FIELD", "extra": "MARK-EXTRA"}'
    moves = by_role(
        finder=(call("lookup"), found),
        planner="MARK-INVALID",
        spare={"plan": "Walk."},
        writer="Walk in Oslo.",
    )
    model = scripted(moves)
    record = run(load(source, model, reach), {"card": "MARK-INPUT"})
    assert all(f"MARK-{kind}" in seen_by(model, "finder") for kind in ("TOOL", "PROMPT", "TASK", "INPUT"))
    assert "MARK" not in seen_by(model, "planner").replace("MARK-INVALID", "")
    assert "MARK" not in seen_by(model, "spare") + seen_by(model, "writer")
    assert '{"plan":"Walk.","city":"Oslo"}' in seen_by(model, "writer") and record.output == "Walk in Oslo."
    assert record.tasks["find"].output == {"city": "Oslo", "risk": "MARK-FIELD"}


def test_an_agent_does_not_carry_one_tasks_conversation_into_its_next(load, scripted, make):
    source = {
        "agents": {"a": agent(tools="t", input_schema={"n": "integer"}, output_schema={"n": "integer"})},
        "tasks": {"one": task("a", "MARK-TASK"), "two": task("a")},
    }
    model = scripted(call("t"), '{"n": 2, "note": "MARK-EXTRA"}', '{"n": 3}')
    assert run(load(source, model, make(entry(lambda: "MARK-TOOL"))), {"n": 1}).output == {"n": 3}
    assert "MARK-TOOL" in model.text(1) and "MARK" not in model.text(2)


def test_a_task_may_narrow_its_agents_tools(load, scripted, make, server):
    source = {
        "agents": {"a": agent(tools="*")},
        "tasks": [{"name": "t", **task("a", tools="get", timeout="1min")}],
    }
    model = scripted("Ok")
    run(load(source, model, make(entry(server.url, "get"), post(server.url, "put"))))
    assert model.tool_names() == ["get", "read_result"]


def test_without_an_input_schema_a_task_gets_the_outputs_of_its_context(load, scripted):
    source = {
        "agents": {name: agent() for name in "abcd"},
        "tasks": {"a": task("a"), "b": task("b"), "c": task("c"), "d": task("d", context="b")},
    }
    model = scripted(lambda request: f"from-{role_of(request)}")
    run(load(source, model))
    assert "from-a" in seen_by(model, "c") and "from-b" in seen_by(model, "c")
    assert "from-b" in seen_by(model, "d") and "from-a" not in seen_by(model, "d")


def test_a_field_comes_from_the_latest_task_that_has_it_or_from_where_it_is_told(load, scripted):
    wanted = {"n": "integer", "first": "integer", "asked": "string", "one": "string", "note?": "string"}
    source = {
        "agents": {
            "a": agent(output_schema={"n": "integer", "note?": "string"}),
            "b": agent(input_schema=wanted),
        },
        "tasks": {
            "one": task("a"),
            "two": task("a"),
            "end": task("b", input_from={"first": "one.n", "asked": "inputs.n"}),
        },
    }
    record = run(load(source, scripted(by_role(a=({"n": 1, "note": "x"}, {"n": 2}), b="Ok"))), {"n": "given"})
    assert record.tasks["end"].input == {
        "n": 2,
        "first": 1,
        "asked": "given",
        "one": '{"n":1,"note":"x"}',
        "note": "x",
    }


def test_an_output_is_mended_once_and_an_invalid_one_goes_no_further(load, scripted):
    source = {
        "agents": {"a": agent(output_schema={"n": "integer"}), "b": agent()},
        "tasks": {"count": task("a", output_file="n.json"), "use": task("b")},
    }
    model = scripted(by_role(a=("Three.", {"n": 3}), b="Ok"))
    assert run(load(source, model)).status == "success" and "Three." not in seen_by(model, "b")
    assert json.loads(Path("n.json").read_text()) == {"n": 3}
    Path("n.json").unlink()
    model = scripted("Three.")
    with pytest.raises(CrewFailed, match=r"'count' failed.*not a JSON object") as raised:
        load(source, model).kickoff()
    assert len(model.requests) == 2 and not Path("n.json").exists()
    assert [one.status for one in raised.value.run.tasks.values()] == ["failed", "waiting"]


@pytest.mark.parametrize(
    "reason", ["model_failed", "timeout", "tool_down", "invalid_output", "max_iterations"]
)
def test_a_fallback_takes_over_and_repeats_no_write(load, scripted, make, server, reason):
    release = threading.Event()
    reach = make(
        post(server.on("/pay", {"receipt": "R-1"}), "pay", parameters=AMOUNT),
        entry(server.on("/down", status(503)), "down"),
        entry(server.on("/up", [1]), "up"),
    )
    trouble = {
        "model_failed": FAIL,
        "timeout": lambda request: release.wait(30) and call("pay", amount=6),
        "tool_down": call("down"),
        "invalid_output": "No JSON.",
        "max_iterations": call("up"),
    }[reason]
    limits = {"timeout": {"timeout_ms": 4000}, "max_iterations": {"max_iterations": 2}}.get(reason, {})
    payer = agent(
        tools="*", input_schema=AMOUNT, output_schema={"receipt": "string"}, fallback="spare", **limits
    )
    source = {
        "agents": {"payer": payer | NO_RETRIES, "spare": agent(tools="pay"), "teller": agent()},
        "tasks": {"pay": task("payer"), "tell": task("teller")},
    }
    pay = call("pay", amount=5)
    model = scripted(by_role(payer=(pay, trouble), spare=(pay, {"receipt": "R-1"}), teller="Paid."))
    record = run(load(source, model, reach), {"amount": 5, "other": "MARK"})
    release.set()
    assert record.degraded and record.status == "partial" and record.tasks["pay"].agent == "spare"
    assert [setback.reason for setback in record.tasks["pay"].outcome.setbacks] == [reason]
    told = seen_by(model, "spare")
    assert '{"amount":5}' in told and "DONE" in told and "MARK" not in told
    assert "fallback agent spare" in seen_by(model, "teller")
    assert [sent.json for sent in server.to("/pay")] == [{"amount": 5}]
    assert [(w.task, w.agent, w.status, w.result) for w in record.writes] == [
        ("pay", "payer", "success", {"receipt": "R-1"})
    ]


def test_a_tasks_own_fallback_comes_first_and_a_dead_tool_may_name_any_agent(load, scripted, make, server):
    reach = make(
        entry(server.on("/", status(503)), "down", fallback={"agent": "medic"}),
        registry={"agents": {"medic": agent()}},
    )
    source = {
        "agents": {"a": agent(fallback="b", tools="down", **NO_RETRIES), "b": agent(), "c": agent()},
        "tasks": {"one": task("a", fallback="c"), "two": task("a")},
    }
    record = run(load(source, scripted(by_role(a=(FAIL, call("down")), c="C", medic="M")), reach))
    assert [one.agent for one in record.tasks.values()] == ["c", "medic"]


def test_a_guardrail_leads_to_a_repair_and_then_to_the_fallback(load, scripted):
    def judge(request):
        return json.dumps(
            {"valid": "with source" in json.dumps(request["messages"]), "feedback": "Name a source."}
        )

    def play(request):
        return moves(request) if role_of(request) in "ab" else judge(request)

    moves = by_role(a="A claim.", b="A claim with source.")
    source = {
        "agents": {"a": agent(fallback="b"), "b": agent()},
        "tasks": {"t": task("a", guardrail="It cites something.", guardrail_max_retries=2)},
    }
    model = scripted(play)
    record = run(load(source, model))
    assert (
        record.output == "A claim with source."
        and record.degraded
        and "Name a source." in seen_by(model, "a")
    )
    assert sum(role_of(request) == "a" for request in model.requests) == 3


def test_a_guardrail_may_be_a_function_that_changes_the_output(load, scripted):
    source = {
        "agents": {"a": agent(output_schema={"n": "integer"})},
        "tasks": {"t": task("a", guardrail="double")},
    }
    functions = {"double": lambda output: (True, {"n": output.json_dict["n"] * 2})}
    assert run(load(source, scripted('{"n": 2}'), functions=functions)).output == {"n": 4}


def test_the_record_shows_the_writes_that_the_model_lies_about(load, scripted, make, server):
    reach = make(
        post(server.on("/a", {"id": 1}), "good", parameters=AMOUNT),
        post(server.on("/b", status(403)), "refused"),
        post(server.on("/c", DROP), "lost"),
    )
    source = {"agents": {"a": agent(tools="*"), "b": agent()}, "tasks": {"t": task("a"), "next": task("b")}}
    moves = (
        call("good", amount="x"),
        call("good", amount=1),
        call("refused"),
        call("lost"),
        "All three are done.",
    )
    model = scripted(by_role(a=moves, b="Fine."))
    record = run(load(source, model, reach))
    assert [(write.tool, write.status, write.is_open) for write in record.writes] == [
        ("good", "failed", False),
        ("good", "success", False),
        ("refused", "failed", True),
        ("lost", "unknown", True),
    ]
    assert record.status == "partial" and "may or may not have happened" in seen_by(model, "b")
    assert json.loads(json.dumps(record.as_dict()))["writes"][3]["write_id"] == reach.unknown_writes()[0].id


def test_a_later_write_does_not_hide_another_that_failed(load, scripted, make, server):
    reach = make(post(server.on("/", status(403), {}), parameters=AMOUNT))
    model = scripted(call("t", amount=1), call("t", amount=2), "Both are paid.")
    record = run(load({"agents": {"a": agent(tools="t")}, "tasks": {"t": task("a")}}, model, reach))
    assert record.status == "partial" and [text[:12] for text in record.warnings] == ["write_failed"]


def test_a_manager_is_not_given_its_coworkers_tools(load, scripted, make, server):
    source = {
        "agents": {"a": agent(tools="t")},
        "crew": {"process": "hierarchical"},
        "tasks": {"t": task("a")},
    }
    model = scripted("Ok")
    run(load(source, model, make(post(server.url))))
    assert model.tool_names() and "t" not in model.tool_names()
