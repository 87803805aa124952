"""Prints what `speed.py` measured, as Markdown."""

from collections.abc import Iterable, Iterator, Sequence

HAND, FASTMCP, UTCP, OURS = "Hand-written", "FastMCP", "UTCP", "Agent-Reach"
Times = dict[str, float]
"""Seconds, by contender."""
Results = dict[str, Times]

_TIMES_FASTER = {
    "LangChain sync, {}, 200 B": 2,
    "LangChain async, {}, 200 B": 2,
    "LangChain async, {}, 200 B, 64 in flight": 3,
    "`ainvoke`, {}, 200 B, 64 in flight": 3,
}
TIMES_FASTER = {case.format(kind): n for case, n in _TIMES_FASTER.items() for kind in ("read", "write")}
MOST_SECONDS = {
    "A file of 1,000 tools": 1,
    "`import agent_reach_lc`": 0.1,
    "`reach --help`": 0.3,
    "`reach list`, 10 tools": 0.6,
}
LINEAR = 12
"""Ten times the tools may take this many times as long."""
BAR_WIDTH = 50


def shown(label: str, seconds: float) -> str:
    if "in flight" in label:
        return f"{1 / seconds:,.0f}/s"
    return f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1000:.{2 if seconds < 0.01 else 0}f} ms"


def lead(times: Times) -> float | None:
    """How many times faster we are than the best peer."""
    peers = [seconds for name, seconds in times.items() if name != OURS]
    return min(peers) / times[OURS] if peers else None


def line(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def heading(*names: str) -> None:
    line(*names)
    print("|---" * len(names) + "|")


def table(
    subject: str, rows: Iterable[tuple[str, Times]], names: Sequence[str] = (HAND, FASTMCP, UTCP, OURS)
) -> Results:
    """Prints each row as soon as it is measured."""
    results, has_peers = {}, len(names) > 1
    heading(subject, *names, *["Against the best peer"] * has_peers)
    for label, times in rows:
        results[label], ratio = times, lead(times)
        cells = [shown(label, times[name]) if name in times else "" for name in names]
        line(label, *cells, *[f"{ratio:.1f}x" if ratio else ""] * has_peers)
    print()
    return results


def _verdicts(results: Results) -> Iterator[tuple[str, str, str, bool]]:
    for label, times in results.items():
        if (wanted := TIMES_FASTER.get(label)) and (ratio := lead(times)):
            yield label, f"{wanted}x the best peer", f"{ratio:.2f}x", ratio >= wanted
        if most := MOST_SECONDS.get(label):
            yield label, f"under {most} s", shown(label, times[OURS]), times[OURS] < most
        if label == "A file of 10,000 tools":
            growth = times[OURS] / results["A file of 1,000 tools"][OURS]
            yield label, f"linear: at most {LINEAR} times 1,000", f"{growth:.1f} times", growth <= LINEAR


def targets(results: Results) -> None:
    heading("Work", "Target", "Result", "Met")
    for *cells, is_met in _verdicts(results):
        line(*cells, "yes" if is_met else "**no**")


def chart(results: Results) -> None:
    lines = []
    for label, times in results.items():
        if label in TIMES_FASTER:
            lines.append(label.replace("`", ""))
            for name, seconds in times.items():
                bar = "█" * max(round(BAR_WIDTH * seconds / max(times.values())), 1)
                lines.append(f"  {name:<13}{bar} {seconds * 1000:.2f} ms")
    if lines:
        print("\nTime for each call; shorter is better.\n\n```text", *lines, "```", sep="\n")
