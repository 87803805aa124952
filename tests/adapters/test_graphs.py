"""Writes and approvals through LangGraph's interrupts, resumes and retries."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from itertools import product

import pytest
from langchain.agents import create_agent
from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import Command, RetryPolicy, interrupt

from agent_reach_lc import ReachMiddleware, ReachToolkit
from agent_reach_lc.concurrency.recent import Recent
from agent_reach_lc.langchain import interrupts
from tests.support.agents import drive
from tests.support.entries import entry, post
from tests.support.model import call, last_result
from tests.support.server import closed_port_url

THREAD = {"configurable": {"thread_id": "1"}}
START_WITH = {"messages": ["Go."]}
both_modes = pytest.mark.parametrize("mode", ["invoke", "ainvoke"])


def graph_of(node, **options):
    return (
        StateGraph(MessagesState).add_node("n", node, **options).add_edge(START, "n").compile(InMemorySaver())
    )


def shown(result):
    [pause] = result["__interrupt__"]
    return pause.value


@both_modes
@pytest.mark.parametrize("how", ["interrupt", "error", "retry policy"])
def test_a_node_that_runs_again_repeats_no_write(make, server, mode, how):
    pay, faults = ReachToolkit(make(post(server.url))).get_tool("t"), [ConnectionError()]

    def node(state):
        texts = [pay.invoke({"amount": 5}), pay.invoke({"amount": 5})]
        if how == "interrupt":
            interrupt("Go on?")
        elif faults:
            raise faults.pop()
        return {"messages": texts}

    graph = graph_of(
        node, retry_policy=RetryPolicy(initial_interval=0, jitter=False) if how == "retry policy" else None
    )
    if how == "error":
        with pytest.raises(ConnectionError):
            drive(graph, mode, START_WITH, THREAD)
    elif how == "interrupt":
        drive(graph, mode, START_WITH, THREAD)
    again = {"interrupt": Command(resume=True), "error": None, "retry policy": START_WITH}[how]
    assert (
        "Nothing was sent" in drive(graph, mode, again, THREAD)["messages"][-1].text and len(server.seen) == 2
    )
    drive(graph, mode, START_WITH, THREAD)
    assert len(server.seen) == 4


def test_a_python_tool_may_pause_its_graph(make):
    reach = make(entry(lambda: interrupt("Sure?")))
    graph = graph_of(lambda state: {"messages": [ReachToolkit(reach).get_tool("t").invoke({})]})
    assert shown(graph.invoke(START_WITH, THREAD)) == "Sure?"
    assert (
        graph.invoke(Command(resume="yes"), THREAD)["messages"][-1].text == "yes"
        and not reach.unknown_writes()
    )


@both_modes
@pytest.mark.parametrize("answer", [True, False, "no"])
def test_an_interrupt_decides_and_later_writes_wait_for_it(make, server, scripted, mode, answer):
    reach = make(post(f"{server.url}/a", "pay", requires_approval=True), post(f"{server.url}/b", "mail"))
    model = scripted(call("pay", amount=5) + call("mail"), "Done.")
    agent = create_agent(
        model.chat(), middleware=[ReachMiddleware(ReachToolkit(reach))], checkpointer=InMemorySaver()
    )
    request = shown(drive(agent, mode, START_WITH, THREAD))
    assert (request["tool_id"], request["arguments"], server.seen) == ("pay", {"amount": 5}, [])
    drive(agent, mode, Command(resume=answer), THREAD)
    assert [sent.path for sent in server.seen] == (["/a", "/b"] if answer is True else ["/b"])
    assert ("declined" in model.results()[0]) == (answer is not True)


def test_with_no_checkpointer_the_call_stays_pending(make, server, scripted):
    tools = ReachToolkit(make(post(server.url, requires_approval=True))).get_tools()
    result = create_agent(scripted(call("t"), last_result).chat(), tools).invoke(START_WITH)
    assert "needs a person's approval" in result["messages"][-1].text and not server.seen


def test_an_approval_does_not_carry_over_to_other_arguments(make, server):
    pay, amounts = ReachToolkit(make(post(server.url, requires_approval=True))).get_tool("t"), [5, 5000, 5000]
    graph = graph_of(lambda state: {"messages": [pay.invoke({"amount": amounts.pop(0)})]})
    assert shown(graph.invoke(START_WITH, THREAD))["arguments"] == {"amount": 5}
    assert (
        shown(graph.invoke(Command(resume=True), THREAD))["arguments"] == {"amount": 5000} and not server.seen
    )
    graph.invoke(Command(resume=True), THREAD)
    assert [sent.json for sent in server.seen] == [{"amount": 5000}]


def test_an_answer_with_the_id_holds_in_another_process(make, server, monkeypatch):
    pay = ReachToolkit(make(post(server.url, requires_approval=True))).get_tool("t")
    graph = graph_of(lambda state: {"messages": [pay.invoke({"amount": 5})]})
    request = shown(graph.invoke(START_WITH, THREAD))
    monkeypatch.setattr(interrupts, "_nodes", Recent())
    graph.invoke(Command(resume={"approve": request["id"]}), THREAD)
    assert len(server.seen) == 1


@both_modes
def test_each_call_of_a_tool_node_gets_its_own_answer(make, server, mode):
    graph = graph_of(ToolNode(ReachToolkit(make(post(server.url, requires_approval=True))).get_tools()))
    calls = [
        {"id": str(n), "name": "t", "args": {"amount": amount}} for n, amount in enumerate([1, 2, 3, 3, 4])
    ]
    result, asked = drive(graph, mode, {"messages": [AIMessage("", tool_calls=calls)]}, THREAD), []
    while "__interrupt__" in result:
        asked.append(shown(result)["arguments"]["amount"])
        result = drive(graph, mode, Command(resume=asked[-1] % 2 == 1), THREAD)
    assert sorted(asked) == [1, 2, 3, 3, 4] and sorted(sent.json["amount"] for sent in server.seen) == [
        1,
        3,
        3,
    ]
    assert [message.status for message in result["messages"][1:]] == [
        "success",
        "error",
        "success",
        "success",
        "error",
    ]


def test_an_approval_that_a_write_used_does_not_cover_its_twin(make, server):
    pay = ReachToolkit(make(post(server.url, requires_approval=True))).get_tool("t")
    orders = iter([[3], [3, 4, 3], [3, 3, 4], [3, 3, 4]])
    graph = graph_of(lambda state: {"messages": [pay.invoke({"amount": n}) for n in next(orders)]})
    graph.invoke(START_WITH, THREAD)
    assert shown(graph.invoke(Command(resume=True), THREAD))["arguments"] == {"amount": 4}
    assert shown(graph.invoke(Command(resume=True), THREAD))["arguments"] == {"amount": 3}
    assert [sent.json["amount"] for sent in server.seen] == [3]
    graph.invoke(Command(resume=True), THREAD)
    assert [sent.json["amount"] for sent in server.seen] == [3, 3, 4]


@pytest.mark.parametrize("in_new_processes", [False, True])
def test_an_approval_does_not_answer_the_nodes_own_question(make, server, monkeypatch, in_new_processes):
    pay = ReachToolkit(make(post(server.url, requires_approval=True))).get_tool("t")
    graph = graph_of(lambda state: {"messages": [pay.invoke({"amount": 5}), interrupt("Any note?")]})

    def resume(answer):
        if in_new_processes:
            monkeypatch.setattr(interrupts, "_nodes", Recent())
        return graph.invoke(Command(resume=answer), THREAD)

    request = shown(graph.invoke(START_WITH, THREAD))
    assert shown(resume({"approve": request["id"]} if in_new_processes else True)) == "Any note?"
    assert resume("None.")["messages"][-1].text == "None." and len(server.seen) == 1


@pytest.mark.parametrize("answers", list(product([True, False], repeat=3)))
def test_twins_are_sent_as_often_as_they_are_approved(make, server, answers):
    pay = ReachToolkit(make(post(server.url, requires_approval=True))).get_tool("t")
    graph = graph_of(
        lambda state: {"messages": [*(pay.invoke({"n": 5}) for _ in answers), interrupt("Note?")]}
    )
    graph.invoke(START_WITH, THREAD)
    for answer in (*answers, "None."):
        result = graph.invoke(Command(resume=answer), THREAD)
    assert result["messages"][-1].text == "None." and len(server.seen) == sum(answers)


def test_a_python_write_may_call_a_tool_that_needs_approval(make, server):
    pay = ReachToolkit(make(post(server.url, requires_approval=True))).get_tool("t")

    def checkout() -> str:
        return pay.invoke({"amount": 5})

    outer = {"tool_id": "checkout", "description": "Pay.", "endpoint": {"type": "python", "target": checkout}}
    tool = ReachToolkit(make({**outer, "timeout_ms": 5000})).get_tool("checkout")
    graph = graph_of(lambda state: {"messages": [tool.invoke({})]})
    assert shown(graph.invoke(START_WITH, THREAD))["arguments"] == {"amount": 5}
    graph.invoke(Command(resume=True), THREAD)
    assert [sent.json for sent in server.seen] == [{"amount": 5}]


def test_a_dead_tool_is_noticed_after_a_checkpoint(make, scripted):
    middleware = ReachMiddleware(
        ReachToolkit(make(entry(closed_port_url()))), fallback_agent=lambda brief: "Took over."
    )
    agent = create_agent(
        scripted(call("t")).chat(),
        middleware=[middleware],
        checkpointer=InMemorySaver(),
        interrupt_after=["tools"],
    )
    agent.invoke(START_WITH, THREAD)
    assert agent.invoke(None, THREAD)["messages"][-1].text == "Took over."


@both_modes
def test_many_users_share_one_graph_through_interrupt_and_resume(make, server, scripted, mode):
    server.on("/", lambda seen: {"token": seen.headers["authorization"][-8:], "owner": seen.query["owner"]})
    mine = {"parameters": {"owner": "string"}, "bind": {"owner": "principal.id"}, "auth_ref": "own"}
    reach = make(
        entry(server.url, "rows", cache={"ttl_s": 60}, **mine),
        post(f"{server.url}/pay", "pay", requires_approval=True, **mine),
        registry={"credentials": {"own": {"type": "bearer", "token": "secret:t", "per_principal": True}}},
        secrets=lambda name, principal: f"token-of-{principal.id}",
    )
    model = scripted(
        lambda request: (
            [call("pay"), call("rows"), None][len(request["messages"]) // 2] or last_result(request)
        )
    )
    agent = create_agent(
        model.chat(), middleware=[ReachMiddleware(ReachToolkit(reach))], checkpointer=InMemorySaver()
    )
    users = [f"user-{n:03}" for n in range(16)]
    configs = [{"configurable": {"thread_id": user, "reach": {"principal": user}}} for user in users]

    async def together(inputs):
        return await asyncio.gather(*[agent.ainvoke(inputs, config) for config in configs])

    async def both_rounds():
        return await together(START_WITH), await together(Command(resume=True))

    with ThreadPoolExecutor(16) as pool:
        in_threads = lambda inputs: list(pool.map(lambda config: agent.invoke(inputs, config), configs))  # noqa: E731
        paused, done = (
            asyncio.run(both_rounds())
            if mode == "ainvoke"
            else (in_threads(START_WITH), in_threads(Command(resume=True)))
        )
    assert [shown(result)["principal"] for result in paused] == users
    assert [result["messages"][-1].text for result in done] == [
        f'{{"token":"{user}","owner":"{user}"}}' for user in users
    ]
    assert sorted((s.json["owner"], s.headers["authorization"]) for s in server.to("/pay")) == [
        (u, f"Bearer token-of-{u}") for u in users
    ]
