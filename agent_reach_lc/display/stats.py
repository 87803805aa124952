"""The stats: each tool's calls and latency as bars."""

from collections.abc import Iterator, Sequence

from agent_reach_lc.display.markup import Content, Html, tag
from agent_reach_lc.display.parts import (
    badge,
    bar,
    count,
    gauge,
    heading,
    legend,
    more,
    muted,
    name,
    retries,
    table,
)
from agent_reach_lc.tracing.data import ToolStats
from agent_reach_lc.tracing.tree import duration, percent

MAX_ROWS = 50


def stats_view(stats: Sequence[ToolStats]) -> Iterator[Content]:
    yield heading(
        "Stats",
        count(len(stats), "tool"),
        count(sum(tool.calls for tool in stats), "call"),
        f"{sum(tool.failed + tool.unknown for tool in stats):,} failed or unknown",
        f"{count(sum(tool.tokens_saved for tool in stats), 'token')} saved",
    )
    if not stats:
        yield muted("No calls have been recorded.")
        return
    shown = stats[:MAX_ROWS]
    most, slowest = max(tool.calls for tool in shown) or 1, max(tool.p95_ms for tool in shown) or 1
    rows: Iterator[list[Content]] = (
        [
            [name(tool.tool_id), tag("div", "", _remarks(tool))],
            _calls(tool, most),
            percent(tool.success_rate),
            _latency(tool, slowest),
            duration(tool.p95_ms),
            f"{tool.tokens_saved:,}",
        ]
        for tool in shown
    )
    titles = ["Tool", "Calls", "Success", "Latency: p50", "p95", "Tokens saved"]
    yield table(titles, rows, numbers=["Success", "p95", "Tokens saved"])
    yield more(len(stats) - MAX_ROWS, "tool")
    yield legend(good="answered", warn="refused", bad="failed or unknown", info="p50", faint="p95")


def _calls(tool: ToolStats, most: int) -> Html:
    bars, start = [], 0
    for calls, tone in (
        (tool.calls - tool.failed - tool.unknown, "good"),
        (tool.refused, "warn"),
        (tool.failed - tool.refused + tool.unknown, "bad"),
    ):
        if calls > 0:
            bars.append(bar(calls / most, tone, start=start / most))
            start += calls
    return gauge(f"{tool.calls:,}", *bars, title=f"{tool.failed:,} failed, of which {tool.refused:,} refused")


def _latency(tool: ToolStats, slowest: float) -> Html:
    bars = bar(tool.p95_ms / slowest, "faint"), bar(tool.p50_ms / slowest)
    return gauge(duration(tool.p50_ms), *bars, title=f"p99 {duration(tool.p99_ms)}")


def _remarks(tool: ToolStats) -> Iterator[Content]:
    for number, text, tone in (
        (tool.unknown, f"{tool.unknown:,} unknown", "bad"),
        (tool.drift, f"{tool.drift:,} drifted", "warn"),
        (tool.weak_matches, count(tool.weak_matches, "weak match"), "warn"),
        (tool.fallbacks, count(tool.fallbacks, "fallback"), "warn"),
        (tool.retries, retries(tool.retries), ""),
        (tool.cache_hits, count(tool.cache_hits, "cache hit"), ""),
    ):
        if number:
            yield badge(text, tone)
