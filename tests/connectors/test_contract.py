"""What every connector promises: a failed write is `failed` only if it provably did nothing, and else `unknown`."""

import asyncio
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from agent_reach_lc.registry.endpoints import BUILT_IN
from tests.support.rigs import NOTE

NETWORKED = ["http", "graphql", "mcp", "mcp_stdio", "postgres", "grpc", "queue", "plugin"]
BREAKABLE = [*NETWORKED, "python"]
ALL = [*BREAKABLE, "sqlite"]


@pytest.fixture
def rig(request):
    return request.getfixturevalue(f"{request.param}_rig")


def over(names):
    return pytest.mark.parametrize("rig", names, indirect=True)


def test_every_built_in_type_has_a_rig():
    assert set(BUILT_IN) <= {*ALL, "sql"}


@over(ALL)
def test_a_write_lands_once_and_its_key_answers_a_repeat(make, rig):
    reach = make(rig.entry())
    first, again = (reach.invoke("t", NOTE, idempotency_key="k") for _ in range(2))
    assert (first.status, again.source, len(rig.effects())) == ("success", "duplicate", 1)
    assert first.upstream.method and first.upstream.url and all(rig.effects())


@over(ALL)
def test_a_write_that_is_turned_away_fails_and_frees_its_key(make, rig):
    reach = make(rig.entry(), rig.entry(tool_id="refusing", endpoint=rig.refusing or rig.endpoint))
    for _ in range(2):
        response = reach.invoke("refusing", {"note": "refuse"}, idempotency_key="k")
        assert (response.status, response.source, response.retries) == ("failed", "live", 0)
        assert response.error.no_effect and not response.error.is_outage
    assert reach.invoke("t", NOTE).status == "success" and len(rig.effects()) == 1


@over(ALL)
def test_a_dry_run_shows_the_request_and_sends_nothing(make, rig):
    reach = make(rig.entry())
    with reach.context(writes="dry_run"):
        response = reach.invoke("t", NOTE)
    assert (response.status, rig.effects()) == ("pending", [])
    assert NOTE["note"] in json.dumps(response.data) and not getattr(rig.relay, "connections", 0)


@over(BREAKABLE)
def test_a_write_that_never_left_is_retried_and_then_fails(make, rig):
    rig.relay.stop()
    reach = make(rig.entry())
    response = reach.invoke("t", NOTE)
    assert (response.status, response.retries, response.error.no_effect) == ("failed", 2, True)
    assert response.error.is_outage and not rig.effects() and not reach.unknown_writes()


@over(BREAKABLE)
def test_a_write_whose_connection_breaks_is_unknown_and_held(make, rig, eventually):
    reach = make(rig.entry())
    rig.relay.lose_reply_to(rig.last_word, then_close=lambda: eventually(rig.effects))
    response = reach.invoke("t", NOTE)
    assert (response.status, response.retries) == ("unknown", 0)
    assert reach.invoke("t", NOTE).error.code == "held"
    assert [write.upstream_key for write in reach.unknown_writes()] == rig.effects()


@over(BREAKABLE)
def test_a_write_whose_reply_never_comes_is_unknown(make, rig):
    reach = make(rig.entry(timeout_ms=1500), rig.entry(tool_id="first"))
    assert reach.invoke("first", NOTE).ok
    rig.relay.lose_reply_to(rig.last_word)
    response = reach.invoke("t", NOTE)
    assert (response.status, response.error.code, len(rig.effects())) == ("unknown", "timeout", 2)


@over(BREAKABLE)
async def test_a_cancelled_write_is_unknown(make, rig, eventually):
    reach = make(rig.entry())
    rig.relay.lose_reply_to(rig.last_word)
    call = asyncio.create_task(reach.ainvoke("t", NOTE))
    await asyncio.to_thread(eventually, rig.effects)
    call.cancel()
    await asyncio.wait([call])
    await asyncio.to_thread(eventually, reach.unknown_writes)
    rig.relay.mend()
    assert (await reach.ainvoke("t", {"note": "another"})).ok and len(rig.effects()) == 2


@over(BREAKABLE)
def test_an_idempotent_write_is_sent_again_with_the_same_key(make, rig, eventually):
    rig.relay.lose_reply_to(rig.last_word, then_close=lambda: eventually(rig.effects))
    response = make(rig.entry(idempotent=True)).invoke("t", NOTE)
    first, second = rig.effects()
    assert (response.status, response.retries, first) == ("success", 1, second)


@over(NETWORKED)
def test_wherever_the_connection_is_cut_the_status_is_true(make, rig):
    for chunks in range(100):
        reach, before = make(rig.entry(max_retries=0)), len(rig.effects())
        rig.relay.cut_before(chunks)
        status, was_spared = reach.invoke("t", NOTE).status, rig.relay.mend()
        assert len(rig.effects()) - before in {"success": [1], "failed": [0], "unknown": [0, 1]}[status]
        reach.close()
        if was_spared:
            break
    assert chunks and status == "success"


@over(["postgres", "grpc", "queue"])
def test_a_connection_that_died_while_idle_costs_a_write_nothing(make, rig, eventually):
    reach = make(rig.entry(max_retries=0))
    assert reach.invoke("t", NOTE).ok
    rig.relay.hang_up()
    # gRPC's own threads watch a connection, and close their end once they have seen it die.
    waited_out = ("ESTABLISHED", "CLOSE_WAIT") if rig.endpoint["type"] == "grpc" else ("ESTABLISHED",)
    sockets = psutil.Process().net_connections
    eventually(
        lambda: not any(s.raddr[1:] == (rig.relay.port,) and s.status in waited_out for s in sockets())
    )
    assert (reach.invoke("t", NOTE).status, len(rig.effects()), rig.relay.connections) == ("success", 2, 2)


@over(ALL)
def test_it_serves_many_loops_and_threads_at_once(make, rig):
    reach = make(rig.entry())

    async def several():
        return await asyncio.gather(*(reach.ainvoke("t", NOTE) for _ in range(3)))

    with ThreadPoolExecutor(4) as threads:
        rounds = list(threads.map(lambda _: [*asyncio.run(several()), reach.invoke("t", NOTE)], range(6)))
    assert {response.status for responses in rounds for response in responses} == {"success"}
    assert len(set(rig.effects())) == len(rig.effects()) == 24


@over(NETWORKED)
def test_closing_leaves_no_connection(make, rig, eventually):
    with make(rig.entry()) as reach:
        assert reach.invoke("t", NOTE).ok
    eventually(lambda: rig.relay.open_connections == 0)


FORKS_AND_NEVER_CLOSES = """
import json, os, sys
from agent_reach_lc import Reach

reach = Reach.from_registry({"tools": [json.loads(sys.argv[1])]})
write = lambda: print(reach.invoke("t", {"note": "n"}).status, flush=True)
write()
if not os.fork():
    write()
    sys.exit()
assert os.wait()[1] == 0
write()
"""


@over([name for name in ALL if name not in ("python", "graphql")])  # GraphQL keeps only what HTTP does.
def test_a_program_may_fork_and_need_not_close(rig):
    python = [sys.executable, "-W", "ignore::DeprecationWarning"]  # 3.12 warns of any fork beside a thread.
    command = [*python, "-c", FORKS_AND_NEVER_CLOSES, json.dumps(rig.entry(max_retries=0))]
    ran = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (ran.returncode, ran.stdout.split(), ran.stderr) == (0, ["success"] * 3, "")
    assert len(rig.effects()) == 3
