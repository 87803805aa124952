import asyncio
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.runnables import AddableDict, RunnableLambda
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.types import Command, RetryPolicy

from agent_reach_lc import Declined, Reach, ReachCallbackHandler, ReachRouter
from agent_reach_lc.demo.services import SampleServices
from tests.support.entries import entry, post
from tests.support.model import FAIL, call, last_result

WEATHER = "What is the weather in Paris?"
PAY = "Pay invoice 7."
DECLINE = call("decline_task", reason="MARKER-REASON")
DESK = {"capability": "Greets people.", "duty": "default"}


def drive(router, mode, given, config=None):
    async def streamed():
        return [chunk async for chunk in router.astream(given, config)]

    return {
        "invoke": lambda: router.invoke(given, config),
        "ainvoke": lambda: asyncio.run(router.ainvoke(given, config)),
        "batch": lambda: router.batch([given], config)[0],
        "abatch": lambda: asyncio.run(router.abatch([given], config))[0],
        "stream": lambda: sum(router.stream(given, config), AddableDict()),
        "astream": lambda: sum(asyncio.run(streamed()), AddableDict()),
    }[mode]()


class Heard(BaseCallbackHandler):
    def __init__(self):
        self.roots, self.tags = [], []

    def on_chain_start(self, serialized, inputs, *, parent_run_id=None, name=None, **rest):
        self.roots += [name] if parent_run_id is None else []

    def on_chat_model_start(self, serialized, messages, *, tags=None, **rest):
        self.tags.append("mine" in tags)


@pytest.mark.parametrize("mode", ["invoke", "ainvoke", "batch", "abatch", "stream", "astream"])
def test_it_is_a_runnable_that_passes_on_its_config(team, cast, server, mode):
    mine = post(f"{server.url}/pay", "mine", parameters={"owner": "string"}, bind={"owner": "principal.id"})
    model = cast(cashier=[call("mine"), "Paid."])
    router = ReachRouter(team(mine, cashier={"tools": "mine"}), model=model.chat())
    heard, counted = Heard(), ReachCallbackHandler()
    config = {
        "callbacks": [heard, counted],
        "tags": ["mine"],
        "configurable": {"reach": {"principal": "ann"}},
    }
    result = drive(router, mode, {"input": PAY}, config)
    assert (result["output"], result["status"], result["agent"], result["path"]) == (
        "Paid.",
        "success",
        "cashier",
        "fast",
    )
    assert [(write["tool"], write["status"], write["result"]) for write in result["writes"]] == [
        ("mine", "success", {"paid": True})
    ]
    assert server.to("/pay")[0].json == {"owner": "ann"} and result["usage"] == 4
    assert (heard.roots, heard.tags, counted.calls) == (["ReachRouter"], [True, True], 1)
    assert model.speakers() == ["cashier", "cashier"]


def test_it_composes_and_describes_its_input(team, cast):
    router = ReachRouter(team(), model=cast(forecaster=["Mild."]).chat())
    chain = RunnableLambda(lambda city: f"Weather in {city}?") | router | (lambda result: result["output"])
    assert chain.batch(["Rome", "Oslo"]) == ["Mild.", "Mild."]
    assert router.get_input_jsonschema()["required"] == ["input"]


def test_an_agent_with_an_input_schema_sees_only_those_fields(team, cast):
    model = cast(forecaster=["Mild."], translator=["Bonjour."])
    reach = team(forecaster={"input_schema": {"question": "string", "units?": "string"}})
    router = ReachRouter(reach, model=model.chat())
    extra = {
        "chat_history": [HumanMessage("MARKER-OLD"), AIMessage("Noted.")],
        "card": "MARKER-CARD",
        "units": "C",
    }
    router.invoke({"input": WEATHER, **extra})
    assert "MARKER" not in model.of("forecaster") and WEATHER in model.text() and "units" in model.text()
    router.invoke({"input": "Translate that into French.", **extra})
    assert "human: MARKER-OLD" in model.of("translator")


