import os
import stat
import subprocess
import sys

import pytest

from agent_reach_lc.tracing.data import Span, Trace, TraceSummary
from tests.support.entries import entry


def span(name, start_ms, ms, *children, kind="call", status="success", **content):
    started = 1000 + start_ms / 1000
    return Span("id", name, None, kind, name, started, ms, status, content=content, children=list(children))


def trace_of(root):
    return Trace(
        TraceSummary("id", "run", root.name, 1000, root.duration_ms, "success", None, 1, 1, 0, 0, ""), [root]
    )


def test_bars_lie_where_their_spans_do(view):
    once = span("once", 0, 25, span("1", 0, 25, kind="attempt"), output="the reply")
    shown = view(trace_of(span("run", 0, 100, once, span("late", 50, 50, status="failed"), kind="run")))
    assert [(bar["class"], bar["style"]) for bar in shown.all("bar")] == [
        ("ar-bar ar-quiet", "left:min(0.00%,100% - 2px);width:100.00%"),
        ("ar-bar ar-info", "left:min(0.00%,100% - 2px);width:25.00%"),
        ("ar-bar ar-bad", "left:min(50.00%,100% - 2px);width:50.00%"),
    ]
    assert shown.texts("block") == ["the reply"]


def test_a_trace_of_5000_spans_is_cut_but_keeps_its_failure(view):
    calls = [span(f"c{n}", n, 1, input="x" * 5000, output="y" * 5000) for n in range(4997)]
    deep = span("holder", 4998, 0.1, span("broken", 4998, 0.1, status="failed"))
    shown = view(trace_of(span("run", 0, 5000, *calls, deep, kind="run")))
    assert len(shown.html) < 500_000
    assert shown.texts("name")[-2:] == ["holder", "broken"]
    assert "Of 5,000 spans, 200 are shown" in shown.text


def test_a_very_deep_trace_is_shown_from_its_top(view):
    root = span("s5000", 0, 0, status="failed")
    for n in reversed(range(5000)):
        root = span(f"s{n}", 0, 0, root)
    assert view(trace_of(root)).texts("name")[1:] == [f"s{n}" for n in range(200)]


@pytest.fixture
def write_page(make, store):
    reach = make(entry(lambda: "<b>你好</b>", read_only=True), store=store)
    reach.traces.get(reach.invoke("t").trace_id)

    def run(path):
        command = [sys.executable, "-m", "agent_reach_lc", "trace", "last", "--store", store, "--html", path]
        return subprocess.run(command, capture_output=True, text=True, umask=0)

    return run


def test_the_page_is_for_its_owner_alone_even_over_an_open_file(write_page, tmp_path):
    path = tmp_path / "trace.html"
    path.write_text("old")
    path.chmod(0o666)
    assert write_page(path).returncode == 0
    page = path.read_text("utf-8")
    assert stat.S_IMODE(os.stat(path).st_mode) == 0o600
    assert "&lt;b&gt;你好" in page and "default-src 'none'" in page and "<script" not in page
    assert not list(tmp_path.glob("*.tmp"))


@pytest.mark.parametrize("name", ["missing/trace.html", "."])
def test_a_page_that_cannot_be_written_is_one_line(write_page, tmp_path, name):
    ran = write_page(tmp_path / name)
    assert ran.returncode == 2
    assert ran.stderr.startswith("Cannot write") and ran.stderr.count("\n") == 1
