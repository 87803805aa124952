"""Follows and merges a read's pages. Without `paginate`, says when a reply is only one of them."""

from typing import Any

from agent_reach_lc import jsontext
from agent_reach_lc.expressions import Expression
from agent_reach_lc.pipeline.next_page import sign_of_more
from agent_reach_lc.pipeline.services import Services
from agent_reach_lc.protocol import Next, ReachRequest, ReachResponse, Stage
from agent_reach_lc.registry.entries import ToolEntry
from agent_reach_lc.registry.policies import Pagination
from agent_reach_lc.shaping.tokens import approximate_tokens

MAX_MERGED_CHARACTERS = 64 << 20
_NOT_THE_TOTAL = "There are more results, so a count of these is not the total."


def build(tool: ToolEntry, services: Services) -> Stage | None:
    if tool.paginate:
        return _Pages(tool.paginate, names_first_page=not tool.endpoint.follows_links)
    return _announce_more if tool.is_read else None


async def _announce_more(request: ReachRequest, call: Next) -> ReachResponse:
    response = await call(request)
    if response.ok and (
        sign := "Link: rel=next" if request.attempt.next_url else sign_of_more(response.data)
    ):
        response.warn("more_pages", f"This is one page ({sign}). {_NOT_THE_TOTAL}")
    return response


class _Pages:
    def __init__(self, plan: Pagination, *, names_first_page: bool) -> None:
        self._plan, self._param = plan, plan.param or plan.by
        self._next = Expression(plan.next) if plan.next else None
        # A web service starts at its first page unasked; a query's absent parameter is just null.
        self._first = {self._param: plan.first_page} if names_first_page and plan.by == "page" else {}

    async def __call__(self, request: ReachRequest, call: Next) -> ReachResponse:
        arguments = request.arguments
        request.arguments = {**self._first, **arguments}
        try:
            return await self._merge(request, call)
        finally:
            request.arguments, request.page_url = arguments, None

    async def _merge(self, request: ReachRequest, call: Next) -> ReachResponse:
        merged = await call(request)
        if not merged.ok:
            return merged
        path = self._plan.items.split(".") if self._plan.items else _only_list(merged.data)
        items = _list_at(merged.data, path)
        if items is None:
            merged.doubt(
                "page_failed", "The reply has no list to merge pages into, so this is its first page."
            )
            return merged
        await self._follow(request, call, merged, path or [], items)
        return merged

    async def _follow(
        self, request: ReachRequest, call: Next, merged: ReachResponse, path: list[str], items: list[Any]
    ) -> None:
        page, latest, visited, size = merged.data, list(items), set(), 0
        for count in range(1, self._plan.max_pages + 1):
            size += len(request.attempt.reply_text or "")
            request.untrimmed_tokens += approximate_tokens(request.attempt.reply_text or "")
            pointer = self._pointer(request, page, latest)
            if pointer is None:
                break
            if (
                count == self._plan.max_pages
                or size > MAX_MERGED_CHARACTERS
                or jsontext.dumps(pointer) in visited
            ):
                resume = (
                    ""
                    if self._plan.by == "link"
                    else f" The next {self._param} is {jsontext.dumps(pointer)}."
                )
                more = _NOT_THE_TOTAL.replace("are", "may be") if self._plan.by == "page" else _NOT_THE_TOTAL
                merged.doubt("more_pages", f"These are the first {count} pages. {more}{resume}")
                break
            visited.add(jsontext.dumps(pointer))
            if self._plan.by == "link":
                request.page_url = str(pointer)
            else:
                request.arguments = {**request.arguments, self._param: pointer}
            response = await call(request)
            merged.retries += response.retries
            merged.usage = (merged.usage or 0) + response.usage if response.usage else merged.usage
            found = _list_at(response.data, path) if response.ok else None
            if self._plan.by == "page" and response.error and response.error.code == "not_found":
                break  # Some services answer 404 past the last page.
            if found is None or (found and found == latest):
                cause = (
                    response.error.code if response.error else "it repeats the last" if found else "no list"
                )
                merged.doubt("page_failed", f"Page {count + 1} could not be used ({cause}). {_NOT_THE_TOTAL}")
                break
            page, latest = response.data, found
            items += found
            if response.status == "partial":
                merged.status = "partial"
                merged.warnings += [note for note in response.warnings if note not in merged.warnings]
        merged.data = _with_list(page, path, items)

    def _pointer(self, request: ReachRequest, page: Any, latest: list[Any]) -> Any:
        declared = self._next(page) if self._next else None
        if self._plan.by != "page":
            pointer = declared if self._next else request.attempt.next_url
            return None if pointer is False or pointer == "" else pointer
        if not latest or (self._next and not declared):
            return None
        return int(request.arguments.get(self._param, self._plan.first_page)) + 1


def _only_list(data: Any) -> list[str] | None:
    if not isinstance(data, dict):
        return []
    lists = [key for key, value in data.items() if isinstance(value, list)]
    inner = [key for key, value in data.items() if isinstance(value, dict)]
    if not lists and len(inner) == 1:  # GraphQL wraps a list in the fields that lead to it.
        below = _only_list(data[inner[0]])
        return [inner[0], *below] if below else None
    filled = [key for key in lists if data[key]] or lists[:1]
    return filled if len(filled) == 1 else None


def _list_at(data: Any, path: list[str] | None) -> list[Any] | None:
    for key in path or ():
        data = data.get(key) if isinstance(data, dict) else None
    return data if isinstance(data, list) and path is not None else None


def _with_list(page: Any, path: list[str], items: list[Any]) -> Any:
    """The last page with every item, so that its own pointers tell the truth about what is left."""
    return {**page, path[0]: _with_list(page[path[0]], path[1:], items)} if path else items
