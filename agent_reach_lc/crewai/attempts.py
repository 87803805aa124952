"""Runs one agent's attempt at a task on CrewAI's own executor, and mends and judges its answer."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

from crewai import Agent, Task, TaskOutput
from crewai.events import LLMCallCompletedEvent, crewai_event_bus
from crewai.hooks.dispatch import HookAborted, InterceptionPoint, get_scoped_hooks, scoped_hooks
from crewai.tasks.llm_guardrail import LLMGuardrail
from crewai.utilities.guardrail import process_guardrail
from pydantic import BaseModel

from agent_reach_lc import jsontext
from agent_reach_lc.concurrency.threads import in_thread
from agent_reach_lc.teams.attempt import Attempt
from agent_reach_lc.teams.crew_run import after_rule, handed_on
from agent_reach_lc.teams.outcome import Outcome
from agent_reach_lc.teams.targets import is_out_of_tokens, run_target
from agent_reach_lc.teams.trouble import Declined, Stopped, out_of_turns
from agent_reach_lc.teams.work import Work

if TYPE_CHECKING:
    from agent_reach_lc.crewai.cast import Cast

_running: ContextVar[Task | None] = ContextVar("reach_crew_attempt", default=None)
_answering: ContextVar[Attempt | None] = ContextVar("reach_crew_answering", default=None)
_OVER = "Agent-Reach has ended this attempt."
# CrewAI would log each attempt that is ended on purpose as an error of its own.
logging.getLogger("crewai.flow.runtime").addFilter(lambda record: _OVER not in record.getMessage())


def _note_reply(source: Any, event: Any) -> None:
    if attempt := _answering.get():
        attempt.is_cut_short = is_out_of_tokens(event.finish_reason)


# Other handlers run on a pool, and so maybe after the answer has been handed on.
crewai_event_bus._register_inline_handler(LLMCallCompletedEvent, _note_reply)


def is_running(task: Task) -> bool:
    """CrewAI retries by calling `execute_task` again, which is no new piece of work."""
    return _running.get() is task


@contextmanager
def hooked(point: InterceptionPoint, hook: Callable[[Any], Any]) -> Iterator[None]:
    """Add a hook for this context alone, beside those that it has."""
    hooks = {each: get_scoped_hooks(each) for each in InterceptionPoint}
    hooks[point].append(hook)
    with scoped_hooks(hooks):
        yield


class Attempts:
    """The attempts at one task. The first is `lead`'s, with `tools`; any other agent has its own.

    Attributes:
        rules: Guardrails, in words or as CrewAI's functions.
    """

    def __init__(self, cast: "Cast", lead: Any, task: Task, tools: list[Any] | None) -> None:
        self._cast, self._lead, self._task, self._tools = cast, lead, task, tools
        self.rules: Sequence[Any] = ()
        self.agent: Any = lead
        self._model_answer: BaseModel | None = None

    def work(self, context_of: Callable[[Attempt], str], **options: Any) -> Work:
        async def run(attempt: Attempt) -> Any:
            self.agent = agent = self._cast.member(attempt.agent, self._lead)
            if attempt.agent.target:
                return await run_target(attempt)
            return await in_thread(self._run, agent, attempt, context_of(attempt))

        check = self._check if self.rules else None
        return Work(self._cast.reach, run, repair=self._repair, check=check, **options)

    def result(self, outcome: Outcome) -> Any:
        """What CrewAI expects of an agent: text, or the model that the task asked for."""
        answer = self._model_answer
        is_unchanged = answer is not None and jsontext.plain(answer) == outcome.output
        return answer if is_unchanged else handed_on(outcome.output)

    def _run(self, agent: Agent, attempt: Attempt, context: str) -> Any:
        limit, declined = attempt.agent.max_iterations, list[Declined]()

        def before_model_call(call: Any) -> None:
            if declined or is_fenced():
                raise HookAborted(_OVER)
            if call.task is self._task:
                attempt.state = agent, list(call.messages)
                # CrewAI's own limit forces an answer, which would pass for a good one.
                if call.iterations >= limit and agent.max_iter == limit + 1:
                    raise HookAborted(_OVER, source=attempt)

        def is_fenced() -> bool:
            return any(journal.is_closed for journal in attempt.caller.watchers)

        tools = self._tools if agent is self._lead else None
        if attempt.may_decline:
            tools = [*(tools or agent.tools or ()), self._cast.decline_tool(declined.append)]
        _running.set(self._task)
        _answering.set(attempt)
        try:
            with hooked(InterceptionPoint.PRE_MODEL_CALL, before_model_call):
                answer = agent.execute_task(self._task, context, tools)
        except HookAborted as aborted:
            if aborted.source is attempt:
                raise Stopped(*out_of_turns(limit)) from None
            if is_fenced():
                raise Stopped("lease_ended", "Its run was stopped.") from None
            if not declined:
                raise
        except TimeoutError as error:
            raise Stopped("timeout", "It ran out of time.") from error
        if declined:
            raise declined[0]
        if isinstance(answer, BaseModel) and not attempt.is_over:
            self._model_answer = answer
        return answer

    def _repair(self, attempt: Attempt, answer: Any, request: str) -> Any:
        agent, messages = attempt.state
        turn = [
            {"role": "assistant", "content": handed_on(answer) or "…"},
            {"role": "user", "content": request},
        ]
        attempt.state = agent, [*messages, *turn]
        _answering.set(attempt)
        mended = agent.llm.call([*messages, *turn], from_task=self._task, from_agent=agent)
        return mended.rpartition("Final Answer:")[2].strip() if isinstance(mended, str) else mended

    def _check(self, attempt: Attempt, output: Any) -> Any:
        agent, task = self._cast.member(attempt.agent, self._lead), self._task
        for rule in self.rules:
            shown = TaskOutput(
                name=task.name,
                description=task.description,
                expected_output=task.expected_output,
                raw=handed_on(output),
                json_dict=output if isinstance(output, dict) else None,
                pydantic=self._model_answer,
                agent=agent.role,
            )
            judge: Any = LLMGuardrail(rule, agent.llm) if isinstance(rule, str) else rule
            verdict = process_guardrail(shown, judge, 0, task, agent, task)
            output = after_rule(attempt, output, verdict.success, verdict.result or verdict.error)
        return output
