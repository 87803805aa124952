"""The spans that a client reports, and how much of a trace its token may read."""

from agent_reach_lc.caller import Caller
from agent_reach_lc.gateway.messages import Facts, Step
from agent_reach_lc.gateway.rights import Holder
from agent_reach_lc.tracing.data import Span, Trace
from agent_reach_lc.tracing.spans import OpenSpan

REPORTED_BY = "reported_by"
_THE_CALLERS = ("input", "output", "error")
_OF_THE_ENDPOINT = ("target", "credential", "scope")
_TO_A_RESULT = ("handle", "task_id", "write_id")


def span_of(step: Step, owner: Caller, holder: Holder) -> OpenSpan:
    """It is scrubbed and exported as the gateway's own are, but is only the token's word."""
    caller = Caller(owner.principal, step.agent, trace_id=step.trace_id, span_id=step.parent_id)
    span = OpenSpan(None, step.kind, step.name, caller, None)
    span.span_id, span.parent_id, span.is_local_root = step.span_id, step.parent_id, step.parent_id is None
    span.started, span.duration_ms, span.status = step.started, step.duration_ms, step.status
    facts = step.facts.model_dump(exclude_unset=True)
    span.facts = {name: fact for name, fact in facts.items() if _is_kept(name, fact)}
    span.facts[REPORTED_BY] = holder.name
    span.content = {side: text for side, text in step.content.items() if side in _THE_CALLERS}
    return span


def _is_kept(name: str, fact: object) -> bool:
    is_plain = name in Facts.model_fields or isinstance(fact, str | int | float)
    return is_plain and name not in (*_OF_THE_ENDPOINT, *Span.__slots__, "attempts")


def withhold_from(trace: Trace, holder: Holder) -> None:
    """Leave what the caller sent and got. What a tool did to answer, such as calling others, is not theirs."""
    pending = [(root, False) for root in trace.roots]
    while pending:
        span, is_inner = pending.pop()
        _withhold(span, is_sealed=is_inner or (span.kind == "call" and not holder.may_read(span.name)))
        pending += [(child, is_inner or span.kind == "call") for child in span.children]


def _withhold(span: Span, *, is_sealed: bool) -> None:
    hidden = (*_OF_THE_ENDPOINT, *_TO_A_RESULT) if is_sealed else _OF_THE_ENDPOINT
    span.facts = {name: fact for name, fact in span.facts.items() if name not in hidden}
    span.content = {} if is_sealed else {k: text for k, text in span.content.items() if k in _THE_CALLERS}
