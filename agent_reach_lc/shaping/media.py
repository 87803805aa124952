"""Turns text replies that are not JSON into what a model reads best."""

import csv
import io
from collections.abc import Callable
from functools import partial
from typing import Any

from agent_reach_lc.jsontext import loads
from agent_reach_lc.shaping.html_text import html_to_text
from agent_reach_lc.shaping.xml_values import xml_to_value


def interpret(text: str, media_type: str) -> Any:
    """HTML as readable text; XML, CSV, TSV and NDJSON as JSON values; anything else as it came."""
    parse = _PARSERS.get(media_type) or (xml_to_value if media_type.endswith("+xml") else None)
    if parse is None:
        return text
    try:
        return parse(text.removeprefix("\ufeff"))
    except (ValueError, csv.Error):
        return text


def _json_lines(text: str) -> list[Any]:
    # Not splitlines(): JSON strings may hold U+2028 and its like.
    return [loads(line) for line in text.split("\n") if line.strip()]


def _delimited(text: str, delimiters: str) -> list[dict[str, str]]:
    first_line = text.lstrip("\r\n")[:10_000].partition("\n")[0]
    outside_quotes = "".join(first_line.split('"')[::2])
    delimiter = max(delimiters, key=outside_quotes.count)
    # Tab-separated text seldom quotes, so a cell that opens with a quote may be just that.
    for quoting in (csv.QUOTE_MINIMAL, csv.QUOTE_NONE):
        try:
            reader = csv.reader(
                io.StringIO(text, newline=""), delimiter=delimiter, quoting=quoting, strict=True
            )
            lines = [line for line in reader if line]
            break
        except csv.Error:
            if delimiter != "\t" or quoting == csv.QUOTE_NONE:
                raise
    if len(lines) < 2:
        raise ValueError("a header alone would be lost in an empty list")
    names = _column_names(lines[0], max(map(len, lines)))
    rows = [dict(zip(names, line, strict=False)) for line in lines[1:]]
    for name in names[max(map(len, rows)) :]:
        rows[0][name] = ""
    return rows


def _column_names(header: list[str], width: int) -> list[str]:
    """A distinct name for each column, including those beyond the header."""
    given = set(header)
    names: dict[str, None] = {}
    for position, name in enumerate(header + [""] * (width - len(header)), start=1):
        if not name or name in names:
            name = f"{name or 'column'}_{position}"
            while name in given or name in names:
                name += "_"
        names[name] = None
    return list(names)


_PARSERS: dict[str, Callable[[str], Any]] = {
    "text/html": html_to_text,
    "application/xhtml+xml": html_to_text,
    "text/xml": xml_to_value,
    "application/xml": xml_to_value,
    "text/csv": partial(_delimited, delimiters=",;\t|"),
    "application/csv": partial(_delimited, delimiters=",;\t|"),
    "text/tab-separated-values": partial(_delimited, delimiters="\t"),
    "application/x-ndjson": _json_lines,
    "application/ndjson": _json_lines,
    "application/jsonl": _json_lines,
    "application/x-jsonlines": _json_lines,
}
