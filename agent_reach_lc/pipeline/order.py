"""The stages of a call, from the caller down to the connector. A reply climbs them in reverse."""

from collections.abc import Callable, Iterable

from agent_reach_lc.connectors import open_connector
from agent_reach_lc.pipeline import (
    access,
    adapters,
    approval,
    arguments,
    attempt,
    breaker,
    cache,
    credentials,
    deprecation,
    drift,
    dry_run,
    fallback,
    health,
    journal,
    lease,
    ledger,
    limits,
    outcome,
    pages,
    present,
    replay,
    result_validation,
    retry,
    task,
    trim,
)
from agent_reach_lc.pipeline.services import Services
from agent_reach_lc.protocol import Next, Stage
from agent_reach_lc.registry.entries import ToolEntry

StageBuilder = Callable[[ToolEntry, Services], Stage | None]
"""Gives None for a tool that has no use for the stage."""

STAGES: tuple[StageBuilder, ...] = (
    # Once for each call
    journal.build,  # shows the call to whoever watches the run
    present.build,  # writes the model's text, within the token budget
    outcome.build,  # counts the outcome, and turns a fault of ours into a response
    access.build,  # who may call, and whether writes are allowed
    deprecation.build,  # warns of a tool that is going away, and refuses it after its sunset
    arguments.build,  # aliases, repair, bind, defaults, validation
    dry_run.build,  # returns a write unsent
    approval.build,  # asks a person
    lease.build,  # refuses a write from an agent that no longer holds its task
    task.build,  # accepts a long task; its worker comes back here, and goes on
    ledger.build,  # records a write before it is sent, and answers its repeats
    fallback.build,  # another tool, a stale result, an agent, a message
    cache.build,  # serves a read again; makes a write invalidate it
    trim.build,  # return_schema
    adapters.build_response,
    pages.build,  # follows pages, or says that there are more
    # Once for each page
    drift.build,  # compares the reply's shape with earlier ones
    health.build,  # empty, garbled and error-page replies
    result_validation.build,
    adapters.build_request,
    replay.build,  # keeps the reply for a replay, which answers from here
    limits.build_budget,  # calls and tokens by hour or day
    breaker.build,
    retry.build,  # rules for trying again, and `unknown`
    # Once for each attempt
    limits.build_rate_limit,
    lease.build,  # again, as the waits above may have outlasted it
    credentials.build,  # adds secrets, and hides them in what comes back
    task.build_callback,  # tells a provider where to send the result
    attempt.build,  # the timeout and the concurrency cap
)
_FOR_RESULTS = {
    present.build,
    outcome.build,
    trim.build,
    adapters.build_response,
    health.build,
    result_validation.build,
}


def build_chain(tool: ToolEntry, services: Services) -> Next:
    connector = open_connector(tool, services)
    return chain_of((build(tool, services) for build in STAGES), connector.send)


def build_result_chain(tool: ToolEntry, services: Services, reply: Next) -> Next:
    """The stages that a result climbs when it comes by callback."""
    return chain_of((build(tool, services) for build in STAGES if build in _FOR_RESULTS), reply)


def chain_of(stages: Iterable[Stage | None], last: Next) -> Next:
    for stage in reversed(list(filter(None, stages))):
        last = _link(stage, last)
    return last


def _link(stage: Stage, following: Next) -> Next:
    return lambda request: stage(request, following)
