"""Where in an HTTP request a single argument goes, and how it is written there."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from agent_reach_lc.registry.base import Folded, Section

HEADER_NAME = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")
MEDIA_TYPE = re.compile(r"[\w.+-]+/[\w.+-]+(?: *; *[\w.+-]+=(?:[\w.+:/-]+|\"[\w.+:/ -]*\"))*", re.ASCII)
_PAIRED = ("form", "spaceDelimited", "pipeDelimited", "tabDelimited", "deepObject", "json")
STYLES = {
    "path": ("simple", "label", "matrix", "spaceDelimited", "pipeDelimited", "tabDelimited", "json"),
    "query": _PAIRED,
    "header": ("simple", "spaceDelimited", "pipeDelimited", "tabDelimited", "json"),
    "cookie": ("form", "json"),
    "body": (*_PAIRED, "file"),
    "whole_body": ("json", "text", "file"),
}
CLIENT_HEADERS = frozenset({"host", "content-length", "transfer-encoding", "connection", "upgrade", "expect"})
"""These say where a request goes and where it ends, so no argument sets them."""


class Slot(Section):
    """A named place in a request."""

    location: Annotated[Literal["query", "header", "cookie", "body"], Folded] = Field(alias="in")
    name: Annotated[str, Field(min_length=1)]

    @model_validator(mode="after")
    def _check(self) -> Self:
        check_name(self.location, self.name)
        return self


class Placement(Section):
    """One argument's place. The word for `in` may stand alone."""

    location: Annotated[Literal["path", "query", "header", "cookie", "body", "whole_body"], Folded] = Field(
        alias="in"
    )
    """`body` is one field of the body."""
    name: Annotated[str, Field(min_length=1)] | None = None
    """Its name in the request. By default the argument's."""
    style: (
        Literal[
            "simple",
            "label",
            "matrix",
            "form",
            "spaceDelimited",
            "pipeDelimited",
            "tabDelimited",
            "deepObject",
            "json",
            "text",
            "file",
        ]
        | None
    ) = None
    """An OpenAPI style, or `json` for JSON text, `text` for a whole body as it is, `file` for an upload."""
    explode: bool | None = None
    """Whether each item of a list or an object stands by itself. By default true for `form` alone."""
    allow_reserved: bool = False
    """Leave characters such as `/` and `:` unescaped in a query. In a path, let the value span segments."""
    content_type: Annotated[str, Field(pattern=f"^(?:{MEDIA_TYPE.pattern})$")] | None = None
    """The media type of a whole body, or of a part of a multipart body."""

    @model_validator(mode="before")
    @classmethod
    def _from_word(cls, value: Any) -> Any:
        return {"in": value} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.style and self.style not in (known := STYLES[self.location]):
            raise ValueError(f"In the {self.location}, style is one of {', '.join(known)}.")
        return self


def check_name(location: str, name: str) -> None:
    if location in ("header", "cookie") and not HEADER_NAME.fullmatch(name):
        raise ValueError(f"{name!r} is not a legal {location} name.")
    if location == "header" and name.lower() in CLIENT_HEADERS:
        raise ValueError(f"The header {name} is set by the client.")
