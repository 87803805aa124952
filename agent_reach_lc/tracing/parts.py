"""The format in which spans are stored, written and read.

A body is `[version, span, ...]`, and a span is a list. A call's attempts ride among its facts, which keeps an
ordinary call to one span and one row.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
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
    return jsontext.encodable(f"{'failed ' if failed else ''}{subject}".strip().replace("\n", " ")) or None


def parts_of(spans: Sequence[OpenSpan], contents: Sequence[bytes]) -> list[TracePart]:
    """In the order in which their spans ended."""
    parts: list[TracePart] = []
    groups: dict[tuple[str, str], list[tuple[OpenSpan, bytes]]] = {}
    for pair in zip(spans, contents, strict=True):
        span = pair[0]
        key = span.run.trace_id, span.principal or span.run.principal
        group = groups.pop(key, None) or []
        group.append(pair)
        if span.is_local_root or len(group) == SPANS_IN_A_PART:
            parts.append(_part(*key, group))
        else:
            groups[key] = group
    return parts + [_part(*key, group) for key, group in groups.items()]


def _part(trace_id: str, principal: str, group: list[tuple[OpenSpan, bytes]]) -> TracePart:
    rows, roots, labels = [], [], set[str]()
    first = last = group[0][0].started
    calls = failures = tokens = 0
    for span, content in group:
        kind, name, facts, status, started = span.kind, span.name, span.facts, span.status, span.started
        duration_ms, agent = int(span.duration_ms * 1000) / 1000, span.agent
        head = as_json((span.span_id, span.parent_id, kind, name, started, duration_ms, status, agent, facts))
        rows.append(b"%b,%b]" % (head[:-1], content))
        ended = started + duration_ms / 1000
        first, last = started if started < first else first, ended if ended > last else last
        labels.update(_labels(name if kind == "call" else None, agent, status in TROUBLED))
        if kind == "call":
            calls += 1
            # An agent behind a tool reports the tokens that its own spans have.
            tokens += 0 if span.has_children else facts.get("tokens", 0)
        elif kind == "model":
            tokens += facts.get("input_tokens", 0) + facts.get("output_tokens", 0)
        if status in TROUBLED and kind in ("call", "tool", "model"):
            failures += 1
        if span.is_local_root:
            roots.append((started, kind, name, status, "" if kind == "call" else _preview(content)))
    summary = as_json((FORMAT, first, len(group), calls, failures, tokens, roots)).decode()
    body = (b"[%d,%b]" % (FORMAT, b",".join(rows))).decode()
    if not (trace_id.isascii() and principal.isascii()):
        trace_id, principal = jsontext.encodable(trace_id), jsontext.encodable(principal)
    return TracePart(trace_id, principal, last, tuple(labels), summary, body)


@lru_cache(maxsize=4096)
def _labels(tool: str | None, agent: str | None, has_failed: bool) -> frozenset[str]:
    ways = (False, True) if has_failed else (False,)
    asked = [
        label_for(**subject, failed=failed)
        for subject in ({}, {"tool": tool}, {"agent": agent})
        for failed in ways
    ]
    return frozenset(filter(None, asked))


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
    return list(rest)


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
