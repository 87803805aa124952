import json
import threading

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.types import Command

from agent_reach_lc import ReachRouter
from tests.support.entries import post
from tests.support.model import FAIL, call, last_result

BOTH = "Check the weather in Paris, then translate the report into French."
WEATHER = "What is the weather in Paris?"
FORECAST = {"task": "Weather in Paris", "agent": "forecaster", "required_tools": ["weather"]}
TRANSLATE = {"task": "Translate the report", "agent": "translator", "needs": [1]}
PAY = {"task": "Pay invoice 7", "agent": "cashier"}
ALWAYS = {"": "planned"}


def plan(*parts):
    return {"subtasks": list(parts)}


def test_a_marker_in_one_agents_private_context_reaches_no_later_agent(team, cast):
    reach = team(
        forecaster={
            "instructions": "You are forecaster. MARKER-PROMPT",
            "input_schema": {"question": "string", "account": "string"},
            "output_schema": {"report": "string"},
        },
        translator={"input_schema": {"report": "string"}},
    )
    model = cast(
        planner=[plan(FORECAST, TRANSLATE)],
        forecaster=[call("weather", city="MARKER-CALL"), {"report": "Mild.", "notes": "MARKER-EXTRA"}],
        translator=["Doux."],
        writer=["Il fait doux."],
    )
    result = ReachRouter(reach, model=model.chat()).invoke({"input": BOTH, "account": "MARKER-FIELD"})
    assert (result["output"], result["status"], result["path"]) == ("Il fait doux.", "success", "planned")
    assert all(f"MARKER-{kind}" in model.of("forecaster") for kind in ("PROMPT", "FIELD", "CALL", "TOOL"))
    assert not any("MARKER" in model.of(name) for name in ("planner", "translator", "writer"))
    assert "Mild." in model.of("translator") and BOTH not in model.of("translator")
    assert "Doux." in model.of("writer")


def test_the_fast_path_makes_at_most_half_the_model_calls(team, cast):
    def calls(rules):
        model = cast(planner=[plan(FORECAST)], forecaster=[call("weather"), "Mild."], writer=["Mild."])
        assert ReachRouter(team(), model=model.chat(), rules=rules).invoke(WEATHER)["output"] == "Mild."
        return model.speakers()

    assert calls(None) == ["forecaster"] * 2
    assert calls(ALWAYS) == ["planner", "forecaster", "forecaster", "writer"]


def test_independent_parts_run_at_once_and_are_streamed(team, cast):
    together = threading.Barrier(2, timeout=15)

    def meet(request):
        return f"Met {together.wait() >= 0}."

    model = cast(planner=[plan(FORECAST, PAY)], forecaster=[meet], cashier=[meet], writer=["Both done."])
    first, *parts, last = ReachRouter(team(), model=model.chat(), rules=ALWAYS).stream(BOTH)
    assert (first["path"], first["route"]["by"], last["output"]) == ("planned", "rule", "Both done.")
    assert [chunk["parts"][0]["output"] for chunk in parts] == ["Met True."] * 2


@pytest.mark.parametrize(
    ("wrong", "complaint"),
    [
        (plan({**FORECAST, "required_tools": ["wether"]}), "no tool 'wether'. Did you mean 'weather'"),
        ({**plan("Pay"), "required_tools": ["wire"]}, "no tool 'wire'"),
        (plan({**FORECAST, "required_tools": ["pay"]}), "may not use the tool 'pay'"),
        (plan(PAY, {**FORECAST, "agent": "oracle"}), "no agent 'oracle'"),
        (plan({**PAY, "needs": [2]}, TRANSLATE), "only earlier subtasks"),
        (plan(*[PAY] * 21), "20 subtasks at most"),
        (plan({"task": "Juggle"}), "No one agent fits"),
        ("I would start with the weather.", "not a JSON object"),
    ],
)
def test_a_wrong_plan_is_mended_once_and_no_part_of_it_runs(team, cast, wrong, complaint):
    model = cast(planner=[wrong])
    result = ReachRouter(team(), model=model.chat(), rules=ALWAYS).invoke(BOTH)
    assert model.speakers() == ["planner"] * 2 and complaint in model.text()
    assert result["status"] == "failed" and complaint in result["output"]


