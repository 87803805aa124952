"""`replay_set`: runs every case of a set against today's registry, prompts and model."""

import contextlib
import contextvars
import os
import sys
import threading
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, get_args
from unittest.mock import patch

from agent_reach_lc import jsontext
from agent_reach_lc.caller import NOBODY, current_caller
from agent_reach_lc.concurrency.threads import in_thread, submit
from agent_reach_lc.errors import did_you_mean
from agent_reach_lc.pipeline import replay
from agent_reach_lc.reach import Reach
from agent_reach_lc.registry.sources import Source
from agent_reach_lc.replay import calls, playback, starts
from agent_reach_lc.replay.cases import Case, ReplayError, Step, case_of
from agent_reach_lc.replay.changes import Comparison
from agent_reach_lc.replay.report import CaseResult, Change, ChangeKind, Report
from agent_reach_lc.replay.sets import ReplaySet, read_set, write_set
from agent_reach_lc.tracing import spans
from agent_reach_lc.tracing.data import Span
from agent_reach_lc.tracing.parts import trees_of
from agent_reach_lc.tracing.recorder import Recorder
from agent_reach_lc.tracing.settings import Tracing

_NEVER_ALLOWED = ("unrecorded", "error")
# A provider's client cannot be made without a key, though no request will use it.
_KEYS = ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GOOGLE_API_KEY")
_one_at_a_time = threading.Lock()


def replay_set(
    path: str | os.PathLike[str],
    registry: "Reach | Source | None" = None,
    *,
    target: Any = None,
    model: Any = None,
    live: bool = False,
    allow: Collection[str] = (),
    ignore: Sequence[str] = (),
    run_tools: Collection[str] = (),
    update: bool = False,
) -> Report:
    """Replay a set. Tools are answered from the recording, and so is the model unless it is `live`.

    Args:
        registry: A `Reach`, or what one is loaded from. A `target` that has its own needs none.
        target: What to run: a LangChain runnable, a crew, or a function of the recorded input. By default the
            registry's router or crew; of any other agent, only the calls are made again.
        model: A chat model or its name, for the registry's router or crew. It implies `live`.
        live: Ask the real models.
        allow: Kinds of change that are shown, but are no regression.
        ignore: Regular expressions for text that may differ, such as today's date.
        run_tools: Names of tools of your own that are safe to run, such as one that holds another agent.
        update: Write what changed to the set, and count it as no regression.

    Raises:
        ReplayError: If the set cannot be read, or a case cannot be started.
    """
    path = Path(path)
    recorded, allowed = read_set(path), _allowed(_several(allow), update)
    if not recorded.cases:
        raise ReplayError(f"{path} has no cases.")
    if registry is None and target is None:
        raise ReplayError("A replay needs a registry or a target.")
    comparison, is_live = Comparison([*recorded.ignore, *_several(ignore)]), live or model is not None
    results, accepted = [], []
    with contextlib.ExitStack() as stack:
        if not isinstance(registry, Reach | None):
            registry = stack.enter_context(Reach.from_registry(registry))
        is_mixed = any(case.entry in starts.NEED_A_TARGET for case in recorded.cases)
        starter = starts.Starter(registry, target, model, is_live, path.parent, is_mixed)
        stack.enter_context(_standing_in(recorded, is_live=is_live))
        for case in recorded.cases:
            player = playback.Playback(case, recorded.hide, _several(run_tools))
            now, faults = _play(case, starter, player, recorded.hide)
            is_whole = starter.runs_whole(case)
            was = case.model_copy(update={"steps": _expected(case, player, is_whole)})
            if not is_whole:
                now.status, now.answer = case.status, case.answer
            changes = [*faults, *comparison.changes(was, now, counts_real_tokens=is_live and is_whole)]
            changes = [replace(c, is_regression=False) if c.kind in allowed else c for c in changes]
            results.append(CaseResult(case.name, case.trace_id, changes, is_whole))
            accepted.append(_updated(case, now, is_whole) if changes else case)
    report = Report(str(path), results)
    if update and report.ok and report.changes:
        write_set(path, recorded.model_copy(update={"cases": accepted}))
        report.is_updated = True
    return report


async def areplay_set(path: str | os.PathLike[str], registry: Any = None, **options: Any) -> Report:
    """`replay_set`, in a thread."""
    return await in_thread(partial(replay_set, path, registry, **options))


def _several(given: Collection[str]) -> list[str]:
    return [given] if isinstance(given, str) else list(given)


