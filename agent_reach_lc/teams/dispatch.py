"""Sees a routed task through: by one agent, or by a planner, the agents of its parts and a writer."""

import asyncio
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from agent_reach_lc.caller import Caller, current_caller, new_id
from agent_reach_lc.teams import plans
from agent_reach_lc.teams.attempt import Attempt, Hold
from agent_reach_lc.teams.contracts import Contract
from agent_reach_lc.teams.outcome import Outcome, Setback
from agent_reach_lc.teams.plans import Part
from agent_reach_lc.teams.roster import CONTEXT_KEY
from agent_reach_lc.teams.routes import Route, Routes
from agent_reach_lc.teams.trouble import Stopped
from agent_reach_lc.teams.work import Work

_LONGEST_PLAN_S = 86_400
_SIGNS_OF_COMPLEXITY = ("max_iterations", "declined", "invalid_output")
_NO_AGENT = "No agent can take this task."


class Dispatch:
    """One task.

    Args:
        new_work: Makes a `Work` from its options.
        on_part: Given the account of each part as it ends.
    """

    def __init__(
        self,
        routes: Routes,
        new_work: Callable[..., Work],
        task: str,
        fields: Mapping[str, Any],
        *,
        task_id: str | None,
        max_parallel: int,
        on_part: Callable[[dict[str, Any]], Any],
    ) -> None:
        self._routes, self._roster, self._new_work = routes, routes.roster, new_work
        self._task, self._fields, self._task_id, self._on_part = task, fields, task_id, on_part
        self._slots = asyncio.Semaphore(max_parallel)
        self._outcomes: list[Outcome] = []

    async def along(self, route: Route) -> Outcome:
        if route.path == "planned":
            return await self._under_one_lease(route)
        if route.agent is None:
            return self._without_agent(route)
        others = [candidate.agent for candidate in route.candidates]
        outcome = await self._give(
            self._new_work(task_id=self._task_id), route.agent, others, self._task, self._fields
        )
        if (
            outcome.setbacks
            and outcome.setbacks[0].reason in _SIGNS_OF_COMPLEXITY
            and outcome.status != "success"
        ):
            await self._routes.note_mistake(route)
        return outcome

    def _without_agent(self, route: Route) -> Outcome:
        unfit = [
            Setback(
                candidate.agent, "invalid_input", "The task does not give what its input_schema asks for."
            )
            for candidate in route.candidates
        ]
        return Outcome("failed", setbacks=unfit, failure=_NO_AGENT)

    async def _give(
        self,
        work: Work,
        first: str,
        others: list[str],
        task: str,
        fields: Mapping[str, Any],
        context: Mapping[str, Any] | None = None,
        caveat: str = "",
    ) -> Outcome:
        """A task that is declined moves on once, and then goes to the default agent."""
        roster, default = self._roster, self._roster.default
        fitting = (
            name for name in others if name not in (first, default) and roster.fits(name, task, fields)
        )
        outcome = None
        for name in dict.fromkeys([first, next(fitting, None), default]):
            if name and (outcome is None or outcome.was_declined):
                given, text = roster.given(name, task, fields, context)
                may_decline = name != default and len(roster.workers) > 1
                outcome = await work.ado(
                    name, given, text=text, last_resort=default, may_decline=may_decline, caveat=caveat
                )
        assert outcome
        return outcome

    async def _under_one_lease(self, route: Route) -> Outcome:
        """The whole plan is one attempt at the task, so that a second dispatch waits and repeats no write."""
        task_id = self._task_id or new_id()
        caller = Caller(attempts={f"task {task_id}": new_id()}).within(current_caller.get())
        whole = Attempt(plans.PLANNER, {}, caller=caller)
        hold = Hold(self._roster.reach.desk.leases, task_id, whole, _LONGEST_PLAN_S, lambda call: None)
        try:
            outcome = await hold.run(lambda: self._planned(route), may_be_held=self._task_id is not None)
        except Stopped as stop:
            outcome = Outcome("failed", failure=f"The task was not finished. {stop}")
        steps = self._outcomes
        return replace(
            outcome,
            setbacks=[setback for step in steps for setback in step.setbacks],
            calls=list(whole.journal.calls),
            usage=sum(step.usage for step in steps),
        )

    async def _planned(self, route: Route) -> Outcome:
        roster, parts = self._roster, list[Part]()

        async def check(attempt: Attempt, plan: Any) -> Any:
            parts[:] = await plans.parts_of(plan, roster, self._fields)
            return plan

        planner = roster.agents[roster.planner] if roster.planner else plans.PLANNER
        shown = list(dict.fromkeys([*route.relevant, *filter(None, [roster.default]), *roster.workers]))
        agents = plans.describe(roster, shown[: plans.MAX_AGENTS_SHOWN], self._fields)
        told = {**self._fields, "task": self._task, "agents": agents}
        plan = self._kept(
            await self._new_work(check=check).ado(
                planner,
                told,
                text=self._task if planner.input_schema else "",
                output_schema=planner.output_schema or plans.PLAN_SCHEMA,
            )
        )
        if not (plan.ok and parts):
            return await self._without_plan(plan)
        if len(parts) == 1:
            await self._routes.note_mistake(route)
        return await self._composed(plan, parts, await self._run_parts(parts))

    async def _without_plan(self, plan: Outcome) -> Outcome:
        why = _NO_AGENT if plan.ok else f"No plan could be made. {plan.setbacks[-1].detail}"
        if (default := self._roster.default) is None:
            return Outcome("failed", failure=why)
        outcome = self._kept(await self._give(self._new_work(), default, [], self._task, self._fields))
        if plan.ok or not outcome.ok:
            return outcome
        warning = f"degraded: The default agent {default} answered, as no plan could be made."
        return replace(outcome, status="partial", is_degraded=True, warnings=[warning, *outcome.warnings])

    async def _run_parts(self, parts: list[Part]) -> list[Outcome]:
        running: list[asyncio.Task[Outcome]] = []

        async def run(part: Part) -> Outcome:
            needed = {number: await running[number - 1] for number in part.needs}
            if failed := [str(number) for number, outcome in needed.items() if not outcome.ok]:
                outcome = Outcome(
                    "failed", failure=f"It was not started, as part {', '.join(failed)} was not done."
                )
            else:
                async with self._slots:
                    outcome = self._kept(await self._run_part(part, needed))
            account = {"number": part.number, "task": part.task, "agent": outcome.agent or part.agent}
            self._on_part({**account, "status": outcome.status, "output": outcome.text})
            return outcome

        running += [asyncio.create_task(run(part)) for part in parts]
        try:
            return await asyncio.gather(*running)
        finally:
            for task in running:
                task.cancel()

    async def _run_part(self, part: Part, needed: Mapping[int, Outcome]) -> Outcome:
        schema = self._roster.agents[part.agent].input_schema
        declared = Contract.of(schema).fields.keys() if schema else set()
        context, handed_on = {}, {}
        for number, outcome in needed.items():
            # An agent that declares fields of an earlier output gets those alone.
            named = declared & outcome.output.keys() if isinstance(outcome.output, dict) else set()
            handed_on.update({name: outcome.output[name] for name in named})
            if not named or len(needed) > 1 or CONTEXT_KEY in declared:
                context[f"part {number}"] = outcome.output
        # What the caller supplied is never replaced by what a model wrote.
        fields = {**part.input, **handed_on, **self._fields}
        caveat = " ".join(dict.fromkeys(outcome.caveat for outcome in needed.values())).strip()
        others = [candidate.agent for candidate in await self._roster.ranked(part.task)]
        return await self._give(self._new_work(), part.agent, others, part.task, fields, context, caveat)

    async def _composed(self, plan: Outcome, parts: list[Part], results: list[Outcome]) -> Outcome:
        roster, pairs = self._roster, list(zip(parts, results, strict=True))
        summary = "\n\n".join(
            f"{part.number}. {part.task}\n{'' if result.ok else 'NOT DONE. '}{result.whole_text}"
            for part, result in pairs
        )
        if not any(result.ok for result in results):
            return Outcome("failed", failure=f"No part of the task was done.\n\n{summary}")
        warnings = [
            f"part_failed: Part {part.number} was not done." for part, result in pairs if not result.ok
        ]
        writer = roster.agents[roster.writer] if roster.writer else plans.WRITER
        told = {"user_query": self._task, "summary": summary}
        if writer.input_schema:
            told = {**self._fields, **told}
        reply = Outcome("partial", summary)
        if roster.writer or self._routes.has_model:
            text = f"{self._task}\n\n{summary}" if writer.input_schema else ""
            reply = self._kept(await self._new_work().ado(writer, told, text=text))
        if not reply.ok:
            warning = "degraded: The writer failed, so these are the results as they came."
            reply = Outcome("partial", summary, is_degraded=True, warnings=[warning])
        steps = [plan, *results, reply]
        warnings += [warning for step in steps for warning in step.warnings]
        return replace(
            reply,
            status="partial" if warnings else "success",
            is_degraded=any(step.is_degraded for step in steps),
            warnings=list(dict.fromkeys(warnings)),
        )

    def _kept(self, outcome: Outcome) -> Outcome:
        self._outcomes.append(outcome)
        return outcome
