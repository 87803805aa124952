"""How a piece of work ended."""

from dataclasses import dataclass, field
from typing import Any, Literal

from agent_reach_lc import jsontext
from agent_reach_lc.pipeline.journal import Call
from agent_reach_lc.teams.contracts import as_text
from agent_reach_lc.teams.writes import distinct


@dataclass(frozen=True, slots=True)
class Setback:
    """Why one agent gave no answer. It is for the caller: `detail` and `error` may quote private context."""

    agent: str
    reason: str
    detail: str
    error: BaseException | None = field(default=None, repr=False, compare=False)

    def as_dict(self) -> dict[str, str]:
        return {"agent": self.agent, "reason": self.reason, "detail": self.detail}


@dataclass(slots=True)
class Outcome:
    """`partial` is usable, but a stand-in's or doubtful, and `warnings` say how. `failed` has no `output`."""

    status: Literal["success", "partial", "failed"]
    output: Any = None
    agent: str | None = None
    is_degraded: bool = False
    setbacks: list[Setback] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    calls: list[Call] = field(default_factory=list, repr=False)
    failure: str = ""
    """Why it failed, in words that another agent may see."""
    usage: int = 0

    @property
    def ok(self) -> bool:
        return self.status != "failed"

    @property
    def text(self) -> str:
        return as_text(self.output) if self.ok else self.failure

    @property
    def whole_text(self) -> str:
        """For the next agent to read: the output with its field names, and any caveat."""
        text = self.text if not self.ok or isinstance(self.output, str) else jsontext.dumps(self.output)
        return f"{text}\n{self.caveat}".rstrip()

    def as_dict(self) -> dict[str, Any]:
        return {
            "output": self.text,
            "data": None if isinstance(self.output, str) else self.output,
            "status": self.status,
            "agent": self.agent,
            "degraded": self.is_degraded,
            "warnings": self.warnings,
            "setbacks": [setback.as_dict() for setback in self.setbacks],
            "writes": [call.as_dict() for call in self.writes],
            "usage": self.usage,
        }

    @property
    def writes(self) -> list[Call]:
        return distinct(self.calls)

    @property
    def was_declined(self) -> bool:
        return not self.ok and bool(self.setbacks) and self.setbacks[-1].reason == "declined"

    @property
    def caveat(self) -> str:
        """What must go with the output to whoever reads it next. Empty for a clean success."""
        return (
            f"[Caution: {' '.join(each.partition(': ')[2] for each in self.warnings)}]"
            if self.warnings
            else ""
        )
