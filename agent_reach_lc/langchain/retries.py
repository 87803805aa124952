"""Notices that LangChain is running something again, so that no write repeats.

It marks no first try, so whatever it could repeat is a unit of work from the start:

- The children of `with_retry` are tagged from the second on.
- The children of `with_fallbacks` follow one that failed.
- A tool that failed is started again, by the same parent, with the same input.
"""

from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.tracers.context import register_configure_hook

from agent_reach_lc.errors import is_pause
from agent_reach_lc.run_config import FIRST_ATTEMPT, current_config, run_of, tries

# Sequences, maps and graphs tag their steps, so a run with such a tag is no child of `with_retry`.
_STEP_TAGS = ("seq:step:", "map:key:", "graph:step:")
_RETRY_TAG = "retry:attempt:"


@dataclass(slots=True)
class _Run:
    """`call` is a tool's name and input, and `failed_calls` has the unit of each child tool that failed."""

    parent: UUID | None
    has_fallbacks: bool = False
    failures: int = 0
    call: tuple[Any, str] | None = None
    unit: str = ""
    under_way: set[UUID] = field(default_factory=set)
    failed_calls: dict[tuple[Any, str], str] = field(default_factory=dict)


_runs: dict[UUID | None, _Run] = {}


@cache
def install() -> None:
    register_configure_hook(ContextVar("reach_retries", default=WATCHER), inheritable=True)


class _Watcher(BaseCallbackHandler):
    run_inline = True
    ignore_llm = ignore_chat_model = ignore_retriever = ignore_retry = ignore_custom_event = True

    def on_chain_start(self, serialized: Any, inputs: Any, *, run_id: UUID, **more: Any) -> None:
        _start(run_id, more).has_fallbacks = more.get("name") == "RunnableWithFallbacks"

    def on_tool_start(self, serialized: Any, input_str: str, *, run_id: UUID, **more: Any) -> None:
        run = _start(run_id, more)
        if parent := _runs.get(run.parent):
            run.call = serialized.get("name"), input_str
            run.unit = parent.failed_calls.pop(run.call, f"tool {run_id}")
            tries[run_id] = {**tries.get(run_id, {}), run.unit: run_id.hex}

    def on_chain_end(self, outputs: Any, *, run_id: UUID, **more: Any) -> None:
        _end(run_id)

    def on_tool_end(self, output: Any, *, run_id: UUID, **more: Any) -> None:
        _end(run_id)

    def on_chain_error(self, error: BaseException, *, run_id: UUID, **more: Any) -> None:
        if (run := _end(run_id)) and not is_pause(error) and (parent := _runs.get(run.parent)):
            parent.failures += 1
            if run.call:
                parent.failed_calls[run.call] = run.unit

    on_tool_error = on_chain_error


WATCHER = _Watcher()


def _start(run_id: UUID, told: dict[str, Any]) -> _Run:
    parent_id, around = told.get("parent_run_id"), run_of(current_config())
    # `with_fallbacks` gives its tries its own parent, and names itself only in their context.
    if (wrapper := _runs.get(around)) and wrapper.has_fallbacks and wrapper.parent == parent_id:
        parent_id = around
    run = _runs[run_id] = _Run(parent_id)
    if parent := _runs.get(parent_id):
        parent.under_way.add(run_id)
        attempt = str(parent.failures) if parent.has_fallbacks else _retry_attempt(told.get("tags") or [])
        if held_by := {**tries.get(parent_id, {}), **({f"try {parent_id}": attempt} if attempt else {})}:
            tries[run_id] = held_by
    return run


def _retry_attempt(tags: list[str]) -> str | None:
    """None for a run that cannot be a try of `with_retry`."""
    first = None if any(tag.startswith(_STEP_TAGS) for tag in tags) else FIRST_ATTEMPT
    return next((tag for tag in tags if tag.startswith(_RETRY_TAG)), first)


def _end(run_id: UUID) -> _Run | None:
    tries.pop(run_id, None)
    if (run := _runs.pop(run_id, None)) is None:
        return None
    # LangChain never says that a cancelled tool has ended.
    for child in list(run.under_way):
        _end(child)
    if parent := _runs.get(run.parent):
        parent.under_way.discard(run_id)
    return run
