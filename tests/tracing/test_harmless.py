"""Watching changes no run and keeps none alive, and odd content neither leaks nor costs other spans."""

import asyncio
import gc
import io
import weakref
from dataclasses import dataclass, field

import pytest
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import tool

from agent_reach_lc import ReachToolkit, Tracing
from tests.support.entries import entry, post
from tests.support.server import DROP, status


@dataclass
class Holder:
    rows: object
    private: str = field(default="UNSHOWN", repr=False)


@pytest.fixture
def reach(make, server):
    made = make(entry(server.url + "/"))
    ReachToolkit(made).get_tools()
    return made


def test_an_unrelated_tools_generator_is_not_used_up(reach):
    @tool
    def count() -> object:
        """Count."""
        return {"rows": (n for n in range(3))}

    assert list(RunnableLambda(lambda _: count.invoke({})).invoke(0)["rows"]) == [0, 1, 2]


def test_recording_reads_no_file_or_generator_of_a_run(reach):
    file, rows, loop = io.StringIO("one\ntwo\n"), iter([1, 2]), []
    loop += [loop, loop]
    RunnableLambda(lambda _: reach.invoke("t").text).invoke({"file": file, "in": Holder(rows), "loop": loop})
    kept = reach.traces.last().roots[0].content["input"]
    assert kept["file"] == "<StringIO>" and kept["in"] == {"rows": "<list_iterator>"}
    assert file.read() == "one\ntwo\n" and list(rows) == [1, 2]


@pytest.mark.parametrize("is_ours", [False, True])
async def test_a_cancelled_run_is_let_go(reach, is_ours):
    started = asyncio.Event()

    @tool
    async def wait(given: object) -> str:
        """Wait."""
        is_ours and await reach.ainvoke("t")
        started.set()
        await asyncio.Event().wait()

    async def step(given):
        return await wait.ainvoke({"given": given})

    class Large:
        pass

    alive = weakref.ref(given := Large())
    running = asyncio.create_task(RunnableLambda(step).ainvoke(given))
    await started.wait()
    running.cancel()
    await asyncio.wait([running])
    trace = await reach.traces.alast()
    assert [span.status for span in trace.find("tool")] == ["failed"] if is_ours else trace is None
    del given, running
    await asyncio.sleep(0)
    gc.collect()
    assert alive() is None


def test_content_that_cannot_be_written_costs_no_other_span(reach):
    class Broken(dict):
        def items(self):
            raise RuntimeError

    with reach.traces.run("job", input=Broken(a=1)):
        reach.invoke("t", {"q": "kept"})
    trace = reach.traces.last()
    assert trace.find("call")[0].content["input"] == {"q": "kept"} and not reach.traces.dropped()
    assert "could not be kept" in trace.roots[0].content["error"]


def test_hidden_values_that_bind_puts_into_a_url_or_a_repr_holds(make, server):
    both = {"parameters": {"who": "string", "ssn": "string"}}
    tool = entry(server.url + "/{who}", bind={"who": "principal.card", "ssn": "principal.tax"}, **both)
    reach = make(tool, tracing=Tracing(hide=["card", "ssn"]))
    ann = {"id": "ann", "card": "HIDDEN-1", "tax": "HIDDEN 2"}
    with reach.traces.run("job", input="Person(ssn='HIDDEN-3', age=7), HIDDEN 2", principal=ann):
        assert reach.invoke("t").ok
    kept = str([span.content for span in reach.traces.last().find()])
    assert "HIDDEN" not in kept and "age=7" in kept and "/[redacted]?ssn=[redacted]" in kept


def test_a_held_repeat_is_no_second_unknown(make, server):
    reach = make(post(server.on("/", DROP)))
    assert [reach.invoke("t").status for _ in range(3)] == ["unknown"] * 3
    (stats,) = reach.traces.stats()
    assert (stats.calls, stats.unknown, stats.failed, stats.refused) == (3, 1, 2, 2)


def test_a_write_that_its_service_failed_is_not_retried_and_keeps_its_key(make, server):
    server.on("/", {"data": {"pay": None}, "errors": [{"message": "Declined.", "path": ["pay"]}]})
    endpoint = {"type": "graphql", "url": server.url + "/", "query": "mutation { pay }"}
    reach = make({"tool_id": "pay", "description": "Pay.", "endpoint": endpoint, "idempotent": True})
    first, again = (reach.invoke("pay", idempotency_key="k") for _ in range(2))
    assert (first.status, first.error.code, first.retries) == ("failed", "write_failed", 0)
    assert (again.source, again.error.code, len(server.seen)) == ("duplicate", "write_failed", 1)
    assert reach.invoke("pay").source == "live" and not reach.unknown_writes()
    assert reach.traces.stats()[0].unknown == 0


def test_an_event_quotes_no_hidden_value(make, server, caplog):
    reach = make(post(server.on("/", status(500, {"error": "No 771-0001."}))), tracing=Tracing(hide="ssn"))
    assert "771-0001" in reach.invoke("t", {"ssn": "771-0001"}).error.message
    assert "No [redacted]." in caplog.text and "771-" not in caplog.text + str(reach.events())
