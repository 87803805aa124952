"""Records a call as a span. It only notes references: the recorder's thread does the rest."""

from dataclasses import replace
from operator import attrgetter
from typing import Any

from agent_reach_lc import jsontext
from agent_reach_lc.pipeline.records import to_record
from agent_reach_lc.pipeline.services import Services
from agent_reach_lc.protocol import Next, ReachRequest, ReachResponse
from agent_reach_lc.redaction import redactor_for
from agent_reach_lc.registry.entries import ToolEntry
from agent_reach_lc.shaping.size import rough_length
from agent_reach_lc.tracing.ids import headers_for
from agent_reach_lc.tracing.spans import OpenSpan, current_span, diverted, innermost, note_caller, recorder_of

_LARGEST_REFUSED = 100_000
_EXTRAS = ("retries", "tokens", "tokens_saved", "handle", "write_id", "task_id", "fallback_agent")
_read_extras = attrgetter(*["usage" if name == "tokens" else name for name in _EXTRAS])


def around(call: Next, tool: ToolEntry | None, services: Services) -> Next:
    """`tool` is None for an id that names none."""
    recorder, known = recorder_of(services), _facts_of(tool, services) if tool else {}
    is_for_replay = services.recorder.settings.replay or diverted.get() is not None
    strips = bool(tool and tool.return_schema.strip_fields)

    async def trace(request: ReachRequest) -> ReachResponse:
        caller = request.caller
        if request.trace_id and request.trace_id != caller.trace_id:
            caller = replace(caller, trace_id=request.trace_id, span_id=None)
        name = request.tool_id if tool else jsontext.shorten(str(request.tool_id), 100)
        span = request.span = OpenSpan(recorder, "call", name, caller, innermost())
        span.facts, span.strips = known.copy(), strips or span.strips
        trace_id = request.trace_id = span.run.trace_id
        request.trace_headers = headers_for(trace_id, span.span_id, span.parent_id)
        if is_for_replay:
            note_caller(span, caller)
        token = current_span.set(span)
        try:
            response = await call(request)
        except BaseException as error:
            _note_request(span, request, tool)
            span.status = "unknown" if request.may_have_landed else "failed"
            span.end(error)
            # A coroutine whose loop is gone is closed from some other context.
            if not isinstance(error, GeneratorExit):
                current_span.reset(token)
            raise
        current_span.reset(token)
        _note_request(span, request, tool)
        _note_response(span, response)
        if is_for_replay:
            _note_unsent(span, response)
        span.end()
        return response

    return trace


def _facts_of(tool: ToolEntry, services: Services) -> dict[str, Any]:
    facts: dict[str, Any] = {"target": redactor_for(tool.written_secrets).text(_target_of(tool))}
    if not tool.is_read:
        facts["write"] = True
    for name in services.registry.credential_names(tool)[:1]:
        facts["credential"] = name
        own: Any = getattr(services.registry.credential(name), "scope", None)
        if scope := (tool.auth and tool.auth.scope) or own:
            facts["scope"] = list(scope)
    return facts


def _target_of(tool: ToolEntry) -> str:
    """As the entry has it, with no argument filled in."""
    endpoint: Any = tool.endpoint
    if endpoint.type == "http":
        return f"{endpoint.method} {redactor_for(tool.written_secrets).text(endpoint.url).partition('?')[0]}"
    if endpoint.type == "python":
        function = endpoint.target
        return (
            f"python {getattr(function, '__module__', '')}:{getattr(function, '__qualname__', tool.tool_id)}"
        )
    return f"{endpoint.type} {endpoint.upstream or ''}".strip()


def written_arguments(request: ReachRequest, tool: ToolEntry | None) -> dict[str, Any]:
    """The checked arguments, without those that `bind` took from the caller."""
    given = request.given_arguments
    return {name: given[name] for name in given if name not in tool.bind} if tool and tool.bind else given


def _note_request(span: OpenSpan, request: ReachRequest, tool: ToolEntry | None) -> None:
    # Checked arguments are a copy of our own. Refused ones are still the caller's, and may be anything.
    if request.given_arguments:
        span.content["input"] = arguments = written_arguments(request, tool)
        for value in arguments.values():
            span.weight += (
                len(value) if type(value) is str else 8 if type(value) is int else rough_length(value)
            )
    elif request.arguments and not request.attempt.deadline:
        span.content["input"] = _as_refused(request.arguments)
    if secrets := request.attempt.secrets:
        span.run.learn(secrets)
    if first := request.stands_in_for:
        # It has no text of its own, so what the first tool strips is not in its content.
        span.facts["fallback_for"], span.is_sealed = first.tool_id, bool(first.span and first.span.is_sealed)


def _as_refused(arguments: Any) -> Any:
    try:
        if rough_length(arguments, _LARGEST_REFUSED) <= _LARGEST_REFUSED:
            return jsontext.plain(arguments)
    except (TypeError, ValueError):
        pass
    return "[too large, or not JSON]"


def _note_response(span: OpenSpan, response: ReachResponse) -> None:
    facts, content, span.status = span.facts, span.content, response.status
    content["output"] = response.text
    span.weight += len(response.text) + 1
    if upstream := response.upstream:
        if upstream.status is not None:
            facts["upstream_status"] = upstream.status
        if upstream.method != "CALL":
            content["url"] = upstream.url
    if error := response.error:
        facts["error"] = error.code
        if response.status == "failed" and not error.is_outage:
            facts["refused"] = True
    if response.source != "live":
        facts["source"] = response.source
    if response.warnings:
        facts["warnings"] = [warning.partition(":")[0] for warning in response.warnings]
    if any(values := _read_extras(response)):
        facts.update((name, value) for name, value in zip(_EXTRAS, values, strict=True) if value)


def _note_unsent(span: OpenSpan, response: ReachResponse) -> None:
    """A replay has no upstream reply to go by for a call that the cache, the ledger or a person answered."""
    is_the_stores = response.source in ("cache", "stale", "duplicate") or response.status == "unknown"
    if is_the_stores or "replies" not in span.content:
        span.content.pop("replies", None)
        record = {**to_record(response), "source": response.source}
        del record["as_of"]
        span.content["served"] = jsontext.plain({**record, "fallback_agent": response.fallback_agent})
