"""An agent's tool calls: the order in which they run, and a short account of them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from agent_reach_lc import jsontext
from agent_reach_lc.pipeline.journal import Call
from agent_reach_lc.protocol import ReachResponse
from agent_reach_lc.teams.writes import distinct

T = TypeVar("T")
_READS_LISTED = 8
_WRITES_LISTED = 50


@dataclass(frozen=True, slots=True)
class Step:
    """One finished call. `response` is None for a tool that is not ours."""

    tool: str
    arguments: Any
    text: str
    is_read: bool
    response: ReachResponse | None


def steps_of_writes(writes: Iterable[Call]) -> list[Step]:
    """The writes that happened or may have. A replay is no second write."""
    steps = []
    for call in distinct(writes):
        response = call.response or ReachResponse("unknown")
        if call.status != "failed":
            steps.append(Step(call.tool_id, call.arguments, response.text, False, response))
    return steps


def batches(calls: Iterable[T], is_read: Callable[[T], bool]) -> list[list[T]]:
    """Neighbouring reads run together. A write runs alone, after all before it and before all after it."""
    groups: list[list[T]] = []
    for call in calls:
        if groups and is_read(call) and is_read(groups[-1][0]):
            groups[-1].append(call)
        else:
            groups.append([call])
    return groups


def account(steps: Sequence[Step]) -> str:
    """The writes with their results, and the latest reads with their status alone."""
    reads = [index for index, step in enumerate(steps) if step.is_read][-_READS_LISTED:]
    writes = [index for index, step in enumerate(steps) if not step.is_read][-_WRITES_LISTED:]
    lines = [_line(steps[index]) for index in sorted(reads + writes)]
    if unlisted := len(steps) - len(lines):
        lines.insert(0, f"- {unlisted} earlier calls are not listed")
    return "\n".join(lines)


def _line(step: Step) -> str:
    arguments = step.arguments if isinstance(step.arguments, str) else jsontext.dumps(step.arguments)
    line = f"- {step.tool} {jsontext.shorten(arguments, 120 if step.is_read else 400)}"
    response = step.response
    if response is None:
        return (
            f"{line}: ran"
            if step.is_read
            else f"{line}: ran, and returned {jsontext.shorten(step.text, 120)}"
        )
    if response.status == "unknown":
        return f"{line}: a write that MAY HAVE HAPPENED"
    if response.error:
        return f"{line}: {response.status} ({response.error.code})"
    return (
        f"{line}: ok"
        if step.is_read
        else f"{line}: a write, DONE, which returned {jsontext.shorten(step.text, 200)}"
    )
