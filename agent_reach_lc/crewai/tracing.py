"""Traces crews, flows and agents with no set-up, from CrewAI's events.

The handlers run inline, on the thread that emits, so a span is open before anything under it starts. A run in
which no agent has a registry tool is forgotten when it ends.
"""

import ast
import contextlib
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from crewai.events import crewai_event_bus
from crewai.events.types import (
    agent_events,
    crew_events,
    flow_events,
    llm_events,
    task_events,
    tool_usage_events,
)
from crewai.types.usage_metrics import UsageMetrics
from crewai.utilities.string_utils import sanitize_tool_name

from agent_reach_lc.caller import current_caller
from agent_reach_lc.offers.offer import Offer
from agent_reach_lc.tracing import messages, spans
from agent_reach_lc.tracing.data import Kind
from agent_reach_lc.tracing.spans import OpenSpan

_DELEGATING = ("delegate_work_to_coworker", "ask_question_to_coworker")
_AGENTS = ("agent", "handoff", "fallback")


@dataclass(frozen=True)
class _Scope:
    """`key` pairs a start with its end. `tools` are an agent's, by the names that events give them."""

    key: tuple[str, object]
    span: OpenSpan
    tools: dict[str, Any] = field(default_factory=dict)
    is_borrowed: bool = False
    """The span is a `ReachCrew`'s, which opened it for the same agent and will end it."""


# CrewAI's own stack of scopes loses its balance when one failure is reported twice.
_scopes: ContextVar[tuple[_Scope, ...]] = ContextVar("reach_crew_scopes", default=())


@cache
def install() -> None:
    spans.locators.append(_locate)
    for event, handler in _HANDLERS.items():
        crewai_event_bus._register_inline_handler(event, handler)


def _locate() -> OpenSpan | None:
    scopes = _scopes.get()
    # A scope that ended in a copy of this context is still listed here.
    return (
        next((scope.span for scope in reversed(scopes) if scope.span.duration_ms < 0), None)
        if scopes
        else None
    )


def _open(
    key: tuple[str, object], kind: Kind, name: str, tools: Iterable[Any] = (), **fields: Any
) -> OpenSpan:
    parent = spans.innermost()
    is_borrowed = (
        kind == "agent" and parent is not None and parent.recorder is not None and parent.kind in _AGENTS
    )
    if parent and is_borrowed:
        span = parent
    else:
        span = OpenSpan(None, kind, " ".join(name.split()), current_caller.get(), parent)
        span.set(**fields, entry=None if parent else "crewai")
        span.agent = span.name if kind == "agent" else span.agent
    named = {sanitize_tool_name(tool.name): getattr(tool, "_original_tool", None) or tool for tool in tools}
    still_open = [scope for scope in _scopes.get() if scope.span.duration_ms < 0]
    _scopes.set((*still_open, _Scope(key, span, named, is_borrowed)))
    for tool in named.values():
        if isinstance(offer := getattr(tool, "offer", None), Offer):
            if recorder := spans.recorder_of(offer.reach):
                span.run.claim(recorder)
            break
    return span


def _close(key: tuple[str, object], *, error: Any = None, **fields: Any) -> None:
    scopes = _scopes.get()
    place = next((n for n in reversed(range(len(scopes))) if scopes[n].key == key), None)
    if place is None:
        return
    _scopes.set(scopes[:place])
    for unended in reversed(scopes[place + 1 :]):
        if not unended.is_borrowed and unended.span.duration_ms < 0:
            unended.span.status = "failed"
            unended.span.end()
    if scopes[place].is_borrowed:
        return
    span = scopes[place].span
    span.set(**fields)
    if error is not None:
        span.status, span.content["error"] = "failed", str(error)
    span.end(error if isinstance(error, BaseException) else None)


def _crew_started(crew: Any, event: Any) -> None:
    parent = spans.innermost()
    if parent is None or parent.facts.get("entry") != "crew":  # A `ReachCrew` has a span already.
        _open(("crew", id(crew)), "run", event.crew_name or "crew", input=event.inputs or {})


def _is_users(flow: Any) -> bool:
    """An agent's executor is a flow too."""
    return not type(flow).__module__.startswith("crewai.") or type(flow).__name__ == "Flow"


def _flow_started(flow: Any, event: Any) -> None:
    if _is_users(flow):
        _open(("flow", id(flow)), "run", event.flow_name, input=event.inputs or {})


def _agent_started(agent: Any, event: Any) -> None:
    # CrewAI tries again from inside the attempt that failed, and may not say that it did.
    if any(scope.key == ("agent", id(agent)) for scope in _scopes.get()[-1:]):
        _close(("agent", id(agent)), status="failed")
    _open(("agent", id(agent)), "agent", event.agent.role, event.tools or (), input=event.task_prompt)


def _lone_agent_started(agent: Any, event: Any) -> None:
    role = event.agent_info["role"]
    _open(("lone", role), "agent", role, event.tools or (), input=event.messages)


