"""Reads from CrewAI's event scopes which attempt at which task is making a call."""

from crewai.context import capture_execution_context

from agent_reach_lc.caller import Caller
from agent_reach_lc.run_config import FIRST_ATTEMPT


def caller_of_task() -> Caller:
    """A task opens one scope for each kickoff, and its agent a new one inside it for each retry."""
    attempts: dict[str, str] = {}
    task = None
    for event_id, kind in capture_execution_context().event_id_stack:
        if kind in ("task_started", "lite_agent_execution_started"):
            task = f"crew task {event_id}"
            attempts[task] = FIRST_ATTEMPT
        elif kind == "agent_execution_started" and task:
            attempts[task] = event_id
        elif kind == "tool_usage_started":
            task = None  # An agent started by a tool is a coworker, working within this attempt.
    return Caller(attempts=attempts)
