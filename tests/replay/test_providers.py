"""Tracing and replay through Anthropic's and Google's real clients, and the frameworks' private hooks."""

import inspect
import json
import pkgutil

import pytest
from crewai import LLM, Agent, Crew, Task
from langchain.agents import create_agent
from langchain_anthropic import ChatAnthropic
from langchain_google_genai import ChatGoogleGenerativeAI

from agent_reach_lc import ReachToolkit, Tracing, replay_set, save_replay_set
from tests.support.entries import post
from tests.support.server import Reply

ARGUMENTS = {"order": {"lines": [{"sku": "a", "sizes": [1, 2]}]}}
SCHEMA = {"type": "object", "properties": {"order": {"type": "object"}}}


def claude(server, framework):
    def reply(block, reason):
        usage = {"input_tokens": 7, "output_tokens": 3}
        body = {"id": "msg_1", "type": "message", "role": "assistant", "model": "claude", "usage": usage}
        return Reply({**body, "content": [block], "stop_reason": reason})

    server.on(
        "/v1/messages",
        reply({"type": "tool_use", "id": "toolu_1", "name": "refund", "input": ARGUMENTS}, "tool_use"),
        reply({"type": "text", "text": "Refunded."}, "end_turn"),
    )
    settings = {"api_key": "scripted", "base_url": server.url, "max_tokens": 100, "max_retries": 0}
    if framework == "crewai":
        return LLM(model="anthropic/claude-sonnet-4-5", **settings)
    return ChatAnthropic(model="claude-sonnet-4-5", **settings)


def gemini(server, framework):
    def reply(part):
        usage = {"promptTokenCount": 7, "candidatesTokenCount": 3, "totalTokenCount": 10}
        candidate = {"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}
        return Reply({"candidates": [candidate], "usageMetadata": usage})

    for version in ("v1", "v1beta"):  # It depends on the framework and on the client's release.
        server.on(
            f"/{version}/models/gemini-2.5-flash:generateContent",
            reply({"functionCall": {"name": "refund", "args": ARGUMENTS}}),
            reply({"text": "Refunded."}),
        )
    if framework == "crewai":
        address = {"http_options": {"base_url": server.url}}
        return LLM(model="gemini/gemini-2.5-flash", api_key="scripted", client_params=address)
    return ChatGoogleGenerativeAI(model="gemini-2.5-flash", api_key="scripted", base_url=server.url)


@pytest.mark.parametrize("framework", ["langchain", "crewai"])
@pytest.mark.parametrize("provider", [claude, gemini])
def test_other_providers_are_traced_and_replayed(make, server, other_server, tmp_path, provider, framework):
    other_server.keep_alive = False
    model = provider(other_server, framework)

    def build(description="Refund an order.", **options):
        tool = post(server.url + "/", "refund", parameters=SCHEMA, description=description)
        toolkit = ReachToolkit(reach := make(tool, **options))
        if framework == "langchain":
            return reach, create_agent(model, toolkit.get_tools())
        agent = Agent(
            role="Clerk", goal="Help.", backstory="Old.", llm=model, tools=toolkit.get_crewai_tools()
        )
        return reach, Crew(
            agents=[agent], tasks=[Task(description="Go.", expected_output="Text.", agent=agent)]
        )

    reach, agent = build(tracing=Tracing(replay=True))
    agent.kickoff() if framework == "crewai" else agent.invoke({"messages": [("user", "Go.")]})
    first, last = (trace := reach.traces.last()).find("model")
    assert [(c["name"], c["args"]) for c in first.content["output"]["tool_calls"]] == [("refund", ARGUMENTS)]
    assert "refund" in first.content["tools"] and last.content["output"]["content"] == "Refunded."
    assert (first.facts["input_tokens"], first.facts["output_tokens"]) == (7, 3)
    asked = len(other_server.seen)
    save_replay_set(path := tmp_path / "set.json", trace)
    assert replay_set(path, target=build()[1]).changes == []
    assert "refund has another description" in str(replay_set(path, target=build("Other words.")[1]))
    assert [json.loads(seen.body) for seen in server.seen] == [ARGUMENTS] and len(other_server.seen) == asked


CHAT, TEXT = (f"langchain_core.language_models:{kind}" for kind in ("BaseChatModel", "BaseLLM"))
HOOKS = {
    f"{CHAT}._should_stream": "async_api",
    f"{CHAT}._generate_with_cache": "messages stop run_manager",
    f"{CHAT}._agenerate_with_cache": "messages stop run_manager",
    f"{CHAT}._iter_v2_events": "messages run_manager",
    f"{CHAT}._aiter_v2_events": "messages run_manager",
    f"{TEXT}._generate_helper": "prompts stop run_managers",
    f"{TEXT}._agenerate_helper": "prompts stop run_managers",
    "crewai.events:crewai_event_bus._register_inline_handler": "event_type handler",
    "crewai:BaseLLM._emit_call_started_event": "messages tools",
    "crewai:BaseLLM._emit_call_completed_event": "response call_type",
    "crewai:BaseLLM._emit_call_failed_event": "error",
    "crewai:BaseLLM._track_token_usage_internal": "usage_data",
}


@pytest.mark.parametrize("hook", HOOKS)
def test_a_private_hook_of_a_framework_is_still_there(hook):
    owner, _, name = hook.rpartition(".")
    advice = f"Tracing or replay relies on {hook}({HOOKS[hook]}), which this release has moved or changed."
    method = getattr(pkgutil.resolve_name(owner), name, None)
    assert method, advice
    taken = [parameter for parameter in inspect.signature(method).parameters if parameter != "self"]
    assert taken[: len(wanted := HOOKS[hook].split())] == wanted, advice
