"""Counts each tool's calls by day as they are written, so that stats never read a span."""

import math
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping

from agent_reach_lc.store.traces import Tally
from agent_reach_lc.tracing.data import ToolStats
from agent_reach_lc.tracing.spans import OpenSpan

DROPPED = ("", "dropped")
"""The tool and the counter under which lost spans are counted."""
_DAY_S = 86_400
_BUCKETS_PER_DOUBLING = 4
_SUMMED = ("retries", "tokens", "tokens_saved", "refused")
_COUNTED = frozenset({*_SUMMED, "source", "warnings"})


def day_of(at: float) -> str:
    return time.strftime("%Y-%m-%d", time.gmtime(at))


def first_day(days: int) -> str:
    return day_of(max(time.time() - (days - 1) * _DAY_S, 0))


def tallies_of(spans: Iterable[OpenSpan], dropped: int) -> list[Tally]:
    counts: defaultdict[tuple[float, str, str | int], int] = defaultdict(int)
    for span in spans:
        facts = span.facts
        if span.kind != "call" or "target" not in facts:  # A name that a model made up is no tool.
            continue
        day, tool_id = span.started // _DAY_S, span.name
        # A repeat that was held back sent nothing. The write that it repeats is counted as unknown already.
        is_held = span.status == "unknown" and facts.get("source") == "duplicate"
        counts[day, tool_id, "failed" if is_held else span.status] += 1
        counts[day, tool_id, round(math.log2(span.duration_ms + 1e-3) * _BUCKETS_PER_DOUBLING)] += 1
        if _COUNTED.isdisjoint(facts):
            continue
        for name in _SUMMED:
            if name in facts:
                counts[day, tool_id, name] += facts[name]
        if "source" in facts:
            counts[day, tool_id, "refused"] += is_held
            counts[day, tool_id, facts["source"]] += 1
        if "drift" in facts.get("warnings", ()):
            counts[day, tool_id, "drift"] += 1
    if dropped:
        counts[time.time() // _DAY_S, *DROPPED] = dropped
    return [
        Tally(day_of(day * _DAY_S), tool_id, name if isinstance(name, str) else f"ms {name}", int(amount))
        for (day, tool_id, name), amount in counts.items()
    ]


def stats_of(tool_id: str, totals: Mapping[str, int]) -> ToolStats:
    counts = Counter(totals)
    buckets = sorted((int(name[3:]), count) for name, count in totals.items() if name.startswith("ms "))
    calls, usable = sum(count for _, count in buckets), counts["success"] + counts["partial"]
    ended = calls - counts["pending"]

    def percentile(share: float) -> float:
        seen = 0
        for bucket, count in buckets:
            if (seen := seen + count) >= share * calls:
                return float(f"{2 ** (bucket / _BUCKETS_PER_DOUBLING):.3g}")
        return 0.0

    return ToolStats(
        tool_id=tool_id,
        calls=calls,
        success_rate=usable / ended if ended else None,
        failed=counts["failed"],
        refused=counts["refused"],
        unknown=counts["unknown"],
        p50_ms=percentile(0.5),
        p95_ms=percentile(0.95),
        p99_ms=percentile(0.99),
        retries=counts["retries"],
        cache_hits=counts["cache"],
        fallbacks=counts["fallback"] + counts["stale"],
        tokens=counts["tokens"],
        tokens_saved=counts["tokens_saved"],
        matches=counts["found"] + counts["found_weakly"],
        weak_matches=counts["found_weakly"],
        drift=counts["drift"],
    )
