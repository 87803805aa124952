"""A replay set: cases in one JSON file that reads well in a diff."""

import json
import os
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from pydantic import Field, ValidationError

from agent_reach_lc import jsontext
from agent_reach_lc.replay.cases import Case, Message, Record, ReplayError, case_of
from agent_reach_lc.tracing.data import Trace

FORMAT = 1
MAX_BYTES = 256 << 20


class ReplaySet(Record):
    """`hide` is as the cases were recorded with. `ignore` holds patterns for text that may differ."""

    hide: list[str] = Field(default_factory=list)
    ignore: list[str] = Field(default_factory=list)
    cases: list[Case] = Field(default_factory=list)


def save_replay_set(path: str | os.PathLike[str], traces: Trace | Iterable[Trace | None] | None) -> int:
    """Add traces to a set, in place of any with the same ids. Returns how many cases it now has.

    Raises:
        ReplayError: If a trace was not recorded for replay, or the file is not a replay set.
    """
    path = Path(path)
    recorded = read_set(path) if path.exists() else ReplaySet()
    given = [traces] if isinstance(traces, Trace | None) else list(traces)
    if not given:
        raise ReplayError("There is no trace to save.")
    for trace in given:
        if not isinstance(trace, Trace):
            raise ReplayError(f"A replay set is made of traces from reach.traces.get, not of {trace!r:.60}.")
        _check(trace)
        kept = [case for case in recorded.cases if case.trace_id != trace.trace_id]
        recorded.cases = [*kept, *(_saved(case_of([root]), path) for root in trace.roots)]
        hidden = [name for root in trace.roots for name in root.content["replay"]["hide"]]
        recorded.hide = sorted({*recorded.hide, *hidden})
    write_set(path, recorded)
    return len(recorded.cases)


def _check(trace: Trace) -> None:
    if not trace.is_whole or trace.summary.status == "running":
        raise ReplayError(f"The trace {trace.trace_id} is not whole, so it cannot be replayed.")
    if not all("replay" in root.content for root in trace.roots):
        raise ReplayError(
            f"The trace {trace.trace_id} was not recorded for replay. "
            "Run it again with Reach.from_registry(..., tracing=Tracing(replay=True)), or with REACH_RECORD=1."
        )


def _saved(case: Case, path: Path) -> Case:
    if case.source:
        case.source = Path(os.path.relpath(case.source, path.absolute().parent)).as_posix()
    return case


def read_set(path: Path) -> ReplaySet:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise ReplayError(f"{path} is larger than {MAX_BYTES >> 20} MB.")
        written = jsontext.loads(path.read_text("utf-8-sig"))
    except OSError as error:
        raise ReplayError(f"Cannot read {path}: {error.strerror}.") from None
    except ValueError as error:
        raise ReplayError(f"{path} is not a replay set: {error}.") from None
    version = written.pop("replay_set", None) if isinstance(written, dict) else None
    if version is None:
        raise ReplayError(f'{path} is not a replay set: it has no "replay_set" version.')
    if version != FORMAT:
        raise ReplayError(f"{path} is of format {version}; this release reads {FORMAT}.")
    try:
        recorded = ReplaySet.model_validate(written)
    except ValidationError as error:
        first = error.errors()[0]
        raise ReplayError(f"{path}: {'.'.join(map(str, first['loc']))}: {first['msg']}.") from None
    for case in recorded.cases:
        last: list[Message] = []
        for step in case.steps:
            if step.kind == "model":
                last = step.prompt = [*last[: step.prompt_from], *step.prompt]
                step.prompt_from = 0
    return recorded


def write_set(path: Path, recorded: ReplaySet) -> None:
    written = recorded.model_dump(exclude_defaults=True)
    for case in written.get("cases", ()):
        _share_prompts(case.get("steps", ()))
    text = json.dumps({"replay_set": FORMAT, **written}, ensure_ascii=False, indent=1) + "\n"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        # Whole or not at all, and only for its owner until they choose to share it.
        with tempfile.NamedTemporaryFile("wb", dir=path.parent, suffix=".tmp", delete=False) as file:
            file.write(text.encode())
        if path.exists():
            os.chmod(file.name, path.stat().st_mode)
        os.replace(file.name, path)
    except OSError as error:
        raise ReplayError(f"Cannot write {path}: {error.strerror}.") from None


def _share_prompts(steps: Iterable[dict[str, Any]]) -> None:
    """Each turn's prompt repeats the last, so only its new messages are written."""
    last: list[Any] = []
    for step in steps:
        if step["kind"] == "model":
            prompt = step.get("prompt", [])
            if shared := jsontext.shared_start(last, prompt):
                step["prompt_from"], step["prompt"] = shared, prompt[shared:]
            last = prompt
