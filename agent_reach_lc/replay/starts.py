"""Starts a case again: through the user's own agent, or one that the registry defines, or call by call."""

import inspect
import uuid
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from agent_reach_lc.caller import Caller
from agent_reach_lc.concurrency.bridge import run_sync
from agent_reach_lc.reach import Reach
from agent_reach_lc.replay.cases import Case, Circumstances, ReplayError, Step
from agent_reach_lc.shaping.budget import READ_TOOL

NEED_A_TARGET = ("langchain", "crewai", "function")


@dataclass
class Starter:
    """`model` is None where replies are recorded. `folder` is the set's, which a crew's file is relative to."""

    reach: Reach | None
    target: Any
    model: Any
    is_live: bool
    folder: Path
    is_mixed: bool
    """Some cases can be run by nothing but a target, so the target is for those."""

    def __post_init__(self) -> None:
        # Asked now, as loading a case's own file gives the registry a crew.
        self._has_crew = self.reach is not None and self.reach.crew is not None

    def runs_whole(self, case: Case) -> bool:
        return self.target is not None or case.entry not in NEED_A_TARGET

    def prepare(self, case: Case) -> Callable[[], Any]:
        """Build what runs the case. Raises `ReachError` if it cannot be built."""
        is_the_registrys = self.is_mixed and self.reach is not None and case.entry in ("router", "crew")
        if self.target is not None and case.entry not in ("call", "act") and not is_the_registrys:
            return partial(_start, self.target, case.input)
        if (reach := self.reach) is None:
            raise ReplayError(f"The case {case.name!r} needs a registry.")
        if case.entry == "act":
            return lambda: reach.act(**case.input)
        if case.entry not in ("router", "crew"):
            return partial(_call_again, reach, case)
        try:
            return partial(_start, self._from_registry(reach, case), case.input)
        except ValueError as error:
            raise ReplayError(
                f"The {case.entry} of the case {case.name!r} cannot be built: {error}"
            ) from None

    def _from_registry(self, reach: Reach, case: Case) -> Any:
        from agent_reach_lc.replay.on_langchain import RecordedModel, RecordedTextModel

        model = self.model
        # A router that has a model plans, so one that needs none and used none is given none.
        needs_one = any(not (agent.llm or agent.target) for agent in reach.agents.values())
        if not self.is_live and (
            needs_one or case.entry == "crew" or any(s.kind == "model" for s in case.steps)
        ):
            # A crew whose model was never offered a tool, though it used some, had them described in its prompt.
            wrote_calls = case.framework == "crewai" and not any(step.tools for step in case.steps)
            has_calls = any(step.kind in ("call", "tool") for step in case.steps)
            model = RecordedTextModel() if wrote_calls and has_calls else RecordedModel()
        if case.entry == "router":
            from agent_reach_lc.langchain.router import ReachRouter

            return ReachRouter(reach, model=model)
        source = self.folder / case.source if case.source and not self._has_crew else None
        if case.framework == "crewai":
            from agent_reach_lc.crewai.crew import ReachCrew

            return ReachCrew.from_yaml(source, reach, model)
        from agent_reach_lc.langchain.crew import ReachTeam

        return ReachTeam.from_yaml(source, reach, model)


def _start(target: Any, given: Any) -> Any:
    if hasattr(target, "kickoff"):
        return target.kickoff(given)
    if hasattr(target, "invoke"):
        # A graph with a checkpointer needs a thread, and must not go on from a real one.
        return target.invoke(given, {"configurable": {"thread_id": f"replay-{uuid.uuid4()}"}})
    result = target(given)
    return run_sync(result) if inspect.iscoroutine(result) else result


def caller_of(circumstances: Circumstances) -> Caller:
    return Caller.of(**dict(circumstances))


def is_called_again(step: Step) -> bool:
    return step.kind == "call" or (step.kind == "tool" and step.name == READ_TOOL)


def _call_again(reach: Reach, case: Case) -> None:
    caller = Caller()
    for step in filter(is_called_again, case.steps):
        if step.kind == "tool":
            reach.read(**step.arguments, caller=caller)
        elif not step.fallback_for:  # The registry decides again whether to fall back.
            caller = caller_of(step.caller)
            was_refused = step.served and step.served.error and step.served.error.code == "access_denied"
            if caller.agent and not was_refused:  # It may be a stock crew's, which no registry knows.
                caller = replace(caller, chain=(caller.agent,))
            reach.invoke(step.name, step.arguments, caller=caller)
