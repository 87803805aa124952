"""Reads from a LangChain config who is calling, and as part of which run and graph node."""

import sys
from collections.abc import Mapping
from contextvars import ContextVar
from dataclasses import replace
from typing import Any, TypeAlias
from uuid import UUID

from agent_reach_lc.caller import NOBODY, Caller, InContext, PrincipalLike, current_caller, new_id
from agent_reach_lc.concurrency.recent import Recent
from agent_reach_lc.errors import did_you_mean

Config: TypeAlias = Mapping[str, Any]
FIRST_ATTEMPT = "first"
_OPTIONS = ("principal", "agent", "writes", "trace_id", "intent")

_graph_runs: Recent[tuple[object, str]] = Recent()
calling_node: ContextVar[tuple[str, str] | None] = ContextVar("reach_calling_node", default=None)
"""The node whose call is under way. Calls that the tool itself makes are replayed with it, never on their own."""
tries: dict[UUID | None, Mapping[str, str]] = {}
"""For each run under way, its attempts at the units that LangChain may run again. Its adapter keeps this."""


class InRun(InContext):
    """Lets the LangChain run around a call fill what the call and its context leave unset."""

    def _caller(self, caller: Caller, principal: PrincipalLike | None) -> Caller:
        return in_run(super()._caller(caller, principal))


def in_run(caller: Caller) -> Caller:
    """Add the caller and the graph node of the LangChain run that this code is in, if any."""
    if (config := current_config()) is None:
        return caller
    of_config, node = caller_of(config), node_execution(config)
    if node and node == calling_node.get():
        return caller.within(of_config)
    attempts = dict(tries.get(run_of(config), {}))
    if node and (unit := f"node {node[0]}") not in caller.attempts:
        attempts[unit] = node[1]
    return caller.within(replace(of_config, attempts=attempts) if attempts else of_config)


def current_config() -> Config | None:
    """LangChain is not imported for this: until something else imports it, there is no run."""
    variable = getattr(sys.modules.get("langchain_core.runnables.config"), "var_child_runnable_config", None)
    return variable.get() if variable else None


def run_of(config: Config | None) -> UUID | None:
    return getattr(config.get("callbacks"), "parent_run_id", None) if config else None


def caller_of(config: Config | None) -> Caller:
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


def node_execution(config: Config | None) -> tuple[str, str] | None:
    """In a LangGraph node: its task's id, which a resume or a retry keeps, and this execution's."""
    runtime = _runtime(config)
    if runtime is None or (info := runtime.execution_info) is None:
        return None
    return info.task_id, f"{info.node_first_attempt_time} {info.node_attempt}"


def with_units(caller: Caller, config: Config | None, parent_run_id: UUID | None) -> Caller:
    """Add the units of work that hold a write."""
    tried = tries.get(parent_run_id, {})
    if node := node_execution(config):
        runtime = _runtime(config)
        # With no thread, the one object that all nodes of a run share stands for it. Holding it keeps its id.
        run = (
            runtime.execution_info.thread_id
            or _graph_runs.get(id(runtime.control), lambda: (runtime.control, new_id()))[1]
        )
        return replace(caller, attempts={**tried, f"graph {run}": FIRST_ATTEMPT, f"node {node[0]}": node[1]})
    if parent_run_id and not current_caller.get().attempts:
        return replace(caller, attempts={**tried, f"run {parent_run_id}": FIRST_ATTEMPT})
    return replace(caller, attempts=tried) if tried else caller


def can_interrupt(config: Config | None) -> bool:
    return bool(config and config.get("configurable", {}).get("__pregel_checkpointer"))


def stored_answers() -> list[Any]:
    """What the current node's interrupts were answered with in its earlier executions."""
    scratchpad = (current_config() or {}).get("configurable", {}).get("__pregel_scratchpad")
    return list(getattr(scratchpad, "resume", ()))


def _runtime(config: Config | None) -> Any:
    return config.get("configurable", {}).get("__pregel_runtime") if config else None
