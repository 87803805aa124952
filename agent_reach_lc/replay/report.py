"""What a replay found."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from agent_reach_lc.viewable import Viewable

ChangeKind: TypeAlias = Literal[
    "route", "calls", "arguments", "request", "result", "prompt", "answer", "tokens", "unrecorded", "error"
]


@dataclass(frozen=True)
class Change:
    """`before` and `after` are the parts that differ."""

    kind: ChangeKind
    subject: str
    before: str | None = None
    after: str | None = None
    is_regression: bool = True


@dataclass
class CaseResult:
    """`is_whole` is false if only the case's calls were made again, as there was no agent to run."""

    name: str
    trace_id: str
    changes: list[Change] = field(default_factory=list)
    is_whole: bool = True

    @property
    def ok(self) -> bool:
        return not any(change.is_regression for change in self.changes)


@dataclass
class Report(Viewable):
    path: str
    cases: list[CaseResult]
    is_updated: bool = False

    @property
    def ok(self) -> bool:
        return all(case.ok for case in self.cases)

    @property
    def changes(self) -> list[Change]:
        return [change for case in self.cases for change in case.changes]

    def lines(self) -> Iterator[tuple[str, str | None]]:
        """Each line with its colour."""
        for case in self.cases:
            verdict, colour = ("changed", "yellow") if case.changes else ("same", "green")
            verdict, colour = (verdict, colour) if case.ok else ("FAILED", "red")
            yield f"{verdict:8}{case.name}{'' if case.is_whole else '  (its calls only)'}", colour
            for change in case.changes:
                yield f"  {change.kind}: {change.subject}", None
                for mark, text, shade in (("-", change.before, "red"), ("+", change.after, "green")):
                    yield from ((f"    {mark} {line}", shade) for line in (text or "").splitlines())
        failed = sum(not case.ok for case in self.cases)
        yield f"{self.path}: {len(self.cases)} replayed, {failed} with a regression.", None
        if self.is_updated:
            yield "The set now holds what changed.", None
        if not all(case.is_whole for case in self.cases):
            yield "To run your agent too, and so check its prompts and answers, name it as the target.", None

    def __str__(self) -> str:
        return "\n".join(text for text, _ in self.lines())
