"""`ReachAgentExecutor` and `ReachMiddleware`, each in invoke, ainvoke, stream and astream."""

import inspect
import threading
import time

import openai
import pytest
from langchain.agents import create_agent
from langchain_classic.agents import AgentExecutor, create_tool_calling_agent
from langchain_core.tools import tool

from agent_reach_lc import ReachCallbackHandler, ReachMiddleware, ReachToolkit
from tests.support.agents import PROMPT, WAYS, executor, run
from tests.support.entries import entry, post
from tests.support.model import FAIL, call, last_result
from tests.support.server import DROP, closed_port_url, status

every_way = pytest.mark.parametrize("way", WAYS, ids="-".join)
both_kinds = pytest.mark.parametrize("way", [WAYS[0], WAYS[5]], ids="-".join)
HISTORY = [(role, f"OLD-{role}-{n}") for n in range(4) for role in ("user", "ai")]
CLERK = {"agents": {"clerk": {"capability": "Stands in.", "tools": ["pay", "spare"]}}}


@every_way
def test_reads_run_together_and_writes_keep_their_order(make, scripted, way):
    meeting, events = threading.Barrier(2, timeout=10), []

    def read(name: str):
        meeting.wait()
        events.append("read")
        return name

    def write(name: str):
        time.sleep(0.1 if name == "first" else 0)
        events.append(name)
        return name

    @tool
    def own() -> str:
        """A tool that may write."""
        events.append("own")
        return "own"

    names = [("r", "a"), ("r", "b"), ("w", "first"), ("w", "second"), ("r", "c"), ("r", "d")]
    model = scripted([*[(kind, {"name": name}) for kind, name in names], ("own", {})], "Done.")
    assert run(way, model, make(entry(read, "r", read_only=True), entry(write, "w")), own_tools=[own]) == (
        "Done.",
        None,
    )
    assert events == ["read", "read", "first", "second", "read", "read", "own"]
    assert model.results() == [*(name for _, name in names), "own"] and len(model.requests) == 2


@every_way
def test_the_window_cuts_whole_turns_and_says_what_it_dropped(make, scripted, way):
    reach = make(entry(lambda n: f"RESULT-{n}", "r", read_only=True), entry(lambda: "receipt-1", "pay"))
    model = scripted(
        call("pay") + call("r", n=0), *[call("r", n=n) + call("r", n=-n) for n in (1, 2, 3)], "Done."
    )
    run(way, model, reach, history=HISTORY, window=2)
    sent, text = model.requests[-1]["messages"], model.text()
    calls = [each["id"] for message in sent for each in message.get("tool_calls", ())]
    assert (
        calls == [message["tool_call_id"] for message in sent if message["role"] == "tool"]
        and len(calls) == 4
    )
    assert "RESULT-1" not in text and "RESULT-2" in text and "The task." in text
    assert "DONE, which returned receipt-1" in text and "2 earlier exchanges" in text
    assert "OLD-ai-1" not in text and "OLD-user-2" in text


@every_way
def test_a_registry_agent_takes_over_from_a_dead_tool_and_repeats_no_write(make, server, scripted, way):
    reach = make(
        post(server.on("/pay", {"charge": 1}), "pay"),
        entry(server.on("/read", {"note": "PRIVATE-READ"}), "look"),
        entry(closed_port_url(), "dead", fallback={"agent": "clerk", "message": "Tracking is down."}),
        entry(server.on("/spare", {"state": "shipped"}), "spare"),
        registry=CLERK,
    )
    model = scripted(
        call("pay", n=5) + call("look"), call("dead"), call("pay", n=5), call("spare"), last_result
    )
    handler = ReachCallbackHandler()
    answer = run(way, model, reach, history=HISTORY, config={"callbacks": [handler]})
    assert answer == ('{"state":"shipped"}', {"agent": "clerk", "reason": "tool_down"})
    brief = model.text(2)
    assert all(
        words in brief for words in ("The task.", "Stands in.", "dead is down", "Tracking is down.", "DONE")
    )
    assert (
        "OLD-" not in brief
        and "PRIVATE-READ" not in brief
        and model.tool_names(2) == ["pay", "spare", "read_result"]
    )
    assert len(server.to("/pay")) == 1 and "Nothing was sent" in model.results()[0]
    assert (handler.calls, handler.fallback_agents, handler.retries) == (5, 1, 2)


@every_way
@pytest.mark.parametrize("reason", ["model_failed", "max_iterations"])
def test_an_agent_given_in_code_takes_over(make, scripted, way, reason):
    reach, spare = make(entry(lambda: [1], read_only=True)), scripted("Rescued.")
    model = scripted(call("t"), FAIL if reason == "model_failed" else call("t"))
    answer, record = run(way, model, reach, fallback_agent=spare.chat(), max_iterations=3)
    assert (answer, record["reason"], len(model.requests)) == (
        "Rescued.",
        reason,
        2 if reason == "model_failed" else 3,
    )


@both_kinds
@pytest.mark.parametrize("kind", ["function", "executor", "graph"])
def test_a_stand_in_of_any_kind_is_held_from_rewording_a_write(make, server, scripted, way, kind):
    reach, spare = make(post(server.url, "mail")), scripted(call("mail", body="Hello!"), last_result)
    tools = ReachToolkit(reach).get_tools()
    agent = {
        "function": lambda brief: tools[0].invoke({"body": "Hello!"}),
        "executor": executor(spare, tools, AgentExecutor),
        "graph": create_agent(spare.chat(), tools),
    }[kind]
    answer, _ = run(way, scripted(call("mail", body="Hi"), FAIL), reach, fallback_agent=agent)
    assert "Failed (held)" in answer and '"Hi"' in answer and len(server.seen) == 1


