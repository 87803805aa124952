"""A trace as a waterfall, and a list of traces."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

from agent_reach_lc.display.markup import Content, Html, tag
from agent_reach_lc.display.parts import (
    as_text,
    badge,
    bar,
    block,
    count,
    heading,
    legend,
    more,
    muted,
    name,
    notice,
    pairs,
    status_badge,
    table,
    tone_of,
    track,
)
from agent_reach_lc.jsontext import shorten
from agent_reach_lc.tracing.data import Span, Trace, TraceSummary
from agent_reach_lc.tracing.tree import content_of, details_of, duration

MAX_SPANS = 200
MAX_TRACES = 100
_CONTENT_PER_SPAN = 1000
"""On average. A short trace therefore shows long texts whole."""
_MAX_FACTS = 20
_MAX_INDENT = 12
_TONES = {"model": "model", "call": "info", "tool": "info", "search": "info", "attempt": "faint"}


def trace_view(trace: Trace, *, max_spans: int = MAX_SPANS) -> Iterator[Content]:
    about, steps = trace.summary, _steps(trace)
    yield heading(
        ["Trace of ", name(about.name or about.kind), status_badge(about.status)],
        duration(about.duration_ms),
        count(about.calls, "call"),
        count(about.tokens, "token") if about.tokens else None,
        f"for {about.principal}" if about.principal else None,
        _moment(about.started),
    )
    if not trace.is_whole:
        yield notice("This trace is very long, so only its last spans were read.")
    shown = _chosen(steps, max_spans)
    if len(shown) < len(steps):
        advice = "print(trace) lists them all."
        yield notice(
            f"Of {len(steps):,} spans, {len(shown):,} are shown: failed, outer and slow ones. {advice}"
        )
    start = min((span.started for _, span in steps), default=0.0)
    total = max((_offset(span, start) + span.duration_ms for _, span in steps), default=0.0) or 1.0
    room = max_spans * _CONTENT_PER_SPAN // max(sum(len(span.content) for _, span in shown), 1)
    ticks = tag(
        "span", "axis", (tag("span", "", f" {text}") for text in ("0", duration(total / 2), duration(total)))
    )
    axis = tag("div", "step muted", tag("span", "line kind", shorten(about.trace_id, 80)), ticks)
    yield tag("div", "scroll", axis, (_row(depth, span, start, total, room) for depth, span in shown))
    yield legend(
        quiet="run or agent", model="model", info="tool", faint="attempt", warn="partial", bad="failed"
    )


def _steps(trace: Trace) -> list[tuple[int, Span]]:
    """A call's only attempt says nothing that the call does not."""
    steps, redundant = [], set()
    for depth, span in trace.walk():
        attempts = [child for child in span.children if child.kind == "attempt"]
        if len(attempts) == 1 and not attempts[0].children:
            redundant.add(id(attempts[0]))
        if id(span) not in redundant:
            steps.append((depth, span))
    return steps


def _chosen(steps: list[tuple[int, Span]], limit: int) -> list[tuple[int, Span]]:
    """Trouble first, then outer spans, then slow ones. A span is never shown without those above it."""
    if len(steps) <= limit:
        return steps
    troubled = [span.status != "success" for _, span in steps]
    failed = [tone_of(span.status) == "bad" for _, span in steps]
    parents: list[int | None] = []
    path: list[int] = []
    for number, (depth, _) in enumerate(steps):
        parents.append(path[depth - 1] if depth else None)
        path[depth:] = [number]

    def rank(number: int) -> tuple[bool, bool, int, float]:
        depth, span = steps[number]
        return not failed[number], not troubled[number], depth, -span.duration_ms

    chosen: set[int] = set()
    for wanted in sorted(range(len(steps)), key=rank):
        line: list[int] = []
        above: int | None = wanted
        while above is not None and above not in chosen:
            line.append(above)
            above = parents[above]
        chosen.update(line[::-1][: limit - len(chosen)])
        if len(chosen) == limit:
            break
    return [steps[number] for number in sorted(chosen)]


def _row(depth: int, span: Span, start: float, total: float, room: int) -> Html:
    tone = _TONES.get(span.kind, "quiet") if span.status == "success" else tone_of(span.status)
    offset = _offset(span, start)
    summary = tag(
        "summary",
        "step",
        tag("span", "line", _label(span), style=f"padding-left:{min(depth, _MAX_INDENT) * 14}px"),
        track(bar(span.duration_ms / total, tone, start=offset / total)),
        tag("span", "number", duration(span.duration_ms)),
    )
    facts = {"status": span.status, "started": f"+{duration(offset)}", "agent": span.agent, **span.facts}
    about = " · ".join(
        f"{key}: {shorten(as_text(value), 200)}"
        for key, value in islice(facts.items(), _MAX_FACTS)
        if value is not None
    )
    content = pairs((side, block(text, room)) for side, text in content_of(span))
    return tag("details", "", summary, tag("div", "inside", muted(about, 600), content))


def _label(span: Span) -> Iterator[Content]:
    """There is room for little, so the status and a call's source become badges, and its target waits inside."""
    facts = {key: value for key, value in span.facts.items() if key != "target"}
    source = facts.pop("source", None) if span.kind == "call" else None
    yield [tag("span", "kind muted", shorten(span.kind, 20)), " ", name(span.name)]
    if span.status != "success":
        yield badge(str(facts.get("error", span.status)), tone_of(span.status))
    if source:
        yield badge(str(source), "info")
    details = details_of(replace(span, status="success", facts=facts))
    yield [" ", tag("span", "muted", shorten(" · ".join(details).replace("· →", "→"), 100))]


def _offset(span: Span, start: float) -> float:
    return (span.started - start) * 1000


def _moment(seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(seconds))


def traces_view(traces: Sequence[TraceSummary]) -> Iterator[Content]:
    yield heading("Traces", count(len(traces), "trace"), "newest first")
    rows: Iterator[list[Content]] = (
        [
            [name(one.name), status_badge(one.status), muted(one.input, 100)],
            [_moment(one.started), muted(one.trace_id, 80)],
            duration(one.duration_ms),
            f"{one.calls:,}",
            f"{one.failures:,}",
            f"{one.tokens:,}",
        ]
        for one in traces[:MAX_TRACES]
    )
    numbers = ["Took", "Calls", "Failed", "Tokens"]
    yield (
        table(["What", "Started, and id", *numbers], rows, numbers=numbers)
        if traces
        else muted("There are none.")
    )
    yield more(len(traces) - MAX_TRACES, "trace")
