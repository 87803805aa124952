"""Opens a crew, of either format, for whichever framework will run it."""

import os
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from agent_reach_lc.errors import Problem, RegistryError
from agent_reach_lc.interface import ReachLike
from agent_reach_lc.reach import Reach
from agent_reach_lc.registry.agent_checks import check_agent
from agent_reach_lc.registry.crew_changes import Changes
from agent_reach_lc.registry.crew_checks import check_crew
from agent_reach_lc.registry.crew_stock import read_stock
from agent_reach_lc.registry.crews import CrewPlan, TaskEntry
from agent_reach_lc.registry.entries import Registry, ToolEntry, admits_agent
from agent_reach_lc.registry.sources import Source
from agent_reach_lc.teams.lookup import expanded


@dataclass
class OpenedCrew:
    """An adapter adds the mistakes that only it can see to `problems`, and then calls `raise_problems`.

    Attributes:
        source: The absolute path that it was read from, if it has one.
        own_tools: Tools that are given in Python, and are not the registry's, by name.
        warnings: Keys that are read, and have no effect.
    """

    reach: ReachLike
    plan: CrewPlan
    source: str | None = None
    changes: Changes = field(default_factory=Changes)
    own_tools: Mapping[str, Any] = field(default_factory=dict)
    functions: Mapping[str, Any] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)
    warnings: set[Problem] = field(default_factory=set)

    def raise_problems(self) -> None:
        if self.problems:
            error = RegistryError(self.problems)
            self.problems.clear()  # An agent that is built in mid-run must not spoil later runs.
            raise error

    def rules_of(self, task: TaskEntry) -> list[Any]:
        """A task's guardrails, each a function or a rule in words."""
        given = task.crewai.get("guardrail") or []
        rules = [*task.guardrail, *(given if isinstance(given, list | tuple) else [given])]
        return [self.functions.get(rule, rule) if isinstance(rule, str) else rule for rule in rules]

    def tools_for(self, patterns: Collection[str], agent_id: str | None) -> list[ToolEntry]:
        """In the order of the patterns, and only those that the pipeline would let the agent call."""
        tools, agents = self.reach.tools, self.reach.agents
        ids = dict.fromkeys(tool_id for pattern in patterns for tool_id in expanded(pattern, tools))
        return [tools[tool_id] for tool_id in ids if admits_agent(tools[tool_id], agent_id, agents)]


def open_crew(
    source: Source | None,
    reach: ReachLike | None,
    changes: Changes,
    own_tools: Mapping[str, Any] | None = None,
    functions: Mapping[str, Any] | None = None,
) -> OpenedCrew:
    """With no `source`, the crew is the one that `reach` has loaded.

    Raises:
        RegistryError: If a file of ours has mistakes. Other mistakes are left in `problems`.
    """
    path = Path(source).expanduser() if isinstance(source, str | os.PathLike) else None
    problems: list[Problem] = []
    warnings: list[Problem] = []
    plan = read_stock(path, problems, warnings) if path else None
    if plan is None:
        reach, plan = _from_registry(source, reach, functions)
    opened = OpenedCrew(
        reach or Reach.from_registry({}),
        changes.applied(plan, problems),
        str(path.resolve()) if path else None,
        changes,
        own_tools or {},
        functions or {},
        problems,
        set(warnings),
    )
    if plan.is_stock or changes != Changes():
        _check(opened)
    return opened


def _from_registry(
    source: Source | None, reach: Any, functions: Mapping[str, Callable[..., Any]] | None
) -> tuple[ReachLike, CrewPlan]:
    earlier = None
    if reach is None and source is not None:
        reach = Reach.from_registry(source, functions=functions)
    elif not hasattr(reach, "crew"):
        raise TypeError(
            f"A crew in a registry file needs a Reach or a ReachClient, not {type(reach).__name__}."
        )
    elif source is not None:
        earlier = reach.crew
        reach.add(source)
    if reach.crew is None or reach.crew is earlier:
        name = str(source) if isinstance(source, str | os.PathLike) else "<registry>"
        message = "It has no tasks. A crew is a registry with a tasks section, or a stock CrewAI folder."
        raise RegistryError([Problem(name, None, message)])
    return reach, reach.crew


def _check(opened: OpenedCrew) -> None:
    plan, reach = opened.plan, opened.reach
    declared = {name for kind, name in plan.nodes if kind == "agent"}
    named = {"tools": {*reach.tools, *opened.own_tools}, "agents": {*plan.agents, *declared, *reach.agents}}
    known = replace(plan, agents={**reach.agents, **plan.agents})
    opened.problems += check_crew(known, reach.tools, named)
    for name, agent in plan.agents.items():
        mistakes = list(check_agent(agent, Registry(reach.tools, known.agents), named))
        mistakes += [
            (("tools",), f"the registry does not let it use {pattern!r}.")
            for pattern in agent.tools
            if pattern in reach.tools and not opened.tools_for([pattern], name)
        ]
        opened.problems += [plan.problem("agent", name, path, message) for path, message in mistakes]
    # A stock task may name one of the registry's agents.
    wanted = [*(agent.fallback for agent in plan.agents.values()), plan.settings.manager]
    wanted += [name for task in plan.tasks.values() for name in (task.agent, task.fallback)]
    extra = {
        name: reach.agents[name] for name in wanted if name and name in reach.agents.keys() - plan.agents
    }
    opened.plan = replace(plan, agents={**plan.agents, **extra})
