"""HTTP tools whose words disagree with what their method implies."""

from collections.abc import Iterable, Iterator

from agent_reach_lc.discovery.effects import opening_words, reading_verb, tool_words, writing_verb
from agent_reach_lc.lint.advice import Advice
from agent_reach_lc.registry.endpoints.http import HttpEndpoint
from agent_reach_lc.registry.entries import ToolEntry


def doubtful_effects(tools: Iterable[ToolEntry]) -> Iterator[Advice]:
    for tool in tools:
        if tool.read_only is not None or not isinstance(tool.endpoint, HttpEndpoint):
            continue
        method = tool.endpoint.method
        name, words = tool_words(tool.tool_id), opening_words(tool.description)
        if method == "POST" and (verb := reading_verb(name, words)):
            yield Advice(
                "post-looks-like-read",
                tool.tool_id,
                f'It is a POST, and so counts as a write, but "{verb}" suggests that it only reads. If so, set '
                "`read_only: true`, so that it can be retried and cached. If not, set `read_only: false`.",
            )
        elif tool.is_read and (verb := writing_verb(name, words)):
            yield Advice(
                "get-looks-like-write",
                tool.tool_id,
                f'It is a {method}, and so is retried freely, but "{verb}" suggests that it changes something. '
                "If so, set `read_only: false`. If not, set `read_only: true`.",
            )
