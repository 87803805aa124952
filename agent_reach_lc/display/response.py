"""A response: the reply before trimming, beside what the model sees."""

from collections.abc import Iterator

from agent_reach_lc.display.excerpt import excerpt
from agent_reach_lc.display.markup import Content, tag
from agent_reach_lc.display.parts import (
    badge,
    bar,
    block,
    count,
    fold,
    heading,
    name,
    notices,
    pairs,
    retries,
    status_badge,
    track,
)
from agent_reach_lc.jsontext import shorten
from agent_reach_lc.protocol import ReachResponse
from agent_reach_lc.shaping.tokens import approximate_tokens
from agent_reach_lc.tracing.tree import duration

MAX_TEXT = 20_000


def response_view(response: ReachResponse) -> Iterator[Content]:
    marks = [
        status_badge(response.status),
        badge(response.error.code, "bad" if response.status != "pending" else "") if response.error else None,
        badge(response.source, "info") if response.source != "live" else None,
    ]
    tokens = approximate_tokens(response.text)
    yield heading(
        [name(response.tool_id or "response"), marks],
        duration(response.duration_ms) if response.duration_ms else None,
        retries(response.retries) if response.retries else None,
        f"{count(response.tokens_saved, 'token')} saved" if response.tokens_saved else None,
    )
    if response.ok:  # Otherwise they are the text.
        yield notices(response.warnings)
    if response.tokens_saved:
        yield _token_bars(tokens + response.tokens_saved, tokens)
    yield tag("div", "sides", _sides(response))
    yield _particulars(response)


def _token_bars(before: int, after: int) -> Content:
    rows = (
        [
            tag("span", "muted", label),
            track(bar(tokens / before, tone)),
            tag("span", "number", f"≈ {count(tokens, 'token')} "),
        ]
        for label, tokens, tone in (("Before", before, "quiet"), ("After", after, "info"))
    )
    return tag("div", "tokens", rows)


def _sides(response: ReachResponse) -> Iterator[Content]:
    # What a fallback tool removed was named before the first tool's `strip_fields` were applied.
    removed = {} if response.source == "fallback" else getattr(response, "removed", {})
    has_before = (
        response.ok
        and response.data is not None
        and bool(removed or response.handle or response.tokens_saved)
    )
    if has_before:
        label = "Before: the reply" + (", with what was removed" if removed else "")
        yield tag("div", "", tag("div", "label", label), excerpt(response.data, removed))
    label = "After: what the model sees" if has_before else "What the model sees"
    yield tag("div", "", tag("div", "label", label), block(response.text, MAX_TEXT))


def _particulars(response: ReachResponse) -> Content:
    upstream = response.upstream
    facts = {
        # Its query and body are left out, as they may hold what `bind` took from the caller.
        "Upstream": upstream and f"{upstream.method} {upstream.url.partition('?')[0]}",
        "Its status": upstream and upstream.status,
        "Handle": response.handle,
        "Write": response.write_id,
        "Task": response.task_id,
        "Fallback agent": response.fallback_agent,
        "Tokens spent": response.usage,
        "Trace": response.trace_id,
    }
    known = [(key, shorten(str(value), 300)) for key, value in facts.items() if value]
    return fold(tag("span", "muted", "Details"), pairs(known)) if known else None
