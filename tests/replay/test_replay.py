"""Record a run, stop every server, change something, and replay."""

import contextvars
import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from crewai import Agent, Crew, Task
from crewai.tools import tool as crew_tool
from langchain.agents import create_agent
from langchain_classic.agents import AgentExecutor
from langchain_core.language_models import FakeStreamingListLLM
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from pydantic import BaseModel

import agent_reach_lc
from agent_reach_lc import (
    ReachMiddleware,
    ReachRouter,
    ReachToolkit,
    ReplayError,
    Tracing,
    replay_set,
    save_replay_set,
)
from tests.adapters.test_crewai import action, crew_of
from tests.support.agents import drive, executor
from tests.support.entries import entry, post
from tests.support.model import FAIL, call
from tests.support.server import DROP, Reply, status

RECORD = Tracing(replay=True)
ASK = {"messages": [("user", "Where is order 7? Refund it.")]}
MOVES = (call("order", id="7"), call("refund", id="7"), "Refunded.")
AGENTS = {
    "clerk": {"capability": "Finds and refunds orders.", "instructions": "Be exact.", "tools": "*"},
    "poet": {"capability": "Writes poems."},
}
TASKS = {"help": {"description": "Refund order {id}.", "expected_output": "Text.", "agent": "clerk"}}


@pytest.fixture
def shop(make, server):
    server.on("/order", {"state": "lost", "price": 30, "debug": "x"})
    server.on("/refund", {"refunded": True})

    def build(keep=("state", "price"), registry=None, order=None, **options):
        one = {"parameters": {"id": "string"}}
        read = {**one, "return_schema": {"keep_fields": list(keep)}, **(order or {})}
        tools = entry(f"{server.url}/order", "order", **read), post(f"{server.url}/refund", "refund", **one)
        return make(*tools, registry=registry, **options)

    return build


@pytest.fixture
def save(tmp_path, server):
    """Saves every trace. From then on, no request may reach the service or these models."""
    counts = {}

    def to_file(reach, *models):
        path = tmp_path / "set.json"
        save_replay_set(path, [reach.traces.get(one.trace_id) for one in reversed(reach.traces.list())])
        counts.update({one: len(one.seen) for one in (server, *(model.server for model in models))})
        return path

    yield to_file
    assert counts == {one: len(one.seen) for one in counts}


def regressions(report):
    return {change.kind for change in report.changes if change.is_regression}


def graph(model, reach, prompt="Be exact.", **options):
    return create_agent(
        model.chat(), system_prompt=prompt, middleware=[ReachMiddleware(ReachToolkit(reach))], **options
    )


def test_a_changed_schema_and_a_changed_prompt_are_caught_with_the_services_stopped(
    shop, scripted, server, save
):
    model, reach = scripted(*MOVES), shop(tracing=RECORD)
    graph(model, reach).invoke(ASK)
    path = save(reach, model)
    server.stop(), model.server.stop()
    same = replay_set(path, target=graph(model, shop(), checkpointer=InMemorySaver()))
    assert same.ok and not same.changes
    narrower = replay_set(path, target=graph(model, shop(keep=["state"])))
    assert regressions(narrower) == {"result"} and '- {"state":"lost","price":30}' in str(narrower)
    assert '+ {"state":"lost","debug":"x"}' in str(replay_set(path, shop(keep=["state", "debug"])))
    reworded = [replay_set(path, target=graph(model, shop(), "Be loose.")) for _ in range(2)]
    assert regressions(reworded[0]) == {"prompt"} and reworded[0] == reworded[1]
    assert (reworded[0].changes[0].before, reworded[0].changes[0].after) == (
        "system: Be exact.",
        "system: Be loose.",
    )
    assert replay_set(path, target=graph(model, shop(), "Be loose."), allow="prompt").ok
    assert not replay_set(path, target=graph(model, shop(), "Be loose."), ignore="exact|loose").changes
    described = replay_set(path, target=graph(model, shop(order={"description": "Other words."})))
    assert [change.subject for change in described.changes] == [
        "the tool order has another description or schema"
    ]


@pytest.mark.parametrize("mode", ["invoke", "astream"])
@pytest.mark.parametrize("kind", [agent_reach_lc.ReachAgentExecutor, AgentExecutor])
def test_executors_which_stream_their_model(shop, scripted, save, kind, mode):
    model, reach = scripted(*MOVES), shop(tracing=RECORD)
    drive(executor(model, ReachToolkit(reach).get_tools(), kind), mode, {"input": "Refund 7."})
    path, agent = save(reach, model), executor(model, ReachToolkit(shop(tracing=False)).get_tools(), kind)
    assert not replay_set(path, target=agent).changes
    assert not replay_set(path, target=agent.ainvoke).changes


