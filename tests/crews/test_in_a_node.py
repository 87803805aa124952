"""Direct calls and kickoffs inside a LangGraph node that runs twice."""

import asyncio

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, RetryPolicy, interrupt

from tests.crews.parts import agent, task
from tests.support.entries import entry, post
from tests.support.model import call

BOUND = {"parameters": {"user": "string"}, "bind": {"user": "principal.id"}}
both_causes = pytest.mark.parametrize("cause", ["resume", "retry"])


def run_twice(work, cause, **options):
    results = []

    def node(state):
        results.append(work())
        if cause == "resume":
            interrupt("Go on?")
        elif len(results) == 1:
            raise ConnectionError

    graph = StateGraph(MessagesState).add_node("n", node, retry_policy=RetryPolicy(0.001, jitter=False))
    graph = graph.add_edge(START, "n").compile(InMemorySaver())
    config = {"configurable": {"thread_id": "1", "reach": {"principal": "ann", **options}}}
    graph.invoke({"messages": []}, config)
    if cause == "resume":
        graph.invoke(Command(resume=True), config)
    assert len(results) == 2
    return results


@both_causes
def test_direct_writes_are_not_repeated(make, server, cause):
    reach = make(post(server.url, **BOUND))
    results = run_twice(lambda: [reach.invoke("t").source, asyncio.run(reach.ainvoke("t")).source], cause)
    assert results == [["live", "live"], ["duplicate", "duplicate"]]
    assert [seen.json for seen in server.seen] == [{"user": "ann"}] * 2


def test_the_configs_write_mode_holds_for_a_direct_call(make, server):
    reach = make(post(server.url))
    assert run_twice(lambda: reach.invoke("t").error.code, "retry", writes="deny") == ["writes_denied"] * 2


def test_a_tools_own_write_is_not_taken_for_the_nodes(make, server):
    reach = make(post(server.url), entry(lambda: reach.invoke("t").data, "outer"))
    scripts = iter([["outer"], ["outer", "t"]])
    results = run_twice(lambda: [reach.invoke(name).source for name in next(scripts)], "retry")
    assert results == [["live"], ["duplicate", "live"]]


@both_causes
def test_a_kickoffs_writes_are_not_repeated(make, server, scripted, load, cause):
    model = scripted(call("t"), "Paid.", call("t"), "Paid.")
    source = {"agents": {"a": agent(tools=["t"])}, "tasks": {"pay": task("a")}}
    run_twice(load(source, model, make(post(server.url, **BOUND))).kickoff, cause)
    assert [seen.json for seen in server.seen] == [{"user": "ann"}]
