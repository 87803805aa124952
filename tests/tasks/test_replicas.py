"""Two gateways, two workers and a real Redis, as processes that are killed along the way."""

import asyncio
import json
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from agent_reach_lc import ReachClient
from tests.support.entries import entry, post
from tests.support.gateway import OWNER, GatewayProcess
from tests.support.redis import RedisServer
from tests.support.server import Server, status
from tests.support.workers import WorkerProcess

pytestmark = pytest.mark.timeout(240)
AT_ONCE = 3


class Deployment:
    def __init__(self, folder):
        self.redis, self.service, self.release = RedisServer(), Server(), threading.Event()
        on, task = self.service.on, {"mode": "task"}
        tools = [
            post(on("/pay", lambda seen: time.sleep(0.3) or {"paid": seen.json}), "pay"),
            entry(on("/quote", [1]), "quote", rate_limit="40/day"),
            entry(on("/stock", [1]), "stock", cache={"ttl_s": 600}),
            post(on("/ship", self._held), "ship", **task),
            post(on("/book", self._held), "book", **task, idempotent=True),
            post(on("/report", status(202)), "report", **task, task={"callback": True}),
        ]
        (folder / "reach.json").write_text(json.dumps({"tools": tools}))
        self._options = "-r", folder / "reach.json", "--store", self.redis.url
        self.gateways, self.workers = [], []

    def _held(self, seen):
        self.release.wait(200)
        return seen.json

    def fill_up(self):
        """Start whatever is not running."""

        def start(group):
            if group is self.gateways:
                group.append(GatewayProcess(*self._options, "--no-worker"))
            else:
                group.append(WorkerProcess(*self._options, "--concurrency", AT_ONCE))

        for group in (self.gateways, self.workers):
            group[:] = [one for one in group if one.process.poll() is None]
        with ThreadPoolExecutor(4) as pool:
            list(
                pool.map(
                    start, [group for group in (self.gateways, self.workers) for _ in range(2 - len(group))]
                )
            )

    def sent(self, path):
        return Counter(seen.json["n"] for seen in self.service.to(path))

    def stop(self):
        for one in (*self.gateways, *self.workers):
            one.kill()
        self.release.set()
        self.service.stop()
        self.redis.stop()


@pytest.fixture(scope="module")
def deployment(tmp_path_factory):
    started = Deployment(tmp_path_factory.mktemp("deployment"))
    yield started
    started.stop()


@pytest.fixture
def team(deployment):
    deployment.fill_up()
    deployment.service.seen.clear()
    deployment.release.clear()
    with ReachClient([gateway.url for gateway in deployment.gateways], OWNER) as deployment.client:
        yield deployment
    deployment.release.set()


def until(condition):
    deadline = time.monotonic() + 90
    while not condition():
        assert time.monotonic() < deadline, "it never came true"
        time.sleep(0.05)


async def through_both(team, count, *call, **options):
    async with team.gateways[0].client() as first, team.gateways[1].client() as second:
        return await asyncio.gather(
            *[client.ainvoke(*call, **options) for client in (first, second) * (count // 2)]
        )


async def test_200_calls_with_one_key_cause_one_write(team):
    responses = await through_both(team, 200, "pay", {"n": 1}, idempotency_key="order-1")
    assert Counter((r.status, r.source, r.data["paid"]["n"]) for r in responses) == {
        ("success", "live", 1): 1,
        ("success", "duplicate", 1): 199,
    }
    assert team.sent("/pay") == {1: 1}


async def test_200_calls_with_one_key_start_one_task(team):
    responses = await through_both(team, 200, "ship", {"n": 1}, idempotency_key="order-2")
    [task_id] = {response.task_id for response in responses}
    team.release.set()
    assert ((await team.client.tasks.aresult(task_id)).data, team.sent("/ship")) == ({"n": 1}, {1: 1})


async def test_a_rate_limit_holds_across_replicas(team):
    responses = await through_both(team, 200, "quote")
    assert Counter(response.error and response.error.code for response in responses) == {
        None: 40,
        "rate_limited": 160,
    }
    assert len(team.service.to("/quote")) == 40


def test_killing_a_gateway_loses_no_task_and_its_twin_takes_the_callback(team):
    doomed, other = team.gateways
    shipping, reporting = (team.client.invoke(tool, {"n": 2}).task_id for tool in ("ship", "report"))
    until(lambda: len(team.service.seen) == 2)
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(team.client.tasks.result, shipping)
        doomed.kill()
        team.release.set()
        assert waiting.result().data == {"n": 2}
    callback = team.service.to("/report")[0].headers["reach-callback-url"].replace(doomed.url, other.url)
    assert httpx.post(callback, json={"result": "Done"}, trust_env=False).status_code == 200
    assert team.client.tasks.result(reporting).data == "Done"
    assert team.sent("/ship") == team.sent("/report") == {2: 1}


@pytest.mark.parametrize("tool", ["ship", "book"])
def test_killing_a_worker_loses_no_task_and_repeats_no_write(team, tool):
    ids = [team.client.invoke(tool, {"n": n}).task_id for n in range(10, 20)]
    until(lambda: len(team.service.seen) == 2 * AT_ONCE)
    team.workers[0].kill()
    team.release.set()
    results = [team.client.tasks.result(task_id, wait_s=90) for task_id in ids]
    assert Counter(team.client.tasks.get(task_id).deliveries for task_id in ids) == {1: 7, 2: AT_ONCE}
    if tool == "ship":
        # Nobody saw the replies to the dead worker's writes, so they are reported, and not sent again.
        assert Counter(result.status for result in results) == {"success": 7, "unknown": AT_ONCE}
        assert team.sent("/ship") == dict.fromkeys(range(10, 20), 1)
        assert {write.id for write in team.client.unknown_writes()} == {r.write_id for r in results} - {None}
    else:
        assert [result.data for result in results] == [{"n": n} for n in range(10, 20)]
        assert len({(seen.json["n"], seen.headers["idempotency-key"]) for seen in team.service.seen}) == 10


def test_restarting_redis_gives_clear_errors_and_then_recovery(team):
    client = team.client
    assert client.invoke("pay", {"n": 3}, idempotency_key="order-3").ok
    ids = [client.invoke("ship", {"n": n}).task_id for n in range(20, 28)]
    until(lambda: len(team.service.to("/ship")) == 2 * AT_ONCE)
    team.redis.kill()
    refused = [client.invoke(tool, {"n": 4}) for tool in ("pay", "ship")]
    assert [(r.status, r.error.code) for r in refused] == [("failed", "store_down")] * 2
    assert all("store is down" in response.text for response in refused) and client.invoke("stock").ok
    assert "It is not lost" in client.tasks.result(ids[0], wait_s=0).text
    assert team.gateways[0].request("GET", "/ready").status_code == 503
    for worker in team.workers:
        worker.until_it_says("Tasks wait until it is back")
    team.redis.start()
    assert client.invoke("pay", {"n": 3}, idempotency_key="order-3").source == "duplicate"
    ids.append(client.invoke("ship", {"n": 28}).task_id)
    # New work is taken although the tasks from before are still running.
    until(lambda: len(team.service.to("/ship")) == 9)
    team.release.set()
    assert [client.tasks.result(task_id, wait_s=90).data for task_id in ids] == [
        {"n": n} for n in range(20, 29)
    ]
    assert (team.sent("/ship"), team.sent("/pay")) == (dict.fromkeys(range(20, 29), 1), {3: 1})
    assert not any("Traceback" in one.output for one in (*team.workers, *team.gateways))