async def test_a_replay_runs_inside_a_loop(shop, scripted, save):
    model, reach = scripted(*MOVES), shop(tracing=RECORD)
    await graph(model, reach).ainvoke(ASK)
    path, agent = save(reach, model), graph(model, shop())
    assert not replay_set(path, target=agent).changes
    assert not (await agent_reach_lc.areplay_set(path, target=agent.ainvoke)).changes


def test_a_live_model_that_calls_otherwise_is_reported_and_sends_nothing(shop, scripted, save):
    reach = shop(tracing=RECORD)
    graph(scripted(*MOVES), reach).invoke(ASK)
    other = scripted(call("order", id="7"), call("order", id="7"), call("refund", id="8"), "Sorry.")
    report = replay_set(save(reach), target=graph(other, reach), live=True, update=True)
    assert not report.ok and not report.is_updated and "no recording" in other.results()[-1]
    assert {c.kind for c in report.changes} >= {"unrecorded", "arguments", "calls", "answer", "tokens"}
    assert 'unrecorded: refund {"id":"8"}' in str(report) and "tokens: 6 → 8 (+33%)" in str(report)
    assert len(reach.traces.list()) == 1


def test_the_router_from_its_registry_alone(shop, scripted, save):
    model, reach = scripted(*MOVES), shop(registry={"agents": AGENTS}, tracing=RECORD)
    ReachRouter(reach, model=model.chat()).invoke(
        "Refund my order.", {"configurable": {"reach": {"principal": "ann"}}}
    )
    path = save(reach, model)

    def replayed(**agents):
        return replay_set(path, shop(registry={"agents": {**AGENTS, **agents}}))

    assert not replayed().changes
    assert regressions(replayed(clerk={**AGENTS["clerk"], "instructions": "Be loose."})) == {"prompt"}
    swapped = replayed(clerk={"capability": "Writes poems.", "tools": "*"}, poet=AGENTS["clerk"])
    assert swapped.changes[0].kind == "route" and "route poet (0." in swapped.changes[0].after
    live = replay_set(path, reach, model=scripted(*MOVES[:2], "Done.").chat())
    assert regressions(live) == {"answer"}


def test_a_planned_task_with_parallel_parts_beside_another_agents_run(shop, scripted, save):
    def play(request):
        system, last = request["messages"][0]["content"], request["messages"][-1]
        if system.startswith("Split the task"):
            return json.dumps({"subtasks": [{"task": f"Find order {n}", "agent": "clerk"} for n in range(4)]})
        if last["role"] == "user" and last["content"].startswith("Find order"):
            return call("order", id=last["content"][11])
        return f"Seen {request['messages'][1]['content'][:12]}."

    model, reach = scripted(play), shop(registry={"agents": AGENTS}, tracing=RECORD)
    task = "First find order 0, then find orders 1, 2 and 3, compare them all, and after that write a report."
    assert len(ReachRouter(reach, model=model.chat()).invoke(task)["parts"]) == 4
    graph(model, reach).invoke(ASK)
    path = save(reach, model)
    for _ in range(3):
        report = replay_set(path, shop(registry={"agents": AGENTS}), target=graph(model, reach))
        assert not report.changes and [case.is_whole for case in report.cases] == [True, True]


def test_structured_output(shop, scripted, save):
    class State(BaseModel):
        state: str

    model, reach = scripted(call("order", id="7"), '{"state": "lost"}'), shop(tracing=RECORD)
    agent = graph(model, reach, response_format=State) | (lambda result: str(result["structured_response"]))
    chain = agent | model.chat().with_structured_output(State)
    assert chain.invoke(ASK) == State(state="lost")
    assert not replay_set(save(reach, model), target=chain).changes


@pytest.mark.parametrize("kind", ["ReachCrew", "ReachTeam"])
def test_a_crew_from_its_file(shop, scripted, save, tmp_path, kind):
    source, model, reach = tmp_path / "crew.yaml", scripted(*MOVES), shop(tracing=RECORD)
    source.write_text(json.dumps({"agents": {"clerk": AGENTS["clerk"]}, "tasks": TASKS}))
    llm = model.crew_llm() if kind == "ReachCrew" else model.chat()
    getattr(agent_reach_lc, kind).from_yaml(source, reach, llm).kickoff({"id": "7"})
    path = save(reach, model)
    assert str(tmp_path) not in path.read_text() and not replay_set(path, shop()).changes
    assert regressions(replay_set(path, shop(keep=["state"]))) == {"result"}
    source.write_text(source.read_text().replace("Refund order", "Cancel order"))
    assert regressions(replay_set(path, shop())) == {"prompt"}


