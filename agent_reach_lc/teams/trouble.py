"""Why an agent cannot go on."""

import logging
from typing import NamedTuple

from agent_reach_lc.errors import ReachError, ToolError
from agent_reach_lc.protocol import ReachResponse
from agent_reach_lc.redaction import outline_of
from agent_reach_lc.registry.agents import AgentEntry
from agent_reach_lc.shaping.text import notes_of

logger = logging.getLogger("agent_reach_lc")


class Trouble(NamedTuple):
    """`account` is safe to show another agent. `agent` is the stand-in that a dead tool's entry names."""

    kind: str
    account: str
    agent: str | None = None


INVALID_OUTPUT = Trouble("invalid_output", "Its answer was not valid.")
"""The complaint itself quotes the answer, which nobody else may see."""


class Stopped(ReachError):
    """Ends an agent's attempt for a reason that can be named."""

    def __init__(self, kind: str, account: str, agent: str | None = None) -> None:
        super().__init__(kind, account)
        self.trouble = Trouble(kind, account, agent)

    def __str__(self) -> str:
        return self.trouble.account


class Declined(Stopped):
    """Raise it in an agent to give a task back. The reason goes to the caller, never to another agent."""

    def __init__(self, reason: str = "") -> None:
        super().__init__("declined", "It declined the task.")
        self.args, self.reason = (reason,), reason


def tool_down(tool: str, response: ReachResponse | None) -> Trouble | None:
    if not (response and response.error and response.error.is_outage):
        return None
    notes = [note.partition(": ")[2] for note in notes_of(response)]
    account = " ".join([f"The tool {tool} is down ({response.error.code}).", *notes])
    return Trouble("tool_down", account, response.fallback_agent)


def out_of_turns(limit: int) -> Trouble:
    return Trouble("max_iterations", f"It used all of its {limit} turns.")


def model_failed(error: BaseException) -> Trouble:
    if isinstance(error, Stopped):
        return error.trouble
    # A provider's message can quote the prompt or part of a key, so the type must do.
    return Trouble("model_failed", f"Its model failed ({type(error).__name__}).")


def explained(agent: AgentEntry, error: Exception) -> tuple[Trouble, str]:
    """What another agent may be told of a failure, and the detail that is for the caller alone."""
    if isinstance(error, Stopped):
        trouble = INVALID_OUTPUT if error.trouble.kind == INVALID_OUTPUT.kind else error.trouble
        return trouble, (isinstance(error, Declined) and error.reason) or str(error)
    # Only a ToolError's message is written for a model to read.
    said = str(error) if isinstance(error, ToolError) else f"It raised {type(error).__name__}."
    trouble = Trouble("error", said) if agent.target else model_failed(error)
    where = f"\n{outline_of(error)}" if agent.target else ""
    logger.warning("The agent %s failed. %s%s", agent.agent_id, trouble.account, where)
    return trouble, trouble.account
