"""Builds HTML. Only what `tag` made is taken for markup; any other text is escaped."""

from collections.abc import Iterable
from html import escape
from typing import TypeAlias

from agent_reach_lc.printable import printable


class Html:
    """Not a `str`, so that no operation on text can make one."""

    __slots__ = ("source",)

    def __init__(self, source: str) -> None:
        self.source = source


Content: TypeAlias = "Html | str | Iterable[Content] | None"


def tag(name: str, classes: str = "", /, *content: Content, **attributes: str | float | None) -> Html:
    """Classes get the prefix `ar-`, which keeps them apart from the host page's."""
    attributes["class"] = " ".join(f"ar-{one}" for one in classes.split()) or None
    written = "".join(
        f' {key}="{escape(printable(str(value)))}"' for key, value in attributes.items() if value is not None
    )
    return Html(f"<{name}{written}>{source_of(content)}</{name}>")


def source_of(content: Content) -> str:
    if isinstance(content, Html):
        return content.source
    if isinstance(content, str):
        return escape(printable(content), quote=False)
    return "".join(map(source_of, content or ()))
