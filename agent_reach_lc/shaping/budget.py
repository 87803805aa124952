"""Writes a result within a budget of tokens: as it is, compacted without loss, or cut."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from agent_reach_lc.jsontext import dumps, encodable, shorten
from agent_reach_lc.shaping import omissions
from agent_reach_lc.shaping.excerpt import LEFT_OUT, Excerpt
from agent_reach_lc.shaping.filling import Draft, fill
from agent_reach_lc.shaping.planning import Planner
from agent_reach_lc.shaping.size import rough_length, sampled_length
from agent_reach_lc.shaping.tables import compact
from agent_reach_lc.shaping.tokens import TokenCounter, estimate_tokens, typical_cost

READ_TOOL = "read_result"

# Below this, a table saves a few dozen tokens at best, and ordinary JSON is easier to read.
_SMALL = 400
_WORTHWHILE_RATIO = 0.92
# No ordinary text has more characters to a token, so a longer one is not worth counting.
_MAX_CHARACTERS_PER_TOKEN = 8
_MAX_COMPACTION = 2
_NOTE_CHARACTERS_PER_TOKEN = 0.3
_MAX_NOTE_CHARACTERS = 2000


class Fitted(NamedTuple):
    text: str
    cut: bool
    """The text leaves out part of the data, and names the handle."""


def fit(
    data: Any,
    *,
    max_tokens: int,
    handle: str,
    count: TokenCounter = estimate_tokens,
    intent: str | None = None,
    header: dict[str, Any] | None = None,
    length: int | None = None,
) -> Fitted:
    """The text for a model, never over `max_tokens` by `count`.

    The keys of `header` come first, with the result under `data`. Its text is shortened only when it leaves
    no room to name the handle. `intent` is free text that favours the fields and rows it mentions.
    `length` is that of the data as JSON, if it is known.
    """
    for notes in _ever_shorter(header):
        text = whole_text(data, max_tokens, count, notes, length)
        if text is not None:
            return Fitted(text, False)
        if draft := _cut(data, max_tokens, handle, count, intent, notes or {}):
            return Fitted(draft.text, not draft.is_whole)
    return Fitted(last_resort(handle, max_tokens, count), True)


def whole_text(
    data: Any,
    max_tokens: int,
    count: TokenCounter,
    header: dict[str, Any] | None = None,
    length: int | None = None,
) -> str | None:
    """All of `data`, or None if it is over the budget."""
    longest = max_tokens * _MAX_CHARACTERS_PER_TOKEN
    most = longest * _MAX_COMPACTION
    # A wrong guess loses nothing: a cut that has room for everything is whole too.
    if (length or sampled_length(data)) > 2 * most:
        return None
    if not (length and length <= most) and rough_length(data, most) > most:
        return None
    value = {**header, "data": data} if header else data
    text = encodable(value) if isinstance(value, str) else dumps(value)
    is_small = len(text) <= _SMALL
    if is_small and _fits(text, max_tokens, count):
        return text
    candidates = [] if is_small else [text]
    if isinstance(data, (dict, list)):
        smaller = dumps({**header, "data": compact(data)} if header else compact(data))
        if len(smaller) < len(text):
            saves_much = (
                len(smaller) > longest or typical_cost(smaller) < typical_cost(text) * _WORTHWHILE_RATIO
            )
            candidates = [smaller] if saves_much else [*candidates, smaller]
    return next(
        (text for text in candidates if len(text) <= longest and _fits(text, max_tokens, count)), None
    )


def last_resort(handle: str, max_tokens: int, count: TokenCounter) -> str:
    """For a budget too small to hold any data."""
    texts = (dumps({"data": LEFT_OUT, "read_more": {"call": READ_TOOL, "handle": handle}}), "{}")
    return next((text for text in texts if count(text) <= max_tokens), "")


def note_characters(max_tokens: int) -> int:
    """How much of a text may go to saying what it leaves out."""
    return min(int(max_tokens * _NOTE_CHARACTERS_PER_TOKEN), _MAX_NOTE_CHARACTERS)


def _fits(text: str, max_tokens: int, count: TokenCounter) -> bool:
    # The estimate is never above the number of bytes.
    if count is estimate_tokens and len(text) * (1 if text.isascii() else 4) <= max_tokens:
        return True
    return count(text) <= max_tokens


def _cut(
    data: Any, max_tokens: int, handle: str, count: TokenCounter, intent: str | None, header: dict[str, Any]
) -> Draft | None:
    planner = Planner(data, intent)
    room_for_notes = note_characters(max_tokens)

    def write(allowance: float) -> Draft:
        excerpt = Excerpt(planner.root, planner.plan(allowance))
        shown = compact(excerpt.value)
        if excerpt.is_whole:
            bare = encodable(shown) if isinstance(shown, str) else dumps(shown)
            return Draft(dumps({**header, "data": shown}) if header else bare, True)
        example = omissions.example(excerpt, room_for_notes if allowance else 0)
        read_more = {"call": READ_TOOL, "handle": handle, **example, "note": _query_note(max_tokens)}
        left_out = omissions.describe(excerpt, room_for_notes if allowance else 0)
        return Draft(dumps({**header, "data": shown, "left_out": left_out, "read_more": read_more}), False)

    overhead = 45 + room_for_notes / 5 + (typical_cost(dumps(header)) if header else 0)
    return fill(write, max(max_tokens * 0.94 - overhead, max_tokens / 5), max_tokens, count)


def _query_note(max_tokens: int) -> str:
    if max_tokens < 400:
        return "any JMESPath"
    return "query is any JMESPath on the original data, in which each table is a plain list of objects"


def _ever_shorter(header: dict[str, Any] | None) -> Iterator[dict[str, Any] | None]:
    yield header
    if not header:
        return
    for limit in (400, 100, 30):
        shorter = {key: _shortened(value, limit) for key, value in header.items()}
        if shorter != header:
            header = shorter
            yield header
    yield dict([next(iter(header.items()))])


def _shortened(value: Any, limit: int) -> Any:
    if isinstance(value, list):
        return [_shortened(item, limit) for item in value[: limit // 30]]
    if isinstance(value, dict):
        return {key: _shortened(inner, limit) for key, inner in value.items()}
    return shorten(value, limit) if isinstance(value, str) else value