@pytest.mark.parametrize("text_mode", [False, True])
def test_a_stock_crew_and_its_own_tools(shop, scripted, save, text_mode):
    sent = []

    @crew_tool
    def mail(to: str) -> str:
        """Send mail."""
        sent.append(to)
        return "Sent."

    moves = [call("order", id="7"), FAIL, call("mail", to="ann"), "Done."]
    if text_mode:
        moves = [action("order", id="7"), action("mail", to="ann"), "Final Answer: Done."]
    model, reach = scripted(*moves), shop(tracing=RECORD)

    def crew(reach):
        made = crew_of(model, reach, text_mode=text_mode)
        made.agents[0].tools.append(mail)
        made.tasks[0].tools = made.agents[0].tools
        return made

    (first := crew(reach)).kickoff()
    path = save(reach, model)
    assert not replay_set(path, target=crew(shop())).changes and sent == ["ann"]
    replay_set(path, target=first)
    assert not replay_set(path, target=crew(shop(keep=["state"]))).ok and sent == ["ann"]
    assert mail.run(to="bob") == "Sent." and sent == ["ann", "bob"]


def test_a_crew_that_delegates(shop, scripted, save):
    ask = call("ask_question_to_coworker", question="Where?", context="None.", coworker="Clerk")
    boss_model, clerk_model, reach = (
        scripted(ask, "Lost."),
        scripted(call("order", id="7"), "Lost."),
        shop(tracing=RECORD),
    )

    def crew(reach):
        boss = Agent(
            role="Boss", goal="Lead.", backstory="Old.", llm=boss_model.crew_llm(), allow_delegation=True
        )
        clerk = crew_of(clerk_model, reach).agents[0]
        return Crew(
            agents=[boss, clerk], tasks=[Task(description="Find.", expected_output="Text.", agent=boss)]
        )

    crew(reach).kickoff()
    path = save(reach, boss_model, clerk_model)
    assert not replay_set(path, target=crew(shop())).changes
    assert regressions(replay_set(path, target=crew(shop(keep=["state"])))) == {"result"}


def test_own_tools_run_only_when_named(shop, scripted, save):
    model, inner_model, reach = scripted(call("helper"), "Done."), scripted(*MOVES), shop(tracing=RECORD)
    ran = []

    def agent(reach):
        @tool
        def helper() -> str:
            """Ask another agent."""
            ran.append(1)
            return graph(inner_model, reach).invoke(ASK)["messages"][-1].text

        return graph(model, reach, tools=[helper])

    agent(reach).invoke(ASK)
    path, narrower = save(reach, model, inner_model), agent(shop(keep=["state"]))
    assert not replay_set(path, target=narrower).changes and ran == [1]
    assert regressions(replay_set(path, target=narrower, run_tools=["helper"])) == {"result"}


def test_a_failed_model_its_fallback_and_a_text_model(shop, scripted, save):
    model, reach = scripted(FAIL), shop(tracing=RECORD)

    def agent(answer):
        spare = FakeStreamingListLLM(responses=[answer])
        return create_agent(model.chat(), middleware=[ReachMiddleware(toolkit, fallback_agent=spare)])

    toolkit = ReachToolkit(reach)
    agent("Instead.").invoke(ASK)
    assert not replay_set(save(reach, model), target=agent("Never said.")).changes


