"""Reasons not to take an agent's answer at its word. Each is a warning, as `code: sentence`."""

from collections.abc import Sequence
from typing import Any

from agent_reach_lc.caller import Caller
from agent_reach_lc.pipeline.adapters import compile_adapter
from agent_reach_lc.pipeline.health import flaw_of
from agent_reach_lc.pipeline.journal import Call
from agent_reach_lc.protocol import ReachRequest
from agent_reach_lc.registry.agents import AgentEntry
from agent_reach_lc.teams.attempt import Attempt
from agent_reach_lc.teams.contracts import as_text
from agent_reach_lc.teams.writes import distinct, error_of, still_open

_TASK_READ = 200


async def passes_validation(agent: AgentEntry, output: Any, caller: Caller) -> bool:
    if agent.result_validation is None:
        return True
    try:
        return bool(
            await compile_adapter(agent.result_validation)(output, ReachRequest(agent.agent_id, {}, caller))
        )
    except ValueError:
        return False


def about_answer(attempt: Attempt, output: Any) -> list[str]:
    agent = attempt.agent
    if attempt.is_cut_short and attempt.output_schema is None:  # An object that parsed is whole.
        return [f"cut_short: The answer of {agent.agent_id} was cut off at its model's limit of tokens."]
    if flaw_of(as_text(attempt.inputs)[:_TASK_READ], None, may_be_empty=True):
        return []  # A task about an error message is rightly answered in its words.
    texts = output.values() if isinstance(output, dict) else [as_text(output)]
    for text in texts if agent.health_check else ():
        if isinstance(text, str) and (flaw := flaw_of(text, None, may_be_empty=True)):
            return [f"low_quality: The answer of {agent.agent_id} {flaw}."]
    return []


def about_calls(every: Sequence[Call], own: Sequence[Call]) -> list[str]:
    """What the agent's last word from a tool was, and the writes that anyone left in doubt."""
    found = []
    for call in {call.tool_id: call for call in own}.values():
        error = call.response and call.response.error
        if error and call.status == "failed" and error.is_outage:
            found.append(f"tool_down: The tool {call.tool_id} was down ({error.code}).")
        elif error and call.status == "failed" and not call.is_read:
            found.append(_about_write(call))
        elif call.response and call.response.source == "stale":
            found.append(f"stale: The tool {call.tool_id} gave an old result.")
    return list(dict.fromkeys([*found, *about_writes(every)]))


def about_writes(calls: Sequence[Call]) -> list[str]:
    return list(dict.fromkeys(map(_about_write, still_open(distinct(calls)))))


def _about_write(call: Call) -> str:
    fate = {"unknown": "may or may not have happened", "pending": "is not done yet"}.get(call.status)
    return f"write_{call.status}: A write to {call.tool_id} {fate or f'was not made ({error_of(call)})'}."