def test_priority_decides_among_agents_that_match_as_well(make):
    def agent(capability, priority=None):
        return {"capability": capability, "priority": priority, "target": lambda task: "Done."}

    same = "Answers questions about parcels."
    agents = {"a": agent(same), "b": agent(same, 2), "c": agent(same, 1), "d": agent("Bakes cakes.", 0)}
    route = ReachRouter(make(registry={"agents": agents})).route("Where is my parcel?")
    assert [candidate.agent for candidate in route.candidates] == ["c", "b", "a"] and route.agent == "c"


def test_a_declined_task_moves_on_once_and_then_goes_to_the_default(team, cast, server):
    alike = {"capability": "Pays invoices.", "tools": "pay"}
    reach = team(one={**alike, "priority": 1}, two={**alike, "priority": 2}, three=alike, desk=DESK)
    model = cast(one=[DECLINE + call("pay", n=1)], two=[DECLINE], desk=["I cannot help."])
    result = ReachRouter(reach, model=model.chat()).invoke(PAY)
    assert model.speakers() == ["one", "two", "desk"] and not server.to("/pay")
    assert (result["output"], result["degraded"]) == ("I cannot help.", False)
    assert [setback["detail"] for setback in result["setbacks"]] == ["MARKER-REASON"] * 2
    assert "MARKER" not in model.of("desk") and "decline_task" not in model.of("desk")


def test_with_no_default_a_declined_task_fails(make):
    def refuses(task):
        raise Declined("Not today.")

    reach = make(registry={"agents": {"a": {"capability": "Pays invoices.", "target": refuses}}})
    result = ReachRouter(reach).invoke(PAY)
    assert result["status"] == "failed" and "declined" in result["output"]


def test_what_matches_nobody_goes_to_the_default_with_no_routing_call(team, cast):
    model = cast(desk=["Hello."])
    assert ReachRouter(team(desk=DESK), model=model.chat()).invoke("Good morning!")["agent"] == "desk"
    assert model.speakers() == ["desk"]


@pytest.mark.parametrize("mode", ["invoke", "ainvoke"])
@pytest.mark.parametrize(
    "reason", ["model_failed", "tool_down", "invalid_output", "max_iterations", "doubtful_output"]
)
def test_a_fallback_takes_over_and_repeats_no_write(team, cast, server, reason, mode):
    ending = {
        "model_failed": FAIL,
        "tool_down": call("down", note="MARKER-READ"),
        "invalid_output": {"receipt": ["MARKER-ANSWER"]},
        "max_iterations": call("read_result", handle="MARKER-READ"),
        "doubtful_output": {"receipt": "MARKER: something went wrong, try again later."},
    }[reason]
    keys = {
        "input_schema": {"request": "string"},
        "output_schema": {"receipt": "string"},
        "max_iterations": 3,
    }
    reach = team(cashier={**keys, "fallback": "deputy"}, deputy={"capability": "Stands in.", "tools": "pay"})
    model = cast(cashier=[call("pay", amount=5), ending], deputy=[call("pay", amount=5), {"receipt": "R1"}])
    result = drive(ReachRouter(reach, model=model.chat()), mode, {"input": PAY, "card": "MARKER-CARD"})
    assert (result["status"], result["degraded"], result["data"]) == ("partial", True, {"receipt": "R1"})
    assert result["setbacks"][0]["reason"] == reason and len(server.to("/pay")) == 1
    told = model.of("deputy")
    assert PAY in told and "a write, DONE" in told and "Nothing was sent" in told and "MARKER" not in told


