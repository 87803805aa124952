"""One file, run on CrewAI and on LangChain: routing, inputs, callers, handoffs and progress."""

import asyncio
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from agent_reach_lc import RegistryError
from agent_reach_lc.demo.services import SampleServices
from agent_reach_lc.teams.trouble import Declined
from tests.crews.parts import NO_RETRIES, agent, by_role, role_of, run, seen_by, task
from tests.support.entries import entry, post
from tests.support.model import FAIL, call, last_result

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
    kinds = [span.kind for span in reach.traces.get(record.trace_id).find()]
    assert {"run", "task", "agent", "fallback", "call"} <= set(kinds) and kinds.count("model") == 4


def test_a_job_that_is_run_again_repeats_no_write(load, scripted, make, server):
    reach = make(post(server.on("/", {"id": 1})))
    model = scripted(lambda request: "Done." if len(request["messages"]) > 2 else call("t"))
    crew = load({"agents": {"a": agent(tools="t")}, "tasks": {"t": task("a")}}, model, reach)
    for _ in range(2):
        with reach.context(job="nightly"):
            [write] = run(crew).writes
    assert len(server.seen) == 1 and (write.source, write.result) == ("duplicate", {"id": 1})


def test_the_page_runs(scripted, monkeypatch, capsys):
    page = (Path(__file__).parents[2] / "docs/crews.md").read_text("utf-8")
    source, program = (page.partition(f"```{kind}\n")[2].partition("```")[0] for kind in ("yaml", "python"))
    model = scripted(by_role(clerk=(call("orders_get", order_id="A-1042"), last_result), writer="Shipped."))
    Path("crew.yaml").write_text(source, "utf-8")
    monkeypatch.setenv("OPENAI_BASE_URL", model.settings["base_url"])
    monkeypatch.setenv("OPENAI_API_KEY", "scripted")
    with SampleServices() as services:
        monkeypatch.setenv("DEMO_URL", services.url)
        exec(program, {})
    assert capsys.readouterr().out == "Shipped. [] False\n" and '{"state":"shipped"}' in seen_by(
        model, "writer"
    )
