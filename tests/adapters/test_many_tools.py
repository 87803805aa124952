"""Agents over more tools than a model can be shown."""

import itertools
import json

import pytest
from crewai import Agent, Crew, Task
from langchain.agents import create_agent
from langchain.agents.middleware import ToolSearchMiddleware
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.checkpoint.memory import InMemorySaver
from rs_bpe.bpe import openai

from agent_reach_lc import ReachMiddleware, ReachToolkit, ReachToolRetriever
from tests.adapters.test_langchain_tools import shout
from tests.support.agents import WAYS, run
from tests.support.model import FAIL, call, last_result

THINGS = ["invoice", "ticket", "parcel", "contract", "vendor", "shift", "badge", "asset", "lease", "claim"]
PARTS = ["note", "tag", "owner", "date", "total", "state", "file", "link", "comment", "limit"]
VERBS = ["get", "list", "count", "export", "audit", "compare", "print", "preview", "rank", "verify"]
pytestmark = pytest.mark.filterwarnings("ignore:.*tools are more than")


def tool(tool_id, description, url, **keys):
    endpoint = f"{url}/{tool_id}"
    return {
        "tool_id": tool_id,
        "description": description,
        "endpoint": endpoint,
        "parameters": {"key?": "string"},
        **keys,
    }


@pytest.fixture
def many(make, server):
    def of(count=100, **options):
        named = itertools.islice(itertools.product(THINGS, PARTS, VERBS), count - 3)
        server.on("/weather", {"sky": "clear"})
        return make(
            *[tool(".".join(words), "{2} the {1} of one {0}.".format(*words), server.url) for words in named],
            tool("weather", "查询城市的实时天气", server.url),
            tool("fx.rate", "Convert between currencies.", server.url),
            tool("payroll", "Convert salaries between currencies.", server.url, allow={"roles": "hr"}),
            **options,
        )

    return of


@pytest.mark.parametrize("way", WAYS, ids="-".join)
def test_the_model_sees_a_stable_shortlist_and_what_it_finds(many, scripted, way):
    reach = many()
    model = scripted(
        call("invoice_total_get"), call("search_tools", query="天气"), call("weather"), last_result
    )
    assert run(way, model, reach, task="Get the invoice total", own_tools=[shout])[0] == '{"sky":"clear"}'
    first, second, third = (model.tool_names(n) for n in range(3))
    assert len(first) == 15 and {"invoice_total_get", "shout", "search_tools", "read_result"} < set(first)
    assert second == first and third == [*first, "weather"]
    learned = {(each.intent, each.tool_id) for each in reach.learned()}
    assert learned == {("Get the invoice total", "invoice.total.get"), ("天气", "weather")}


@pytest.mark.parametrize("way", [WAYS[0], WAYS[4]], ids="-".join)
def test_the_shortlist_is_the_callers_and_small_beside_all_definitions(many, scripted, way):
    reach, model, count = many(1000), scripted("Done."), openai.o200k_base().count
    for principal in ("ann", {"id": "bo", "roles": ["hr"]}):
        run(
            way,
            model,
            reach,
            task="Convert currencies",
            config={"configurable": {"reach": {"principal": principal}}},
        )
    assert ["payroll" in model.tool_names(n) for n in (0, 1)] == [False, True]
    run(way, model, reach, task="yes please", history=[("user", "List the parcel tags"), ("ai", "Shall I?")])
    assert "parcel_tag_list" in model.tool_names()
    everything = [convert_to_openai_tool(each) for each in ReachToolkit(reach).get_tools()]
    assert count(json.dumps(model.requests[-1]["tools"])) < 0.03 * count(json.dumps(everything))


def test_a_conversation_keeps_its_list_until_the_subject_changes(many, scripted):
    model = scripted("Done.")
    agent = create_agent(
        model.chat(), middleware=[ReachMiddleware(ReachToolkit(many()))], checkpointer=InMemorySaver()
    )
    for request in ("Get the invoice total", "Thanks! And that invoice total again?", "天气怎么样"):
        agent.invoke({"messages": [request]}, {"configurable": {"thread_id": "1"}})
    assert model.tool_names(0) == model.tool_names(1) and "weather" in model.tool_names(2)


def test_a_stand_in_with_many_tools_searches_too(many, scripted):
    reach, model = (
        many(registry={"agents": {"any": {"capability": "Helps.", "tools": "*"}}}),
        scripted(FAIL, "Done."),
    )
    run(WAYS[0], model, reach, fallback_agent="any")
    assert model.tool_names() == ["search_tools", "call_tool", "read_result"]


@pytest.mark.parametrize("framework", ["langchain", "crewai"])
def test_stock_agents_search_and_call(many, server, scripted, framework):
    def use_the_first(request):
        found = json.loads(last_result(request))[0]
        arguments = dict.fromkeys(found["parameters"]["properties"], "杭州")
        return call(
            "call_tool",
            name=found["name"],
            arguments=json.dumps(arguments) if framework == "crewai" else arguments,
        )

    toolkit, ids = ReachToolkit(many()), ["weather", "invoice.*"]
    model = scripted(
        call("call_tool", name="fx_rate"), call("search_tools", query="天气"), use_the_first, last_result
    )
    if framework == "crewai":
        agent = Agent(
            role="R",
            goal="G",
            backstory="B",
            llm=model.crew_llm(),
            tools=toolkit.get_crewai_search_tools(ids),
        )
        answer = (
            Crew(agents=[agent], tasks=[Task(description="Go.", expected_output="Text.", agent=agent)])
            .kickoff()
            .raw
        )
    else:
        answer = (
            create_agent(model.chat(), toolkit.get_search_tools(ids))
            .invoke({"messages": ["Go."]})["messages"][-1]
            .text
        )
    assert answer == '{"sky":"clear"}' and [sent.query for sent in server.seen] == [{"key": "杭州"}]
    assert "no tool 'fx_rate'" in model.results()[0]


def test_too_many_tools_get_a_pointer(many):
    with pytest.warns(UserWarning, match="get_search_tools"):
        ReachToolkit(many(200)).get_tools()


@pytest.mark.filterwarnings("ignore:.*beta")
@pytest.mark.parametrize(("query", "name"), [("天气", "weather"), ("upper-case a word", "shout")])
def test_langchains_own_search_can_use_our_ranking(many, scripted, query, name):
    tools = [*ReachToolkit(many()).get_tools(), shout]
    search = ToolSearchMiddleware(searchable_tools=tools, retriever=ReachToolRetriever(k=1))
    model = scripted(lambda request: call(request["tools"][0]["function"]["name"], query=query), "Done.")
    create_agent(model.chat(), tools, middleware=[search]).invoke({"messages": ["Go."]})
    assert name in str(model.requests[-1]) and "invoice" not in str(model.requests[-1])
