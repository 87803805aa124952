"""`ReachTeam`: the files of a crew, run on LangChain alone."""

import asyncio
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from langchain_core.runnables import Runnable, RunnableConfig, RunnableLambda, ensure_config

from agent_reach_lc.caller import Caller, calling_as
from agent_reach_lc.concurrency.bridge import run_sync
from agent_reach_lc.concurrency.threads import call_user, in_thread
from agent_reach_lc.errors import did_you_mean
from agent_reach_lc.langchain.agents import AgentRunner, taken_from
from agent_reach_lc.registry.agents import AgentEntry
from agent_reach_lc.registry.crews import TaskEntry
from agent_reach_lc.run_config import can_interrupt
from agent_reach_lc.teams.attempt import Attempt
from agent_reach_lc.teams.contracts import TEXT_KEY, checked_output, format_note
from agent_reach_lc.teams.crew_base import CrewBase
from agent_reach_lc.teams.crew_models import ModelChoice
from agent_reach_lc.teams.crew_record import RunRecord
from agent_reach_lc.teams.crew_run import CrewRun, after_rule, handed_on
from agent_reach_lc.teams.outcome import Outcome
from agent_reach_lc.teams.targets import answer_in, invoke
from agent_reach_lc.teams.work import Work
from agent_reach_lc.tracing.spans import span

_VERDICT = {
    "type": "object",
    "properties": {"valid": {"type": "boolean"}, "feedback": {"type": "string"}},
    "required": ["valid"],
}
_READ_HERE = ("role", "goal", "backstory", "llm", "manager_llm", "guardrail")
_task: ContextVar["_Task"] = ContextVar("reach_team_task")


class ReachTeam(CrewBase[RunRecord], Runnable[Mapping[str, Any], dict[str, Any]]):
    """A crew that needs no CrewAI. `kickoff` returns the run's record, and `invoke` that record as a dict."""

    def invoke(
        self, input: Mapping[str, Any], config: RunnableConfig | None = None, **_: Any
    ) -> dict[str, Any]:
        caller, config = taken_from(config)
        with calling_as(caller):
            return self._as_step().invoke(input, config)

    async def ainvoke(
        self, input: Mapping[str, Any], config: RunnableConfig | None = None, **_: Any
    ) -> dict[str, Any]:
        caller, config = taken_from(config)
        with calling_as(caller):
            return await self._as_step().ainvoke(input, config)

    def _as_step(self) -> Runnable[Mapping[str, Any], dict[str, Any]]:
        """The agents find the step's config, and so its callbacks, in the context."""

        async def arun(inputs: Mapping[str, Any]) -> dict[str, Any]:
            return (await self.akickoff(inputs)).as_dict()

        return RunnableLambda(lambda inputs: run_sync(arun(inputs)), arun, name=self.plan.settings.name)

    def _prepare(self, choice: ModelChoice) -> None:
        opened, plan = self._opened, self.plan

        def model_for(agent: AgentEntry) -> Any:
            is_set = opened.changes.names("agent", agent.agent_id, "llm")
            if (model := choice.for_agent(agent, is_set_in_python=is_set)) is None:
                raise ValueError("it has no model. Give it an llm, or pass llm= (--model).")
            return model

        self._runner = AgentRunner(self.reach, choose_model=model_for, hand_over=_hand_over)
        agents = [plan.agents[name] for name in plan.members]
        for agent in [*agents, *([plan.manager] if plan.is_hierarchical else [])]:
            try:
                self._runner.check_models([agent])
            except ValueError as error:
                opened.problems.append(plan.problem("agent", agent.agent_id, ("llm",), str(error)))
        if opened.own_tools:
            opened.problems.append(
                plan.problem("crew", "", (), "tools= is for CrewAI. Add yours to the registry.")
            )
        self._note_unused("crew", "", plan.settings)
        for agent in agents:
            self._note_unused("agent", agent.agent_id, agent)
        for name, task in plan.tasks.items():
            self._note_unused("task", name, task)

    def _note_unused(self, kind: str, name: str, entry: Any) -> None:
        opened = self._opened
        for key in (key for key, value in entry.crewai.items() if value and key not in _READ_HERE):
            message = f"{key!r} has no effect on LangChain.{did_you_mean(key, type(entry).model_fields)}"
            tell = opened.problems.append if opened.changes.names(kind, name, key) else opened.warnings.add
            tell(self.plan.problem(kind, name, ("crewai", key), message))

    async def _run(self, run: CrewRun, inputs: dict[str, Any]) -> RunRecord:
        await run.begin(inputs)
        # A graph that resumes tells the agents inside a node apart by the order in which they began.
        for stage in (
            [[name] for name in run.plan.tasks] if can_interrupt(ensure_config()) else run.plan.stages
        ):
            tasks = [_Task(self._runner, run, run.plan.tasks[name]) for name in stage]
            # A task that fails lets its neighbours finish, so that no write is cut short.
            for ending in await asyncio.gather(*(task.do() for task in tasks), return_exceptions=True):
                if ending is not None:
                    raise ending
        return run.record


