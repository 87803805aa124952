import pytest
from langchain.agents import create_agent
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from agent_reach_lc import ReachCrew, ReachMiddleware, ReachRouter, ReachToolkit
from tests.support.agents import run
from tests.support.entries import entry, post
from tests.support.model import FAIL, call, last_result
from tests.support.server import DROP, status

WAYS = [("executor", "invoke"), ("middleware", "astream")]
AMOUNT = {"amount": "integer"}
TOKENS = {"app": {"rights": ["call", "approve"], "agents": "*", "act_for": "*"}}


@pytest.fixture
def remote(make, serve):
    return lambda *tools, **registry: serve(make(*tools, registry=registry), TOKENS).client("app")


@pytest.mark.parametrize("way", WAYS)
def test_an_agent_calls_for_its_user_and_a_fallback_repeats_no_write(way, remote, server, scripted):
    pay = post(
        f"{server.url}/pay", "pay", parameters={**AMOUNT, "who": "string"}, bind={"who": "principal.id"}
    )
    look = entry(server.on("/look", status(503)), "look", fallback={"agent": "clerk"})
    client = remote(pay, look, agents=[{"agent_id": "clerk", "capability": "Pays.", "tools": ["pay"]}])
    model = scripted(call("pay", amount=5), call("look"), call("pay", amount=5), last_result)
    answer, fallback = run(way, model, client, config={"configurable": {"reach": {"principal": "ann"}}})
    assert fallback and "Nothing was sent" in answer
    assert [seen.json for seen in server.to("/pay")] == [{"amount": 5, "who": "ann"}]


@pytest.mark.parametrize("way", WAYS)
def test_a_run_is_one_trace_with_its_models_and_calls(way, remote, server, scripted):
    client = remote(entry(server.url, "look"))
    run(
        way, scripted(call("look"), "Seen."), client, config={"configurable": {"reach": {"principal": "ann"}}}
    )
    trace = client.traces.last(principal="ann")
    assert [len(spans) for spans in (trace.roots, trace.find("model"), trace.find("call"))] == [1, 2, 1]
    assert trace.summary.status == "success" and "Seen." in str(trace.find("model")[1].content)


@pytest.mark.parametrize("way", WAYS)
def test_an_unknown_write_is_not_sent_again_in_other_words(way, remote, server, scripted):
    client = remote(post(server.on("/mail", DROP), "mail", parameters={"text": "string"}))
    model = scripted(call("mail", text="Hi"), call("mail", text="Hi"), call("mail", text="Hello"), "Unsure.")
    run(way, model, client)
    assert ["unknown" in model.results()[0], *["(held)" in text for text in model.results()[1:]]] == [
        True
    ] * 3
    assert len(server.seen) == 1


@pytest.mark.parametrize("way", WAYS)
def test_many_tools_are_shortlisted(way, remote, server, scripted):
    filler = [entry(server.url, f"ledger{n}", description=f"Ledger number {n}.") for n in range(60)]
    client = remote(*filler, entry(server.url, "weather", description="The weather in a city."))
    model = scripted(call("weather"), last_result)
    assert run(way, model, client, task="What is the weather?")[0] == '{"ok":true}'
    assert "weather" in model.tool_names(0) and len(model.tool_names(0)) < 20


def test_an_approval_pauses_the_graph(remote, server, scripted):
    client = remote(post(server.url, "pay", parameters=AMOUNT, requires_approval=True))
    model, config = scripted(call("pay", amount=5), "Paid."), {"configurable": {"thread_id": "1"}}
    agent = create_agent(
        model.chat(), middleware=[ReachMiddleware(ReachToolkit(client))], checkpointer=InMemorySaver()
    )
    (paused,) = agent.invoke({"messages": [("user", "Pay.")]}, config)["__interrupt__"]
    assert (paused.value["arguments"], server.seen) == ({"amount": 5}, [])
    assert agent.invoke(Command(resume=True), config)["messages"][-1].text == "Paid."
    assert len(server.seen) == 1


def test_a_crews_task_that_restarts_pays_once(remote, server, scripted):
    from crewai import Agent, Crew, Task

    tools = ReachToolkit(remote(post(server.url, "pay", parameters=AMOUNT))).get_crewai_tools()
    model = scripted(call("pay", amount=5), FAIL, call("pay", amount=5), "Paid.")
    agent = Agent(role="Clerk", goal="Pay.", backstory="Pays.", llm=model.crew_llm(), tools=tools)
    assert (
        Crew(agents=[agent], tasks=[Task(description="Pay.", expected_output="Text.", agent=agent)])
        .kickoff()
        .raw
        == "Paid."
    )
    assert len(server.seen) == 1 and "Nothing was sent" in model.results()[-1]


def test_a_crew_from_a_file_uses_the_gateways_tools(remote, server, scripted, tmp_path):
    (path := tmp_path / "crew.yaml").write_text(
        "agents: [{agent_id: clerk, capability: Pays., tools: [pay]}]\n"
        "tasks: [{task_id: settle, description: Pay it., agent: clerk}]\n"
    )
    model, client = (
        scripted(call("pay", amount=5), "Paid."),
        remote(post(server.url, "pay", parameters=AMOUNT)),
    )
    output = ReachCrew.from_yaml(path, reach=client, llm=model.crew_llm()).kickoff()
    assert (output.raw, len(output.writes), len(server.seen)) == ("Paid.", 1, 1)


def test_the_router_hands_over_under_a_lease_and_repeats_no_write(remote, server, scripted):
    agents = [
        {"agent_id": "billing", "capability": "Pays invoices.", "tools": ["pay"], "fallback": "spare"},
        {"agent_id": "spare", "capability": "Does odd jobs.", "tools": ["pay"]},
    ]
    client = remote(post(server.url, "pay", parameters=AMOUNT), agents=agents)
    model = scripted(call("pay", amount=5), FAIL, call("pay", amount=5), "Paid.")
    result = ReachRouter(client, model=model.chat()).invoke({"input": "Pay the invoice.", "task_id": "t1"})
    assert (result["output"], result["agent"], len(server.seen)) == ("Paid.", "spare", 1)
    assert result["writes"][0]["status"] == "success"


def test_an_agent_that_is_code_is_never_run_as_a_bare_model(make, serve, scripted):
    agents = [{"agent_id": "adder", "capability": "Adds numbers.", "target": lambda inputs: "there"}]
    gateway, model = serve(make(registry={"agents": agents})), scripted("Made up.")
    result = ReachRouter(gateway.client(), model=model.chat()).invoke({"input": "Add numbers."})
    assert (result["status"], model.requests) == ("failed", []) and "adder.target" in str(result)
    client = gateway.client(functions={"adder.target": lambda inputs: "here"})
    assert ReachRouter(client, model=model.chat()).invoke({"input": "Add numbers."})["output"] == "here"
