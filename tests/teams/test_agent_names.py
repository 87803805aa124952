"""A name that the registry does not know would be held to no agent's tools, so its calls are refused."""

import json

import pytest

import agent_reach_lc
from agent_reach_lc import ReachToolkit, Tracing, replay_set, save_replay_set
from agent_reach_lc.caller import Caller
from agent_reach_lc.mcp_server import McpService
from tests.support.entries import entry
from tests.support.gateway import Gateway
from tests.support.model import call, last_result

AGENTS = {"agents": {"clerk": {"capability": "Looks.", "tools": "look"}}}


@pytest.fixture
def shop(make, server):
    def build(**options):
        url = server.on("/", {"state": "FOUND"})
        tools = entry(url, "look"), entry(url, "other"), entry(url, "night", allow={"agents": "bot.*"})
        return make(*tools, registry=AGENTS, **options)

    return build


@pytest.fixture
def stock(tmp_path):
    agents = {"scout": {"role": "Scout", "goal": "Find.", "backstory": "Keen.", "tools": ["other"]}}
    tasks = {"find": {"description": "Find it.", "expected_output": "Text.", "agent": "scout"}}
    for name, entries in (("agents", agents), ("tasks", tasks)):
        (tmp_path / f"{name}.yaml").write_text(json.dumps(entries))
    return tmp_path


def test_a_mistyped_agent_is_refused_with_the_nearest_name(shop, server):
    reach = shop()
    with reach.context(agent="clark"):
        response = reach.invoke("other")
        assert reach.discover("other") == []
    assert response.error.code == "access_denied" and "Did you mean 'clerk'?" in response.text
    tool = ReachToolkit(reach).get_tools("other")[0]
    assert "access_denied" in tool.invoke({}, {"configurable": {"reach": {"agent": "clark"}}})
    assert McpService(reach).page(None, Caller(agent="clark")).tools == []
    assert not server.seen and {event.agent for event in reach.events()} == {"clark"}


def test_an_agent_that_only_an_allow_names_is_known(shop):
    reach = shop()
    with reach.context(agent="bot.7"):
        assert reach.invoke("night").ok and reach.invoke("other").ok


def test_an_agent_is_known_once_it_is_added(shop):
    reach = shop()
    with reach.context(agent="late"):
        assert not reach.invoke("other").ok
        reach.add({"agents": {"late": {"capability": "Comes late.", "tools": "other"}}})
        assert reach.invoke("other").ok


def test_with_no_agents_declared_a_name_is_only_a_label(make, server):
    reach = make(entry(server.url))
    with reach.context(agent="anyone"):
        assert reach.invoke("t").ok


@pytest.mark.parametrize("kind", ["ReachCrew", "ReachTeam"])
def test_a_stock_crews_agent_needs_no_entry(shop, stock, scripted, kind):
    model = scripted(call("other"), last_result)
    llm = model.crew_llm() if kind == "ReachCrew" else model.chat()
    crew = getattr(agent_reach_lc, kind).from_yaml(stock, shop(), llm)
    crew.kickoff()
    assert "FOUND" in crew.last_run.output
    assert [made.agent for made in crew.last_run.journal.calls] == ["scout"]


def test_a_stock_agent_works_outside_its_crew(shop, stock, scripted):
    crew = agent_reach_lc.ReachCrew.from_yaml(stock, shop(), scripted(call("other"), last_result).crew_llm())
    assert "FOUND" in crew.crew.agents[0].kickoff("Find it.").raw


def test_a_replay_of_calls_admits_and_refuses_the_same_agents(shop, stock, scripted):
    reach = shop(tracing=Tracing(replay=True))
    team = agent_reach_lc.ReachTeam.from_yaml(stock, reach, scripted(call("other"), last_result).chat())
    with reach.traces.run("both"):
        team.kickoff()
        reach.invoke("other", caller=Caller(agent="clark"))
    save_replay_set(stock / "set.json", reach.traces.last())
    assert replay_set(stock / "set.json", shop()).changes == []


def test_a_clients_own_agent_needs_no_entry_at_the_gateway(shop):
    with Gateway(shop()) as gateway, gateway.client() as client:
        client.add({"agents": {"local": {"capability": "Runs here.", "tools": "other"}}})
        assert "FOUND" in ReachToolkit(client).get_tools(agent="local")[0].invoke({})
        assert "Did you mean 'clerk'?" in client.invoke("other", caller=Caller(agent="clark")).text


@pytest.mark.parametrize("declared", [AGENTS, {}], ids=["mistyped", "removed"])
def test_a_token_that_is_held_to_an_unknown_agent_can_do_nothing(make, server, declared):
    with Gateway(make(entry(server.url, "look"), registry=declared), {"bot": {"agent": "clark"}}) as gateway:
        body = {"tool_id": "look", "context": {"chain": ["clark"]}}
        for path in ("/invoke", "/mcp"):
            reply = gateway.request("POST", path, body, token="bot")
            assert reply.status_code == 403 and "no agent 'clark'" in reply.text
        assert gateway.request("GET", "/health", token="bot").status_code == 200
    assert not server.seen


@pytest.mark.parametrize("roles", [7, True, [{"name": "admin"}], [["admin"]]], ids=str)
def test_roles_of_an_odd_form_admit_nobody(make, server, roles):
    reach, user = make(entry(server.url, allow={"roles": "admin"})), {"id": "ann", "roles": roles}
    assert reach.invoke("t", principal=user).error.code == "access_denied"
    assert reach.discover("the tool t", principal=user) == []