class _Task:
    """One task of one run."""

    def __init__(self, runner: AgentRunner, run: CrewRun, task: TaskEntry) -> None:
        self.runner, self.run, self.task = runner, run, task
        self.agents = {**run.reach.agents, **run.plan.agents}
        self._rules = run.opened.rules_of(task)

    async def do(self) -> None:
        run, task = self.run, self.task
        is_routed = run.opened.plan.tasks[task.task_id].agent is None
        _task.set(self)
        with run.doing(task.task_id), span(run.reach, "task", task.task_id, input=task.description) as opened:
            is_minimal = run.plan.input_schema(task) is not None and not is_routed
            earlier = [] if is_minimal else run.plan.context_of(task)
            context = "\n\n---\n\n".join(handed_on(run.record.tasks[name].output) for name in earlier)
            outcome = await run.perform(task.task_id, self._work, context, has_rules=bool(self._rules))
            opened.set(status=outcome.status, output=outcome.output)
            if task.output_file:
                await in_thread(_save, Path(task.output_file), handed_on(outcome.output))

    def _work(self, context_of: Callable[[Attempt], str], **options: Any) -> Work:
        task = self.task
        expected = task.expected_output.strip() and f"Expected output: {task.expected_output.strip()}"
        words = [task.description.strip(), expected, "Answer in Markdown." if task.markdown else ""]

        async def run(attempt: Attempt) -> Any:
            agent = attempt.agent if attempt.is_fallback else self._as_lead(attempt.agent)
            runner = self.runner.among({**self.agents, agent.agent_id: agent})
            if agent.target is not None:
                return await runner.run(attempt)
            text = "\n\n".join(filter(None, [*words, context_of(attempt)]))
            attempt.state = replace(
                attempt, agent=agent, inputs={TEXT_KEY: text}, note="", output_schema=None
            )
            answer = await runner.run(attempt.state)
            attempt.is_cut_short = attempt.state.is_cut_short
            return answer

        async def repair(attempt: Attempt, answer: Any, request: str) -> Any:
            answer = await self.runner.repair(attempt.state, answer, request)
            attempt.is_cut_short = attempt.state.is_cut_short
            return answer

        return Work(self.run.reach, run, repair=repair, check=self._check if self._rules else None, **options)

    def _as_lead(self, agent: AgentEntry) -> AgentEntry:
        """The agent with the task's tools or, if it is the manager, with its coworkers."""
        plan, task = self.run.plan, self.task
        if plan.is_hierarchical:
            coworkers = [
                name for name in ([task.agent] if task.agent else plan.members) if name != agent.agent_id
            ]
            return agent.model_copy(update={"delegates": coworkers})
        tools = [tool.tool_id for tool in self.run.opened.tools_for(task.tools, agent.agent_id)]
        return agent.model_copy(update={"tools": tools}) if task.tools else agent

    async def _check(self, attempt: Attempt, output: Any) -> Any:
        for rule in self._rules:
            raw = handed_on(output)
            if isinstance(rule, str):
                question = (
                    f"Does the answer keep the rule? If not, say why.\n\nRule: {rule}\n\nAnswer:\n{raw}"
                )
                model = self.runner.model_of(attempt.agent)
                reply = await invoke(model, f"{question}\n\n{format_note(_VERDICT)}", None)
                verdict = checked_output(_VERDICT, answer_in(reply))
                has_passed, result = (
                    verdict["valid"],
                    None if verdict["valid"] else verdict.get("feedback", rule),
                )
            else:
                shown = SimpleNamespace(raw=raw, json_dict=output if isinstance(output, dict) else None)
                has_passed, result = await call_user(rule, shown)
            output = after_rule(attempt, output, has_passed, result)
        return output


async def _hand_over(agent_id: str, inputs: dict[str, Any], caller: Caller) -> Outcome:
    """Puts a handoff on the record of its task."""
    task = _task.get()
    work = task.runner.among(task.agents).work(caller=caller, agents=task.agents)
    outcome = await work.ado(agent_id, inputs, may_decline=True)
    task.run.record.tasks[task.task.task_id].delegated.append(outcome)
    return outcome


def _save(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
