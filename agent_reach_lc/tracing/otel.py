"""OpenTelemetry spans by the GenAI conventions. They keep our ids, so an upstream's spans fall under them."""

import threading
from collections.abc import Sequence
from typing import Any

from agent_reach_lc import jsontext
from agent_reach_lc.caller import NOBODY, Caller
from agent_reach_lc.errors import MissingExtra
from agent_reach_lc.tracing import spans
from agent_reach_lc.tracing.data import TROUBLED, Span
from agent_reach_lc.tracing.ids import is_span_id, w3c_trace_id

try:
    from opentelemetry import trace
    from opentelemetry.context import Context
    from opentelemetry.sdk.trace import Tracer
    from opentelemetry.sdk.trace.id_generator import IdGenerator
except ImportError:
    raise MissingExtra("otel") from None

_OPERATIONS = {
    "run": "invoke_workflow",
    "agent": "invoke_agent",
    "fallback": "invoke_agent",
    "model": "chat",
    "tool": "execute_tool",
    "call": "execute_tool",
}
_NAMED_BY = {
    "invoke_workflow": "gen_ai.workflow.name",
    "invoke_agent": "gen_ai.agent.name",
    "chat": "gen_ai.request.model",
    "execute_tool": "gen_ai.tool.name",
}
_STANDARD = {
    "provider": "gen_ai.provider.name",
    "input_tokens": "gen_ai.usage.input_tokens",
    "output_tokens": "gen_ai.usage.output_tokens",
    "error": "error.type",
}


class _GivenIds(IdGenerator, threading.local):
    """The SDK takes a span's ids from its tracer's generator, and in no other way."""

    span: Span

    def generate_span_id(self) -> int:
        return int(self.span.span_id, 16)

    def generate_trace_id(self) -> int:
        return int(w3c_trace_id(self.span.trace_id), 16)


_ids = _GivenIds()


def _active_place() -> Caller:
    active = trace.get_current_span().get_span_context()
    if not active.is_valid:
        return NOBODY
    return Caller(trace_id=f"{active.trace_id:032x}", span_id=f"{active.span_id:016x}")


class OtelExport:
    """A sink for `Recorder.export_to`. From now on, a run that starts inside an OpenTelemetry span joins it."""

    def __init__(self, provider: Any, *, with_content: bool) -> None:
        if provider is not True and not isinstance(provider, trace.TracerProvider):
            raise TypeError("otel takes True, or a TracerProvider.")
        self._provider, self._with_content = None if provider is True else provider, with_content
        if _active_place not in spans.outer_places:
            spans.outer_places.append(_active_place)

    def __call__(self, finished: Sequence[Span], dropped: int) -> None:
        # Asked for each time, as a program may set the global provider after it has loaded its registry.
        tracer = trace.get_tracer("agent_reach_lc", tracer_provider=self._provider)
        if not isinstance(tracer, Tracer):
            return
        tracer.id_generator = _ids
        for span in finished:
            _ids.span = span
            started = int(span.started * 1e9)
            exported = tracer.start_span(
                f"{_OPERATIONS.get(span.kind, span.kind)} {span.name}".strip(),
                _parent_of(span),
                trace.SpanKind.CLIENT if span.kind in ("model", "attempt") else trace.SpanKind.INTERNAL,
                {**_attributes(span), **(_content(span) if self._with_content else {})},
                start_time=started,
            )
            if span.status in TROUBLED:
                exported.set_status(trace.StatusCode.ERROR)
            exported.end(started + int(span.duration_ms * 1e6))


def _parent_of(span: Span) -> Context:
    if not span.parent_id or not is_span_id(span.parent_id):
        return Context()
    sampled = trace.TraceFlags(trace.TraceFlags.SAMPLED)
    parent = trace.SpanContext(_ids.generate_trace_id(), int(span.parent_id, 16), False, sampled)
    return trace.set_span_in_context(trace.NonRecordingSpan(parent), Context())


def _attributes(span: Span) -> dict[str, Any]:
    found: dict[str, Any] = {"reach.kind": span.kind, "reach.status": span.status}
    found |= {"reach.trace_id": span.trace_id, "enduser.id": span.principal, "gen_ai.agent.name": span.agent}
    if operation := _OPERATIONS.get(span.kind):
        found |= {"gen_ai.operation.name": operation, _NAMED_BY[operation]: span.name}
    if operation == "execute_tool":
        found["gen_ai.tool.type"] = "function"
    for name, value in span.facts.items():
        is_simple = isinstance(value, str | int | float)
        found[_STANDARD.get(name, f"reach.{name}")] = value if is_simple else jsontext.dumps(value)
    if reason := span.facts.get("finish_reason"):
        found["gen_ai.response.finish_reasons"] = [reason]
    return {name: value for name, value in found.items() if value is not None}


def _content(span: Span) -> dict[str, str]:
    given, made = span.content.get("input"), span.content.get("output")
    names = ("reach.input", "reach.output")
    if span.kind in ("call", "tool"):
        names = ("gen_ai.tool.call.arguments", "gen_ai.tool.call.result")
    elif span.kind == "model":
        names = ("gen_ai.input.messages", "gen_ai.output.messages")
        given = given and list(map(_message, given))
        made = made and [{**_message(made), "finish_reason": span.facts.get("finish_reason", "stop")}]
    return {
        name: value if isinstance(value, str) else jsontext.dumps(value)
        for name, value in zip(names, (given, made), strict=True)
        if value is not None
    }


def _message(message: Any) -> dict[str, Any]:
    if not isinstance(message, dict):  # The note that stands for messages that were not kept.
        message = {"role": "system", "content": message}
    content, role = message.get("content"), message.get("role")
    parts: list[dict[str, Any]] = [{"type": "text", "content": content}] if content else []
    if role == "tool":
        parts = [{"type": "tool_call_response", "id": message.get("tool_call_id"), "response": content}]
    parts += [
        {"type": "tool_call", "id": call.get("id"), "name": call.get("name"), "arguments": call.get("args")}
        for call in message.get("tool_calls", ())
        if isinstance(call, dict)
    ]
    return {"role": role, "parts": parts}
