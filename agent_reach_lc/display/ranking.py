"""A ranking: each match with its score, and the parts that made it."""

from collections.abc import Iterator

from agent_reach_lc.discovery.score import WEAK_SCORE, Match, Ranking
from agent_reach_lc.display.markup import Content
from agent_reach_lc.display.parts import badge, bar, count, gauge, heading, listed, more, muted, name, table
from agent_reach_lc.jsontext import shorten

MAX_ROWS = 50


def ranking_view(ranking: Ranking) -> Iterator[Content]:
    yield heading(f"“{shorten(ranking.intent, 200)}”", count(len(ranking), "match"))
    if not ranking:
        yield muted("No tool fits. With threshold=0, anything that matches at all is listed.")
        return
    shown = ranking[:MAX_ROWS]
    parts = ["Keywords", *["Meaning"] * any(match.meaning is not None for match in shown), "Success"]
    rows = (_row(match, ranking.descriptions.get(match.tool_id, ""), parts) for match in shown)
    yield table(["Tool", "Score", *parts, "Matched words"], rows, numbers=parts)
    yield more(len(ranking) - MAX_ROWS, "match")


def _row(match: Match, description: str, parts: list[str]) -> list[Content]:
    is_weak = match.score < WEAK_SCORE
    mark = badge("clear", "good") if match.is_clear else badge("weak") if is_weak else None
    values = (getattr(match, part.lower()) for part in parts)
    return [
        [name(match.tool_id), mark, muted(description, 140)],
        gauge(f"{match.score:.2f}", bar(match.score, "quiet" if is_weak else "info")),
        *("-" if value is None else f"{value:.2f}" for value in values),
        listed(match.terms),
    ]
