import inspect
import threading

import httpx
import pytest

from agent_reach_lc import GatewayError, Provider, report_progress
from agent_reach_lc.client.tasks import RemoteTasks
from agent_reach_lc.tasks import Tasks
from tests.support.agents import run
from tests.support.entries import post
from tests.support.model import call, last_result
from tests.support.server import status

USERS = {"ann": {}, "bob": {}}


def test_the_methods_are_those_of_reach():
    for name in ("get", "list", "result", "cancel", "submit"):
        remote, local = (inspect.signature(getattr(kind, name)) for kind in (RemoteTasks, Tasks))
        assert remote.parameters == local.parameters


def test_a_task_is_finished_by_its_own_callback_and_seen_by_its_principal(make, serve, server, eventually):
    gateway = serve(make(post(server.on("/start", status(202)), mode="task", task={"callback": True})), USERS)
    ann, bob, events = gateway.client("ann").tasks, gateway.client("bob").tasks, []
    first, second = (gateway.client("ann").invoke("t", {"n": n}).task_id for n in (1, 2))
    eventually(lambda: len(server.seen) == 2)
    url = next(seen.headers["reach-callback-url"] for seen in server.seen if seen.json == {"n": 1})
    assert ann.result(first, wait_s=0).status == "pending" and len(ann.list()) == 2
    assert (bob.get(first), bob.list()) == (None, [])
    assert {bob.cancel(first).error.code, bob.result(first).error.code, ann.result("../x").error.code} == {
        "unknown_task"
    }
    with pytest.raises(GatewayError, match="act_for"):
        bob.get(first, principal="ann")
    assert httpx.post(url.replace(first, second), json={"result": 0}).status_code == 404
    bodies = [
        {"progress": "Half.", "done": 1, "total": 2},
        {"progress": 1},
        {"result": {"pages": 3}},
        {"result": 0},
    ]
    assert [httpx.post(url, json=body).status_code for body in bodies] == [200, 422, 200, 409]
    assert ann.result(first, on_progress=events.append).data == {"pages": 3}
    assert "Half. (1/2)" in map(str, events)
    assert ann.cancel(second).status == "unknown" and ann.get(second).state == "cancelled"
    assert url.rpartition("/")[2] not in gateway.request("GET", "/metrics").text


def test_a_lost_reply_starts_no_second_task(make, serve, relay, server):
    link = relay(serve(make(post(server.url, mode="task"))))
    client, link.fates = link.client(), ["reply"]
    assert client.tasks.result(client.invoke("t").task_id).ok
    assert (len(client.tasks.list()), len(server.seen)) == (1, 1)


def test_an_agent_waits_for_a_task(make, serve, server, scripted):
    client = serve(make(post(server.on("/start", {"pages": 3}), "report", mode="task"))).client()
    model = scripted(
        call("report"), lambda _: call("wait_for_task", task_id=client.tasks.list()[0].id), last_result
    )
    assert run(("middleware", "invoke"), model, client)[0] == '{"pages":3}'


def test_a_job_needs_its_right_and_its_same_writes_stay_two(make, serve, server):
    reach = make(post(server.url))
    reach.tasks.register("twice", lambda inputs: [reach.invoke("t", inputs).source for _ in range(2)])
    gateway = serve(reach, {"ann": {"rights": ["call", "jobs"]}, "bob": {}})
    assert "`jobs`" in gateway.client("bob").tasks.submit("twice").text
    tasks = gateway.client("ann").tasks
    assert tasks.result(tasks.submit("twice", {"n": 1}).task_id).data == ["live", "live"]
    assert len({seen.headers["idempotency-key"] for seen in server.seen}) == 2


def test_a_provider_reports_progress_and_finishes_by_callback(make, serve):
    gateway, heard = serve(make(), USERS, networks=("127.0.0.1",)), threading.Event()

    def research(topic: str) -> str:
        """Research a topic at length."""
        report_progress("Reading.", done=1, total=2)
        assert heard.wait(30) and topic
        return f"All about {topic}."

    def listen(event):
        if event.message == "Reading.":
            heard.set()

    ann = gateway.client("ann")
    with Provider(research, gateway.client(), mode="task"):
        pending = ann.invoke("research", {"topic": "tea"})
        assert ann.tasks.result(pending.task_id, on_progress=listen).data == "All about tea."
        assert not ann.tasks.result(ann.invoke("research", {"topic": ""}).task_id).ok


def test_a_token_that_may_not_write_stops_no_write(make, serve, server):
    tool = post(server.url, mode="task", task={"callback": True})
    gateway = serve(make(tool), {"ann": {}, "viewer": {"principal": "ann", "writes": "deny"}})
    task_id = gateway.client("ann").invoke("t").task_id
    assert gateway.client("viewer").tasks.cancel(task_id).error.code == "access_denied"
    assert gateway.client("ann").tasks.cancel(task_id).error.code == "cancelled"