def _allowed(allow: list[str], update: bool) -> list[str]:
    kinds = [kind for kind in get_args(ChangeKind) if kind not in _NEVER_ALLOWED]
    for kind in allow:
        if kind not in kinds:
            raise ReplayError(
                f"{kind!r} cannot be allowed.{did_you_mean(kind, kinds)} These can: {', '.join(kinds)}."
            )
    return kinds if update else allow


@contextlib.contextmanager
def _standing_in(recorded: ReplaySet, *, is_live: bool) -> Iterator[None]:
    from agent_reach_lc.replay import on_langchain

    if playback.playing.get():
        raise ReplayError("A replay cannot be started from inside another.")
    with _one_at_a_time, contextlib.ExitStack() as stack:
        stack.enter_context(patch.object(replay.under_way, "answer", calls.refuse_stray))
        frameworks: list[Any] = [on_langchain]
        if "crewai" in sys.modules or any(case.framework == "crewai" for case in recorded.cases):
            from agent_reach_lc.replay import on_crewai

            frameworks.append(on_crewai)
        for framework in frameworks:
            framework.guard_tools()
            if not is_live:
                stack.enter_context(framework.recorded_models())
        for name in () if is_live else {*_KEYS} - os.environ.keys():
            os.environ[name] = "replay"
            stack.callback(os.environ.pop, name, None)
        yield


def _play(
    case: Case, starter: starts.Starter, player: playback.Playback, hide: Sequence[str]
) -> tuple[Case, list[Change]]:
    """The case as it runs now, and what went wrong."""
    seen: list[Span] = []
    capture = Recorder(Tracing(replay=True, hide=hide))
    capture.export_to(lambda finished, dropped: seen.extend(finished), alone=True)
    capture.met |= {starter.reach.recorder} if starter.reach else set()
    start, raised, returned = starter.prepare(case), None, None

    def run() -> Any:
        spans.diverted.set(capture)
        spans.current_span.set(None)
        playback.playing.set(player)
        replay.here.set(partial(calls.answer, player))
        current_caller.set(starts.caller_of(case.caller) if starter.runs_whole(case) else NOBODY)
        return start()

    replay.under_way.strays.clear()
    try:
        returned = contextvars.copy_context().run(run)
    except Exception as error:
        if case.status != "failed" and not player.unrecorded:
            raised = f"{type(error).__name__}: {error}"
    strays = [f"{what}, which the replay could not follow" for what in replay.under_way.strays]
    # These are shown and saved too, so they go through the recorder, which scrubs them.
    ending = spans.OpenSpan(capture, "run", "ending", NOBODY, None)
    ending.content.update(raised=raised, returned=returned, unrecorded=[*player.unrecorded, *strays])
    ending.end()
    submit(capture.drain).result()  # In a thread, as this one may be running a loop.
    told = next((span.content for span in seen if span.span_id == ending.span_id), {})
    if "unrecorded" not in told:
        raise ReplayError(f"What the case {case.name!r} did could not be recorded.")
    roots = trees_of(span for span in seen if span.span_id != ending.span_id)
    now = case_of(roots) if roots else Case(name=case.name, entry=case.entry)
    if case.entry == "function" and not any(root.facts.get("entry") == "function" for root in roots[:1]):
        # The target left out `reach.traces.run`.
        now.status, now.answer = case.status, None if case.answer is None else told["returned"]
    faults = [Change("error", jsontext.shorten(told["raised"], 300))] if raised else []
    missed = dict.fromkeys(jsontext.shorten(what, 400) for what in told["unrecorded"])
    return now, [*faults, *(Change("unrecorded", what) for what in missed)]


def _expected(case: Case, player: playback.Playback, is_whole: bool) -> list[Step]:
    if not is_whole:
        return list(filter(starts.is_called_again, case.steps))
    return [step for number, step in enumerate(case.steps) if number not in player.skipped]


def _updated(case: Case, now: Case, is_whole: bool) -> Case:
    if is_whole:
        return case.model_copy(update={"steps": now.steps, "status": now.status, "answer": now.answer})
    # The model's steps stay as they were recorded, for a later replay that has the agent.
    results: dict[tuple[str, str], list[Step]] = {}
    for step in now.steps:
        results.setdefault((step.name, jsontext.digest(step.arguments)), []).append(step)
    steps = []
    for step in case.steps:
        again = starts.is_called_again(step) and results.get((step.name, jsontext.digest(step.arguments)))
        fresh = again.pop(0) if again else step
        steps.append(fresh.model_copy(update={"under": step.under, "agent": step.agent}))
    return case.model_copy(update={"steps": steps})
