import asyncio
import threading

import pytest

from agent_reach_lc.concurrency.threads import submit
from agent_reach_lc.teams import attempt as holding
from agent_reach_lc.teams.trouble import Declined, Stopped
from agent_reach_lc.teams.work import Work
from tests.support import stores
from tests.support.entries import entry, post
from tests.support.redis import RedisServer
from tests.support.server import status

backend, make, redis, store = stores.ALL


def agent(agent_id, **keys):
    return {"agent_id": agent_id, "capability": f"Is {agent_id}.", "tools": "*", **keys}


@pytest.fixture
def shop(make, server):
    server.on("/pay", {"paid": True})
    server.on("/down", status(503))

    def build(*agents, **options):
        tools = [post(f"{server.url}/pay", "pay"), entry(f"GET {server.url}/down", "down")]
        return make(*tools, registry={"agents": list(agents)}, **options)

    return build


def payments(server):
    return [seen.json for seen in server.seen if seen.path == "/pay"]


def test_a_fallback_gets_the_same_minimal_input_and_repeats_no_write(shop, server):
    reach = shop(agent("a", input_schema={"order": "integer"}, fallback="b"), agent("b"))
    seen = []

    def run(attempt):
        seen.append(attempt)
        paid = reach.invoke("pay", {"amount": 5})
        if attempt.agent.agent_id == "a":
            raise RuntimeError("PRIVATE")
        return paid.source

    outcome = Work(reach, run).do("a", {"order": "7", "card": "PRIVATE"})
    assert (outcome.status, outcome.output, outcome.agent) == ("partial", "duplicate", "b")
    assert outcome.is_degraded and outcome.warnings[0].startswith("degraded:")
    assert payments(server) == [{"amount": 5}]
    assert [attempt.inputs for attempt in seen] == [{"order": 7}] * 2
    assert 'pay {"amount":5}: a write, DONE' in seen[1].note and "PRIVATE" not in seen[1].prompt
    assert [(call.agent, call.response.source) for call in outcome.writes] == [("a", "live")]


def test_a_late_holder_can_neither_write_nor_answer(shop, server, eventually):
    reach = shop(agent("a", fallback="b", timeout_ms=50), agent("b"))
    wake, late = threading.Event(), []

    def run(attempt):
        if attempt.agent.agent_id == "b":
            return "In time."
        wake.wait(15)
        late.append(reach.invoke("pay", {"amount": 5}))
        return "Late."

    outcome = Work(reach, run).do("a", text="Pay.")
    wake.set()
    eventually(lambda: late)
    assert (outcome.output, outcome.setbacks[0].reason) == ("In time.", "timeout")
    assert late[0].error.code == "lease_ended" and not payments(server)


def test_a_dead_tool_ends_the_attempt_before_its_next_write(shop, server, eventually):
    reach = shop(agent("a", fallback="b"), agent("b"))
    after = []

    def run(attempt):
        if attempt.agent.agent_id == "a":
            reach.invoke("down", {})
            after.append(reach.invoke("pay", {"amount": 1}).error.code)
        return attempt.agent.agent_id

    outcome = Work(reach, run).do("a", text="Go.")
    eventually(lambda: after)
    assert (outcome.output, outcome.setbacks[0].reason, after) == ("b", "tool_down", ["lease_ended"])


def test_with_no_fallback_an_answer_made_without_a_dead_tool_is_doubted(shop):
    reach = shop(agent("a"))
    outcome = Work(reach, lambda attempt: reach.invoke("down", {}) and "All is well.").do("a", text="Go.")
    assert (outcome.status, outcome.is_degraded) == ("partial", False)
    assert "down was down" in outcome.caveat


def test_repair_is_bounded_and_an_invalid_output_is_never_handed_on(shop):
    reach = shop(agent("a", output_schema={"total": "integer"}, max_repairs=2))
    requests = []

    def repair(attempt, answer, request):
        requests.append(request)
        return answer

    outcome = Work(reach, lambda attempt: '{"total": "PRIVATE"}', repair=repair).do("a", text="Go.")
    assert (outcome.status, outcome.output, len(requests)) == ("failed", None, 2)
    assert "`total` must be of type integer" in requests[0] and "PRIVATE" not in outcome.text


def test_a_check_of_the_callers_own_leads_to_a_repair(shop):
    def check(attempt, output):
        if output == "long":
            raise Stopped("invalid_output", "Be shorter.")
        return output.upper()

    work = Work(shop(agent("a")), lambda attempt: "long", repair=lambda *given: given[2][:10], check=check)
    assert work.do("a", text="Go.").output == "BE SHORTER"


def test_calls_from_any_thread_are_recorded(shop):
    reach, heard = shop(agent("a")), []

    def run(attempt):
        bare = threading.Thread(
            target=reach.invoke, args=("pay", {"n": 1}), kwargs={"caller": attempt.caller}
        )
        bare.start()
        bare.join()
        return submit(reach.invoke, "pay", {"n": 2}).result().text

    work = Work(reach, run)
    work.journal.on_call = heard.append
    outcome = work.do("a", text="Go.")
    assert [call.as_dict()["arguments"] for call in outcome.writes] == [{"n": 1}, {"n": 2}]
    assert heard == outcome.calls and outcome.status == "success"