def test_with_no_plan_the_default_agent_answers_and_says_so(team, cast):
    reach, model = (
        team(desk={"capability": "Greets.", "duty": "default"}),
        cast(planner=[FAIL], desk=["Sorry."]),
    )
    result = ReachRouter(reach, model=model.chat()).invoke(BOTH)
    assert (result["output"], result["status"], result["degraded"]) == ("Sorry.", "partial", True)


def test_a_failed_part_is_not_handed_on(team, cast):
    model = cast(
        planner=[plan(FORECAST, TRANSLATE, PAY)],
        forecaster=["MARKER-BAD"],
        cashier=["Paid."],
        writer=["Partly."],
    )
    reach = team(forecaster={"output_schema": {"report": "string"}})
    result = ReachRouter(reach, model=model.chat(), rules=ALWAYS).invoke(BOTH)
    assert [part["status"] for part in result["parts"]] == ["failed", "failed", "success"]
    assert result["status"] == "partial" and "translator" not in model.speakers()
    assert model.of("writer").count("NOT DONE") == 2 and "MARKER" not in model.of("writer")


@pytest.mark.parametrize("schema", [None, {"report": "string"}])
def test_a_doubtful_part_is_handed_on_with_its_caveat(team, cast, schema):
    reach = team(forecaster={"tools": "down", "output_schema": schema}, translator={"input_schema": schema})
    model = cast(
        planner=[plan({**FORECAST, "required_tools": []}, TRANSLATE)],
        forecaster=[call("down"), {"report": "Probably mild."}],
        translator=["Doux."],
        writer=["Doux."],
    )
    assert ReachRouter(reach, model=model.chat()).invoke(BOTH)["status"] == "partial"
    assert all("Caution: The tool down was down" in model.of(name) for name in ("translator", "writer"))


def test_if_the_writer_fails_the_results_are_kept(team, cast):
    model = cast(planner=[plan(FORECAST)], forecaster=["Mild."], writer=[FAIL])
    result = ReachRouter(team(), model=model.chat()).invoke(BOTH)
    assert "Mild." in result["output"] and (result["status"], result["degraded"]) == ("partial", True)


def test_the_planner_fills_fields_but_cannot_replace_the_callers(team, cast):
    schema = {"invoice": "integer", "customer": "string"}
    reach = team(
        cashier={"input_schema": schema, "target": lambda invoice, customer: f"{customer} paid {invoice}"}
    )
    model = cast(
        planner=[plan(PAY), plan({**PAY, "input": {"invoice": "7", "customer": "eve"}})], writer=["Paid."]
    )
    router = ReachRouter(reach, model=model.chat())
    result = router.invoke({"input": "Pay invoice 7.", "customer": "ann"})
    assert (result["route"]["by"], result["parts"][0]["output"]) == ("fields", "ann paid 7")
    assert "needs invoice" in model.of("planner")
    assert router.invoke({"input": "Pay it.", "customer": "ann", "invoice": 8})["output"] == "ann paid 8"


def test_a_planned_task_that_is_dispatched_again_repeats_no_write(team, cast, server):
    def pay(request):
        return last_result(request) if request["messages"][-1]["role"] == "tool" else call("pay", amount=5)

    model = cast(planner=[plan(PAY, PAY)], cashier=[pay], writer=["Paid twice."])
    router = ReachRouter(team(), model=model.chat(), rules=ALWAYS)
    results = router.batch([{"input": "Pay twice.", "task_id": "t"}] * 2)
    assert (
        sorted(write["source"] for result in results for write in result["writes"])
        == ["duplicate"] * 2 + ["live"] * 2
    )
    assert len(server.to("/pay")) == 2


