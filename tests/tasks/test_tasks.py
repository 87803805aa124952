"""Long tasks, in this process and on a worker."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from agent_reach_lc import RegistryError, current_task, report_progress
from agent_reach_lc.tasks import board, intake
from tests.support.entries import codes, entry, post
from tests.support.server import DROP, HANG, closed_port_url, status

FIVE = {"amount": 5}
TASK = {"mode": "task"}


def ended(reach, *arguments, tool="t", **options):
    response = reach.invoke(tool, *arguments, **options)
    assert response.task_id, response.text
    return reach.tasks.result(response.task_id, wait_s=60, principal=options.get("principal"))


def test_a_task_is_pending_at_once_reports_progress_and_gives_a_trimmed_result(working, gate, eventually):
    def write(topic: str):
        report_progress("Reading", done=1, total=2)
        gate.wait()
        report_progress("Writing")
        return {"text": topic, "debug": 1, "id": current_task().id}

    reach, heard = working(entry(write, **TASK, return_schema={"strip_fields": "debug"})), []
    accepted = reach.invoke("t", {"topic": "杭州"})
    assert (accepted.status, accepted.ok) == ("pending", False)
    assert accepted.text.startswith("Pending") and accepted.task_id in accepted.text
    assert reach.tasks.get(accepted.task_id, after=0, wait_s=30).state == "running"
    assert "Latest: Reading (1/2)" in reach.tasks.result(accepted.task_id, wait_s=0).text
    gate.set()
    result = reach.tasks.result(accepted.task_id, on_progress=heard.append)
    assert (result.status, result.data) == ("success", {"text": "杭州", "id": accepted.task_id})
    assert [(event.number, event.message) for event in heard] == [(1, "Reading"), (2, "Writing")]
    assert (result.trace_id, result.task_id) == (accepted.trace_id, accepted.task_id)
    assert reach.tasks.cancel(accepted.task_id).status == "success"


def test_a_call_is_checked_before_it_becomes_a_task(working, server):
    asked = []
    tool = post(
        server.url,
        **TASK,
        parameters={"amount": "integer", "who": "string"},
        bind={"who": "principal.name"},
        allow={"roles": "payer"},
        requires_approval=True,
    )
    reach = working(tool, approver=lambda call: asked.append(call) or call.arguments["amount"] == 5)
    ann = {"id": 7, "name": "Ann", "roles": ["payer"]}
    refused = [
        reach.invoke("t", FIVE, principal="bo"),
        reach.invoke("t", {"amount": "many"}, principal=ann),
        reach.invoke("t", {"amount": 6}, principal=ann),
    ]
    with reach.context(writes="dry_run"):
        refused.append(reach.invoke("t", FIVE, principal=ann))
    assert [r.error.code for r in refused] == [
        "access_denied",
        "invalid_arguments",
        "approval_denied",
        "dry_run",
    ]
    assert reach.tasks.list(everyone=True) == []
    assert all(ended(reach, {"amount": "5"}, principal=ann, idempotency_key="k").ok for _ in range(2))
    assert ([sent.json for sent in server.seen], len(asked)) == ([{"amount": 5, "who": "Ann"}], 2)


def test_a_task_is_seen_by_its_principal_alone(working):
    reach = working(entry(lambda: 1, **TASK))
    first, second = (ended(reach, principal="ann").task_id for _ in range(2))
    for other in ("bo", None):
        assert reach.tasks.get(first, principal=other) is None and not reach.tasks.list(principal=other)
        answers = [ask(first, principal=other) for ask in (reach.tasks.result, reach.tasks.cancel)]
        assert [answer.error.code for answer in answers] == ["unknown_task"] * 2
    with reach.context(principal="ann"):
        assert [task.id for task in reach.tasks.list()] == [second, first]
        assert [task.id for task in reach.tasks.list(limit=1)] == [second]
    assert {reach.tasks.result(odd).error.code for odd in (None, "", "\ud800", 5)} == {"unknown_task"}


@pytest.mark.parametrize("method", ["POST", "GET"])
def test_a_key_gives_the_same_task_again(working, server, gate, method):
    reach = working(entry(f"{method} {server.on('/', lambda seen: gate.wait() and {'n': 1})}", **TASK))
    with ThreadPoolExecutor(12) as pool:
        [task_id] = set(pool.map(lambda _: reach.invoke("t", FIVE, idempotency_key="k").task_id, range(12)))
    assert reach.invoke("t", {"amount": 6}, idempotency_key="k").error.code == "key_conflict"
    gate.set()
    assert reach.tasks.result(task_id).ok
    again = reach.invoke("t", FIVE, idempotency_key="k")
    assert (again.task_id, again.source, again.data, len(server.seen)) == (task_id, "duplicate", {"n": 1}, 1)


def test_a_restarted_job_gets_its_earlier_tasks_and_can_add_to_them(working, server):
    reach = working(post(server.url, **TASK))

    def attempt(times):
        with reach.context(job="j"):
            return [ended(reach, FIVE).task_id for _ in range(times)]

    first, second = attempt(2), attempt(3)
    assert (second[:2], len(set(second)), len(server.seen)) == (first, 3, 3)


def test_a_task_that_had_no_effect_frees_its_key(working, server):
    reach = working(post(server.on("/", status(422), {"ok": 1}), **TASK))
    assert [ended(reach, FIVE, idempotency_key="k").status for _ in range(2)] == ["failed", "success"]


def test_an_unknown_task_holds_back_the_same_write_until_it_is_resolved(working, server):
    reach = working(post(server.on("/", DROP, {"ok": 1}), **TASK))
    with reach.context(job="j"):
        first = ended(reach, {"body": "Shipped"})
        same, reworded = (reach.invoke("t", {"body": body}) for body in ("Shipped", "It has shipped"))
    assert (first.status, same.status, same.task_id) == ("unknown", "unknown", first.task_id)
    assert (reworded.error.code, ended(reach, {"body": "Shipped"}).status) == ("held", "unknown")
    [listed] = reach.unknown_writes()
    assert (listed.id, listed.tool_id, len(server.seen)) == (first.write_id, "t", 1)
    reach.resolve_write(listed.id, happened=False)
    assert ended(reach, {"body": "Shipped"}).ok and not reach.unknown_writes()


def test_a_cancelled_write_is_unknown_only_if_it_had_left(working, server, eventually):
    unreachable = post(closed_port_url(), "waiting", **TASK, retry_policy={"backoff_ms": 9000})
    reach = working(post(server.on("/", HANG), **TASK), unreachable)
    ids = [reach.invoke(name, FIVE).task_id for name in ("waiting", "t")]
    eventually(lambda: server.seen)
    outcomes = [reach.tasks.cancel(task_id) for task_id in ids]
    assert [(r.status, r.error.code) for r in outcomes] == [("failed", "cancelled"), ("unknown", "cancelled")]
    assert [task.state for task in reach.tasks.list()] == ["cancelled"] * 2
    eventually(lambda: [write.id for write in reach.unknown_writes()] == [outcomes[1].write_id])


def test_a_function_that_outlives_its_task_is_told_and_can_write_no_more(working, server, eventually):
    seen = []

    def stubborn():
        report_progress("Begun")
        eventually(lambda: current_task().is_stopped)
        seen.append(reach.invoke("pay").error.code)

    reach = working(entry(stubborn, **TASK), post(server.url, "pay"))
    task_id = reach.invoke("t").task_id
    reach.tasks.get(task_id, after=0, wait_s=30)
    reach.tasks.cancel(task_id)
    eventually(lambda: seen)
    assert (seen, server.seen) == (["lease_ended"], [])


def test_a_task_is_stopped_at_its_deadline(working):
    async def endless():
        await asyncio.sleep(999)

    reach = working(entry(endless, **TASK, task={"deadline_s": 0.5}, read_only=True))
    result = ended(reach)
    assert (result.status, result.error.code) == ("failed", "deadline_exceeded")
    assert reach.tasks.get(result.task_id).state == "expired"


def test_a_task_waits_its_turn_at_a_rate_limit(working, server):
    reach = working(post(server.url, **TASK, rate_limit={"rate": "5/s", "burst": 1}, max_retries=0))
    ids = [reach.invoke("t").task_id for _ in range(4)]
    assert all(reach.tasks.result(task_id).ok for task_id in ids) and len(server.seen) == 4


def test_a_large_result_and_its_handle_last_as_long_as_the_task(make, advance):
    rows = [{"n": n, "text": f"row {n}"} for n in range(5000)]
    reach = make(entry(lambda: rows, **TASK))
    task_id = ended(reach).task_id
    advance(80_000)
    result = reach.tasks.result(task_id)
    assert result.data == rows and reach.read(result.handle, "[4999].n").data == 4999
    advance(20_000)
    assert reach.tasks.result(task_id).error.code == "unknown_task"


def test_with_no_worker_a_task_waits_and_can_be_cancelled_or_expire_unsent(make, server, redis, advance):
    reach = make(post(server.url, **TASK), store=redis.fresh_url())
    first, second = (reach.invoke("t").task_id for _ in range(2))
    assert "Nothing was changed" in reach.tasks.cancel(first).text
    advance(60)
    assert "for a free worker" in reach.tasks.result(second, wait_s=0).text
    advance(3600)
    assert (reach.tasks.result(second).status, server.seen, reach.unknown_writes()) == ("failed", [], [])


def test_open_tasks_and_kept_tasks_are_bounded(make, gate, monkeypatch, eventually):
    monkeypatch.setattr(intake, "MAX_OPEN", 3)
    monkeypatch.setattr(intake, "_PRUNE_EVERY", 1)
    monkeypatch.setitem(board.MOST_KEPT, False, 10)
    runs = []
    reach = make(entry(lambda: runs.append(gate.wait()), **TASK))
    responses = [reach.invoke("t", idempotency_key=str(n)) for n in range(4)]
    assert [response.error.code for response in responses] == ["task_pending"] * 3 + ["too_many_tasks"]
    gate.set()
    reach.close()
    assert all(ended(reach).ok for _ in range(20))
    eventually(lambda: len(reach.tasks.list()) <= 11)
    assert (codes(reach.invoke("t", idempotency_key="0")), len(runs)) == (["not_kept", "duplicate"], 23)


def test_closing_waits_for_tasks_that_run_here(make):
    done = []
    with make(entry(lambda: done.append(time.sleep(0.3)), **TASK)) as reach:
        reach.invoke("t")
    assert done


def test_an_attempt_may_last_until_the_deadline_unless_the_entry_says_otherwise(make, server):
    reach = make(
        post(server.url, mode="Task", task={"deadline_s": 600}),
        post(server.url, "quick", **TASK, timeout="5s"),
        post(server.url, "acknowledged", **TASK, task={"callback": True}),
        registry={"defaults": {"timeout_ms": 10_000}},
    )
    assert [tool.timeout_ms // 60_000 for tool in reach.tools.values()] == [10, 0, 0]
    with pytest.raises(RegistryError, match="deadline_s"):
        make(post(server.url, **TASK, task={"deadline": 5}))


def test_a_job_runs_as_its_caller_and_says_what_is_in_doubt(make, server):
    reach = make(post(server.on("/", DROP), bind={"who": "principal.id"}, parameters={"who": "string"}))
    reach.tasks.register("pay", lambda inputs: [inputs, reach.invoke("t").status])
    reach.tasks.register("broken", lambda inputs: 1 / 0)
    with reach.context(principal="ann"):
        paid, broken = (reach.tasks.submit(name, FIVE, idempotency_key="k") for name in ("pay", "broken"))
        result = reach.tasks.result(paid.task_id)
        assert (result.status, result.data, codes(result)) == (
            "partial",
            [FIVE, "unknown"],
            ["write_unknown"],
        )
        assert "ZeroDivisionError" in reach.tasks.result(broken.task_id).text
        assert reach.tasks.submit("broken", FIVE, idempotency_key="k").task_id == broken.task_id
    assert reach.tasks.submit("other").error.code == "unknown_job"
    assert reach.tasks.submit("pay", object()).error.code == "invalid_arguments"
    assert [sent.json for sent in server.seen] == [{"who": "ann"}]
