"""Runs on a real model: REACH_LIVE_MODEL=openai:gpt-4.1-mini scripts/test -m live"""

import os

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import wrap_model_call
from langchain.chat_models import init_chat_model

from agent_reach_lc import Reach, ReachCallbackHandler, ReachMiddleware, ReachToolkit
from agent_reach_lc.demo.services import SampleServices
from agent_reach_lc.demo.tour import open_demo
from tests.support.entries import codes, entry

MODEL = os.environ.get("REACH_LIVE_MODEL")
pytestmark = [pytest.mark.live, pytest.mark.skipif(not MODEL, reason="REACH_LIVE_MODEL names no model")]


@wrap_model_call
def call_a_tool_first(request, handler):
    """Small models seldom choose to call a tool."""
    has_result = any(message.type == "tool" and message.status == "success" for message in request.messages)
    return handler(request.override(tools=[]) if has_result else request.override(tool_choice="any"))


@pytest.mark.parametrize(
    ("tool_id", "question", "expected"),
    [
        ("weather.now", "How warm is it in Paris?", "sunny"),
        ("orders.get", "What is the state of order A-1042?", "shipped"),
    ],
)
def test_a_real_model_calls_a_tool_and_answers(tool_id, question, expected):
    with SampleServices() as services, open_demo(services) as reach:
        tools = ReachMiddleware(ReachToolkit(reach), tools=tool_id)
        agent = create_agent(init_chat_model(MODEL, temperature=0), middleware=[tools, call_a_tool_first])
        handler = ReachCallbackHandler()
        result = agent.invoke(
            {"messages": [("user", question)]}, {"callbacks": [handler], "recursion_limit": 14}
        )
    assert expected in handler.responses[-1].text
    assert result["messages"][-1].text


def test_a_real_model_summarises():
    days = [
        f"On day {n} the bridge stayed closed while crews replaced cable number {n}." for n in range(1, 60)
    ]
    tool = entry(lambda: " ".join(days), read_only=True, return_schema={"max_tokens": 400})
    with Reach.from_registry({"tools": [tool]}, summarizer=init_chat_model(MODEL)) as reach:
        response = reach.invoke("t")
        assert codes(response) == ["summary"]
        assert "bridge" in response.text
        assert "On day 59 the bridge" in reach.read(response.handle, search="day 59").text
