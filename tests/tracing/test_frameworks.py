"""One trace across LangChain, CrewAI and the ecosystem's exporters."""

import asyncio
import json
from unittest.mock import MagicMock

import pytest
from crewai import Agent, Crew, Task
from crewai.flow import Flow, start
from crewai.tools import tool as crew_tool
from langchain.agents import create_agent
from langchain_classic.agents import AgentExecutor
from langchain_core.callbacks import CallbackManager
from langchain_core.tools import BaseTool, tool
from langchain_core.tracers import LangChainTracer
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from prometheus_client import CollectorRegistry

from agent_reach_lc import ReachCallbackHandler, ReachCrew, ReachRouter, ReachToolkit, Tracing
from agent_reach_lc.langchain import tracing
from tests.adapters.test_crewai import action, agent_of, crew_of
from tests.support.agents import WAYS, drive, executor, run
from tests.support.entries import entry
from tests.support.model import FAIL, call
from tests.support.server import status

ASK = {"messages": [("user", "The task.")]}


@pytest.fixture
def reach(make, server):
    return make(entry(server.on("/", {"sky": "clear"}), parameters={"city": "string"}))


def only_trace(reach):
    (summary,) = reach.traces.list()
    return reach.traces.get(summary.trace_id)


def kinds(trace):
    return [(depth, span.kind) for depth, span in trace.walk() if span.kind != "attempt"]


ONE_CALL = [(0, "run"), (1, "model"), (1, "call"), (1, "model")]


@pytest.mark.parametrize("way", WAYS)
def test_our_agents_need_no_setup(reach, scripted, way):
    config = {"configurable": {"reach": {"principal": "ann", "trace_id": "mine"}}}
    run(way, scripted(call("t", city="Oslo"), "Clear."), reach, config=config)
    trace = only_trace(reach)
    first, last = trace.find("model")
    assert kinds(trace) == ONE_CALL and {span.principal for span in trace.find()} == {"ann"}
    assert (
        first.content["input"][-1] == {"role": "user", "content": "The task."}
        and "t" in first.content["tools"]
    )
    assert first.content["output"]["tool_calls"][0]["args"] == {"city": "Oslo"}
    assert last.content["input"][-1]["content"] == '{"sky":"clear"}' and last.name == "gpt-4o"
    summary = trace.summary
    assert (summary.trace_id, summary.status, summary.tokens, summary.input) == (
        "mine",
        "success",
        4,
        "The task.",
    )
    assert trace.roots[0].content["output"] == "Clear." and not tracing._spans


@pytest.mark.parametrize("mode", ["invoke", "ainvoke", "stream"])
@pytest.mark.parametrize("kind", ["graph", "classic"])
def test_stock_agents_need_none_either(reach, scripted, kind, mode):
    model, tools = scripted(call("t", city="Oslo"), "Clear."), ReachToolkit(reach).get_tools()
    if kind == "graph":
        drive(create_agent(model.chat(), tools), mode, ASK)
    else:
        drive(executor(model, tools, AgentExecutor), mode, {"input": "The task."})
    assert kinds(only_trace(reach)) == ONE_CALL


def test_a_run_that_calls_nothing_is_kept_only_if_it_is_ours(make, scripted):
    reach, model = (
        make(entry(lambda: 1, description="A tool like no other.")),
        scripted("Hello.", "Hi.", FAIL),
    )
    tools = ReachToolkit(reach).get_tools(read_result=False)
    create_agent(model.chat()).invoke(ASK)
    assert reach.traces.list() == []
    create_agent(model.chat(), tools).invoke(ASK)
    assert kinds(only_trace(reach)) == [(0, "run"), (1, "model")]
    handler = ReachCallbackHandler(reach)
    with pytest.raises(Exception, match="scripted failure"):
        create_agent(model.chat()).invoke(ASK, {"callbacks": [handler]})
    failed = reach.traces.get(handler.trace_id)
    assert (
        failed.summary.status == "failed" and "scripted failure" in failed.find("model")[0].content["error"]
    )


def test_nested_agents_across_both_frameworks(reach, scripted):
    crew = crew_of(scripted(call("t", city="Oslo"), "From the crew."), reach)

    @tool
    def ask_crew() -> str:
        """Ask the crew."""
        return crew.kickoff().raw

    inner = create_agent(scripted(call("ask_crew"), "From inside.").chat(), [ask_crew], name="inner")
    reach.add({"tools": [entry(lambda: inner.invoke(ASK)["messages"][-1].text, "nested", read_only=True)]})
    run(WAYS[0], scripted(call("nested"), "Done."), reach)
    trace = only_trace(reach)
    path = [kind for _, kind in kinds(trace) if kind != "model"]
    assert path == ["run", "call", "agent", "tool", "run", "task", "agent", "call"]
    assert max(depth for depth, _ in kinds(trace)) == 7 and trace.summary.tokens == 12