def _model_started(llm: Any, event: Any) -> None:
    given = [{"content": event.messages}] if isinstance(event.messages, str) else event.messages or ()
    prompt = [
        messages.message(
            m.get("role", "user"), m.get("content"), _dicts(m.get("tool_calls")), m.get("tool_call_id")
        )
        for m in given
    ]
    provider = getattr(llm, "provider", None)
    span = _open(
        ("model", id(llm)),
        "model",
        event.model or "model",
        input=prompt,
        provider=provider,
        framework="crewai",
    )
    if event.tools:
        span.content["tools"] = event.tools


def _dicts(calls: Any) -> list[dict[str, Any]]:
    return [call for call in calls if isinstance(call, dict)] if isinstance(calls, list) else []


def _restored(value: Any) -> Any:
    """CrewAI's events give deeply nested arguments as their `repr`, which a replay could not call a tool with."""
    if isinstance(value, dict):
        # OpenAI's are one JSON text, and so are whole.
        return {key: inner if key == "function" else _restored(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return list(map(_restored, value))
    if isinstance(value, str) and value.startswith(("[", "{")):
        with contextlib.suppress(ValueError, SyntaxError, TypeError):
            return parsed if repr(parsed := ast.literal_eval(value)) == value else value
    return value


def _model_ended(llm: Any, event: Any) -> None:
    usage, calls = UsageMetrics.from_provider_dict(event.usage), _restored(_dicts(event.response))
    _close(
        ("model", id(llm)),
        output=messages.message("assistant", None if calls else event.response, calls),
        input_tokens=usage and usage.prompt_tokens,
        output_tokens=usage and usage.completion_tokens,
        finish_reason=event.finish_reason,
    )


def _tool_started(source: Any, event: Any) -> None:
    name = sanitize_tool_name(event.tool_name)
    tool = next((scope.tools[name] for scope in reversed(_scopes.get()) if name in scope.tools), None)
    if name in _DELEGATING:
        _open(("tool", name), "handoff", name, input=event.tool_args)
    elif not isinstance(getattr(tool, "offer", None), Offer):  # The pipeline records a registry tool's call.
        _open(("tool", name), "tool", name, input=event.tool_args, own=True)


def _tool_ended(source: Any, event: Any) -> None:
    status = "failed" if event.failure else None
    _close(
        ("tool", sanitize_tool_name(event.tool_name)), output=messages.text_of(event.output), status=status
    )


def _raw(output: Any) -> Any:
    return getattr(output, "raw", output)


_HANDLERS: dict[Any, Callable[[Any, Any], Any]] = {
    flow_events.FlowStartedEvent: _flow_started,
    flow_events.FlowFinishedEvent: lambda flow, event: _close(("flow", id(flow)), output=_raw(event.result)),
    flow_events.FlowFailedEvent: lambda flow, event: _close(("flow", id(flow)), error=event.error),
    flow_events.FlowPausedEvent: lambda flow, event: _close(("flow", id(flow)), status="pending"),
    crew_events.CrewKickoffStartedEvent: _crew_started,
    crew_events.CrewKickoffCompletedEvent: lambda crew, event: _close(
        ("crew", id(crew)), output=_raw(event.output)
    ),
    crew_events.CrewKickoffFailedEvent: lambda crew, event: _close(("crew", id(crew)), error=event.error),
    task_events.TaskStartedEvent: lambda task, event: _open(
        ("task", id(task)), "task", task.name or "", input=task.description
    ),
    task_events.TaskCompletedEvent: lambda task, event: _close(("task", id(task)), output=_raw(event.output)),
    task_events.TaskFailedEvent: lambda task, event: _close(("task", id(task)), error=event.error),
    agent_events.AgentExecutionStartedEvent: _agent_started,
    agent_events.AgentExecutionCompletedEvent: lambda agent, event: _close(
        ("agent", id(agent)), output=event.output
    ),
    agent_events.AgentExecutionErrorEvent: lambda agent, event: _close(
        ("agent", id(agent)), error=event.error
    ),
    agent_events.LiteAgentExecutionStartedEvent: _lone_agent_started,
    agent_events.LiteAgentExecutionCompletedEvent: lambda _, event: _close(
        ("lone", event.agent_info["role"]), output=event.output
    ),
    agent_events.LiteAgentExecutionErrorEvent: lambda _, event: _close(
        ("lone", event.agent_info["role"]), error=event.error
    ),
    llm_events.LLMCallStartedEvent: _model_started,
    llm_events.LLMCallCompletedEvent: _model_ended,
    llm_events.LLMCallFailedEvent: lambda llm, event: _close(("model", id(llm)), error=event.error),
    tool_usage_events.ToolUsageStartedEvent: _tool_started,
    tool_usage_events.ToolUsageFinishedEvent: _tool_ended,
    tool_usage_events.ToolUsageErrorEvent: lambda _, event: _close(
        ("tool", sanitize_tool_name(event.tool_name)), error=event.error
    ),
}
