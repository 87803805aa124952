"""Carries one task through an agent and its fallbacks, whatever framework runs each attempt."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import Any

from agent_reach_lc import jsontext
from agent_reach_lc.caller import MAX_CHAIN, NOBODY, Caller, current_caller, new_id
from agent_reach_lc.concurrency.bridge import sync_twin
from agent_reach_lc.concurrency.threads import call_user
from agent_reach_lc.errors import is_pause
from agent_reach_lc.interface import ReachLike
from agent_reach_lc.pipeline.journal import Call, Journal
from agent_reach_lc.registry.agents import AgentEntry
from agent_reach_lc.teams import doubts
from agent_reach_lc.teams.attempt import Attempt, Hold
from agent_reach_lc.teams.contracts import as_text, checked_output, minimal_input, repair_request
from agent_reach_lc.teams.fallback import takeover_note
from agent_reach_lc.teams.lookup import agent_named
from agent_reach_lc.teams.outcome import Outcome, Setback
from agent_reach_lc.teams.steps import Step, steps_of_writes
from agent_reach_lc.teams.trouble import Stopped, Trouble, explained, tool_down
from agent_reach_lc.tracing.data import Kind
from agent_reach_lc.tracing.spans import OpenSpan, span

Run = Callable[[Attempt], Any]
Repair = Callable[[Attempt, Any, str], Any]
Available = Callable[[dict[str, Any]], tuple[Mapping[str, Any], str]]
"""For an input schema, the fields and the text that may fill it."""
_FINAL = ("cycle", "too_deep", "store_down", "lease_ended")


@dataclass(frozen=True, slots=True)
class _Terms:
    """What the first agent and those that take over from it have in common."""

    first: AgentEntry
    given: dict[str, Any]
    available: Available
    schema: dict[str, Any] | None
    timeout_s: float | None
    may_decline: bool


class Work:
    """One task. It may be given to several agents in turn, and none of them repeats another's write.

    Args:
        run: Runs one attempt and returns its answer. It is async, or blocking and then run in a thread.
        repair: Given the attempt, its answer and a request to mend it, asks the agent's model with no tools.
        check: Given the attempt and its output, returns the output to keep. It may raise
            `Stopped("invalid_output", complaint)`, which leads to a repair.
        task_id: Names the task across processes and restarts. By default it is new.
        agents: In place of the registry's.
        on_setback: Told when an agent gives no answer.
        takes_over: Why an agent outside this task gave it up, and the calls that it had made.
    """

    def __init__(
        self,
        reach: ReachLike,
        run: Run,
        *,
        repair: Repair | None = None,
        check: Callable[[Attempt, Any], Any] | None = None,
        task_id: str | None = None,
        caller: Caller = NOBODY,
        agents: Mapping[str, AgentEntry] | None = None,
        on_setback: Callable[[Setback], Any] | None = None,
        takes_over: tuple[Trouble, Sequence[Step]] | None = None,
    ) -> None:
        self._reach, self._run, self._repair, self._on_setback = reach, run, repair, on_setback
        self._check = check
        self._agents = reach.agents if agents is None else agents
        self._caller = caller.within(current_caller.get())
        self.task_id, self._is_named = task_id or new_id(), task_id is not None
        self.journal, self.setbacks = Journal(), list[Setback]()
        self._trouble = takes_over[0] if takes_over else None
        self._earlier = takes_over[1] if takes_over else ()
        self._attempts: list[Attempt] = []
        self._caveat = ""
        self._asker: Journal | None = (
            self._caller.watchers[-1] if self._caller.chain and self._caller.watchers else None
        )

    async def ado(
        self,
        agent: str | AgentEntry,
        inputs: Mapping[str, Any] | None = None,
        *,
        text: str = "",
        fallback: str | None = None,
        last_resort: str | None = None,
        output_schema: dict[str, Any] | None = None,
        timeout_s: float | None = None,
        may_decline: bool = False,
        caveat: str = "",
        available: Available | None = None,
    ) -> Outcome:
        """Give the task to an agent. A failure does not raise: the outcome says so.

        Args:
            inputs: All that is available. The agent sees only what its `input_schema` declares.
            text: The task in words, for the one text field that `inputs` do not fill.
            fallback: The task's own, tried after a dead tool's and before the agent's.
            last_resort: Tried once all others have failed. No agent is cut short for its sake.
            output_schema: In place of the agent's. Its fallbacks must fit it too.
            timeout_s: For each attempt, in place of the agents' own.
            may_decline: Whether the first agent's model is offered a way to give the task back.
            caveat: What is doubtful about the inputs. It goes in each attempt's note.
            available: For a fallback with an input schema, if the first agent has none. By default `inputs` and `text`.
        """
        first = agent_named(agent, self._agents) if isinstance(agent, str) else agent
        self._caveat = caveat
        try:
            given = minimal_input(first.input_schema, inputs or {}, text)
        except Stopped as stop:
            return self._failed(first, stop)
        if first.input_schema is not None or available is None:
            narrowed = (given, as_text(given)) if first.input_schema is not None else (inputs or {}, text)
            available = lambda schema: narrowed  # noqa: E731
        terms = _Terms(first, given, available, output_schema or first.output_schema, timeout_s, may_decline)
        outcome = await self._in_turn(terms, [first, *self._line_up([fallback, first.fallback])])
        if last_resort and not outcome.ok and self._may_be_taken_over(first):
            tried = {*self._caller.chain, *(setback.agent for setback in self.setbacks)}
            # It answers in its own form: held to the first agent's, it could only make the facts up.
            if spare := [other for other in self._line_up([last_resort]) if other.agent_id not in tried]:
                outcome = await self._in_turn(replace(terms, schema=output_schema), spare)
        outcome.usage = sum(attempt.usage for attempt in self._attempts)
        if self._asker and not outcome.was_declined:
            # Whatever the agent that handed this on makes of it, its own caller is told.
            self._asker.doubts += outcome.warnings if outcome.ok else [f"handoff_failed: {outcome.failure}"]
        if self._asker and not outcome.ok and self.journal.writes:
            self._asker.given_up.append(self.task_id)
        return outcome

    do = sync_twin(ado)

    async def _in_turn(self, terms: _Terms, line: list[AgentEntry]) -> Outcome:
        tried, entry = set(self._caller.chain), line[0]
        while True:
            tried.add(entry.agent_id)
            has_stand_in = any(other.agent_id not in tried for other in line)
            try:
                attempt = self._attempt(entry, terms)
                with self._span(attempt) as opened:
                    attempt.caller = opened.caller.within(attempt.caller)
                    outcome = await self._hold(attempt, terms.timeout_s, tried, has_stand_in=has_stand_in)
                    opened.set(status=outcome.status, output=outcome.output)
                return outcome
            except Exception as error:
                if is_pause(error):
                    raise
                outcome = self._failed(entry, error)
            named = self._trouble and self._trouble.agent
            line = [*self._line_up([named if named in self._agents else None]), *line]
            following = next((other for other in line if other.agent_id not in tried), None)
            if following is None or not self._may_be_taken_over(terms.first):
                return outcome
            entry = following

    def _may_be_taken_over(self, first: AgentEntry) -> bool:
        last = self.setbacks[-1]
        return last.reason not in _FINAL and (last.reason, last.agent) != ("declined", first.agent_id)

    def _line_up(self, names: Iterable[str | None]) -> list[AgentEntry]:
        """Each agent, followed by its own fallbacks."""
        found: dict[str, AgentEntry] = {}
        for name in names:
            while name and name not in found:
                name = found.setdefault(name, agent_named(name, self._agents)).fallback
        return list(found.values())

    def _attempt(self, agent: AgentEntry, terms: _Terms) -> Attempt:
        given, is_fallback = terms.given, agent is not terms.first
        chain = _handed_to(agent.agent_id, self._caller.chain)
        if is_fallback and agent.input_schema:
            given = minimal_input(agent.input_schema, *terms.available(agent.input_schema))
        trouble, writes = self._trouble, [*self._earlier, *steps_of_writes(self.journal.writes)]
        note = takeover_note(trouble, writes) if trouble and (writes or trouble.kind != "declined") else ""
        note = f"{self._caveat}\n{note}".strip()
        # An agent whose handoff failed asks again, so all that it asks later is one more attempt at that.
        asked_again = {
            f"task {task_id}": "again" for task_id in (self._asker.given_up if self._asker else ())
        }
        own = Caller(
            agent=agent.agent_id,
            intent=jsontext.shorten(as_text(given), 2000),
            attempts={**asked_again, f"task {self.task_id}": new_id()},
            chain=chain,
            watchers=(self.journal,),
        )
        caller = own.within(self._caller)
        attempt = Attempt(agent, given, note, terms.schema or agent.output_schema, is_fallback, caller)
        attempt.may_decline = terms.may_decline and not is_fallback
        self._attempts.append(attempt)
        return attempt

    def _span(self, attempt: Attempt) -> AbstractContextManager[OpenSpan]:
        kind: Kind = "handoff" if self._caller.chain else "agent"
        facts = {"source": self._caller.agent if self._caller.chain else None}
        if self._trouble and self.setbacks:
            kind = "handoff" if self._trouble.kind == "declined" else "fallback"
            facts = {"source": self.setbacks[-1].agent, "reason": self._trouble.kind}
        name = attempt.agent.agent_id
        return span(self._reach, kind, name, caller=attempt.caller, input=attempt.inputs, **facts)

    async def _hold(
        self, attempt: Attempt, timeout_s: float | None, tried: set[str], *, has_stand_in: bool
    ) -> Outcome:
        def stops_for(call: Call) -> Trouble | None:
            # With nobody to take over, the agent goes on and does what it can without the tool.
            trouble = tool_down(call.tool_id, call.response)
            return (
                trouble
                if trouble
                and (has_stand_in or (trouble.agent in self._agents and trouble.agent not in tried))
                else None
            )

        agent = attempt.agent
        hold = Hold(
            self._reach.desk.leases, self.task_id, attempt, timeout_s or agent.timeout_ms / 1000, stops_for
        )
        output = await hold.run(lambda: self._answer(attempt), may_be_held=self._is_named)
        warnings = doubts.about_answer(attempt, output)
        if warnings and has_stand_in:
            raise Stopped("doubtful_output", warnings[0].partition(": ")[2])
        warnings += doubts.about_calls(self.journal.calls, attempt.journal.calls) + attempt.journal.doubts
        failures = [setback for setback in self.setbacks if setback.reason != "declined"]
        if failures:
            who = ", ".join(f"{setback.agent} ({setback.reason})" for setback in failures)
            warnings.insert(0, f"degraded: The fallback agent {agent.agent_id} answered in place of {who}.")
        return Outcome(
            "partial" if warnings else "success",
            output,
            agent.agent_id,
            bool(failures),
            list(self.setbacks),
            list(dict.fromkeys(warnings)),
            list(self.journal.calls),
        )

    async def _answer(self, attempt: Attempt) -> Any:
        answer, repairs = await call_user(self._run, attempt), attempt.agent.max_repairs
        while True:
            try:
                output = checked_output(attempt.output_schema, answer)
                output = await self._checked(attempt, output)
                break
            except Stopped as stop:
                can_mend = stop.trouble.kind == "invalid_output" and repairs and not attempt.agent.target
                if self._repair is None or not can_mend or attempt.is_over:
                    raise
                request = repair_request(attempt.output_schema, stop.trouble.account)
            answer, repairs = await call_user(self._repair, attempt, answer, request), repairs - 1
        if not await doubts.passes_validation(attempt.agent, output, attempt.caller):
            raise Stopped("invalid_output", "The answer did not pass its result_validation.")
        return output

    async def _checked(self, attempt: Attempt, output: Any) -> Any:
        try:
            return await call_user(self._check, attempt, output) if self._check else output
        except Exception as error:
            if isinstance(error, Stopped) or is_pause(error):
                raise
            raise Stopped("error", f"A check of its answer raised {type(error).__name__}.") from error

    def _failed(self, agent: AgentEntry, error: Exception) -> Outcome:
        trouble, detail = explained(agent, error)
        self._trouble = trouble
        self.setbacks.append(Setback(agent.agent_id, trouble.kind, jsontext.shorten(detail, 600), error))
        if self._on_setback:
            self._on_setback(self.setbacks[-1])
        failure = f"The agent {agent.agent_id} did not finish the task. {trouble.account}"
        if written := dict.fromkeys(step.tool for step in steps_of_writes(self.journal.writes)):
            failure += f" Writes were made, or may have been, with {', '.join(written)}."
        calls = list(self.journal.calls)
        return Outcome("failed", None, agent.agent_id, False, list(self.setbacks), [], calls, failure)


def _handed_to(agent_id: str, chain: tuple[str, ...]) -> tuple[str, ...]:
    if agent_id in chain:
        cycle = " -> ".join([*chain[chain.index(agent_id) :], agent_id])
        raise Stopped("cycle", f"The handoffs form a cycle: {cycle}.")
    if len(chain) >= MAX_CHAIN:
        raise Stopped("too_deep", f"Work may pass through {MAX_CHAIN} agents at most: {' -> '.join(chain)}.")
    return (*chain, agent_id)