def test_a_bare_agent_stands_in_with_the_same_tools(make, scripted):
    reach, spare = make(entry(lambda: [1])), scripted(call("t"), last_result)
    bare = create_tool_calling_agent(spare.chat(), ReachToolkit(reach).get_tools(), PROMPT)
    assert run(WAYS[0], scripted(FAIL), reach, fallback_agent=bare)[0] == "[1]"


@both_kinds
def test_an_agents_own_fallbacks_are_tried_in_turn(make, scripted, way):
    agents = {
        name: {"capability": f"I am {name}.", "tools": "t", "fallback": then}
        for name, then in ("ab", "bc", ("c", None))
    }
    spare = scripted(FAIL, "From c.")
    reach = make(entry(lambda: 1), registry={"agents": agents})
    answer = run(way, scripted(FAIL), reach, agent_id="a", fallback_model=spare.chat())
    assert answer == ("From c.", {"agent": "c", "reason": "model_failed"}) and "I am b." in spare.text(0)


@both_kinds
def test_when_no_stand_in_answers_things_go_as_without_one(make, server, scripted, way):
    reach, broken = make(entry(closed_port_url(), fallback={"message": "It is down."})), lambda brief: 1 / 0
    assert "It is down." in run(way, scripted(call("t"), last_result), reach, fallback_agent=broken)[0]
    assert (
        "max iterations" in run(way, scripted(call("t")), reach, fallback_agent=broken, max_iterations=2)[0]
    )
    with pytest.raises(openai.BadRequestError):
        run(way, scripted(FAIL), reach, fallback_agent=broken)


@both_kinds
def test_a_4xx_goes_back_to_the_model(make, server, scripted, way):
    reach = make(entry(server.on("/", status(404, {"error": "no such order"}))))
    answer, record = run(
        way, scripted(call("t"), last_result), reach, fallback_agent=lambda brief: "Took over."
    )
    assert "no such order" in answer and record is None


@every_way
def test_the_principal_comes_from_the_config(make, server, scripted, way):
    reach = make(entry(server.url, parameters={"owner": "string"}, bind={"owner": "principal.id"}))
    model = scripted(call("t"), "Done.")
    run(way, model, reach, config={"configurable": {"reach": {"principal": "ann"}}})
    assert server.seen[0].query == {"owner": "ann"} and "owner" not in str(model.requests[0]["tools"])


@pytest.mark.parametrize("kind", ["executor", "graph"])
def test_a_stock_agent_is_held_from_rewording_an_unknown_write_within_its_run(make, server, scripted, kind):
    tools = ReachToolkit(make(post(server.on("/", DROP, {"ok": 1})))).get_tools()
    model = scripted(
        call("t", body="Hi"), call("t", body="Hello"), last_result, call("t", body="Other"), last_result
    )
    agent = executor(model, tools, AgentExecutor) if kind == "executor" else create_agent(model.chat(), tools)
    first, second = (str(agent.invoke({"input": "Go.", "messages": ["Go."]})) for _ in range(2))
    assert "(held)" in first and "(held)" not in second and len(server.seen) == 2


def test_the_executor_keeps_its_steps_and_hears_a_constructor_handler(make, scripted):
    handler, tools = ReachCallbackHandler(), ReachToolkit(make(entry(closed_port_url()))).get_tools()
    options = {
        "fallback_agent": lambda brief: "Sorry.",
        "return_intermediate_steps": True,
        "callbacks": [handler],
    }
    result = executor(scripted(call("t")), tools, **options).invoke({"input": "Go."})
    [(_, observation)] = result["intermediate_steps"]
    assert observation.response.error.code == "unreachable" and (handler.calls, handler.fallback_agents) == (
        1,
        1,
    )


def test_a_turn_that_ends_the_graph_drops_no_write(make, scripted):
    done, toolkit = [], ReachToolkit(make())

    @tool(return_direct=True)
    def note(n: int) -> str:
        """Note."""
        return str(done.append(n))

    model = scripted(call("note", n=1) + call("note", n=2))
    create_agent(model.chat(), [note], middleware=[ReachMiddleware(toolkit)]).invoke({"messages": ["Go."]})
    assert sorted(done) == [1, 2]


def test_wrong_wiring_is_refused_at_once(make, scripted):
    toolkit = ReachToolkit(make(post("http://h", "pay"), post("http://h", "spare"), registry=CLERK))
    with pytest.raises(ValueError, match="Did you mean 'clerk'"):
        ReachMiddleware(toolkit, fallback_agent="clark")
    with pytest.raises(ValueError, match="one name"):
        executor(scripted("Hi"), toolkit.get_tools() + toolkit.get_tools("pay"))


@pytest.mark.parametrize(
    ("owner", "method", "parameters"),
    [
        *[
            (AgentExecutor, name, "name_to_tool_map color_mapping inputs intermediate_steps run_manager")
            for name in ("_iter_next_step", "_aiter_next_step")
        ],
        *[
            (AgentExecutor, name, "name_to_tool_map color_mapping agent_action run_manager")
            for name in ("_perform_agent_action", "_aperform_agent_action")
        ],
        (AgentExecutor, "_consume_next_step", "values"),
        (AgentExecutor, "_prepare_intermediate_steps", "intermediate_steps"),
        (AgentExecutor, "_get_tool_return", "next_step_output"),
        (type(tool(lambda: 1, description="D")), "_to_args_and_kwargs", "tool_input tool_call_id"),
    ],
)
def test_the_private_methods_that_we_rely_on_have_not_moved(owner, method, parameters):
    assert list(inspect.signature(getattr(owner, method)).parameters)[1:] == parameters.split()