def test_a_wrapped_tools_stripped_fields_stay_out(make, scripted):
    @tool
    def person() -> dict:
        """A person."""
        return {"name": "Ann", "salary": "STRIPPED"}

    toolkit = ReachToolkit(make())
    wrapped = toolkit.wrap(person, read_only=True, return_schema={"strip_fields": "salary"})
    create_agent(scripted(call("person"), "Ann.").chat(), [wrapped]).invoke(ASK)
    trace = only_trace(toolkit.reach)
    assert kinds(trace) == ONE_CALL and "STRIPPED" not in str([span.content for span in trace.find()])


def test_a_fallback_agent_is_in_the_trace(reach, scripted):
    run(WAYS[0], scripted(FAIL), reach, fallback_agent=scripted("Instead.").chat())
    trace = only_trace(reach)
    assert kinds(trace) == [(0, "run"), (1, "model"), (1, "fallback"), (2, "model")]
    assert (trace.summary.status, trace.summary.failures) == ("success", 1)


def test_the_router_records_its_decision(make, server, scripted):
    agents = {"sky": {"capability": "Tells the weather.", "tools": "t"}, "pay": {"capability": "Pays bills."}}
    reach = make(entry(server.on("/", {"sky": "clear"})), registry={"agents": agents})
    result = ReachRouter(reach, model=scripted(call("t"), "Clear.").chat()).invoke("What is the weather?")
    trace = reach.traces.get(result["trace_id"])
    (route,), (agent,) = trace.find("route"), trace.find("agent")
    assert (route.name, route.facts["score"]) == ("sky", result["route"]["score"]) and len(trace.roots) == 1
    assert [span.kind for span in agent.children] == ["model", "call", "model"] and trace.summary.tokens == 4


@pytest.mark.parametrize("how", ["kickoff", "akickoff", "text mode", "async task", "agent"])
def test_stock_crews_need_no_setup(reach, scripted, how):
    moves = [call("t", city="Oslo"), "Clear."]
    if how == "text mode":
        moves = [action("t", city="Oslo"), "Final Answer: Clear."]
    task = {"async_execution": how == "async task"}
    crew = crew_of(scripted(*moves), reach, text_mode=how == "text mode", task=task)
    starts = {
        "akickoff": lambda: asyncio.run(crew.akickoff()),
        "agent": lambda: crew.agents[0].kickoff("Do it."),
    }
    starts.get(how, crew.kickoff)()
    trace = only_trace(reach)
    inner = ["agent", "model", "call", "model"]
    assert [kind for _, kind in kinds(trace)] == (inner if how == "agent" else ["run", "task", *inner])
    assert (trace.summary.status, trace.summary.tokens, trace.roots[0].content["output"]) == (
        "success",
        4,
        "Clear.",
    )
    assert {span.agent for span in trace.find("model")} == {"Clerk"} and len(
        trace.find("agent")[0].children
    ) == 3


def test_a_crews_retries_own_tools_and_delegation(reach, scripted):
    @crew_tool
    def own(word: str) -> str:
        """Shout."""
        return word.upper()

    delegate = call("delegate_work_to_coworker", task="Look.", context="None.", coworker="Clerk")
    boss_model = scripted(FAIL, call("own", word="hi"), delegate, "Done.")
    boss = Agent(
        role="Boss",
        goal="Lead.",
        backstory="Old.",
        llm=boss_model.crew_llm(),
        allow_delegation=True,
        tools=[own],
    )
    clerk = agent_of(scripted(call("t", city="Oslo"), "Clear."), reach)
    Crew(
        agents=[boss, clerk], tasks=[Task(description="Do it.", expected_output="Text.", agent=boss)]
    ).kickoff()
    trace = only_trace(reach)
    assert [(span.name, span.status) for span in trace.find("agent")] == [
        ("Boss", "failed"),
        ("Boss", "success"),
        ("Clerk", "success"),
    ]
    assert trace.find("tool")[0].content == {"input": {"word": "hi"}, "output": "HI"}
    assert trace.find("handoff")[0].children[0].name == "Clerk" and trace.summary.status == "success"