def test_every_kind_of_call_replays_unchanged(make, server, save):
    rows = [{"id": n, "text": "word " * 20} for n in range(200)]
    link = {"Link": f'<{server.url}/pages?page=2>; rel="next"'}
    tools = [
        entry(server.on("/big", rows), "big", return_schema={"max_tokens": 300}),
        entry(server.on("/pages", Reply([1], headers=link), [2]), "pages", paginate={"by": "link"}),
        entry(
            server.on("/cached", {"a": 1, "b": {"c": 2}, "c": 3}),
            "cached",
            cache={"ttl_s": 60},
            return_schema={"strip_fields": "c"},
        ),
        entry(server.on("/down", status(503)), "down", fallback={"tool": "cached"}),
        entry(server.on("/no", status(404, {"error": "gone"})), "no"),
        post(server.on("/lost", DROP), "lost"),
        post(
            server.on("/mine", {"password": "hunter22"}),
            "mine",
            parameters={"who": "string"},
            bind={"who": "principal.mail"},
        ),
        post(server.url, "asks", requires_approval=True),
        entry(lambda: reach.invoke("no").text, "python"),
    ]
    reach = make(*tools, tracing=RECORD)
    with reach.traces.run("all", principal={"id": "ann", "mail": "a@example.com"}):
        reach.read(reach.invoke("big").handle, "[150].id")
        for name in ("pages", "cached", "cached", "down", "no", "lost", "asks", "python", "made_up"):
            reach.invoke(name)
        assert [reach.invoke("mine", idempotency_key="k").source for _ in range(2)] == ["live", "duplicate"]
        reach.invoke("mine", {"wrong": 1})
    reach.act("the tool pages")
    path = save(reach)
    report = replay_set(path, make(*tools))
    assert not report.changes and [case.is_whole for case in report.cases] == [False, True]
    assert "hunter22" not in path.read_text()
    tools[2]["return_schema"] = {"keep_fields": "a"}
    assert regressions(replay_set(path, make(*tools))) == {"result"}


def test_threads_without_the_context_and_late_ones_send_nothing(shop, save):
    reach, go, late = shop(tracing=RECORD), threading.Event(), []
    with reach.traces.run("job", input="7") as run:
        run.set(output=reach.invoke("refund", {"id": "7"}).text)

    def careless(order):
        context = contextvars.copy_context()
        late.append(pool.submit(context.run, lambda: go.wait(30) and reach.invoke("refund", {"id": "9"})))
        reach.tasks.submit("job")
        return pool.submit(reach.invoke, "refund", {"id": order}).result().text

    reach.tasks.register("job", lambda inputs: reach.invoke("refund", {"id": "5"}).text)
    with ThreadPoolExecutor(2) as pool:
        path = save(reach)
        report = replay_set(path, target=careless)
        go.set()
    assert "unrecorded: refund, which the replay could not follow" in str(
        report
    ) and "unrecorded: job" in str(report)
    assert late[0].result().error.code == "no_recording"
    assert not replay_set(path, target=lambda order: reach.invoke("refund", {"id": order}).text).changes
    assert regressions(replay_set(path, target=lambda order: 1 / 0)) >= {"error"}


def test_update_accepts_a_change_and_keeps_secrets_out(shop, scripted, save):
    secret = {"order": {"auth_ref": "secret:key"}, "secrets": {"key": "KEY-0123456789"}}
    model, reach = scripted(*MOVES), shop(tracing=Tracing(replay=True, hide="price"), **secret)
    graph(model, reach, "Use KEY-0123456789.").invoke(ASK)
    path, agent = save(reach, model), graph(model, shop(keep=["price"], **secret), "Try KEY-0123456789.")
    report = replay_set(path, target=agent, update=True)
    assert report.ok and report.is_updated and "KEY-" not in str(report) + path.read_text()
    assert not replay_set(path, target=agent).changes and '"price": "[redacted]"' in path.read_text()
    assert replay_set(path, shop(), update=True).is_updated and not replay_set(path, shop()).changes


def test_saving_needs_a_recording_and_replaces_by_id(shop, tmp_path):
    path, plain, recorded = tmp_path / "deep" / "set.json", shop(), shop(tracing=RECORD)
    with pytest.raises(ReplayError, match="not recorded for replay"):
        save_replay_set(path, plain.traces.get(plain.invoke("order", {"id": "7"}).trace_id))
    with pytest.raises(ReplayError, match="not of None"):
        save_replay_set(path, plain.traces.get("nothing"))
    trace = recorded.traces.get(recorded.invoke("order", {"id": "7"}).trace_id)
    assert save_replay_set(path, trace) == save_replay_set(path, trace) == 1
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert replay_set(path, plain).ok


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (None, "Cannot read"),
        ("{", "not a replay set"),
        ("[]", "no .replay_set. version"),
        ('{"replay_set": 2}', "format 2"),
        ('{"replay_set": 1}', "no cases"),
        (
            '{"replay_set": 1, "cases": [{"name": "a", "entry": "call", "steps": [{}]}]}',
            r"cases\.0\.steps\.0\.kind",
        ),
        ('{"replay_set": 1, "ignore": ["("], "cases": [{"name": "a", "entry": "call"}]}', "pattern"),
    ],
)
def test_a_bad_set_is_refused_with_its_place(shop, tmp_path, text, complaint):
    if text:
        (tmp_path / "set.json").write_text(text)
    with pytest.raises(ReplayError, match=complaint):
        replay_set(tmp_path / "set.json", shop())
