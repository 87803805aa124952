"""Reads HTML as text, with Markdown's marks for headings, lists, tables and links.

`html.parser` is not used because some supported versions of it take quadratic time on unclosed tags.
"""

import re
from collections.abc import Iterator
from html import unescape

# Every branch consumes what it scans, up to the end of the text if need be, so no text is scanned twice.
_MARKUP = re.compile(
    r"""<!--.*?(?:-->|\Z)
      | <[!?][^>]*+>?
      | <(?P<closing>/?)(?P<name>[a-zA-Z][^\s/>]*+)
        (?P<attributes>(?:=\s*+"[^"]*+"?|=\s*+'[^']*+'?|[^>])*+)>?""",
    re.DOTALL | re.VERBOSE,
)
_ATTRIBUTE = re.compile(r"""([^\s=]++)(?:\s*+=\s*+(?:"([^"]*+)"?|'([^']*+)'?|(\S*+)))?""")
_SPACE = re.compile(r"\s+")
_END_OF_UNSEEN = {name: re.compile(f"</{name}", re.I) for name in ("script", "style", "svg", "template")}

_HEADINGS = {f"h{level}": "#" * level + " " for level in range(1, 7)} | {"title": "Title: "}
_PARAGRAPHS = {"p", "table", "blockquote", "pre", "hr", "section", "article", "figure", "dl", *_HEADINGS}
_LINES = {"div", "br", "dt", "dd", "nav", "header", "footer", "main", "aside", "form", "caption", "option"}
_MAX_INDENT = 8
# In characters. A longer cell lays out the page, and is no datum.
_LONG_CELL = 300
_LONG_PREAMBLE = 2000


def html_to_text(html: str) -> str:
    writer = _Writer()
    for name, is_closing, content in _tokens(html):
        if not name:
            writer.text(unescape(content))
        elif is_closing:
            writer.close(name)
        else:
            writer.open(name, content)
    writer.close("a")
    return writer.whole()


def _tokens(html: str) -> Iterator[tuple[str, bool, str]]:
    """(name, is closing, attributes) for a tag, and ("", False, text) for the text between tags."""
    position = 0
    while markup := _MARKUP.search(html, position):
        if markup.start() > position:
            yield "", False, html[position : markup.start()]
        position = markup.end()
        name = (markup["name"] or "").lower()
        if name in _END_OF_UNSEEN and not markup["closing"] and not markup["attributes"].endswith("/"):
            end = _END_OF_UNSEEN[name].search(html, position)
            position = end.start() if end else len(html)
        elif name:
            yield name, bool(markup["closing"]), markup["attributes"]
    yield "", False, html[position:]


def _attribute(attributes: str, wanted: str) -> str:
    for name, *values in _ATTRIBUTE.findall(attributes):
        if name.lower() == wanted:
            # Only references that end in a semicolon: `?a=1&copy=2` holds none.
            return re.sub(r"&#?\w+;", lambda found: unescape(found[0]), "".join(values)).strip()
    return ""


def _is_main(name: str, attributes: str) -> bool:
    return name == "main" or ("main" in attributes and _attribute(attributes, "role") == "main")


class _Writer:
    """Holds back breaks and marks until text follows, so that empty elements leave nothing."""

    def __init__(self) -> None:
        self.pieces: list[str] = []
        self._newlines = 0
        self._space = False
        self._line_mark = ""
        self._list_counters: list[int | None] = []
        self._link = ""
        self._link_has_text = False
        self._in_row = False
        self._cell_length = 0
        self._preformatted = False
        self._title_end = 0
        self._main_start: int | None = None

    def whole(self) -> str:
        """Menus could fill a budget, so a long run of text before the main content goes after it."""
        start = self._main_start or self._title_end
        title = "".join(self.pieces[: self._title_end])
        before, main = "".join(self.pieces[self._title_end : start]), "".join(self.pieces[start:])
        if len(before) < _LONG_PREAMBLE or not main:
            return title + before + main
        parts = (title, main, "Before the main content:", before)
        return "\n\n".join(part.strip("\n") for part in parts if part)

    def text(self, text: str) -> None:
        if self._preformatted:
            self._write(text)
            return
        text = _SPACE.sub(" ", text)
        self._space |= text.startswith(" ")
        self._write(text.strip())
        self._space |= text.endswith(" ")

    def open(self, name: str, attributes: str) -> None:
        self._break_at(name)
        if self._main_start is None and _is_main(name, attributes):
            self.close("a")
            self._main_start = len(self.pieces)
        if name in _HEADINGS:
            self._line_mark = _HEADINGS[name]
        elif name in ("ul", "ol"):
            self._list_counters.append(0 if name == "ol" else None)
        elif name == "li":
            self._line_mark = self._bullet()
        elif name in ("td", "th"):
            self.close("a")
            self._in_row, self._cell_length = True, 0
            self.text(" | ")
        elif name == "a":
            self.close("a")
            target = _attribute(attributes, "href")
            self._link = "" if target.lower().startswith(("#", "javascript:", "data:")) else target
        elif name == "img" and (description := _attribute(attributes, "alt")):
            self.text(f" (image: {description}) ")
        elif name == "pre":
            self._preformatted = True

    def close(self, name: str) -> None:
        self._break_at(name)
        if name == "title" and not self._title_end and self._main_start is None:
            self._title_end = len(self.pieces)
        if name in _HEADINGS or name == "li":
            self._line_mark = ""
        elif name in ("ul", "ol") and self._list_counters:
            self._list_counters.pop()
        elif name == "a":
            if self._link_has_text:
                self.pieces.append(f"]({self._link})")
            self._link, self._link_has_text = "", False
        elif name == "pre":
            self._preformatted = False

    def _break_at(self, name: str) -> None:
        if name in ("tr", "table") and self._in_row:
            self.close("a")
            self.text(" |")
            self._in_row = False
        if name in _PARAGRAPHS or name in _LINES or name in ("tr", "li", "ul", "ol"):
            if self._in_row and self._cell_length < _LONG_CELL:
                self._space = True
            else:
                is_paragraph = name in _PARAGRAPHS and not self._list_counters
                self._newlines = max(self._newlines, 2 if is_paragraph else 1)
        elif name in ("button", "label"):
            self._space = True

    def _bullet(self) -> str:
        indent = "  " * min(len(self._list_counters) - 1, _MAX_INDENT)
        if not self._list_counters or self._list_counters[-1] is None:
            return indent + "- "
        self._list_counters[-1] += 1
        return f"{indent}{self._list_counters[-1]}. "

    def _write(self, text: str) -> None:
        if not text:
            return
        gap = ("\n" * self._newlines or " " * self._space) if self.pieces else ""
        opens_link = bool(self._link) and not self._link_has_text
        self.pieces.append(gap + self._line_mark + "[" * opens_link + text)
        self._link_has_text |= opens_link
        self._cell_length += len(text)
        self._newlines, self._space, self._line_mark = 0, False, ""
