"""`reach worker` and `reach tasks`, agents that wait, and tasks that outlive a process."""

import asyncio
import json
import multiprocessing
import re
import signal
import subprocess
import sys
import threading

import pytest
from typer.testing import CliRunner

from agent_reach_lc import ReachToolkit
from agent_reach_lc.cli import app
from agent_reach_lc.concurrency import bridge
from agent_reach_lc.tasks import delivery
from tests.support import agents
from tests.support.entries import entry, post
from tests.support.model import call, last_result
from tests.support.server import HANG
from tests.support.workers import WorkerProcess

pytestmark = pytest.mark.timeout(240)
TASK = {"mode": "task"}


def wait_for_it(request):
    return call("wait_for_task", task_id=re.search(r"Task (t\w+)", last_result(request))[1])


@pytest.mark.parametrize("kind", ["executor", "middleware", "crewai"])
def test_an_agent_waits_for_its_task(make, server, scripted, kind):
    reach = make(post(server.on("/", {"report": 7}), **TASK))
    model = scripted(call("t"), wait_for_it, last_result)
    with reach.context(principal="ann"):
        if kind == "crewai":
            from crewai import Agent

            tools = ReachToolkit(reach).get_crewai_tools()
            answer = (
                Agent(role="r", goal="g", backstory="b", llm=model.crew_llm(), tools=tools).kickoff("Go.").raw
            )
        else:
            answer, _ = agents.run((kind, "invoke"), model, reach)
    assert (answer, len(server.seen)) == ('{"report":7}', 1)
    assert "wait_for_task" not in [tool.name for tool in ReachToolkit(make(post(server.url))).get_tools()]


@pytest.fixture
def registry(tmp_path):
    def write(*tools, name="reach", **sections):
        (tmp_path / f"{name}.json").write_text(json.dumps({"tools": tools, **sections}))
        return tmp_path / f"{name}.json"

    return write


def reach_command(*words):
    done = CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
    return done.exit_code, done.stdout.strip()


@pytest.mark.parametrize("job", ["agents", "crew:office"])
def test_agents_and_crews_that_lose_their_worker_finish_and_pay_once(
    make, server, scripted, registry, redis, gate, job
):
    def answer(request):
        if request["messages"][-1]["role"] != "tool":
            return call("pay", amount=5)
        return "Paid." if "Nothing was sent" in last_result(request) else gate.wait(200) and "Late."

    model, store = scripted(answer), redis.fresh_url()
    clerk = {"agent_id": "clerk", "capability": "Pays invoices.", "tools": ["pay"]}
    tools = registry(post(server.url, "pay", parameters={"amount": "integer"}), agents=[clerk])
    steps = {"settle": {"description": "{input}", "expected_output": "Text.", "agent": "clerk"}}
    crew = ["--crew", registry(name="office", tasks=steps)] if job != "agents" else []
    options = "-r", tools, "--store", store, "--model", "openai:gpt-4o", *crew
    env = {"OPENAI_BASE_URL": model.settings["base_url"], "OPENAI_API_KEY": "scripted"}
    _, task_id = reach_command("tasks", "submit", job, "input=Pay the invoice", "--store", store)
    with WorkerProcess(*options, env=env) as first:
        while len(model.requests) < 2:
            assert not make(store=store).tasks.get(task_id, wait_s=0.5).has_ended, first.output
    with WorkerProcess(*options, env=env):
        code, printed = reach_command("tasks", "wait", task_id, "--store", store, "--json")
    result = json.loads(printed)["data"]
    assert (code, result["output"], len(result["writes"]), len(server.seen)) == (0, "Paid.", 1, 1)


def test_a_stopped_worker_finishes_its_tasks_and_stopped_again_hands_them_back(
    make, server, registry, redis, gate, eventually
):
    tools = (
        post(server.on("/", lambda seen: gate.wait(200)), **TASK),
        entry(server.on("/r", HANG), "r", **TASK),
    )
    reach = make(*tools, store=(store := redis.fresh_url()))
    with WorkerProcess("-r", registry(*tools), "--store", store, "--lease", 600) as worker:
        writing, reading = (reach.invoke(tool).task_id for tool in "tr")
        eventually(lambda: len(server.seen) == 2)
        worker.process.terminate()
        worker.until_it_says("Stopping")
        gate.set()
        assert reach.tasks.result(writing).ok and worker.process.poll() is None
        worker.process.terminate()
        assert worker.process.wait(30) == 0 and "Traceback" not in worker.output
    server.on("/r", [1])
    with WorkerProcess("-r", registry(*tools), "--store", store):
        assert reach.tasks.result(reading, wait_s=60).data == [1]


def test_a_worker_that_was_taken_for_dead_still_reports_its_reply(
    make, server, registry, redis, gate, eventually
):
    tool = post(server.on("/", lambda seen: gate.wait(200) and {"n": 1}), **TASK)
    reach = make(tool, store=(store := redis.fresh_url()))
    with WorkerProcess("-r", registry(tool), "--store", store, "--lease", 1) as worker:
        task_id = reach.invoke("t", idempotency_key="k").task_id
        eventually(lambda: server.seen)
        worker.process.send_signal(signal.SIGSTOP)
        second = bridge.start(reach.tasks.awork(lease_s=5))
        assert reach.tasks.result(task_id).status == "unknown"
        second.cancel()
        worker.process.send_signal(signal.SIGCONT)
        gate.set()
        eventually(lambda: reach.invoke("t", idempotency_key="k").data == {"n": 1})
    assert (len(server.seen), reach.unknown_writes()) == (1, [])