@pytest.mark.parametrize("mode", ["invoke", "ainvoke"])
def test_after_a_timeout_the_late_holder_is_stopped(team, cast, server, mode, eventually):
    wake, heard = threading.Event(), ReachCallbackHandler()
    model = cast(cashier=[lambda request: wake.wait(15) and call("pay", amount=5)], desk=["Too slow, sorry."])
    reach = team(cashier={"timeout": "1s"}, desk=DESK)
    result = drive(ReachRouter(reach, model=model.chat()), mode, PAY, {"callbacks": [heard]})
    wake.set()
    assert (result["agent"], result["setbacks"][0]["reason"]) == ("desk", "timeout")
    if mode == "invoke":  # A thread cannot be cancelled, so it goes on to its write.
        eventually(lambda: heard.calls)
        assert heard.responses[0].error.code == "lease_ended"
    assert not server.to("/pay") and model.speakers().count("cashier") <= 1


def test_an_output_is_mended_once_with_no_tools(team, cast):
    model = cast(
        forecaster=[call("weather"), "It is 21 degrees.", 'Sure:\n```json\n{"celsius": "21", "x": 1}\n```']
    )
    result = ReachRouter(
        team(forecaster={"output_schema": {"celsius": "number"}}), model=model.chat()
    ).invoke(WEATHER)
    assert (result["status"], result["data"]) == ("success", {"celsius": 21})
    assert model.tool_names() == [] and "not a JSON object" in model.text() and "MARKER-TOOL" in model.text()


def test_the_same_task_id_repeats_no_write_and_is_scoped_by_principal(team, cast, server):
    def pay(request):
        return last_result(request) if request["messages"][-1]["role"] == "tool" else call("pay", amount=5)

    router = ReachRouter(team(), model=cast(cashier=[pay]).chat())
    users = [{"configurable": {"reach": {"principal": name}}} for name in ("ann", "ann", "bob")]
    results = router.batch([{"input": PAY, "task_id": 7}] * 3, users)
    assert sorted(result["writes"][0]["source"] for result in results) == ["duplicate", "live", "live"]
    assert len(server.to("/pay")) == 2


def test_an_agent_in_the_config_does_not_lend_its_rights(team, cast, server):
    model = cast(forecaster=[call("weather"), last_result])
    config = {"configurable": {"reach": {"agent": "cashier", "writes": "deny"}}}
    assert "21" in ReachRouter(team(), model=model.chat()).invoke(WEATHER, config)["output"]
    model = cast(cashier=[call("pay"), "Paid!"])
    result = ReachRouter(team(), model=model.chat()).invoke(PAY, config)
    assert (
        result["status"] == "partial" and "writes_denied" in result["warnings"][0] and not server.to("/pay")
    )


def in_graph(node, **options):
    return StateGraph(dict).add_node("work", node, **options).add_edge(START, "work")


def test_a_graph_node_that_is_retried_repeats_no_write(team, cast, server):
    model, runs = cast(cashier=[call("pay", n=1), "Paid.", call("pay", n=1), "Paid."]), []
    router = ReachRouter(team(), model=model.chat())

    def node(state):
        runs.append(router.invoke(state))
        if len(runs) == 1:
            raise ConnectionError
        return runs[-1]

    graph = in_graph(node, retry_policy=RetryPolicy(initial_interval=0.001, jitter=False)).compile()
    assert graph.invoke({"input": PAY})["writes"][0]["source"] == "duplicate" and len(server.to("/pay")) == 1


def test_an_approval_pauses_the_graph_and_is_no_failure(team, cast, server):
    guarded = post(f"{server.url}/pay", "wire", requires_approval=True)
    model = cast(cashier=[call("wire", amount=5), "Wired."])
    router = ReachRouter(team(guarded, cashier={"tools": "wire"}, desk=DESK), model=model.chat())
    graph, config = in_graph(router).compile(InMemorySaver()), {"configurable": {"thread_id": "1"}}
    assert graph.invoke({"input": PAY}, config)["__interrupt__"] and not server.to("/pay")
    result = graph.invoke(Command(resume=True), config)
    assert (result["output"], result["status"], len(server.to("/pay"))) == ("Wired.", "success", 1)


