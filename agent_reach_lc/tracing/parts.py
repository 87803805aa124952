"""The format in which spans are stored, written and read.

A body is `[version, span, ...]`, and a span is a list. A call's attempts ride among its facts, which keeps an
ordinary call to one span and one row.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from agent_reach_lc import jsontext
from agent_reach_lc.errors import StoreError
from agent_reach_lc.store.traces import TracePart
from agent_reach_lc.tracing.data import TROUBLED, Span, Trace, TraceSummary
from agent_reach_lc.tracing.scrubbing import as_json
from agent_reach_lc.tracing.spans import OpenSpan

FORMAT = 1
SPANS_IN_A_PART = 100
_PREVIEW = 100
_WORST_FIRST = ("unknown", "failed", "pending", "partial", "success")


def label_for(*, tool: str | None = None, agent: str | None = None, failed: bool = False) -> str | None:
    subject = f"tool {tool}" if tool else f"agent {agent}" if agent else ""
    return f"{'failed ' if failed else ''}{subject}".strip().replace("\n", " ") or None


def parts_of(spans: Sequence[OpenSpan], contents: Sequence[bytes]) -> list[TracePart]:
    groups: dict[tuple[str, str], list[tuple[OpenSpan, bytes]]] = {}
    for pair in zip(spans, contents, strict=True):
        run = pair[0].run
        groups.setdefault((run.trace_id, pair[0].principal or run.principal), []).append(pair)
    return [
        _part(trace_id, principal, group[first : first + SPANS_IN_A_PART])
        for (trace_id, principal), group in groups.items()
        for first in range(0, len(group), SPANS_IN_A_PART)
    ]


def _part(trace_id: str, principal: str, group: list[tuple[OpenSpan, bytes]]) -> TracePart:
    rows, labels, roots = [], set(), []
    first, last = float("inf"), 0.0
    calls = failures = tokens = 0
    for span, content in group:
        kind, facts, status, started = span.kind, span.facts, span.status, span.started
        duration_ms = round(span.duration_ms, 3)
        head = [
            span.span_id,
            span.parent_id,
            kind,
            span.name,
            started,
            duration_ms,
            status,
            span.agent,
            facts,
        ]
        rows.append(b"%b,%b]" % (as_json(head)[:-1], content))
        first, last = min(first, started), max(last, started + duration_ms / 1000)
        subjects = [f"agent {span.agent}"] if span.agent else []
        if kind == "call":
            calls += 1
            subjects.append(f"tool {span.name}")
            # An agent behind a tool reports the tokens that its own spans have.
            tokens += 0 if span.has_children else facts.get("tokens", 0)
        elif kind == "model":
            tokens += facts.get("input_tokens", 0) + facts.get("output_tokens", 0)
        labels.update(subjects)
        if status in TROUBLED:
            failures += kind in ("call", "tool", "model")
            labels.update(["failed", *[f"failed {subject}" for subject in subjects]])
        if span.is_local_root:
            roots.append([started, kind, span.name, status, "" if kind == "call" else _preview(content)])
    summary = as_json([FORMAT, first, len(group), calls, failures, tokens, roots])
    return TracePart(
        jsontext.encodable(trace_id),
        jsontext.encodable(principal),
        last,
        [jsontext.encodable(label.replace("\n", " ")) for label in labels],
        summary.decode(),
        (b"[%d,%b]" % (FORMAT, b",".join(rows))).decode(),
    )


def _preview(content: bytes) -> str:
    return jsontext.shorten(gist(jsontext.loads(content.decode()).get("input", "")), _PREVIEW)


def gist(value: Any) -> str:
    """The words in a run's input: its last message, or its one text."""
    while not isinstance(value, str):
        if isinstance(value, dict) and (key := value.keys() & {"input", "messages", "content", "intent"}):
            value = value[min(key)]
        elif isinstance(value, list) and value:
            value = value[-1]
        else:
            return jsontext.dumps(value) if value else ""
    return value


def _opened(text: str) -> list[Any]:
    version, *rest = jsontext.loads(text)
    if version != FORMAT:
        raise StoreError(f"A trace is of format {version}; this release reads {FORMAT}.")
    return rest


def summary_of(parts: Sequence[TracePart]) -> TraceSummary:
    firsts, spans, calls, failures, tokens, roots = zip(*[_opened(p.summary) for p in parts], strict=True)
    ended = sorted(root for some in roots for root in some)
    _, kind, name, _, asked = ended[0] if ended else (0, "run", "", "", "")
    statuses = {root[3] for root in ended}
    # An outer run has the last word on what its parts in other processes did.
    statuses = {ended[0][3]} if ended and kind != "call" and len(ended) > 1 else statuses
    return TraceSummary(
        parts[0].trace_id,
        kind,
        name,
        min(firsts),
        round((max(part.at for part in parts) - min(firsts)) * 1000, 3),
        next((status for status in _WORST_FIRST if status in statuses), "running"),
        next((part.principal for part in parts if part.principal), None),
        *map(sum, (spans, calls, failures, tokens)),  # type: ignore[arg-type]
        asked,  # type: ignore[call-arg]
    )


def spans_in(part: TracePart) -> Iterator[Span]:
    for row in _opened(part.body):
        span_id, parent_id, kind, name, started, duration_ms, status, agent, facts, content = row
        who = (part.principal or None, agent)
        attempts = facts.pop("attempts", ())
        yield Span(
            part.trace_id, span_id, parent_id, kind, name, started, duration_ms, status, *who, facts, content
        )
        for number, (began, took_s, code, upstream_status) in enumerate(attempts, 1):
            known = {"error": code, "upstream_status": upstream_status}
            yield Span(
                part.trace_id,
                f"{(int(span_id, 16) + number) % (1 << 64):016x}",
                span_id,
                "attempt",
                str(number),
                began,
                round(took_s * 1000, 3),
                "failed" if code else "success",
                *who,
                {key: value for key, value in known.items() if value is not None},
            )


def trace_of(parts: Sequence[TracePart], *, is_whole: bool = True) -> Trace:
    return Trace(summary_of(parts), trees_of(span for part in parts for span in spans_in(part)), is_whole)


def trees_of(flat: Iterable[Span]) -> list[Span]:
    """A span whose parent is missing, as it is another program's or has not ended, is a root."""
    spans = sorted(flat, key=lambda span: span.started)
    by_id = {span.span_id: span for span in spans}
    roots: list[Span] = []
    for span in spans:
        parent = by_id.get(span.parent_id or "")
        (parent.children if parent else roots).append(span)
    return roots
