"""What a crew's run did, as opposed to what its models say that it did."""

from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from agent_reach_lc.pipeline.journal import Call, Journal
from agent_reach_lc.protocol import ReachResponse, Status
from agent_reach_lc.teams.doubts import about_writes
from agent_reach_lc.teams.outcome import Outcome, Setback
from agent_reach_lc.teams.writes import distinct, error_of, still_open
from agent_reach_lc.viewable import Viewable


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
        # An outcome knows nothing of the runs of its task before it.
        return list(dict.fromkeys([*own, *handed, *about_writes(self.journal.calls)]))

    @property
    def writes(self) -> list[Write]:
        """A replay of one of its own writes is no second write, and is left out."""
        calls = distinct(self.journal.calls)
        left_open = set(still_open(calls))
        return [self._write(call, is_open=call in left_open) for call in calls]

    def _write(self, call: Call, *, is_open: bool) -> Write:
        response = call.response or ReachResponse("unknown")
        return Write(
            self.task_id,
            call.agent,
            call.tool_id,
            call.arguments,
            response.status,
            response.source,
            response.data,
            error_of(call),
            response.write_id,
            is_open,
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

    def __str__(self) -> str:
        return str(self.output)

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
