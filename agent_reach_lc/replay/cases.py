"""A recorded run as a replay sees it: what it was asked, each step that it took, and what it answered."""

from collections.abc import Sequence
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from agent_reach_lc import jsontext
from agent_reach_lc.caller import WriteMode
from agent_reach_lc.errors import ReachError
from agent_reach_lc.protocol import Status
from agent_reach_lc.tracing.data import Span
from agent_reach_lc.tracing.parts import gist

_BUILT_FROM_A_REGISTRY = ("router", "crew")


class ReplayError(ReachError):
    """A replay set cannot be made, read or run."""


class Record(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Message(Record):
    role: str
    content: str = ""
    tool_calls: list[dict[str, Any]] = Field(default_factory=list)


class Fault(Record):
    code: str
    message: str
    retryable: bool = False
    no_effect: bool = True
    retry_after_s: float | None = None


class Reply(Record):
    """An upstream's answer to one page of a call, or a whole response that needed no upstream."""

    status: Status
    data: Any = None
    error: Fault | None = None
    warnings: list[str] = Field(default_factory=list)
    source: Literal["live", "cache", "stale", "fallback", "duplicate"] = "live"
    usage: int | None = None
    upstream_status: int | None = None
    next_url: str | None = None
    may_have_landed: bool = False
    fallback_agent: str | None = None


class Circumstances(Record):
    principal: dict[str, Any] | None = None
    agent: str | None = None
    intent: str | None = None
    writes: WriteMode = "allow"


class Step(Record):
    """A decision, a model call or a tool call.

    Attributes:
        under: The number of the step, a tool of the user's own, within which this one was taken.
        request: How the call was sent, and its arguments after `bind`, defaults and the request adapter.
        result: What the model saw of a call.
        replies: None stands for one that was too large to keep.
        prompt_from: In a file, how many messages the prompt shares with the last model step's.
        tools: For each tool that a model was offered, a fingerprint of its description and schema.
    """

    kind: Literal["route", "handoff", "fallback", "model", "call", "tool"]
    name: str
    agent: str | None = None
    under: int | None = None
    status: str = "success"
    score: float | None = None
    arguments: Any = None
    caller: Circumstances = Field(default_factory=Circumstances)
    is_write: bool = False
    fallback_for: str | None = None
    request: dict[str, Any] = Field(default_factory=dict)
    replies: list[Reply | None] = Field(default_factory=list)
    served: Reply | None = None
    handle: str | None = None
    result: str = ""
    prompt_from: int = 0
    prompt: list[Message] = Field(default_factory=list)
    tools: dict[str, str] = Field(default_factory=dict)
    reply: Message | None = None
    input_tokens: int = 0
    output_tokens: int = 0
    error_type: str | None = None
    error: str | None = None


class Case(Record):
    """`entry` says how it is started again, and `source` is a crew's file."""

    name: str
    trace_id: str = ""
    entry: Literal["call", "act", "router", "crew", "langchain", "crewai", "function"]
    source: str | None = None
    framework: str | None = None
    caller: Circumstances = Field(default_factory=Circumstances)
    input: Any = None
    status: str = "success"
    answer: Any = None
    steps: list[Step] = Field(default_factory=list)


def case_of(roots: Sequence[Span]) -> Case:
    """One case of spans that were recorded for replay."""
    root = roots[0]
    # LangChain's own span round a router or a crew adds nothing.
    if len(root.children) == 1 and root.facts.get("entry") == "langchain":
        inner = root.children[0]
        root = inner if inner.facts.get("entry") in _BUILT_FROM_A_REGISTRY else root
    steps = _steps_in(roots)
    entry = root.facts.get("entry", "call" if root.kind in ("call", "tool") else "function")
    # A framework's outer span may open before anyone has said for whom it runs.
    caller = root.content.get("caller") or next(
        (step.caller.model_dump(include={"principal", "writes"}) for step in steps if step.kind == "call"), {}
    )
    given = None if entry == "call" else root.content.get("input")
    return Case(
        name=jsontext.shorten(gist(given or "") or root.name, 60),
        trace_id=root.trace_id,
        entry=entry,
        source=root.facts.get("source") if entry == "crew" else None,
        framework=next((s.facts["framework"] for _, s in root.walk() if "framework" in s.facts), None),
        caller=Circumstances(**caller),
        input=given,
        status=root.status,
        answer=None if entry == "call" else root.content.get("output"),
        steps=steps,
    )


def _steps_in(roots: Sequence[Span]) -> list[Step]:
    steps: list[Step] = []
    pending: list[tuple[Span, int | None]] = [(root, None) for root in reversed(roots)]
    while pending:
        span, under = pending.pop()
        if span.kind in ("route", "handoff", "fallback", "model", "call", "tool"):
            steps.append(_step_of(span, under))
            under = len(steps) - 1 if span.facts.get("own") else under
        pending += [(child, under) for child in reversed(span.children) if not _is_upstream(child, span)]
    return steps


def _is_upstream(child: Span, parent: Span) -> bool:
    """What a Python tool or a remote service does is part of its reply, and does not happen again."""
    content = parent.content
    if "fallback_for" in child.facts:
        return "served" in content
    return "served" in content or any(
        first <= child.started <= last for first, last in content.get("waits", ())
    )


def _step_of(span: Span, under: int | None) -> Step:
    facts, content = span.facts, span.content
    step: dict[str, Any] = {
        "kind": span.kind,
        "name": span.name,
        "agent": span.agent,
        "under": under,
        "status": span.status,
    }
    if span.kind in ("model", "tool") and "error" in content:
        step |= {"error_type": facts.get("error", "RuntimeError"), "error": content["error"]}
    if span.kind == "model":
        step |= {
            "prompt": list(map(message_of, content.get("input", ()))),
            "tools": content.get("tools", {}),
            "reply": content.get("output") and message_of(content["output"]),
            **{name: facts.get(name, 0) for name in ("input_tokens", "output_tokens")},
        }
    elif span.kind in ("call", "tool"):
        step |= {
            "arguments": content.get("input", {}),
            "result": content.get("output", ""),
            "is_write": facts.get("write", False),
            **{name: facts.get(name) for name in ("fallback_for", "handle")},
            **{name: content[name] for name in content.keys() & {"caller", "request", "replies", "served"}},
        }
    return Step.model_validate({**step, "score": facts.get("score")})


def message_of(kept: dict[str, Any]) -> Message:
    """Without the ids of tool calls, which differ from run to run."""
    calls = [{"name": call["name"], "args": call["args"]} for call in kept.get("tool_calls", ())]
    return Message(role=kept.get("role", ""), content=kept.get("content", ""), tool_calls=calls)
