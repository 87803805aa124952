"""Keeps a result that was cut, and reads parts of it back for the same principal."""

import time

from agent_reach_lc import jsontext
from agent_reach_lc.caller import Caller
from agent_reach_lc.concurrency.threads import in_thread
from agent_reach_lc.errors import StoreError
from agent_reach_lc.protocol import ReachResponse
from agent_reach_lc.shaping import reading
from agent_reach_lc.shaping.text import refusal
from agent_reach_lc.shaping.tokens import TokenCounter, approximate_tokens
from agent_reach_lc.store.interfaces import Results

KEPT_S = 3600
_INCOMPLETE = ("more_pages:", "page_failed:", "items_limited:", "incomplete:")
_PART_NOTE = "This comes from part of the results, so a count is not the total."


async def keep(
    results: Results,
    handle: str,
    caller: Caller,
    response: ReachResponse,
    budget: int,
    is_large: bool,
    as_json: str | None = None,
) -> int:
    """Store a response's data, and return its size in tokens. Raises `StoreError`."""
    about = {
        "max_tokens": budget,
        "as_of": response.as_of,
        "is_part": any(warning.startswith(_INCOMPLETE) for warning in response.warnings),
    }
    if as_json is None:
        data = response.data
        as_json = await in_thread(jsontext.dumps_sharing_gil, data) if is_large else jsontext.dumps(data)
    text = f'{jsontext.dumps(about)[:-1]},"data":{as_json}}}'
    await results.put(handle, caller.principal_id, text, time.time() + KEPT_S)
    return approximate_tokens(text)


async def read(
    results: Results,
    handle: str,
    caller: Caller,
    count: TokenCounter,
    query: str | None,
    search: str | None,
    offset: int,
) -> ReachResponse:
    if not isinstance(handle, str):
        return refusal("bad_query", "There is no handle. A result that was not cut has none.")
    try:
        text = await results.get(handle.strip(), caller.principal_id)
        if text is not None:
            return await in_thread(_select, text, handle.strip(), count, query, search, offset)
    except StoreError:
        return refusal("store_down", "Stored results cannot be read just now.")
    except ValueError as error:
        return refusal("bad_query", str(error))
    # Another user's handle gets the same answer, which gives nothing away.
    message = "This handle has expired, or is not yours. Call the original tool again if it only reads."
    return refusal("handle_expired", message)


def _select(
    text: str, handle: str, count: TokenCounter, query: str | None, search: str | None, offset: int
) -> ReachResponse:
    kept = jsontext.loads(text)
    budget = kept["max_tokens"] - (count(_PART_NOTE) + 10 if kept["is_part"] else 0)
    found = reading.read(
        kept["data"], query=query, search=search, offset=offset, max_tokens=budget, handle=handle, count=count
    )
    response = ReachResponse(
        data=found.data,
        text=found.text,
        source="cache",
        handle=handle if found.cut else None,
        as_of=kept["as_of"],
    )
    if kept["is_part"]:
        response.warn("more_pages", _PART_NOTE)
        is_bare = isinstance(found.data, str) and not found.cut
        response.text = (
            f"{_PART_NOTE}\n{found.text}" if is_bare else f'{{"note":"{_PART_NOTE}","result":{found.text}}}'
        )
    return response