def test_the_commands_list_show_cancel_and_wait(server, registry, redis, store):
    path, shared = registry(post(server.on("/", {"n": 1}), **TASK)), ("--store", redis.fresh_url())
    assert reach_command("call", "t", "-r", path, "--store", store) == (0, '{"n":1}')
    assert "finished (success)" in reach_command("tasks", "list", "--store", store)[1]
    code, printed = reach_command(
        "call", "t", "-r", path, "--no-wait", "--json", "--principal", "ann", *shared
    )
    task_id = json.loads(printed)["task_id"]
    assert code == reach_command("tasks", "wait", task_id, "--seconds", 0, *shared)[0] == 4
    assert reach_command("tasks", "list", "--principal", "bo", *shared) == (0, "There are no tasks.")
    assert re.search(r"ann +queued", reach_command("tasks", "show", task_id, *shared)[1])
    assert reach_command("tasks", "cancel", task_id, *shared) == (
        0,
        "The task was cancelled. Nothing was changed.",
    )
    assert [reach_command("tasks", "wait", id_, *shared)[0] for id_ in (task_id, "other")] == [1, 1]


def abandon(tool, store):
    """A program that starts a task, and ends once it is told to."""
    program = (
        "import json, sys; from agent_reach_lc import Reach;"
        "reach = Reach.from_registry(json.loads(sys.argv[1]), store=sys.argv[2]);"
        "print(reach.invoke('t').task_id, flush=True); input()"
    )
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen([sys.executable, "-c", program, json.dumps(tool), store], text=True, **pipes)


@pytest.mark.parametrize(("most", "expected"), [(5, [1]), (1, "worker_lost")])
def test_with_a_file_whoever_waits_takes_over_a_dead_programs_task(
    make, server, store, advance, eventually, monkeypatch, most, expected
):
    monkeypatch.setattr(delivery, "MAX_DELIVERIES", most)
    tool = entry(server.on("/", HANG, [1]), **TASK)
    program = abandon(tool, store)
    task_id = program.stdout.readline().strip()
    eventually(lambda: server.seen)
    assert "1 task(s) unfinished" in program.communicate("\n", timeout=30)[1] and program.returncode == 0
    advance(16)
    result = make(tool, store=store).tasks.result(task_id, wait_s=60)
    assert (result.data or result.error.code) == expected


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_tasks_run_after_a_fork(working):
    reach = working(entry(lambda: 1, **TASK))

    def run():
        assert reach.tasks.result(reach.invoke("t").task_id, wait_s=30).data == 1

    run()
    child = multiprocessing.get_context("fork").Process(target=run, daemon=True)
    child.start()
    child.join(60)
    assert child.exitcode == 0


def test_a_stalled_worker_takes_no_write_from_its_jobs_next_delivery(make, server, store, monkeypatch):
    stalled, second = (make(post(server.url), store=store) for _ in range(2))
    began, woken, tried = (threading.Event() for _ in range(3))

    async def never_looks(self, call):
        await asyncio.wait([call])

    def first_run(inputs):
        began.set()
        woken.wait(30)
        stalled.invoke("t", {"n": 5})
        tried.set()

    def second_run(inputs):
        sources = [second.invoke("t", {"n": 5}).source]
        woken.set()
        tried.wait(30)
        return [*sources, second.invoke("t", {"n": 5}).source]

    monkeypatch.setattr("agent_reach_lc.tasks.delivery.Delivery._watch", never_looks)
    stalled.tasks._workshop.lease_s = 0.5
    stalled.tasks.register("job", first_run)
    second.tasks.register("job", second_run)
    task_id = stalled.tasks.submit("job").task_id
    assert began.wait(30)
    assert (second.tasks.result(task_id, wait_s=30).data, len(server.seen)) == (["live", "live"], 2)


def test_a_worker_takes_new_work_after_only_its_queue_lost_the_connection(make, redis, gate, eventually):
    began = []

    def hold(n: int):
        began.append(n)
        return gate.wait(100)

    store = redis.fresh_url()
    reach, other = (make(entry(hold, **TASK), store=store) for _ in range(2))
    worker = bridge.start(other.tasks.awork(lease_s=3))
    try:
        ids = [reach.invoke("t", {"n": 1}).task_id]
        eventually(lambda: began)
        with redis.client() as admin:

            def cut_the_reader():
                readers = [
                    one["id"]
                    for one in admin.client_list()
                    if "b" in one["flags"] and one["cmd"] == "xreadgroup"
                ]
                return sum(admin.client_kill_filter(_id=reader) for reader in readers)

            eventually(cut_the_reader)
        ids.append(reach.invoke("t", {"n": 2}).task_id)
        eventually(lambda: began == [1, 2])
        gate.set()
        assert [reach.tasks.result(task_id).status for task_id in ids] == ["success"] * 2
    finally:
        worker.cancel()
