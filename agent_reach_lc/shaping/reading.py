"""Answers `read_result`: selects from a stored result, searches it and pages it, within a budget."""

from dataclasses import replace
from itertools import islice
from typing import Any, NamedTuple

from agent_reach_lc.jsontext import dumps, shorten
from agent_reach_lc.shaping import paths
from agent_reach_lc.shaping.budget import last_resort, whole_text
from agent_reach_lc.shaping.filling import Draft
from agent_reach_lc.shaping.paging import Pager, Run
from agent_reach_lc.shaping.querying import Selection, select
from agent_reach_lc.shaping.searching import Search
from agent_reach_lc.shaping.tables import compact
from agent_reach_lc.shaping.tokens import TokenCounter, estimate_tokens

_MAX_MATCHES = 1000
_MAX_CONTEXT = 150


class Reading(NamedTuple):
    data: Any
    """The whole selected value. For a search, the matches from the offset on, up to 1,000."""
    text: str
    cut: bool
    """There is more after this page, and the text says how to get it."""


def read(
    data: Any,
    *,
    query: str | None = None,
    search: str | None = None,
    offset: int = 0,
    max_tokens: int,
    handle: str,
    count: TokenCounter = estimate_tokens,
) -> Reading:
    """Apply `query`, then `search`, then `offset`.

    The offset counts the characters of a string, the items of a list or the keys of an object. In a search
    of anything but a string, it counts matches. Raises `ValueError` with advice for a model.
    """
    if offset < 0:
        raise ValueError("The offset cannot be negative.")
    query = (query or "").strip() or paths.ROOT
    selection = Selection(data) if query == paths.ROOT else select(data, query)
    value = selection.value
    pager = Pager(handle, query, max_tokens, count, {})

    if selection.problem and (value is None or value == []):
        return Reading(value, _explain(selection, pager), False)
    if search:
        return _search(value, search, offset, pager)
    if selection.problem and max_tokens >= 400:
        pager = replace(pager, header={"note": selection.problem})
    length = len(value) if isinstance(value, (str, list, dict)) else 0
    if offset and length:
        if offset >= length:
            raise ValueError(f"The offset is past the end: the length is {length}.")
    # An empty text would look like no answer.
    elif (text := whole_text(value if value != "" else '""', max_tokens, count, pager.header)) is not None:
        return Reading(value, text, False)
    page = pager.page(value, offset)
    return Reading(value, page.text, not page.is_whole)


def _explain(selection: Selection, pager: Pager) -> str:
    def write(allowance: float) -> Draft:
        shown = Run(list(selection.keys), pager.max_tokens).length_within(allowance) if allowance else 0
        unlisted = len(selection.keys) - shown
        keys = [*selection.keys[:shown], *([f"…[+{unlisted} more]"] if unlisted else [])]
        note = selection.problem if allowance else shorten(selection.problem, 60)
        return Draft(
            dumps({"note": note, **({"keys": keys} if keys else {}), "data": selection.value}), not unlisted
        )

    draft = pager.fill(write)
    return draft.text if draft else last_resort(pager.handle, pager.max_tokens, pager.count)


def _search(value: Any, wanted: str, offset: int, pager: Pager) -> Reading:
    # The second try shows less around a match, for a budget that cannot hold even one.
    for context, is_brief in ((min(_MAX_CONTEXT, pager.max_tokens // 8), False), (4, True)):
        search = Search(wanted, context)
        if isinstance(value, str):
            found = search.passages(value, offset)
        else:
            found = islice(search.matches(value, pager.query), offset, None)
        matches = list(islice(found, _MAX_MATCHES + 1))
        shown = [_briefly(match, pager.max_tokens // 4) for match in matches] if is_brief else matches
        if draft := _match_page(
            shown, wanted, offset, pager, is_text=isinstance(value, str), is_brief=is_brief
        ):
            return Reading(matches[:_MAX_MATCHES], draft.text, not draft.is_whole)
    raise ValueError("A match is too long to show. Narrow the query first, or search for fewer words.")


def _briefly(match: dict[str, Any], path_length: int) -> dict[str, Any]:
    brief = {key: value for key, value in match.items() if key != "in"}
    return brief | {"path": shorten(match["path"], path_length)} if "path" in match else brief


def _match_page(
    matches: list[dict[str, Any]], wanted: str, offset: int, pager: Pager, *, is_text: bool, is_brief: bool
) -> Draft | None:
    run = Run(matches[:_MAX_MATCHES], pager.max_tokens)
    if matches and not run.length_within(0):
        return None
    total = f"over {_MAX_MATCHES}" if len(matches) > _MAX_MATCHES else len(matches)

    def write(allowance: float) -> Draft:
        shown = run.length_within(allowance)
        page = {"further_matches" if offset else "matches": total, "data": compact(matches[:shown])}
        if not matches:
            page["note"] = "Nothing matched. The search is for exact text, so try one word."
        elif shown < len(matches):
            resume = max(matches[shown]["offset"], offset + 1) if is_text else offset + shown
            page["next"] = pager.next_call(resume, is_brief, search=wanted)
        return Draft(dumps(page), shown == len(matches))

    return pager.fill(write)
