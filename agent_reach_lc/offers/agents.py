"""Registry agents as tools, for another agent to hand work to."""

from collections.abc import Awaitable, Callable, Iterable
from typing import Any, TypeAlias

from agent_reach_lc.caller import Caller
from agent_reach_lc.offers.builtins import BUILTIN_NAMES
from agent_reach_lc.offers.offer import Offer
from agent_reach_lc.offers.selection import Offers, select
from agent_reach_lc.protocol import CallError, ReachResponse
from agent_reach_lc.registry.agents import AgentEntry
from agent_reach_lc.schemas.names import tool_names
from agent_reach_lc.teams.contracts import TEXT_KEY
from agent_reach_lc.teams.outcome import Outcome
from agent_reach_lc.teams.steps import account, steps_of_writes

Do: TypeAlias = Callable[[str, dict[str, Any], Caller], Awaitable[Outcome]]
_ANY_TASK = {
    "type": "object",
    "properties": {
        TEXT_KEY: {"type": "string", "description": "The whole task. The agent sees nothing else."}
    },
    "required": [TEXT_KEY],
}


def agent_offers(offers: Offers, agent_ids: Iterable[str], do: Do) -> list[Offer]:
    """Each is named `ask_` and the agent's id, and takes the agent's `input_schema`."""
    agents = [offers.reach.agents[agent_id] for agent_id in dict.fromkeys(agent_ids)]
    taken = {*offers.names.values(), *BUILTIN_NAMES}
    names = tool_names([f"ask_{agent.agent_id}" for agent in agents], snake_case=True, reserved=taken)
    return [_offer(offers, agent, name, do) for agent, name in zip(agents, names.values(), strict=True)]


def _offer(offers: Offers, agent: AgentEntry, name: str, do: Do) -> Offer:
    async def ask(arguments: dict[str, Any], caller: Caller) -> ReachResponse:
        return _response_of(await do(agent.agent_id, arguments, caller), name)

    tools = select(offers.reach, None, agent=agent.agent_id)
    only_reads = not (agent.target or agent.delegates or agent.fallback) and all(
        tool.is_read for tool in tools
    )
    description = f"Hand a task to the agent {agent.agent_id}: {agent.capability}"
    parameters = agent.input_schema or _ANY_TASK
    return offers.builtin(name, description, parameters, ask, is_read=only_reads)


def _response_of(outcome: Outcome, name: str) -> ReachResponse:
    response = ReachResponse(outcome.status, outcome.output, tool_id=name, usage=outcome.usage or None)
    response.warnings, response.source = outcome.warnings, "fallback" if outcome.is_degraded else "live"
    if outcome.ok:
        response.text = outcome.whole_text
        return response
    writes = steps_of_writes(outcome.writes)
    code = "declined" if outcome.was_declined else "agent_failed"
    response.error = CallError(code, outcome.failure, no_effect=not writes)
    response.text = f"Failed ({code}): {outcome.failure}"
    if writes:
        response.text += f"\nIt made these writes, so do not ask for them again:\n{account(writes)}"
    return response
