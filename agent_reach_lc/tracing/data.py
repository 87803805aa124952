"""What was recorded, as plain data. Times are seconds since 1970."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

from agent_reach_lc.viewable import Viewable

Kind: TypeAlias = Literal[
    "run", "agent", "task", "route", "handoff", "fallback", "search", "model", "tool", "call", "attempt"
]
TROUBLED = ("failed", "unknown")


@dataclass(slots=True)
class Span:
    """One step. A `call` is to a registry tool, and a `tool` is any other.

    Attributes:
        status: One of a response's: `success`, `partial`, `failed`, `unknown` or `pending`.
        facts: Names, codes and counts, such as `target`, `upstream_status`, `score` and `input_tokens`.
        content: `input`, `output` and `error`, scrubbed. Empty when content is turned off.
    """

    trace_id: str
    span_id: str
    parent_id: str | None
    kind: Kind
    name: str
    started: float
    duration_ms: float
    status: str
    principal: str | None = None
    agent: str | None = None
    facts: dict[str, Any] = field(default_factory=dict)
    content: dict[str, Any] = field(default_factory=dict, repr=False)
    children: "list[Span]" = field(default_factory=list, repr=False)

    def walk(self) -> "Iterator[tuple[int, Span]]":
        """This span and all under it, parents first, each with its depth."""
        pending = [(0, self)]
        while pending:
            depth, span = pending.pop()
            yield depth, span
            pending += [(depth + 1, child) for child in reversed(span.children)]


@dataclass(slots=True)
class TraceSummary:
    """A trace in one line.

    Attributes:
        status: That of its outermost span; `running` if that has not ended, or never will.
        failures: The calls and model calls that failed or are unknown, which the run may have got over.
        tokens: Spent by models and upstreams.
        input: The start of what it was asked.
    """

    trace_id: str
    kind: str
    name: str
    started: float
    duration_ms: float
    status: str
    principal: str | None
    spans: int
    calls: int
    failures: int
    tokens: int
    input: str


@dataclass(slots=True)
class Trace(Viewable):
    """A tree of spans, or several if one id was given to several runs. `is_whole` is false for a cut one."""

    summary: TraceSummary
    roots: list[Span] = field(repr=False)
    is_whole: bool = True

    @property
    def trace_id(self) -> str:
        return self.summary.trace_id

    def walk(self) -> Iterator[tuple[int, Span]]:
        for root in self.roots:
            yield from root.walk()

    def find(self, kind: Kind | None = None, name: str | None = None) -> list[Span]:
        return [span for _, span in self.walk() if kind in (None, span.kind) and name in (None, span.name)]

    def __str__(self) -> str:
        from agent_reach_lc.tracing.tree import tree_of

        return "\n".join(line.text for line in tree_of(self))


@dataclass(slots=True)
class ToolStats:
    """One tool's calls.

    Attributes:
        success_rate: The share of calls with a usable result. Pending calls do not count; None if all are.
        refused: Of `failed`, those that were no outage: wrong arguments, no access, a 4xx.
        p50_ms: Like `p95_ms` and `p99_ms`, within a tenth of the true figure.
        fallbacks: Calls answered by a fallback tool, a stale result or a fallback message.
        tokens: Spent upstream.
        matches: Calls that followed a search, and `weak_matches` those with a low score.
        drift: Replies whose shape had changed.
    """

    tool_id: str
    calls: int
    success_rate: float | None
    failed: int
    refused: int
    unknown: int
    p50_ms: float
    p95_ms: float
    p99_ms: float
    retries: int
    cache_hits: int
    fallbacks: int
    tokens: int
    tokens_saved: int
    matches: int
    weak_matches: int
    drift: int


class TraceList(list[TraceSummary], Viewable):
    """A list that a notebook shows as a table."""


class StatsList(list[ToolStats], Viewable):
    """A list that a notebook shows as a chart."""
