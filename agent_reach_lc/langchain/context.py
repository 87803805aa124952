"""Reads from a LangChain config who is calling, and as part of which run and graph node."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any
from uuid import UUID

from langchain_core.runnables import RunnableConfig

from agent_reach_lc.caller import NOBODY, Caller, current_caller, new_id
from agent_reach_lc.concurrency.recent import Recent
from agent_reach_lc.errors import did_you_mean
from agent_reach_lc.teams.fallback import FIRST_ATTEMPT

_OPTIONS = ("principal", "agent", "writes", "trace_id", "intent")


_graph_runs: Recent[tuple[object, str]] = Recent()


def caller_of(config: RunnableConfig | None) -> Caller:
    options = config.get("configurable", {}).get("reach") if config else None
    if not options:
        return NOBODY
    if not isinstance(options, Mapping):
        raise TypeError('config["configurable"]["reach"] must be a mapping, such as {"principal": "u1"}.')
    for key in options.keys() - _OPTIONS:
        raise ValueError(
            f'config["configurable"]["reach"] has no option {key!r}.{did_you_mean(key, _OPTIONS)}'
        )
    return Caller.of(**options)


def node_execution(config: RunnableConfig | None) -> tuple[str, str] | None:
    """In a LangGraph node: its task's id, which a resume or a retry keeps, and this execution's."""
    runtime = _runtime(config)
    if runtime is None or (info := runtime.execution_info) is None:
        return None
    return info.task_id, f"{info.node_first_attempt_time} {info.node_attempt}"


def with_units(caller: Caller, config: RunnableConfig | None, parent_run_id: UUID | None) -> Caller:
    """Add the units of work that hold a write."""
    if node := node_execution(config):
        runtime = _runtime(config)
        # With no thread, the one object that all nodes of a run share stands for it. Holding it keeps its id.
        run = (
            runtime.execution_info.thread_id
            or _graph_runs.get(id(runtime.control), lambda: (runtime.control, new_id()))[1]
        )
        return replace(caller, attempts={f"graph {run}": FIRST_ATTEMPT, f"node {node[0]}": node[1]})
    if parent_run_id and not current_caller.get().attempts:
        return replace(caller, attempts={f"run {parent_run_id}": FIRST_ATTEMPT})
    return caller


def can_interrupt(config: RunnableConfig | None) -> bool:
    return bool(config and config.get("configurable", {}).get("__pregel_checkpointer"))


def _runtime(config: RunnableConfig | None) -> Any:
    return config.get("configurable", {}).get("__pregel_runtime") if config else None