def test_a_flow_holds_its_crews(reach, scripted):
    model = scripted(call("t", city="Oslo"), "Clear.")

    class Daily(Flow):
        @start()
        def look(self):
            return crew_of(model, reach).kickoff().raw + reach.invoke("t", {"city": "Rome"}).text

    Daily().kickoff()
    (root,) = only_trace(reach).roots
    assert (root.name, [child.kind for child in root.children]) == ("Daily", ["run", "call"])


def test_our_crew_on_a_langchain_model_counts_each_call_once(reach, scripted):
    source = {
        "agents": {"clerk": {"capability": "Tells the weather.", "tools": "t"}},
        "tasks": {"look": {"description": "Look.", "expected_output": "Text.", "agent": "clerk"}},
    }
    ReachCrew.from_yaml(source, reach, scripted(call("t", city="Oslo"), "Clear.").chat()).kickoff(
        principal="ann"
    )
    trace = only_trace(reach)
    assert [kind for _, kind in kinds(trace)] == ["run", "task", "agent", "model", "call", "model"]
    assert (trace.summary.tokens, trace.summary.principal, trace.roots[0].content["output"]) == (
        4,
        "ann",
        "Clear.",
    )


def test_langsmith_sees_the_same_runs_with_tracing_on_or_off(make, server, scripted):
    def seen(is_on):
        reach, client = make(entry(server.on("/", {"a": 1})), tracing=is_on), MagicMock()
        run(
            ("middleware", "invoke"),
            scripted(call("t"), "Done."),
            reach,
            config={"callbacks": [LangChainTracer(client=client)]},
        )
        assert len(reach.traces.list()) == is_on
        runs = [made.kwargs for made in client.create_run.call_args_list]
        return [(one["name"], one["run_type"], one["dotted_order"].count(".")) for one in runs]

    assert seen(True) == seen(False) and ("t", "tool") in [run[:2] for run in seen(True)]


def test_our_handler_does_not_bring_back_a_tools_bookkeeping(reach, monkeypatch):
    ours = ReachToolkit(reach).get_tool("t")
    monkeypatch.setattr(BaseTool, "run", None)
    assert CallbackManager.configure().handlers.count(tracing.TRACER) == 1
    assert ours.invoke({"city": "Oslo"}) == '{"sky":"clear"}'


@pytest.mark.parametrize("with_content", [False, True])
def test_opentelemetry_gets_genai_spans_under_the_active_one(make, server, scripted, with_content):
    exporter, provider = InMemorySpanExporter(), TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    settings = Tracing(otel=provider, otel_content=with_content, store=False)
    reach = make(entry(server.on("/", status(404))), tracing=settings)
    with provider.get_tracer("app").start_as_current_span("request") as request:
        run(WAYS[0], scripted(call("t", city="Oslo"), "No."), reach)
    reach.close()
    spans = {span.name: span for span in exporter.get_finished_spans()}
    root, chat, called = (
        spans["invoke_workflow ReachAgentExecutor"],
        spans["chat gpt-4o"],
        spans["execute_tool t"],
    )
    assert root.parent.span_id == request.context.span_id and called.parent.span_id == root.context.span_id
    assert (
        server.seen[0].headers["traceparent"]
        == f"00-{request.context.trace_id:032x}-{called.context.span_id:016x}-01"
    )
    assert (chat.attributes["gen_ai.usage.input_tokens"], chat.attributes["gen_ai.provider.name"]) == (
        1,
        "openai",
    )
    assert called.attributes["error.type"] == "not_found" and not called.status.is_ok
    assert ("Oslo" in str([dict(span.attributes) for span in spans.values()])) is with_content
    if with_content:
        assert json.loads(chat.attributes["gen_ai.output.messages"])[0]["parts"] == [
            {"type": "text", "content": "No."}
        ]
    assert reach.traces.list() == []


def test_prometheus_counts_calls_and_tokens_from_several_reaches(make, server, scripted):
    registry = CollectorRegistry()
    for _ in range(2):
        reach = make(entry(server.on("/", status(503), {"a": 1})), tracing=Tracing(prometheus=registry))
        run(WAYS[0], scripted(call("t"), "Done."), reach)
        reach.invoke("made_up")
        reach.close()
    value = registry.get_sample_value
    assert value("reach_calls_total", {"tool": "t", "status": "success", "source": "live"}) == 2
    assert value("reach_calls_total", {"tool": "(unknown)", "status": "failed", "source": "live"}) == 2
    assert (
        value("reach_retries_total", {"tool": "t"}) == value("reach_call_seconds_count", {"tool": "t"}) == 2
    )
    assert value("reach_model_tokens_total", {"model": "gpt-4o", "direction": "input"}) == 4
