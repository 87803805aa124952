"""The agents that a router may use, and what each is to be given."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from agent_reach_lc import jsontext
from agent_reach_lc.errors import did_you_mean
from agent_reach_lc.interface import ReachLike
from agent_reach_lc.registry.agents import AgentEntry
from agent_reach_lc.teams.choice import Candidate, candidates, on_duty
from agent_reach_lc.teams.contracts import Contract, minimal_input
from agent_reach_lc.teams.lookup import ids_matching
from agent_reach_lc.teams.trouble import Stopped

CONTEXT_KEY = "context"


def agents_matching(agents: Mapping[str, AgentEntry], patterns: str | Iterable[str] | None) -> list[str]:
    """Raises `ValueError` for an id or glob that matches none."""
    return ids_matching(agents, patterns, "agent")


class Roster:
    """`workers` take tasks. The planner and the writer do not."""

    def __init__(
        self, reach: ReachLike, patterns: str | Iterable[str] | None, duties: Mapping[str, str | None]
    ) -> None:
        self.reach, self.agents = reach, dict(reach.agents)
        chosen = {name: self.agents[name] for name in agents_matching(self.agents, patterns)}
        for duty, name in duties.items():
            if name is not None and name not in self.agents:
                raise ValueError(
                    f"{duty}: the registry has no agent {name!r}.{did_you_mean(name, self.agents)}"
                )
        self.default, self.planner, self.writer = (
            duties.get(duty) or on_duty(chosen, duty) for duty in ("default", "planner", "writer")
        )
        self.workers = {
            name: agent for name, agent in chosen.items() if name not in (self.planner, self.writer)
        }
        if self.default:
            self.workers[self.default] = self.agents[self.default]
        if not self.workers:
            raise ValueError(
                "The registry has no agent that could take a task. Declare some under `agents:`."
            )

    async def ranked(self, task: str, where: Callable[[str], bool] | None = None) -> list[Candidate]:
        def allowed(name: str) -> bool:
            return name in self.workers and (where is None or where(name))

        return await candidates(self.reach, task, agents=self.agents, allowed=allowed)

    def given(
        self, name: str, task: str, fields: Mapping[str, Any], context: Mapping[str, Any] | None = None
    ) -> tuple[dict[str, Any], str]:
        """The fields and the text for an agent. Earlier results go in its `context` field, or else with the text."""
        schema = self.agents[name].input_schema
        contract = Contract.of(schema) if schema else None
        is_wanted = context or (contract and CONTEXT_KEY in contract.required and len(contract.fields) > 1)
        if is_wanted and contract and CONTEXT_KEY in contract.fields.keys() - fields.keys():
            value, is_object = dict(context or {}), contract.admits(CONTEXT_KEY, "object")
            return {**fields, CONTEXT_KEY: value if is_object else jsontext.dumps(value)}, task
        if context:
            task += f"\n\nResults of earlier steps: {jsontext.dumps(context)}"
        return dict(fields), task

    def fits(self, name: str, task: str, fields: Mapping[str, Any]) -> bool:
        try:
            minimal_input(self.agents[name].input_schema, *self.given(name, task, fields))
        except Stopped:
            return False
        return True
