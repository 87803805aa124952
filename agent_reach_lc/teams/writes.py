"""Reads a journal's writes: which are distinct, and which are still not known to be done."""

from collections.abc import Iterable, Sequence
from typing import Any

from agent_reach_lc.pipeline.journal import Call

# Turned away before they left, so that the model, or the agent that takes over, makes the call anew.
_CORRECTED_BY_NEXT = ("invalid_arguments", "lease_ended")


def distinct(calls: Iterable[Call]) -> list[Call]:
    """The writes, less the replays of those that are listed already."""
    kept: list[Call] = []
    for call in calls:
        is_replay = call.response and call.response.source == "duplicate"
        if not call.is_read and not (is_replay and any(_replays(call, earlier) for earlier in kept)):
            kept.append(call)
    return kept


def _replays(call: Call, earlier: Call) -> bool:
    mine, theirs = call.response, earlier.response
    if not (mine and theirs) or earlier.tool_id != call.tool_id or theirs.status != mine.status:
        return False
    if mine.write_id and mine.write_id == theirs.write_id:
        return True
    # Two same replays to one agent stand for two same writes of an earlier run.
    is_twin = theirs.source == "duplicate" and earlier.chain == call.chain
    return earlier.arguments == call.arguments and not is_twin


def still_open(writes: Sequence[Call]) -> list[Call]:
    """Those that failed, are unknown or are pending, and that no later call made good."""
    found = []
    done_later: dict[str, list[Any]] = {}
    for call in reversed(writes):
        later, error = done_later.setdefault(call.tool_id, []), error_of(call)
        was_not_meant = error == "dry_run" or (error == "held" and call.status == "failed")
        if call.response and call.response.ok:
            later.append(call.arguments)
        elif not (was_not_meant or (later and error in _CORRECTED_BY_NEXT) or call.arguments in later):
            found.append(call)
    return found[::-1]


def error_of(call: Call) -> str | None:
    return call.response.error.code if call.response and call.response.error else None
