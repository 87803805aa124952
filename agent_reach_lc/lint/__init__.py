"""Advice on a registry: what makes its tools hard to find, or unsafe to retry."""

from collections.abc import Mapping

from agent_reach_lc.lint.advice import Advice
from agent_reach_lc.lint.descriptions import vague_descriptions, weakly_matched
from agent_reach_lc.lint.duplicates import near_duplicates
from agent_reach_lc.lint.effects import doubtful_effects
from agent_reach_lc.registry.entries import ToolEntry

__all__ = ["Advice", "lint"]


def lint(
    tools: Mapping[str, ToolEntry], *, weak_matches: Mapping[str, tuple[int, int]] | None = None
) -> list[Advice]:
    """All the advice, by tool id and then by rule.

    Args:
        tools: Entries by id.
        weak_matches: For each id, how many of its matches were weak, and how many it had in all.
    """
    entries = sorted(tools.values(), key=lambda tool: tool.tool_id)
    vague = {each.tool_id: each for each in vague_descriptions(entries)}
    advice = [
        *vague.values(),
        *near_duplicates([tool for tool in entries if tool.tool_id not in vague]),
        *doubtful_effects(entries),
        *weakly_matched(entries, weak_matches or {}),
    ]
    return sorted(advice, key=lambda each: (each.tool_id, each.rule))
