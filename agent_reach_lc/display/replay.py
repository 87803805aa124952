"""A replay's report: what changed in each case."""

from collections.abc import Iterator

from agent_reach_lc.display.markup import Content, tag
from agent_reach_lc.display.parts import badge, block, count, heading, more, name, notice, pairs
from agent_reach_lc.jsontext import shorten
from agent_reach_lc.replay.report import CaseResult, Change, Report

MAX_CASES = 25
_MAX_CHANGES = 5


def report_view(report: Report) -> Iterator[Content]:
    failed = sum(not case.ok for case in report.cases)
    verdict = badge("no regression", "good") if report.ok else badge(f"{failed:,} regressed", "bad")
    yield heading(["Replay", verdict], count(len(report.cases), "case"), count(len(report.changes), "change"))
    if report.is_updated:
        yield notice("The set now holds what changed.", "info")
    worst_first = sorted(report.cases, key=lambda case: (case.ok, not case.changes))
    yield map(_case, worst_first[:MAX_CASES])
    yield more(len(report.cases) - MAX_CASES, "case", "print(report) lists them all.")


def _case(case: CaseResult) -> Iterator[Content]:
    verdict = ("failed", "bad") if not case.ok else ("changed", "warn") if case.changes else ("same", "good")
    yield tag(
        "div", "label", name(case.name), badge(*verdict), None if case.is_whole else badge("its calls only")
    )
    yield map(_change, case.changes[:_MAX_CHANGES])
    yield more(len(case.changes) - _MAX_CHANGES, "change")


def _change(change: Change) -> Content:
    sides = (("was", change.before), ("now", change.after))
    texts = pairs((side, block(text, 1000)) for side, text in sides if text)
    return tag("div", "inside", badge(change.kind), " ", shorten(change.subject, 200), texts)