def test_the_route_and_the_fallback_are_traced(team, cast):
    reach = team(cashier={"fallback": "translator"})
    result = ReachRouter(reach, model=cast(cashier=[FAIL], translator=["Sorry."]).chat()).invoke(PAY)
    spans = {(span.kind, span.name): span for span in reach.traces.get(result["trace_id"]).find()}
    assert spans["route", "cashier"].facts["score"] == result["route"]["score"] > 0
    assert spans["fallback", "translator"].facts["reason"] == "model_failed"


def test_it_follows_the_registry(team, cast):
    reach, model = team(), cast(baker=["Baked."], forecaster=["Mild."])
    router = ReachRouter(reach, model=model.chat())
    router.invoke(WEATHER)
    reach.add({"agents": {"baker": {"capability": "Bakes cakes."}}})
    reach.add({"tools": [entry(lambda: 1, "weather", description="NEW")]})
    assert router.invoke("Bake a cake.")["agent"] == "baker"
    router.invoke(WEATHER)
    assert "NEW" in model.of("forecaster")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": None}, "'forecaster' has no model"),
        ({"default": "cashir"}, "Did you mean 'cashier'"),
        ({"agents": "x*"}, "No agent matches"),
        ({"rules": {"(": "fast"}}, "not a regular expression"),
        ({"rules": {"pay": "quick"}}, "A rule must give"),
        ({"threshold": 2}, "from 0 to 1"),
    ],
)
def test_wrong_wiring_is_refused_at_once(team, cast, options, message):
    with pytest.raises(ValueError, match=message):
        ReachRouter(team(), **{"model": cast().chat(), **options})


@pytest.mark.parametrize("given", [{}, {"input": " "}, {"question": "Hi"}, 7, {"input": "Hi", "task_id": ""}])
def test_bad_input_is_refused(team, cast, given):
    with pytest.raises(ValueError, match=r"Give the task|task_id"):
        ReachRouter(team(), model=cast().chat()).invoke(given)


def test_the_example_team_survives_its_dead_tool(cast, monkeypatch):
    model = cast(
        accountant=[call("expenses_status", orderNo="EX-1")],
        archivist=[call("archive_expense_status", orderNo="EX-1"), last_result],
    )
    with SampleServices() as services:
        monkeypatch.setenv("DEMO_URL", services.url)
        with Reach.from_registry(Path(__file__).parents[2] / "registries/team.yaml") as reach:
            result = ReachRouter(reach, model=model.chat()).invoke("Was my expense claim EX-1 approved?")
    assert (result["agent"], result["degraded"]) == ("archivist", True) and "已通过" in result["output"]


def test_the_default_agent_cuts_nobody_short_and_answers_in_its_own_form(team, cast):
    reach = team(cashier={"output_schema": {"receipt": "string"}}, desk=DESK)
    model = cast(cashier=[call("down"), {"receipt": "R1"}, FAIL], desk=["Sorry."])
    router = ReachRouter(reach, model=model.chat())
    assert [(result["output"], result["status"]) for result in map(router.invoke, [PAY, PAY])] == [
        ("R1", "partial"),
        ("Sorry.", "partial"),
    ]


def test_an_answer_may_quote_the_error_that_it_was_asked_about(team, cast):
    router = ReachRouter(team(), model=cast(translator=["'Bad gateway' is 'passerelle incorrecte'."]).chat())
    assert router.invoke("Translate 'bad gateway'.")["status"] == "success"


def test_a_program_exits_at_once_though_an_agent_hangs():
    program = """
import threading
from agent_reach_lc import Reach, ReachRouter
hung = {"capability": "Pays.", "target": lambda task: threading.Event().wait(), "timeout_ms": 50}
print(ReachRouter(Reach.from_registry({"agents": {"a": hung}})).invoke("Pay.")["setbacks"][0]["reason"])
"""
    ended = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=90)
    assert (ended.stdout, ended.stderr, ended.returncode) == ("timeout\n", "", 0)
