"""Models that give several calls one id."""

import itertools

import pytest
from langchain.agents import create_agent

from agent_reach_lc import ReachMiddleware, ReachToolkit
from tests.support.agents import drive
from tests.support.entries import post


@pytest.mark.parametrize("mode", ["invoke", "ainvoke"])
def test_writes_with_one_id_all_run_in_order(make, server, scripted, mode):
    model = scripted([("t", {"n": n}) for n in range(3)], "Done.")
    model._ids = itertools.chain([0, 0, 0], itertools.count(1))
    toolkit = ReachToolkit(make(post(server.url, parameters={"n": "integer"})))
    drive(create_agent(model.chat(), middleware=[ReachMiddleware(toolkit)]), mode, {"messages": ["Go."]})
    assert [seen.json["n"] for seen in server.seen] == [0, 1, 2]
    assert len(model.results()) == 3
