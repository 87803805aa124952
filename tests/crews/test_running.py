"""One file, run on CrewAI and on LangChain: minimal context, fallback, routing and the record of writes."""

import asyncio
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from agent_reach_lc import CrewFailed, RegistryError
from agent_reach_lc.teams.trouble import Declined
from tests.crews.parts import agent, by_role, role_of, seen_by, task
from tests.support.entries import entry, post
from tests.support.model import FAIL, call, last_result
from tests.support.server import DROP, status

AMOUNT = {"amount": "integer"}
NO_RETRIES = {"crewai": {"max_retry_limit": 0}}


def run(crew, inputs=None, **options):
    crew.kickoff(inputs, **options)
    return crew.last_run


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


ROUTED = {
    "poet": agent("Writes poems and rhymes."),
    "banker": agent("Converts currency amounts at exchange rates.", input_schema={"question": "string"}),
    "teller": agent("Converts currency."),
    "anyone": agent("Takes the rest.", duty="default"),
}


@pytest.mark.parametrize(
    ("request_text", "chosen"),
    [
        ("Write a poem.", "poet"),
        ("Convert these amounts at today's exchange rates.", "banker"),
        ("Xyzzy.", "anyone"),
    ],
)
def test_a_task_with_no_agent_is_routed_with_no_model_call(load, scripted, request_text, chosen):
    model = scripted(role_of)
    record = run(
        load({"agents": ROUTED, "tasks": {"t": {"description": "{ask}"}}}, model), {"ask": request_text}
    )
    assert record.output == chosen == record.tasks["t"].agent and len(model.requests) == 1


def test_a_declined_task_moves_on_once_and_then_goes_to_the_default_agent(load, scripted):
    def refuse(inputs):
        raise Declined("Not today.")

    agents = {**ROUTED, "teller": agent("Converts currency.", target=refuse)}
    model = scripted(by_role(banker=call("decline_task", reason="No rates."), anyone="Done."))
    source = {
        "agents": agents,
        "tasks": {"t": {"description": "Convert currency amounts at exchange rates."}},
    }
    record = run(load(source, model))
    assert [setback.agent for setback in record.tasks["t"].outcome.setbacks] == ["banker", "teller"]
    assert record.output == "Done." and not record.degraded and "decline_task" not in model.tool_names()


def test_what_is_wrong_with_the_inputs_is_told_before_any_model_call(load, scripted, write):
    path = write(
        "crew.yaml",
        """
        agents:
          a: {capability: Sings., output_schema: {total: number}}
          b: {capability: Dances., input_schema: {totl: number, days: integer}}
        tasks:
          one:
            agent: a
            description: About {主题}.
            output_file: "{name}.md"
          two: {agent: b, description: Go.}
        """,
    )
    model = scripted("Never.")
    with pytest.raises(RegistryError) as raised:
        load(path, model).kickoff({"days": "many", "name": "../x"})
    assert [problem.line for problem in raised.value.problems] == [7, 8, 9, 9] and not model.requests
    for text in ("{主题} is not among", "outside this folder", "Did you mean 'total'?", "`days` must be"):
        assert text in str(raised.value)


def test_a_task_that_fits_no_agent_is_told_before_any_model_call(load, scripted):
    source = {
        "agents": {"a": agent("Sings."), "b": agent("Dances.")},
        "tasks": {"x": task("a"), "y": task(None, "Qq.")},
    }
    model = scripted("Never.")
    with pytest.raises(RegistryError, match="task 'y': no agent's capability fits"):
        load(source, model).kickoff()
    assert not model.requests


def test_placeholders_are_filled_in_any_script_once_and_anew_for_each_run(load, scripted):
    source = {
        "agents": {"a": agent(role="{язык} expert", goal="Explain {विषय}.")},
        "tasks": {
            "t": task("a", "{主题}: {code} {x}", expected_output="{主题}!", output_file="out/{主题}.txt")
        },
    }
    model = scripted("Ok")
    crew = load(source, model)
    for topic in ("蜜蜂", "茶"):
        crew.kickoff({"主题": topic, "code": "f'{x}{主题}'", "x": 1, "язык": "Ру", "विषय": "गणित"})
        assert all(
            text in model.text()
            for text in (f"{topic}: f'{{x}}{{主题}}' 1", f"{topic}!", "Ру expert", "गणित")
        )
        assert Path(f"out/{topic}.txt").read_text() == "Ok"


