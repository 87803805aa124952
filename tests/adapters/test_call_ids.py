"""Models whose tool calls are flawed."""

import itertools

import pytest
from langchain.agents import create_agent

from agent_reach_lc import ReachMiddleware, ReachToolkit
from tests.support.agents import drive
from tests.support.entries import post
from tests.support.server import Reply


@pytest.mark.parametrize("mode", ["invoke", "ainvoke"])
def test_writes_with_one_id_all_run_in_order(make, server, scripted, mode):
    model = scripted([("t", {"n": n}) for n in range(3)], "Done.")
    model._ids = itertools.chain([0, 0, 0], itertools.count(1))
    toolkit = ReachToolkit(make(post(server.url, parameters={"n": "integer"})))
    drive(create_agent(model.chat(), middleware=[ReachMiddleware(toolkit)]), mode, {"messages": ["Go."]})
    assert [seen.json["n"] for seen in server.seen] == [0, 1, 2]
    assert len(model.results()) == 3


@pytest.mark.parametrize("mode", ["invoke", "ainvoke"])
def test_a_call_that_cannot_be_parsed_does_not_end_the_run(make, server, scripted, mode):
    broken = {"id": "c", "type": "function", "function": {"name": "t", "arguments": "{n: 1"}}
    message = {"role": "assistant", "content": "Paying it now.", "tool_calls": [broken]}
    first = Reply({"choices": [{"index": 0, "message": message}]})
    model = scripted(first, [("t", {"n": 1})], "Done.")
    toolkit = ReachToolkit(make(post(server.url, parameters={"n": "integer"})))
    drive(create_agent(model.chat(), middleware=[ReachMiddleware(toolkit)]), mode, {"messages": ["Go."]})
    assert "not valid JSON" in model.results(1)[0]
    assert [seen.json for seen in server.seen] == [{"n": 1}]