def test_a_team_declared_by_schemas_alone_plans_works_and_writes(make, cast):
    def agent(name, capability, given, returned, priority):
        keys = {"input_schema": given, "output_schema": returned, "priority": priority}
        return {"agent_id": name, "capability": capability, **keys}

    agents = [
        agent(
            "splitter",
            "拆解任务",
            {"task": "string"},
            {"subtasks": ["string"], "required_tools": ["string"]},
            1,
        ),
        agent(
            "doer",
            "调用工具",
            {"subtask": "string", "context": "object"},
            {"summary": "string", "raw_data": "object"},
            2,
        ),
        agent("teller", "生成回复", {"summary": "string", "user_query": "string"}, {"reply": "string"}, 3),
    ]
    model = cast(
        splitter=[{"subtasks": ["查北京天气", "查上海天气"], "required_tools": []}],
        doer=[{"summary": "晴", "raw_data": {}}, {"summary": "雨", "raw_data": {}}],
        teller=[{"reply": "北京晴，上海雨。"}],
    )
    router = ReachRouter(make(registry={"agents": agents}), model=model.chat())
    result = router.invoke("先查北京的天气，然后和上海的对比一下")
    assert (result["output"], model.speakers()) == (
        "北京晴，上海雨。",
        ["splitter", "doer", "doer", "teller"],
    )
    second = json.loads(model.requests[2]["messages"][1]["content"].partition("\n")[0])
    assert second == {"subtask": "查上海天气", "context": {"part 1": {"summary": "晴", "raw_data": {}}}}
    assert router.invoke("今天天气怎么样")["path"] == "fast"


def test_rules_decide_before_the_classifier(team, cast):
    model = cast().chat()
    router = ReachRouter(team(), model=model, rules={r"^check": "fast", "查汇率": "cashier"})
    assert (router.route(BOTH).path, router.route(BOTH).by) == ("fast", "rule")
    assert router.route("帮我查汇率").agent == "cashier" and router.route(WEATHER).by == "classifier"
    assert ReachRouter(team(), model=model, rules=lambda task: "planned").route(WEATHER).path == "planned"


def test_feedback_is_learned_generalised_and_kept_without_the_text(team, cast, store, tmp_path):
    def router():
        return ReachRouter(team(options={"store": store}), model=cast(cashier=["Done."]).chat())

    first = router()
    first.feedback(first.invoke("Reconcile the quarterly invoices"), helpful=False)
    assert first.route("reconcile the quarterly invoices!").path == "planned"
    for month in ("March", "April", "May"):
        first.feedback(f"Reconcile the invoices of {month}", path="planned")
    for each in (first, router()):
        assert each.route("Reconcile invoices for June").path == "planned"
        assert each.route(WEATHER).path == each.route("Pay invoice 7").path == "fast"
    assert not any(b"March" in file.read_bytes() for file in tmp_path.glob("reach.db*"))


def test_errors_and_needless_plans_teach_the_classifier_but_outages_do_not(team, cast):
    def change(task, **scripts):
        router = ReachRouter(team(cashier={"max_iterations": 1}), model=cast(**scripts).chat())
        before = router.route(task).complexity
        router.invoke(task)
        return router.route(task).complexity - before

    assert change("Refund every order", cashier=[call("pay")]) > 0.1
    assert change("Refund every order", cashier=[FAIL]) == 0
    assert change(BOTH, planner=[plan(FORECAST)], forecaster=["Mild."], writer=["Mild."]) < -0.05


def test_a_plan_that_waits_for_approval_resumes_without_repeating_a_part(team, cast, server):
    guarded = post(f"{server.url}/pay", "wire", requires_approval=True)
    reach = team(guarded, banker={"capability": "Wires money.", "tools": "wire"})
    model = cast(
        planner=[plan(PAY, {"task": "Wire 9", "agent": "banker"})],
        cashier=[call("pay", n=5), "Paid."],
        banker=[call("wire", n=9), "Wired."],
        writer=["Both done."],
    )
    graph = StateGraph(dict).add_node("team", ReachRouter(reach, model=model.chat(), rules=ALWAYS))
    graph, config = (
        graph.add_edge(START, "team").compile(InMemorySaver()),
        {"configurable": {"thread_id": "1"}},
    )
    assert graph.invoke({"input": BOTH}, config)["__interrupt__"]
    result = graph.invoke(Command(resume=True), config)
    assert [part["output"] for part in result["parts"]] == ["Paid.", "Wired."]
    assert [seen.json for seen in server.to("/pay")] == [{"n": 5}, {"n": 9}]
