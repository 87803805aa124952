"""Notices that a runnable is being run again, as by `with_retry` or `with_fallbacks`, so that no write repeats.

LangChain marks no first try. So each run that its parent could repeat is a unit of work, and a later run with
the parent and the input of one that failed is a new attempt at that unit.
"""

from collections.abc import Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.tracers.context import register_configure_hook

from agent_reach_lc.errors import is_pause

# Sequences, maps and graphs tag their steps, and never run one again in this way.
_STEP_TAGS = ("seq:step:", "map:key:", "graph:step:")
_MAX_FAILED = 64


@dataclass(slots=True, eq=False)
class _Run:
    parent: UUID | None
    given: Any
    attempts: Mapping[str, str]
    unit: str | None = None
    under_way: set[UUID] = field(default_factory=set)
    failed: list["_Run"] = field(default_factory=list)


_runs: dict[UUID | None, _Run] = {}


@cache
def install() -> None:
    register_configure_hook(ContextVar("reach_retries", default=WATCHER), inheritable=True)


def attempts_under(run_id: UUID | None) -> Mapping[str, str]:
    """The units of work that hold a call made by this run."""
    return run.attempts if (run := _runs.get(run_id)) else {}


class _Watcher(BaseCallbackHandler):
    run_inline = True
    ignore_llm = ignore_chat_model = ignore_retriever = ignore_retry = ignore_custom_event = True

    def on_chain_start(
        self, serialized: Any, inputs: Any, *, run_id: UUID, parent_run_id: UUID | None = None, **more: Any
    ) -> None:
        parent = _runs.get(parent_run_id)
        run = _runs[run_id] = _Run(parent_run_id, inputs, parent.attempts if parent else {})
        if parent is None:
            return
        parent.under_way.add(run_id)
        if not any(tag.startswith(_STEP_TAGS) for tag in more.get("tags") or ()):
            run.unit = _unit_that_failed(parent, inputs) or f"try {run_id}"
            run.attempts = {**run.attempts, run.unit: run_id.hex}

    def on_chain_end(self, outputs: Any, *, run_id: UUID, **more: Any) -> None:
        _end(run_id)

    def on_chain_error(self, error: BaseException, *, run_id: UUID, **more: Any) -> None:
        run = _end(run_id)
        if run and run.unit and not is_pause(error) and (parent := _runs.get(run.parent)):
            # All streamed runs start with one placeholder, which will do if this one had its parent's input.
            if (streamed := more.get("inputs")) is not None and not _is_same(streamed, parent.given):
                run.given = streamed
            parent.failed = [*parent.failed[-_MAX_FAILED:], run]

    def on_tool_start(self, serialized: Any, input_str: str, *, inputs: Any = None, **more: Any) -> None:
        self.on_chain_start(serialized, input_str, **more)

    def on_tool_end(self, output: Any, *, run_id: UUID, **more: Any) -> None:
        _end(run_id)

    on_tool_error = on_chain_error


WATCHER = _Watcher()


def _unit_that_failed(parent: _Run, given: Any) -> str | None:
    for earlier in parent.failed:
        if _is_same(earlier.given, given):
            parent.failed = [run for run in parent.failed if run is not earlier]
            return earlier.unit
    return None


def _is_same(one: Any, other: Any) -> bool:
    try:
        return one is other or bool(one == other)
    except (TypeError, ValueError):  # An array has no plain equality.
        return False


def _end(run_id: UUID) -> _Run | None:
    if (run := _runs.pop(run_id, None)) is None:
        return None
    # LangChain never says that a cancelled tool has ended.
    for child in list(run.under_way):
        _end(child)
    if parent := _runs.get(run.parent):
        parent.under_way.discard(run_id)
    return run
