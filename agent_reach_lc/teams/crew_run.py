"""One run of a crew: what each task is given, who does it, and what is kept of it. Frameworks run the attempts."""

import logging
import time
from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from agent_reach_lc import jsontext
from agent_reach_lc.caller import Caller, calling_as
from agent_reach_lc.errors import CrewFailed, RegistryError, is_pause
from agent_reach_lc.redaction import outline_of
from agent_reach_lc.registry.agents import AgentEntry
from agent_reach_lc.registry.crews import INPUTS, TaskEntry, fields_of
from agent_reach_lc.teams import crew_start
from agent_reach_lc.teams.attempt import Attempt
from agent_reach_lc.teams.contracts import checked_output, format_note
from agent_reach_lc.teams.crew_record import Progress, RunRecord, TaskRecord
from agent_reach_lc.teams.crew_source import OpenedCrew
from agent_reach_lc.teams.outcome import Outcome
from agent_reach_lc.teams.trouble import Stopped
from agent_reach_lc.teams.work import Work
from agent_reach_lc.tracing.spans import span

logger = logging.getLogger("agent_reach_lc")
_A_DAY_MS = 86_400_000


def handed_on(output: Any) -> str:
    return output if isinstance(output, str) else jsontext.dumps(output)


def after_rule(attempt: Attempt, output: Any, has_passed: bool, result: Any) -> Any:
    """What a guardrail leaves of an output. `result` is its complaint, or what to keep. Raises `Stopped`."""
    if not has_passed:
        raise Stopped("invalid_output", f"The answer breaks a rule: {result}")
    return output if result is None else checked_output(attempt.output_schema, getattr(result, "raw", result))


@dataclass(frozen=True)
class Brief:
    """What goes with a task's description.

    Attributes:
        context: Earlier outputs, for an agent with no input schema.
        caveats: What is in doubt about the outputs that it draws on.
    """

    context: str
    caveats: str
    is_minimal: bool

    def for_attempt(self, attempt: Attempt) -> str:
        sees_fields = self.is_minimal or attempt.agent.input_schema is not None
        given = (jsontext.dumps(attempt.inputs) if attempt.inputs else "") if sees_fields else self.context
        form = format_note(attempt.output_schema) if attempt.output_schema else ""
        return "\n\n".join(filter(None, [given, self.caveats, attempt.note, form]))


MakeWork = Callable[..., Work]
"""Given a function from an attempt to its context, and `Work`'s options, makes a `Work` that a framework runs."""


