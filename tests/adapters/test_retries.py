"""A whole agent or chain that LangChain runs again sends no write twice."""

from contextlib import suppress

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import ToolRetryMiddleware
from langchain_classic.agents import AgentExecutor
from langchain_core.runnables import RunnableLambda, RunnableParallel
from langchain_core.tools import tool

from agent_reach_lc import ReachMiddleware, ReachToolkit
from agent_reach_lc.langchain import retries
from tests.support.agents import drive, executor
from tests.support.entries import post
from tests.support.model import call, last_result

AT_ONCE = {"wait_exponential_jitter": False}


@tool
def crash() -> str:
    """Fail."""
    raise ConnectionError


def agent_and_input(kind, model, toolkit):
    if kind == "middleware":
        return create_agent(model.chat(), [crash], middleware=[ReachMiddleware(toolkit)]), {"messages": "Go."}
    tools = [*toolkit.get_tools(), crash]
    if kind == "graph":
        return create_agent(model.chat(), tools), {"messages": "Go."}
    return executor(model, tools, kind=AgentExecutor), {"input": "Go."}


@pytest.mark.parametrize("mode", ["invoke", "ainvoke"])
@pytest.mark.parametrize("kind", ["graph", "middleware", "executor"])
@pytest.mark.parametrize("how", ["retry", "fallback", "retry of a sequence", "fallback in a sequence"])
def test_an_agent_that_is_run_again_repeats_no_write(make, server, scripted, how, kind, mode):
    pay = call("t", amount=5)
    model = scripted(pay, call("crash"), pay, pay, "Done.", pay, "Done.")
    agent, given = agent_and_input(kind, model, ReachToolkit(make(post(server.url), tracing=False)))
    again = {
        "retry": agent.with_retry(**AT_ONCE),
        "fallback": agent.with_fallbacks([agent]),
        "retry of a sequence": (RunnableLambda(dict) | agent).with_retry(**AT_ONCE),
        "fallback in a sequence": RunnableLambda(dict) | agent.with_fallbacks([agent]),
    }[how]
    drive(again, mode, given)
    assert len(server.seen) == 2  # The second try asked for two, and one was made already.
    drive(again, mode, given)
    assert len(server.seen) == 3


def test_a_streamed_fallback_repeats_no_write(make, server, scripted):
    model = scripted(call("t", amount=5), call("crash"), call("t", amount=5), last_result)
    agent, given = agent_and_input("graph", model, ReachToolkit(make(post(server.url))))
    answer = (agent | RunnableLambda(lambda state: "Done.")).with_fallbacks([agent | (lambda state: "Done.")])
    assert list(answer.stream(given)) == ["Done."] and len(server.seen) == 1


def test_a_write_before_the_part_that_is_retried_is_not_taken_for_its_own(make, server):
    pay, faults = ReachToolkit(make(post(server.url))).get_tool("t"), [ConnectionError()]

    def flaky(given):
        if faults:
            raise faults.pop()
        return pay.invoke({"amount": 5})

    chain = RunnableLambda(lambda given: pay.invoke({"amount": 5})) | RunnableLambda(flaky).with_retry(
        **AT_ONCE
    )
    assert "Nothing was sent" not in chain.invoke({}) and len(server.seen) == 2


@pytest.mark.parametrize("by_middleware", [False, True])
def test_a_users_tool_that_is_retried_repeats_no_write(make, server, scripted, by_middleware):
    reach, faults = ReachToolkit(make(post(server.url))).reach, [ConnectionError()]

    @tool
    def checkout(amount: int) -> str:
        """Pay, and then fail once."""
        text = reach.invoke("t", {"amount": amount}).text
        if faults:
            raise faults.pop()
        return text

    if by_middleware:
        model, again = scripted(call("checkout", amount=5), last_result), ToolRetryMiddleware(initial_delay=0)
        text = create_agent(model.chat(), [checkout], middleware=[again]).invoke({"messages": "Go."})
    else:
        text = checkout.with_retry(**AT_ONCE).invoke({"amount": 5})
    assert "Nothing was sent" in str(text) and len(server.seen) == 1


def test_what_a_handler_of_the_error_writes_is_no_retry(make, server):
    stock = ReachToolkit(make(post(server.url))).get_tool("t")

    @RunnableLambda
    def book(order):
        stock.invoke({"do": "reserve"})
        raise ConnectionError

    def book_or_undo(order):
        with suppress(ConnectionError):
            return book.invoke(order)
        return RunnableLambda(lambda order: stock.invoke({"do": "release"})).invoke(order)

    RunnableLambda(book_or_undo).invoke({"id": 1})
    assert [sent.json["do"] for sent in server.seen] == ["reserve", "release"]


def test_work_on_another_input_is_no_retry(make, server):
    pay = ReachToolkit(make(post(server.url))).get_tool("t")

    @RunnableLambda
    def step(item):
        pay.invoke({"amount": 5})
        return 1 / item

    def each(items):
        return step.batch(items, {"max_concurrency": 1}, return_exceptions=True)

    RunnableLambda(each).invoke([0, 1, 2])
    RunnableParallel(a=step, b=step).invoke(1)
    assert len(server.seen) == 5


def test_nothing_is_kept_of_runs_that_ended(make, server):
    pay, before = ReachToolkit(make(post(server.url))).get_tool("t"), set(retries._runs)
    with pytest.raises(ConnectionError):
        (pay | RunnableLambda(lambda text: {}) | crash).with_retry(**AT_ONCE).invoke({"amount": 5})
    assert len(server.seen) == 1 and set(retries._runs) <= before
