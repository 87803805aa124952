"""A trace as a web page of its own."""

import os
import tempfile
from pathlib import Path

from agent_reach_lc.display.markup import tag
from agent_reach_lc.display.parts import framed
from agent_reach_lc.display.trace import trace_view
from agent_reach_lc.jsontext import shorten
from agent_reach_lc.tracing.data import Trace

MAX_SPANS = 5000
_HEAD = (
    '<!doctype html><html lang="en"><meta charset="utf-8">'
    '<meta name="viewport" content="width=device-width, initial-scale=1">'
    '<meta name="color-scheme" content="light dark">'
    """<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">"""
    "<style>body { max-width: 1100px; margin: 16px auto; padding: 0 12px } body .ar-scroll { max-height: none }</style>"
)


def save_page(path: Path, trace: Trace) -> None:
    """Only its owner can read the file, even if it replaces one that others could. Raises `OSError`."""
    title = tag("title", "", f"Trace {shorten(trace.trace_id, 80)}").source
    page = f"{_HEAD}{title}{framed(trace_view(trace, max_spans=MAX_SPANS))}</html>\n".encode()
    if path.exists() and not path.is_file():  # A pipe or a device is written to, and never replaced.
        path.write_bytes(page)
        return
    path = path.resolve()
    descriptor, draft = tempfile.mkstemp(dir=path.parent, suffix=".tmp")
    try:
        with open(descriptor, "wb") as file:
            file.write(page)
        os.replace(draft, path)
    finally:
        Path(draft).unlink(missing_ok=True)