def test_async_tasks_run_together_and_each_user_keeps_their_own_run(load, scripted, make, server):
    together = threading.Barrier(6, timeout=60)
    reach = make(
        entry(server.on("/", lambda seen: seen.query), parameters={"u": "string"}, bind={"u": "principal.id"})
    )
    side = {"async_execution": True, "output_schema": {"u": "string"}}
    source = {
        "agents": {
            "a": agent(tools="t"),
            "b": agent(input_schema={"x": "object", "y": "object", "n": "integer"}),
        },
        "tasks": {"x": task("a", **side), "y": task("a", **side), "end": task("b")},
    }

    def play(request):
        if role_of(request) == "b":
            return next(
                line for line in request["messages"][-1]["content"].splitlines() if line.startswith("{")
            )
        return last_result(request) if len(request["messages"]) > 2 else together.wait() * [] + call("t")

    crew = load(source, scripted(play), reach)
    with ThreadPoolExecutor(3) as pool:
        outputs = list(pool.map(lambda n: crew.kickoff({"n": n}, principal=f"u{n}"), range(3)))
    answers = [json.loads(output.raw if load.on_crewai else output.output) for output in outputs]
    assert answers == [{"x": {"u": f"u{n}"}, "y": {"u": f"u{n}"}, "n": n} for n in range(3)]


async def test_kickoff_works_inside_a_running_loop_with_the_callers_context(load, scripted, make, server):
    reach = make(post(server.url, parameters={"u": "string"}, bind={"u": "principal.id"}))
    model = scripted(lambda request: "Done." if len(request["messages"]) > 2 else call("t"))
    crew = load({"agents": {"a": agent(tools="t")}, "tasks": {"t": task("a")}}, model, reach)
    with reach.context(principal="ann"):
        crew.kickoff()
        await crew.akickoff(principal="bob")
        rehearsal = run(crew, writes="dry_run")
    assert [sent.json["u"] for sent in server.seen] == ["ann", "bob"]
    assert [(write.error, write.is_open) for write in rehearsal.writes] == [("dry_run", False)]


async def test_a_cancelled_run_writes_no_more(load, scripted, make, server, eventually):
    asked, release = threading.Event(), threading.Event()
    model = scripted(lambda request: (asked.set(), release.wait(30)) and call("t"))
    source = {
        "agents": {"a": agent(tools="t", fallback="b"), "b": agent()},
        "tasks": {"x": task("a"), "y": task("a")},
    }
    crew = load(source, model, make(post(server.url)))
    running = asyncio.create_task(crew.akickoff())
    await asyncio.to_thread(asked.wait, 30)
    running.cancel()
    await asyncio.wait([running])
    release.set()
    await asyncio.to_thread(eventually, lambda: crew.last_run.ending == "failed")
    assert not server.seen and len(model.requests) == 1


def test_a_managers_coworker_keeps_to_its_schemas_and_has_its_fallback(load, scripted):
    source = {
        "agents": {
            "boss": agent(),
            "adder": agent(input_schema={"n": "integer"}, output_schema={"sum": "integer"}, fallback="spare"),
            "spare": agent(),
        },
        "crew": {"process": "hierarchical", "manager": "boss"},
        "tasks": {"t": {"description": "Add one to {n}."}},
    }
    on_crewai = call("delegate_work_to_coworker", task="Add.", context="MARK", coworker="adder")

    def delegate(request):
        name = next(
            (t["function"]["name"] for t in request["tools"] if "adder" in t["function"]["name"]), None
        )
        return on_crewai if load.on_crewai else call(name, n=2)

    model = scripted(by_role(boss=(delegate, last_result), adder="Three.", spare={"sum": 3}))
    record = run(load(source, model), {"n": 2})
    assert '"sum":3' in record.output and record.degraded and record.status == "partial"
    assert '{"n":2}' in seen_by(model, "spare") and "MARK" not in seen_by(model, "adder") + seen_by(
        model, "spare"
    )


def test_agents_that_hand_work_to_each_other_stop_and_the_cycle_is_named(load, scripted):
    def hand_on(request):
        if len(request["messages"]) > 2:
            return last_result(request)
        offered = request["tools"][0]["function"]
        return [(offered["name"], dict.fromkeys(offered["parameters"]["properties"], "Yours."))]

    source = {"agents": {"a": agent(delegates="b"), "b": agent(delegates="a")}, "tasks": {"t": task("a")}}
    model = scripted(hand_on)
    assert "a -> b -> a" in run(load(source, model)).output and "Yours." in seen_by(model, "b")


def test_progress_is_told_as_it_happens_and_one_kickoff_is_one_trace(load, scripted, make, server):
    reach, told = make(post(server.url)), []
    source = {
        "agents": {"a": agent(tools="t", fallback="b", **NO_RETRIES), "b": agent()},
        "tasks": {"x": task("a", async_execution=True), "y": task("b")},
    }
    record = run(load(source, scripted(by_role(a=(call("t"), FAIL), b="Ok")), reach), on_progress=told.append)
    assert [f"{one.task.task_id} {one.kind}" for one in told] == [
        *("x started", "x call", "x setback", "x ended", "y started", "y ended")
    ]
    assert [trace.trace_id for trace in reach.traces.list()] == [record.trace_id]
    kinds = [span.kind for span in reach.traces.get(record.trace_id).spans]
    assert {"run", "task", "agent", "fallback", "call"} <= set(kinds) and kinds.count("model") == 4
