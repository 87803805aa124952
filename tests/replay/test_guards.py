"""A replay sends nothing by any road, shows a changed request, and lets no secret out."""

import asyncio
import contextvars
import json

import pytest
from crewai.tools import tool as crew_tool
from langchain.agents import create_agent
from langchain_core.tools import tool

from agent_reach_lc import ReachClient, ReachToolkit, Tracing, replay_set, save_replay_set
from tests.support.entries import entry, post
from tests.support.model import call

RECORD = Tracing(replay=True)


@pytest.fixture
def saved(tmp_path):
    def save(reach):
        save_replay_set(tmp_path / "set.json", reach.traces.last())
        return tmp_path / "set.json"

    return save


@pytest.fixture
def empty_run(make, saved):
    with (reach := make(tracing=RECORD)).traces.run("job", input="7") as run:
        run.set(output="Done.")
    return saved(reach)


def test_a_thread_that_outlives_a_replay_sends_by_no_road(make, server, empty_run):
    ran, contexts, reach = [], [], make(post(server.url + "/", "long", mode="task"))
    reach.tasks.register("job", ran.append)

    def mail(to: str) -> str:
        """Send mail."""
        ran.append(to)
        return "Sent."

    own, crews = tool(mail), crew_tool(mail)
    replay_set(empty_run, target=lambda given: contexts.append(contextvars.copy_context()))
    late = contexts[0].run
    with ReachClient(server.url, token="t") as client:
        assert late(client.tasks.submit, "job").error.code == "replay_running"
        assert late(client.tasks.cancel, "t1").error.code == "replay_running"
    assert late(reach.tasks.submit, "job").error.code == "replay_running"
    assert late(reach.invoke, "long").error.code == "no_recording"
    assert "no recording" in late(own.invoke, {"to": "ann"}) and "no recording" in late(crews.run, to="ann")
    assert not ran and not server.seen
    assert (
        own.invoke({"to": "bob"}) == asyncio.run(own.ainvoke({"to": "bob"})) == crews.run(to="bob") == "Sent."
    )


def test_a_replay_leaves_real_tasks_events_and_learning_alone(make, server, empty_run):
    events = []
    tools = entry(server.url + "/", description="Track a parcel."), post(server.url + "/", "w")
    reach = make(*tools, writes="deny", on_event=events.append)

    def target(given):
        reach.invoke("w")
        return [reach.tasks.cancel("t1").error.code, reach.tasks.result("t1").error.code]

    report = str(replay_set(empty_run, target=target))
    assert "unrecorded: cancelling the task t1" in report and "unrecorded: waiting for the task t1" in report
    assert not events and not reach.events()


def test_a_replayed_search_teaches_and_counts_nothing(make, server, saved):
    tool = entry(server.url + "/", description="Track a parcel.")
    (recorded := make(tool, tracing=RECORD)).act("track my parcel")
    assert replay_set(saved(recorded), reach := make(tool)).ok and not reach.outcomes()


@pytest.mark.parametrize(
    ("change", "part"),
    [
        ({"method": "PUT"}, "method"),
        ({"url": "/v2/pay"}, "path"),
        ({"url": "/pay?live=1"}, "query"),
        ({"headers": {"X-Auth": "OTHER-VALUE"}}, "header x-auth"),
        ({"body_template": {"total": "{amount}"}}, "body_template"),
        ({"adapters": {"request": "{amount: `100`}"}}, "arguments"),
        ({"auth_ref": "secret:other"}, "credential"),
    ],
)
def test_a_changed_request_is_a_regression(make, server, saved, change, part):
    def build(url="/pay", adapters=None, auth_ref="secret:key", base=server.url, **endpoint):
        endpoint = {"url": base + url, "method": "POST", "headers": {"X-Auth": "OWN-VALUE"}, **endpoint}
        tool = {"tool_id": "pay", "description": "Pay.", "parameters": {"amount": "integer"}}
        tool |= {"endpoint": endpoint, "auth_ref": auth_ref, "adapters": adapters or {}}
        return make(tool, tracing=RECORD, secrets={"key": "KEY-0123456789"})

    (reach := build()).invoke("pay", {"amount": 5})
    report = replay_set(path := saved(reach), build(**change))
    assert not report.ok and [c.subject for c in report.changes] == [f"the {part} of pay"]
    elsewhere = replay_set(path, build(base="http://127.0.0.1:1"))
    assert elsewhere.ok and [c.subject for c in elsewhere.changes] == ["the service of pay"]
    assert replay_set(path, build(**change), update=True).ok and replay_set(path, build(**change)).ok
    assert "-VALUE" not in path.read_text() and len(server.seen) == 1


def test_a_url_that_is_a_secret_stays_out(make, server, saved, monkeypatch):
    monkeypatch.setenv("CHAT_WEBHOOK", f"{server.url}/hooks/UNGUESSABLE?sig=UNGUESSABLE2")
    (reach := make(post("${CHAT_WEBHOOK}"), tracing=RECORD)).invoke("t")
    assert "UNGUESSABLE" not in saved(reach).read_text() + str(reach.traces.last())


def test_what_a_target_returns_or_raises_is_scrubbed(make, server, empty_run):
    reach = make(entry(server.url, auth_ref="secret:key"), secrets={"key": "KEY-0123456789"})

    def broken(given):
        reach.invoke("t", {"note": "KEY-0123456789"})

    def raising(given):
        raise ValueError("Bad key KEY-0123456789")

    for target in (broken, raising, lambda given: {"password": "hunter22", "said": "KEY-0123456789"}):
        shown = str(replay_set(empty_run, reach, target=target, update=True)) + empty_run.read_text()
        assert "[redacted]" in shown and "KEY-0" not in shown and "hunter22" not in shown


def test_hiding_a_common_name_leaves_the_recording_whole(make, server, scripted, saved):
    url, model = server.on("/", {"name": "Ann Lee", "status": "gold"}), scripted(call("person"), "Ann Lee.")
    reach = make(entry(url, "person"), tracing=Tracing(replay=True, hide=["name", "status", "content"]))
    agent = create_agent(model.chat(), ReachToolkit(reach).get_tools())
    agent.invoke({"messages": [("user", "Who?")]})
    assert replay_set(path := saved(reach), target=agent).changes == []
    assert "Ann Lee" not in path.read_text() and "gold" not in path.read_text()


@pytest.mark.filterwarnings("ignore::langchain_core._api.LangChainBetaWarning")
def test_a_model_that_streams_events_is_answered_from_the_recording(make, scripted, saved):
    model, reach = scripted(call("t", city="Oslo")), make(tracing=RECORD)
    with reach.traces.run("job", input="Hi.") as run:
        run.set(output=json.dumps(model.chat().invoke("Hi.").tool_calls[0]["args"]))

    def streaming(text):
        return json.dumps(model.chat().stream_events(text, version="v3").output.tool_calls[0]["args"])

    async def astreaming(text):
        reply = await (await model.chat().astream_events(text, version="v3"))
        return json.dumps(reply.tool_calls[0]["args"])

    for target in (streaming, astreaming):
        assert replay_set(saved(reach), target=target).changes == [] and len(model.requests) == 1
