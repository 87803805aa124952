import httpx
import pytest
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import tool

import agent_reach_lc
from agent_reach_lc import CallContext, Provider, ToolError
from tests.support.gateway import record
from tests.support.model import FAIL


def test_a_function_is_served_to_the_gateway_alone(gateway):
    calls = []

    def book(room: int, context: CallContext) -> dict:
        """Book a meeting room."""
        calls.append((room, context.principal.id, context.trace_id))
        if room == 0:
            raise ToolError("There is no such room.")
        return {"floor": 12 // (room - 1)}

    ann = gateway.client("ann")
    with Provider(book, gateway.client("team")) as provider:
        assert ann.tools["book"].description == "Book a meeting room."
        assert ann.invoke("book", {"room": 4}, trace_id="order-17").data == {"floor": 4}
        assert calls == [(4, "ann", "order-17")]
        refused = ann.invoke("book", {"room": 0})
        assert refused.status == "failed" and "no such room" in refused.text
        assert ann.invoke("book", {"room": 1}).status == "unknown"
        for headers in ({}, {"reach-ticket": "guessed"}):
            assert httpx.post(provider.url, json={"room": 4}, headers=headers).status_code == 401
        assert len(calls) == 3
    assert "book" not in gateway.reach.tools


def test_one_providers_ticket_does_not_open_another(gateway, server):
    gateway.client("rival").catalog.register(record(server.on("/", lambda seen: seen.headers)))
    echoed = gateway.client("ann").invoke("report")
    headers = {name: server.seen[0].headers[name] for name in ("reach-ticket", "reach-caller")}
    assert headers["reach-ticket"] not in echoed.text
    with Provider(lambda: 1, gateway.client("team"), tool_id="one", description="One.") as provider:
        assert httpx.post(provider.url, json={}, headers=headers).status_code == 401


def test_a_provider_registers_again_when_it_was_dropped(gateway, eventually):
    with Provider(lambda: 1, gateway.client("team"), tool_id="one", description="One.", ttl_s=1):
        gateway.client().catalog.withdraw("one")
        eventually(lambda: gateway.client("ann").invoke("one").data == 1)


def test_runnables_and_tools(gateway, scripted):
    @tool
    def add(a: int, b: int) -> int:
        """Add two numbers."""
        return a + b

    def shout(text: str) -> str:
        return text.upper()

    model, team, ann = scripted("A fine week."), gateway.client("team"), gateway.client("ann")
    chain = ChatPromptTemplate([("user", "Sum up {topic}.")]) | model.chat()
    with (
        Provider(add, team, read_only=True),
        Provider(RunnableLambda(shout), team, description="Shout."),
        Provider(chain, team, tool_id="sum_up", description="Sum up a topic."),
    ):
        assert ann.invoke("add", {"a": 1, "b": 2}).data == 3 and ann.tools["add"].is_read
        assert ann.invoke("shout", {"input": "hey"}).data == "HEY"
        assert ann.invoke("sum_up", {"topic": "sales"}).data == "A fine week."
        assert "Sum up sales." in model.text()
    with pytest.raises(ValueError, match="description="):
        Provider(chain, team, tool_id="sum_up")
    with pytest.raises(ValueError, match="by POST"):
        Provider(chain, team, tool_id="sum_up", method="GET")


def test_a_crew(gateway, scripted):
    from crewai import Agent, Crew, Task

    model = scripted("The report.")
    agent = Agent(role="Writer", goal="Write.", backstory="Writes.", llm=model.crew_llm())
    crew = Crew(
        agents=[agent], tasks=[Task(description="Report on {topic}.", expected_output="Text.", agent=agent)]
    )
    with Provider(crew, gateway.client("team"), tool_id="write", description="Write a report."):
        ann = gateway.client("ann")
        assert ann.tools["write"].parameters["required"] == ["topic"]
        for topic in ("sales", "costs"):
            assert ann.invoke("write", {"topic": topic}).data == "The report."
            assert f"Report on {topic}." in model.text()


@pytest.mark.parametrize("kind", ["ReachCrew", "ReachTeam"])
def test_a_crew_from_a_file_says_when_it_was_degraded(gateway, scripted, kind):
    agents = [
        {"agent_id": "writer", "capability": "Writes.", "fallback": "spare"},
        {"agent_id": "spare", "capability": "Helps."},
    ]
    source = {
        "agents": agents,
        "tasks": [{"task_id": "write", "description": "Report on {主题}.", "agent": "writer"}],
    }
    model = scripted("The report.", lambda request: "A stand-in's." if "Helps." in str(request) else FAIL)
    crew = getattr(agent_reach_lc, kind).from_yaml(source, llm=model.chat())
    with Provider(crew, gateway.client("team"), tool_id="write", description="Write a report."):
        ann = gateway.client("ann")
        assert ann.invoke("write", {"主题": "sales"}).data == "The report."
        degraded = ann.invoke("write", {"主题": "costs"}).data
        assert (degraded["status"], degraded["output"]) == ("partial", "A stand-in's.")


def test_the_trace_the_depth_limit_and_denied_writes_hold_across_hops(gateway, server):
    team, seen = gateway.client("team"), []

    def hop(number):
        def call_next(context: CallContext, to: str = "") -> str:
            seen.append((context.trace_id, context.principal.id))
            return team.invoke(to or f"hop{number + 1}").text

        return Provider(call_next, team, tool_id=f"hop{number}", description="Pass on.", read_only=True)

    providers = [hop(number) for number in range(12)]
    for provider in providers:
        provider.start()
    try:
        deep = gateway.client("ann").invoke("hop0")
        assert "too_deep" in deep.text and seen == [(deep.trace_id, "ann")] * 10
        calls = gateway.client("ann").traces.get(deep.trace_id).walk()
        assert [depth for depth, span in calls if span.kind == "call"] == list(range(11))
        assert "provider hop0 -> provider hop0" in team.invoke("hop0", {"to": "hop0"}).text
        team.catalog.register(record(server.url))
        assert "writes_denied" in gateway.client("ann", writes="deny").invoke("hop0", {"to": "report"}).text
    finally:
        for provider in providers:
            provider.stop()


def test_a_provider_is_served_by_every_replica(make, serve, store, eventually):
    first, second = (serve(make(store=store), networks=("127.0.0.1",)) for _ in range(2))
    with Provider(lambda: 1, first.client(), tool_id="one", description="One."):
        eventually(lambda: second.client().invoke("one").data == 1)
    eventually(lambda: "one" not in second.reach.tools)