class CrewRun:
    def __init__(self, opened: OpenedCrew, on_progress: Callable[[Progress], Any] | None = None) -> None:
        self.opened, self.reach, self.plan = opened, opened.reach, opened.plan
        self.record = RunRecord(
            {name: TaskRecord(name, task.agent) for name, task in self.plan.tasks.items()}
        )
        self.inputs: dict[str, Any] = {}
        self.has_begun = False
        self._next_in_line: dict[str, list[str]] = {}
        self._on_progress = on_progress

    @property
    def is_over(self) -> bool:
        return self.record.journal.is_closed

    @property
    def is_held(self) -> bool:
        """Whether it is inside `running`, as opposed to ended, or started by the framework alone."""
        return bool(self.record.trace_id) and not self.is_over

    @contextmanager
    def running(self, inputs: Mapping[str, Any], caller: Caller) -> Iterator[None]:
        """Holds the whole run, as one trace. What goes wrong once it has begun becomes `CrewFailed`."""
        facts = {"entry": "crew", "source": self.opened.source, "input": dict(inputs)}
        with span(self.reach, "run", self.plan.settings.name, caller=caller, **facts) as opened:
            self.record.trace_id = opened.trace_id
            try:
                with calling_as(Caller(watchers=(self.record.journal,)).within(caller)):
                    yield
                self.record.ending = "finished"
            except (CrewFailed, RegistryError):
                raise
            except Exception as error:
                if is_pause(error):
                    raise
                raise self._failure(None, error) from error
            finally:
                self.record.ending = self.record.ending or "failed"
                self.record.journal.is_closed = True  # Whatever still runs can make no write.
            opened.set(status=self.record.status, output=handed_on(self.record.output))

    async def begin(self, inputs: Mapping[str, Any]) -> None:
        """Raises `RegistryError` if the crew cannot run with these inputs."""
        self.has_begun = True
        start = await crew_start.prepare(self.reach, self.plan, inputs)
        self.plan, self.inputs, self._next_in_line = start.plan, start.inputs, start.next_in_line

    @contextmanager
    def doing(self, task_id: str) -> Iterator[TaskRecord]:
        """Holds all the work on one task."""
        if self.is_over:
            raise CrewFailed("The run was stopped.", self.record)
        record, started = self.record.tasks[task_id], time.perf_counter()
        record.status, record.agent = "running", self.lead_of(self.plan.tasks[task_id]).agent_id
        record.journal.on_call = lambda call: self._tell(Progress("call", record, call))
        self._tell(Progress("started", record))
        status: Any = "failed"
        try:
            with calling_as(Caller(watchers=(self.record.journal, record.journal))):
                yield record
            status = "partial" if record.warnings else "success"
        except CrewFailed:
            raise
        except Exception as error:
            if is_pause(error):
                raise
            raise self._failure(record, error) from error
        finally:
            record.status, record.duration_ms = status, (time.perf_counter() - started) * 1000
            self._tell(Progress("ended", record))

    def lead_of(self, task: TaskEntry) -> AgentEntry:
        """The agent that answers for a task."""
        return self.plan.manager if self.plan.is_hierarchical else self.plan.agents[task.agent or ""]

    async def perform(self, task_id: str, make_work: MakeWork, context: str, *, has_rules: bool) -> Outcome:
        """Do a task, inside `doing`. Raises `CrewFailed` if no agent gives a usable answer."""
        plan, record = self.plan, self.record.tasks[task_id]
        task = plan.tasks[task_id]
        agents = _AsInTask(self, task.guardrail_max_retries if has_rules else 0)
        line = [
            agents.adapted(self.lead_of(task)),
            *(agents[name] for name in self._next_in_line.get(task_id, ())),
        ]
        briefs: list[Brief] = []
        work = make_work(
            lambda attempt: briefs[-1].for_attempt(attempt),
            agents=agents,
            on_setback=lambda setback: self._tell(Progress("setback", record, setback=setback)),
        )
        for lead in line:
            schema = plan.input_schema(task) if lead is line[0] else task.input_schema or lead.input_schema
            values, sources = self._gather(task, schema)
            briefs.append(Brief(context, self._caveats(sources), schema is not None))
            record.input = None if schema is None else values
            words = task.description if task_id in self._next_in_line else ""
            outcome = await work.ado(
                lead.model_copy(update={"input_schema": schema}),
                values,
                text=f"{task.description}\n\n{context}".strip() if schema is None else words,
                fallback=task.fallback,
                output_schema=plan.output_schema(task),
                timeout_s=task.timeout_ms and task.timeout_ms / 1000,
                may_decline=lead is not line[-1],
                available=lambda fields: (self._gather(task, fields)[0], task.description),
            )
            if not outcome.was_declined:
                break
        record.outcome, record.agent = outcome, outcome.agent
        if not outcome.ok:
            cause = outcome.setbacks[-1].error
            raise self._failure(record, cause) from cause
        return outcome

    async def delegate(
        self,
        task_id: str,
        agent_id: str,
        make_work: MakeWork,
        inputs: Mapping[str, Any],
        text: str,
        context: str,
    ) -> Outcome:
        """Hand part of a task to a coworker. The fields that it declares come from the run, or else from `inputs`."""
        task = self.plan.tasks[task_id]
        agents = _AsInTask(self, 0)
        schema = agents[agent_id].input_schema
        values, sources = ({}, []) if schema is None else self._gather(task, schema)
        brief = Brief(context, self._caveats(sources), schema is not None)
        work = make_work(brief.for_attempt, agents=agents)
        outcome = await work.ado(
            agent_id,
            {**inputs, **values} if schema else {},
            text=text,
            available=lambda fields: ({**inputs, **self._gather(task, fields)[0]}, text),
        )
        self.record.tasks[task_id].delegated.append(outcome)
        return outcome

    def settle(self, task_id: str, text: str) -> None:
        """Keep a task's last word, which the framework's own guardrails and hooks may have changed."""
        record, schema = self.record.tasks[task_id], self.plan.output_schema(self.plan.tasks[task_id])
        record.outcome = record.outcome or Outcome("success", agent=record.agent)
        record.outcome.output = text if schema is None else checked_output(schema, text)

    def _gather(self, task: TaskEntry, schema: dict[str, Any] | None) -> tuple[dict[str, Any], list[str]]:
        """A task's minimal input, and the tasks that it comes from."""
        if schema is None:
            return {}, self.plan.context_of(task)
        values, sources = {}, []
        for name, part in fields_of(schema).items():
            for flow in self.plan.origins(task, name):
                whole = self.inputs if flow.source == INPUTS else self.record.tasks[flow.source].output
                key = flow.source_field
                if whole is None or (key and not (isinstance(whole, dict) and key in whole)):
                    continue
                as_text = (
                    not key
                    and isinstance(whole, dict)
                    and isinstance(part, dict)
                    and part.get("type") == "string"
                )
                values[name] = whole[key] if key else jsontext.dumps(whole) if as_text else whole
                sources += [] if flow.source == INPUTS else [flow.source]
                break
        return values, sources

    def _caveats(self, sources: list[str]) -> str:
        records = (self.record.tasks[name] for name in dict.fromkeys(sources))
        return "\n".join(
            f"From the task {record.task_id}: {Outcome('partial', warnings=record.warnings).caveat}"
            for record in records
            if record.warnings
        )

    def _failure(self, task: TaskRecord | None, error: BaseException | None) -> CrewFailed:
        setbacks = task.outcome.setbacks if task and task.outcome and not task.outcome.ok else []
        reasons = [f"The agent {setback.agent!r} gave no answer: {setback.detail}" for setback in setbacks]
        why = " ".join(reasons) or f"{type(error).__name__}: {jsontext.shorten(str(error), 400)}"
        opening = f"The task {task.task_id!r} failed." if task else "The crew failed."
        return CrewFailed(f"{opening} {why}", self.record)

    def _tell(self, progress: Progress) -> None:
        try:
            if self._on_progress:
                self._on_progress(progress)
        except Exception as error:
            logger.error("on_progress raised %s", outline_of(error))


class _AsInTask(Mapping[str, AgentEntry]):
    """The crew's agents and then the registry's, which a dead tool may name, with one task's allowances."""

    def __init__(self, run: CrewRun, repairs: int) -> None:
        self._all: Mapping[str, AgentEntry] = ChainMap(run.plan.agents, run.reach.agents)  # type: ignore[arg-type]
        self._is_stock, self._repairs = run.plan.is_stock, repairs

    def adapted(self, agent: AgentEntry) -> AgentEntry:
        changes: dict[str, Any] = {"max_repairs": max(agent.max_repairs, self._repairs)}
        if self._is_stock and "timeout_ms" not in agent.model_fields_set:
            changes |= {"timeout_ms": _A_DAY_MS, "health_check": False}  # CrewAI has neither by default.
        return agent.model_copy(update=changes)

    def __getitem__(self, name: str) -> AgentEntry:
        return self.adapted(self._all[name])

    def __iter__(self) -> Iterator[str]:
        return iter(self._all)

    def __len__(self) -> int:
        return len(self._all)
