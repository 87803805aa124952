"""What a crew's run did, as opposed to what its models say that it did."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from agent_reach_lc.pipeline.journal import Call, Journal
from agent_reach_lc.protocol import ReachResponse, Status
from agent_reach_lc.teams.outcome import Outcome, Setback
from agent_reach_lc.viewable import Viewable

# Turned away before they left, so that the model, or the agent that takes over, makes the call anew.
_CORRECTED_BY_NEXT = ("invalid_arguments", "lease_ended")


@dataclass(frozen=True, slots=True)
class Write:
    """One write, as the pipeline saw it.

    Attributes:
        source: `duplicate` if nothing was sent, as the write had been made before this run.
        is_open: It is not known to have happened, and no later write made up for it.
    """

    task: str
    agent: str | None
    tool: str
    arguments: Any
    status: Status
    source: str
    result: Any
    error: str | None
    write_id: str | None
    is_open: bool


@dataclass(eq=False)
class TaskRecord:
    """One task of a run.

    Attributes:
        input: The fields that its agent saw, if it has an input schema.
        delegated: How the work that its agent handed to others ended.
    """

    task_id: str
    agent: str | None = None
    status: Literal["waiting", "running", "success", "partial", "failed"] = "waiting"
    input: dict[str, Any] | None = None
    outcome: Outcome | None = field(default=None, repr=False)
    delegated: list[Outcome] = field(default_factory=list, repr=False)
    journal: Journal = field(default_factory=Journal, repr=False)
    duration_ms: float = 0.0

    @property
    def output(self) -> Any:
        """Text, or the checked fields if it has an output schema. None unless it is usable."""
        return self.outcome.output if self.outcome and self.status != "failed" else None

    @property
    def is_degraded(self) -> bool:
        return any(outcome and outcome.is_degraded for outcome in (self.outcome, *self.delegated))

    @property
    def warnings(self) -> list[str]:
        own = self.outcome.warnings if self.outcome else []
        handed = [text for outcome in self.delegated for text in outcome.warnings]
        if self.delegated and not self.delegated[-1].ok:
            handed.append(f"handoff_failed: {self.delegated[-1].failure}")
        found = [*own, *handed]
        # An outcome knows only its own attempts, and each tool's last word in them.
        for tool, status in dict.fromkeys(
            (write.tool, write.status) for write in self.writes if write.is_open
        ):
            if not any(text.startswith(f"write_{status}:") and f" {tool} " in text for text in found):
                found.append(f"write_{status}: A write to {tool} ended as {status}.")
        return list(dict.fromkeys(found))

    @property
    def writes(self) -> list[Write]:
        """A replay of one of its own writes is no second write, and is left out."""
        calls: list[Call] = []
        sent_to: set[str] = set()
        for call in self.journal.writes:
            if not (call.response and call.response.source == "duplicate"):
                sent_to.add(call.tool_id)
            elif call.tool_id in sent_to:
                continue
            calls.append(call)
        writes: list[Write] = []
        done_later: dict[str, list[Any]] = {}
        for call in reversed(calls):
            writes.append(self._write(call, done_later.get(call.tool_id, ())))
            if call.response and call.response.ok:
                done_later.setdefault(call.tool_id, []).append(call.arguments)
        return writes[::-1]

    def _write(self, call: Call, done_later: Sequence[Any]) -> Write:
        response = call.response or ReachResponse("unknown")
        error = response.error.code if response.error else None
        was_not_meant = error == "dry_run" or (error == "held" and response.status == "failed")
        is_settled = (
            response.ok
            or was_not_meant
            or (bool(done_later) and error in _CORRECTED_BY_NEXT)
            or call.arguments in done_later
        )
        return Write(
            self.task_id,
            call.agent,
            call.tool_id,
            call.arguments,
            response.status,
            response.source,
            response.data,
            error,
            response.write_id,
            not is_settled,
        )

    def as_dict(self) -> dict[str, Any]:
        return {
            "task": self.task_id,
            "agent": self.agent,
            "status": self.status,
            "degraded": self.is_degraded,
            "input": self.input,
            "output": self.output,
            "warnings": self.warnings,
            "setbacks": [setback.as_dict() for setback in self.outcome.setbacks] if self.outcome else [],
            "duration_ms": round(self.duration_ms, 1),
        }


@dataclass(frozen=True, slots=True)
class Progress:
    """Something that has just happened in a task: it started, a call ended, an agent gave up, or it ended."""

    kind: Literal["started", "call", "setback", "ended"]
    task: TaskRecord
    call: Call | None = None
    setback: Setback | None = None


@dataclass(eq=False)
class RunRecord(Viewable):
    """One run of a crew. It can be read while the run goes on, and after it has failed."""

    tasks: dict[str, TaskRecord]
    trace_id: str = ""
    ending: Literal["finished", "failed"] | None = None
    journal: Journal = field(default_factory=Journal, repr=False)

    @property
    def status(self) -> Literal["running", "success", "partial", "failed"]:
        """`partial` if a fallback agent answered, or anything is in doubt; `warnings` say what."""
        seen = {task.status for task in self.tasks.values()}
        if "failed" in seen or self.ending == "failed":
            return "failed"
        if self.ending is None and seen & {"waiting", "running"}:
            return "running"
        return "partial" if "partial" in seen else "success"

    @property
    def output(self) -> Any:
        """The last task's."""
        return next(reversed(self.tasks.values())).output

    @property
    def degraded(self) -> bool:
        """Whether a fallback agent answered for any task."""
        return any(task.is_degraded for task in self.tasks.values())

    @property
    def warnings(self) -> list[str]:
        return list(dict.fromkeys(text for task in self.tasks.values() for text in task.warnings))

    @property
    def writes(self) -> list[Write]:
        """Task by task. Those made outside any task, as by a callback, come last."""
        placed = {call for task in self.tasks.values() for call in task.journal.writes}
        outside = TaskRecord("")
        outside.journal.calls = [call for call in self.journal.writes if call not in placed]
        return [write for task in (*self.tasks.values(), outside) for write in task.writes]

    def as_dict(self) -> dict[str, Any]:
        return {
            "status": self.status,
            "output": self.output,
            "degraded": self.degraded,
            "warnings": self.warnings,
            "tasks": [task.as_dict() for task in self.tasks.values()],
            "writes": [asdict(write) for write in self.writes],
            "trace_id": self.trace_id,
        }
