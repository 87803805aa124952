import asyncio
import multiprocessing
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from decimal import Decimal

import pytest
from pydantic import BaseModel

from agent_reach_lc import CallContext, RegistryError, ToolError
from tests.support.entries import entry, post


class Item(BaseModel):
    price: Decimal


def test_the_signature_gives_the_schema_and_the_types(make):
    def book(day: date, /, item: Item, call: CallContext, _id: int = 4):
        return {
            "next": date.fromordinal(day.toordinal() + 1),
            "price": item.price * _id,
            "who": call.principal.id,
        }

    reach = make(
        {"tool_id": "t", "description": "D", "endpoint": {"target": "book"}}, functions={"book": book}
    )
    schema = reach.tools["t"].parameters
    assert (list(schema["properties"]), schema["required"]) == (["day", "item", "_id"], ["day", "item"])
    response = reach.invoke("t", {"day": "2027-01-31", "item": {"price": "0.10"}}, principal="ann")
    assert response.text == '{"next":"2027-02-01","price":"0.40","who":"ann"}'


def test_parameters_must_agree_with_the_function(make):
    with pytest.raises(RegistryError, match=r"(?s)takes no 'amout'.*needs 'amount'"):
        make(entry(lambda amount: 1, parameters={"amout": "number"}))


async def test_an_async_function_runs_on_the_callers_loop(make):
    async def where():
        return id(asyncio.get_running_loop())

    assert (await make(entry(where)).ainvoke("t")).data == id(asyncio.get_running_loop())


def test_a_function_that_raises_is_unknown_unless_it_refuses(make):
    keys = []

    def act(how: str, call: CallContext):
        keys.append(call.idempotency_key)
        raise {
            "bug": KeyError("x"),
            "no": ToolError("No stock."),
            "later": ToolError("Busy.", retryable=True),
        }[how]

    reach = make(entry(act), entry(act, "read", read_only=True))
    outcomes = [reach.invoke("t", {"how": how}) for how in ("bug", "no", "later")]
    assert [(r.status, r.retries) for r in outcomes] == [("unknown", 0), ("failed", 0), ("failed", 2)]
    assert "No stock." in outcomes[1].text and "Traceback" not in outcomes[0].text
    assert len(keys) == 5 and len(set(keys)) == 3
    assert reach.invoke("read", {"how": "bug"}).retries == 2


def test_odd_results(make):
    reach = make(
        entry(lambda: object()),
        entry(lambda: (n for n in (1, 2)), "gen"),
        entry(lambda: next(iter(())), "stop"),
    )
    assert [reach.invoke(name).status for name in ("t", "gen", "stop")] == ["partial", "success", "unknown"]
    assert reach.invoke("gen").data == [1, 2]


def test_a_hung_function_times_out(make):
    release = threading.Event()
    response = make(entry(lambda: release.wait(), timeout_ms=50)).invoke("t")
    release.set()
    assert (response.status, response.error.code) == ("unknown", "timeout")


def test_an_unknown_tool_is_a_response(make):
    assert "Did you mean 'weather'" in make(entry(lambda: 1, "weather")).invoke("wether").text


def test_sync_calls_work_from_threads_loops_and_tools(make, server):
    async def nested():
        return reach.invoke("t").data

    reach = make(entry(server.url), entry(nested, "nested"))

    async def inside_a_loop():
        return [reach.invoke("t").data, (await reach.ainvoke("t")).data]

    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda _: reach.invoke("t").data, range(32)))
    results += [*asyncio.run(inside_a_loop()), *asyncio.run(inside_a_loop()), reach.invoke("nested").data]
    reach.close()
    assert [*results, reach.invoke("t").data] == [{"ok": True}] * 38


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("in_a_file", [False, True])
def test_calls_work_on_both_sides_of_a_fork(make, server, store, in_a_file):
    reach = make(post(server.url), entry(lambda: 1, "f"), store=store if in_a_file else None)
    assert reach.invoke("t").ok and reach.invoke("f").ok
    work = lambda: sys.exit(0 if reach.invoke("t").ok and reach.invoke("f").ok else 1)  # noqa: E731
    child = multiprocessing.get_context("fork").Process(target=work)
    child.start()
    child.join(30)
    assert child.exitcode == 0 and reach.invoke("t").ok
    before, in_child, after = (sent.port for sent in server.seen)
    assert before == after != in_child


def test_a_program_that_never_closes_exits_cleanly_and_writes_no_file(server, tmp_path):
    program = f"""
import asyncio, gc, time
from agent_reach_lc import Reach
def make():
    return Reach.from_registry({{"tools": [
        {{"tool_id": "a", "description": "A", "endpoint": "POST {server.url}"}},
        {{"tool_id": "hang", "description": "H", "endpoint": lambda: time.sleep(900), "timeout_ms": 20}}]}})
make().invoke("a"); gc.collect()
reach = make()
loop = asyncio.new_event_loop(); loop.run_until_complete(reach.ainvoke("a")); loop.close()
print(reach.invoke("a").status, asyncio.run(reach.ainvoke("a")).status, reach.invoke("hang").status)
"""
    done = subprocess.run(
        [sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True, timeout=60
    )
    assert (done.returncode, done.stdout, done.stderr) == (0, "success success unknown\n", "")
    assert not list(tmp_path.iterdir())
