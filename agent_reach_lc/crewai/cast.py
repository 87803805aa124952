"""Builds CrewAI's agents, tasks and crew from a plan."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from crewai import Crew
from crewai.tools import tool
from crewai.utilities.i18n import get_i18n

from agent_reach_lc.caller import Caller
from agent_reach_lc.crewai import kickoff, tracing
from agent_reach_lc.crewai.arguments import Arguments
from agent_reach_lc.crewai.members import ANY_OUTPUT, ReachAgent, ReachTask
from agent_reach_lc.crewai.tools import ReachCrewTool, never_cache
from agent_reach_lc.offers.agents import agent_offers
from agent_reach_lc.offers.kits import fitting_kit
from agent_reach_lc.offers.selection import Offers, agent_names_of
from agent_reach_lc.registry.agents import AgentEntry
from agent_reach_lc.registry.crews import MANAGER, TaskEntry
from agent_reach_lc.teams.crew_models import ModelChoice
from agent_reach_lc.teams.crew_source import OpenedCrew
from agent_reach_lc.teams.trouble import Declined

_TEXTS = ("role", "goal", "backstory")
_TASK_KEYS = {
    "description",
    "expected_output",
    "async_execution",
    "markdown",
    "output_file",
    "guardrail_max_retries",
}


class Cast:
    """What it cannot build is added to the mistakes of `opened`.

    Attributes:
        rules: For each task whose guardrails lead to a repair and a fallback, those guardrails.
    """

    def __init__(self, opened: OpenedCrew, choice: ModelChoice) -> None:
        tracing.install()
        self.opened, self.reach, self.plan = opened, opened.reach, opened.plan
        self._choice, self._own_tools = choice, opened.own_tools
        self._arguments = Arguments(opened, choice)
        self._tools: dict[tuple[Any, ...], list[Any]] = {}
        self.rules: dict[str, list[Any]] = {}

    def crew(self) -> Crew:
        """A new one each time. Raises `RegistryError`."""
        plan, settings = self.plan, self.plan.settings
        agents = {name: self.agent(plan.agents[name]) for name in plan.members}
        arguments = self._arguments.of("crew", "", settings.crewai)
        tasks: dict[str, Any] = {}
        for name, entry in plan.tasks.items():
            tasks[name] = self._task(entry, agents, tasks)
        manager = agents.pop(settings.manager, None) if settings.manager else None
        if plan.is_hierarchical and "manager_agent" not in arguments:
            arguments["manager_agent"] = manager or self._manager(arguments)
        self._check_isolation(arguments)
        self.opened.raise_problems()
        arguments |= {"agents": list(agents.values()), "tasks": list(tasks.values())}
        crew = self._arguments.built(
            Crew, "crew", "", {"name": settings.name, "process": settings.process, **arguments}
        )
        self.opened.raise_problems()
        assert crew
        return crew

    def agent(self, entry: AgentEntry) -> Any:
        """None if it has a mistake."""
        name, is_stock = entry.agent_id, self.plan.is_stock and ("agent", entry.agent_id) in self.plan.nodes
        defaults = {"role": name, "goal": entry.capability, "backstory": entry.instructions or ""}
        arguments: dict[str, Any] = {} if is_stock else {**defaults, "max_iter": entry.max_iterations + 1}
        arguments |= {key: text for key in _TEXTS if (text := getattr(entry, key))}
        if entry.instructions and entry.backstory:
            arguments["backstory"] = f"{entry.backstory}\n{entry.instructions}"
        arguments |= self._arguments.of("agent", name, entry.crewai)
        given = self._choice.for_agent(
            entry, is_set_in_python=self.opened.changes.names("agent", name, "llm")
        )
        arguments |= {
            "llm": self._arguments.model("agent", name, "llm", given),
            "tools": self.tools_of(entry, name),
        }
        return self._arguments.built(ReachAgent, "agent", name, {**arguments, "agent_id": name, "cast": self})

    def member(self, entry: AgentEntry, beside: Any) -> Any:
        """The agent of an entry in the crew of `beside`, built now if it is not of that crew."""
        crew = getattr(beside, "crew", None)
        for agent in (beside, *getattr(crew, "agents", ())):
            if getattr(agent, "agent_id", None) == entry.agent_id:
                return agent
        agent = self.agent(entry)
        self.opened.raise_problems()
        agent.crew = crew
        return agent

    def tools_of(self, entry: AgentEntry | TaskEntry, agent_id: str | None) -> list[Any]:
        own = [self._own_tools[name] for name in entry.tools if name in self._own_tools]
        patterns = tuple(name for name in entry.tools if name not in self._own_tools)
        delegates = tuple(getattr(entry, "delegates", ()))
        key = (agent_id, patterns, delegates)
        if (patterns or delegates) and key not in self._tools:
            # A stock agent's name would be refused outside its own attempts, which name it in any case.
            is_unknown = agent_names_of(self.reach).refusal(Caller(agent=agent_id))
            offers = Offers(self.reach, agent=None if is_unknown else agent_id, strict=True, snake_case=True)
            kit = fitting_kit(offers, self.opened.tools_for(patterns, agent_id))
            kit += agent_offers(offers, delegates, partial(kickoff.hand_over, self))
            self._tools[key] = list(map(ReachCrewTool.of, kit))
        return [*own, *entry.crewai.get("tools", ()), *self._tools.get(key, ())]

    @staticmethod
    def errand(agent: Any) -> Any:
        """The task of an agent that another has called as a tool. Its fields come as the context."""
        return ReachTask(description="Do what you are asked below.", expected_output=ANY_OUTPUT, agent=agent)

    @staticmethod
    def decline_tool(on_decline: Callable[[Declined], None]) -> Any:
        @tool("decline_task")
        def decline(reason: str) -> str:
            """Give the task back, if it is not one that you can do."""
            on_decline(Declined(reason))
            return "Declined."

        decline.cache_function = never_cache
        return decline

    def _task(self, entry: TaskEntry, agents: Mapping[str, Any], earlier: Mapping[str, Any]) -> Any:
        name, plan = entry.task_id, self.plan
        arguments = {"name": name, **entry.model_dump(include=_TASK_KEYS)}
        if not plan.is_stock and not entry.expected_output:
            arguments["expected_output"] = ANY_OUTPUT
        arguments |= self._arguments.of("task", name, entry.crewai)
        arguments.pop("guardrail", None)
        rules = self.opened.rules_of(entry)
        if self._is_left_to_crewai(entry) and agents.get(entry.agent or ""):
            arguments |= {"guardrail": rules[0]} if len(rules) == 1 else {"guardrails": rules or None}
        else:
            self.rules[name] = rules
        if entry.context is not None:
            arguments["context"] = [earlier[source] for source in entry.context if earlier.get(source)]
        nominal = next(iter(agents), "") if plan.needs_routing(entry) else ""
        arguments |= {"agent": agents.get(entry.agent or nominal), "tools": self.tools_of(entry, entry.agent)}
        return self._arguments.built(ReachTask, "task", name, {**arguments, "task_id": name})

    def _is_left_to_crewai(self, task: TaskEntry) -> bool:
        """Whether it is a stock task that uses nothing of ours, so that its guardrails run it again."""
        plan, agent = self.plan, self.plan.agents.get(task.agent or "")
        has_schema = plan.input_schema(task) is not None or plan.output_schema(task) is not None
        return plan.is_stock and not (has_schema or task.fallback or agent is None or agent.fallback)

    def _manager(self, crew: Mapping[str, Any]) -> Any:
        """The one that CrewAI would make."""
        texts = get_i18n(prompt_file=crew.get("prompt_file"))
        arguments = {key: texts.retrieve("hierarchical_manager_agent", key) for key in _TEXTS}
        llm = crew.get("manager_llm") or self._arguments.model("crew", "", "llm", self._choice.for_crew())
        verbose = crew.get("verbose", False)
        return ReachAgent(
            **arguments, llm=llm, allow_delegation=True, verbose=verbose, agent_id=MANAGER, cast=self
        )

    def _check_isolation(self, crew: Mapping[str, Any]) -> None:
        """Settings under which an agent would see more than its input schema."""
        minimal = next(
            (task for task in self.plan.tasks.values() if self.plan.input_schema(task) is not None), None
        )
        reasons = {
            "memory": "a crew's memory shows every agent the work of the others",
            "planning": "a crew's plan is made from every task, and shown in each",
            "manager_agent": "an Agent of your own is shown every output. Name the manager by its id",
        }
        for key, reason in reasons.items() if minimal else ():
            if minimal and crew.get(key) and not isinstance(crew[key], ReachAgent):
                message = f"the task {minimal.task_id!r} has an input_schema, but {reason}."
                self._arguments.report("crew", "", key, message)
        if crew.get("stream"):
            self._arguments.report("crew", "", "stream", "stream is not supported. Use on_progress.")
