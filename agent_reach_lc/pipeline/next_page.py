"""Sees whether a reply points to a further page, by the conventions that APIs commonly use."""

from functools import lru_cache
from typing import Any

_HOLDERS = frozenset(
    {"meta", "metadata", "paging", "pagination", "pageinfo", "links", "responsemetadata", "cursor"}
)
_POINTERS = frozenset(
    {"next", "nextpage", "nexturl", "nextlink", "nextcursor", "nextpagetoken", "nexttoken", "nextpageurl"}
    | {"nextpageuri", "nextoffset", "odatanextlink", "continuationtoken"}
)
_FLAGS = frozenset({"hasmore", "hasnext", "hasnextpage", "morepages"})
_TOTALS = frozenset({"totalcount", "totalitems", "totalresults", "totalrecords", "totalelements"})
_PAGE_NUMBERS = frozenset({"page", "currentpage"})
_PAGE_COUNTS = frozenset({"totalpages", "lastpage", "pagecount"})
_MAX_KEYS = 40


@lru_cache(maxsize=4096)
def _folded(key: str) -> str:
    return "".join(filter(str.isalnum, key[:40])).lower()


def sign_of_more(data: Any, depth: int = 4) -> str | None:
    """The field that shows it, or None. Only an object that holds a list can be a page."""
    if type(data) is not dict or len(data) > _MAX_KEYS:
        return None
    lengths = [len(value) for value in data.values() if type(value) is list]
    if lengths and (sign := _pointer(data, max(lengths))):
        return sign
    for value in data.values() if depth and len(data) <= 5 else ():
        if sign := sign_of_more(value, depth - 1):
            return sign
    return None


def _pointer(fields: dict[str, Any], shown: int, *, is_holder: bool = False) -> str | None:
    has_pointer = False
    total = page = last = None
    for key, value in fields.items():
        name = _folded(key)
        if name in _FLAGS or name in _POINTERS:
            has_pointer = True
            if value is True or (name in _POINTERS and value and _could_point(name, value, is_holder)):
                return f"{key}: {value}" if len(str(value)) <= 80 and "://" not in str(value) else key
        elif name in _TOTALS and type(value) is int and value > shown > 0:
            total = f"{key}: {value}"
        elif name in _PAGE_NUMBERS and type(value) is int:
            page = value
        elif name in _PAGE_COUNTS and type(value) is int:
            last = value
        elif name in _HOLDERS and type(value) is dict and (sign := _pointer(value, shown, is_holder=True)):
            return sign
    if page is not None and last is not None and not has_pointer:
        return f"page {page} of {last}" if max(page, 1) < last else None
    # On the last page, the total is larger too.
    return None if has_pointer else total


def _could_point(name: str, value: Any, is_holder: bool) -> bool:
    """A bare `next` may as well be the next stop or the next track."""
    return name != "next" or is_holder or (isinstance(value, str) and "?" in value)