def test_a_write_under_way_at_the_timeout_may_finish_and_is_not_repeated(make):
    charges, taken_over = [], threading.Event()

    async def charge(amount: int):
        await asyncio.to_thread(taken_over.wait, 15)
        charges.append(amount)
        return "charged"

    reach = make(
        entry(charge, "charge"), registry={"agents": [agent("a", fallback="b", timeout_ms=1000), agent("b")]}
    )
    reach.invoke("charge", {})

    async def run(attempt):
        if attempt.is_fallback:
            assert "MAY HAVE HAPPENED" in attempt.note
            taken_over.set()
        return (await reach.ainvoke("charge", {"amount": 5})).data

    assert (Work(reach, run).do("a", text="Go.").output, charges) == ("charged", [5])


def test_one_holder_at_a_time_across_stores_clients(shop, store, server):
    reaches, inside, most = [shop(agent("a"), store=store) for _ in range(3)], [], []

    async def hold(reach):
        async def run(attempt):
            inside.append(1)
            paid = await reach.ainvoke("pay", {"amount": 5})
            await asyncio.sleep(0.05)
            most.append(len(inside))
            inside.pop()
            return paid.source

        return (await Work(reach, run, task_id="order-1").ado("a", text="Pay.")).output

    async def together():
        return await asyncio.gather(*map(hold, reaches))

    assert sorted(asyncio.run(together())) == ["duplicate", "duplicate", "live"]
    assert most == [1, 1, 1] and len(payments(server)) == 1


def test_a_stalled_holder_is_fenced_by_the_store_once_another_has_the_task(shop, store, server, advance):
    first, second = shop(agent("a"), store=store), shop(agent("a"), store=store)
    late = []

    def stalled(attempt):
        advance(holding.LEASE_S + 1)
        taken = threading.Thread(target=Work.do, args=(other, "a"))
        taken.start()
        taken.join()
        late.append(first.invoke("pay", {"amount": 9}).error.code)
        return "Late."

    other = Work(second, lambda attempt: second.invoke("pay", {"amount": 5}).text, task_id="order-1")
    outcome = Work(first, stalled, task_id="order-1").do("a")
    assert (outcome.status, outcome.setbacks[0].reason, late) == ("failed", "lease_ended", ["lease_ended"])
    assert payments(server) == [{"amount": 5}]


def test_a_lease_is_renewed_while_its_holder_works(shop, server, monkeypatch, advance):
    monkeypatch.setattr(holding, "LEASE_S", 3.0)
    reach = shop(agent("a"))

    async def run(attempt):
        for _ in range(2):
            await asyncio.sleep(1.6)
        return (await reach.ainvoke("pay", {})).status

    assert Work(reach, run).do("a").output == "success"


def test_a_finished_task_leaves_no_lease_behind(shop):
    reach = shop(agent("a"))
    Work(reach, lambda attempt: "Done.").do("a")
    assert asyncio.run(reach.desk.documents.all("lease")) == {}


def test_a_decline_is_left_to_the_caller_and_is_not_a_degradation(shop):
    def run(attempt):
        if attempt.agent.agent_id == "a":
            raise Declined("PRIVATE")
        return attempt.prompt

    work = Work(shop(agent("a", fallback="c"), agent("b"), agent("c")), run)
    assert work.do("a", text="Go.").was_declined
    outcome = work.do("b", text="Go.")
    assert (outcome.status, outcome.output, outcome.setbacks[0].detail) == ("success", "Go.", "PRIVATE")


def test_cycles_are_named_and_depth_is_limited(shop):
    reach = shop(*[agent(f"a{n}") for n in range(12)])

    def handing(to):
        async def run(attempt):
            return (await Work(reach, run).ado(to(int(attempt.agent.agent_id[1:])), text="Go.")).text

        return Work(reach, run).do("a0", text="Go.").output

    assert "cycle: a0 -> a1 -> a0" in handing(lambda n: f"a{1 - n}")
    assert "10 agents at most" in handing(lambda n: f"a{n + 1}")


@pytest.mark.parametrize("backend", ["redis"])
def test_with_the_store_down_a_named_task_is_not_started(shop, server):
    with RedisServer() as down:
        reach = shop(agent("a"), store=down.url)
        down.kill()
        outcome = Work(reach, lambda attempt: reach.invoke("pay", {}).text, task_id="order-1").do("a")
    assert (outcome.status, outcome.setbacks[0].reason, payments(server)) == ("failed", "store_down", [])


def test_a_third_agent_is_told_of_a_replayed_write_once(shop):
    reach = shop(agent("a", fallback="b"), agent("b", fallback="c"), agent("c"))

    def run(attempt):
        if attempt.agent.agent_id == "c":
            return attempt.note
        reach.invoke("pay", {"amount": 5})
        raise RuntimeError

    assert Work(reach, run).do("a").output.count("- pay") == 1
