"""What has happened, what was learned, and who holds which task. Without `audit`, a caller sees only their own."""

from dataclasses import replace
from typing import Annotated

from fastapi import Query, Response

from agent_reach_lc.gateway import messages
from agent_reach_lc.gateway.traces import span_of, withhold_from
from agent_reach_lc.gateway.visits import Refused, Visit, reply, router
from agent_reach_lc.pipeline.unknown_writes import UnknownWrite
from agent_reach_lc.store.interfaces import Event, LearnedIntent, OutcomeCount
from agent_reach_lc.tracing.data import ToolStats, Trace, TraceSummary

routes = router("records")
Whose = Annotated[str | None, Query(description="The id of a principal that the token may act for.")]
Limit = Annotated[int, Query(ge=0, le=1000)]
Days = Annotated[int, Query(ge=1, le=3650)]


@routes.get("/traces", response_model=list[TraceSummary])
async def list_traces(
    visit: Visit,
    principal: Whose = None,
    limit: Limit = 20,
    tool: str | None = None,
    agent: str | None = None,
    failed: bool = False,
    since: Annotated[float, Query(ge=0, le=1e11)] = 0,
) -> Response:
    """The latest traces, newest first."""
    if tool and agent:
        raise Refused(422, "invalid_request", "Traces are listed by tool or by agent, not by both.")
    scope, traces = visit.scope_for(principal), visit.gateway.reach.traces
    found = await traces.alist(
        limit=limit, principal=scope, tool=tool, agent=agent, failed=failed, since=since
    )
    return reply(found)


@routes.get("/traces/{trace_id:path}", response_model=Trace)
async def get_trace(visit: Visit, trace_id: str, principal: Whose = None) -> Response:
    """One trace. Another principal's is the same as a missing one."""
    trace = await visit.gateway.reach.traces.aget(trace_id, principal=visit.scope_for(principal))
    if trace is None:
        raise Refused(404, "not_found", "There is no such trace.")
    if "audit" not in visit.holder.rights:
        withhold_from(trace, visit.holder)
    return reply(trace)


@routes.post("/traces")
async def add_spans(visit: Visit, body: messages.Steps) -> Response:
    """Record the steps of agents and models that ran in the caller's process."""
    recorder = visit.reach("call").recorder
    refused = None
    for step in body.spans if recorder.is_on else ():
        try:
            recorder.put(span_of(step, visit.as_principal(step.principal), visit.holder))
        except PermissionError as error:  # The others in the batch may be of other runs.
            refused = error
    if refused:
        raise refused
    return reply({})


@routes.get("/stats", response_model=list[ToolStats])
async def stats(visit: Visit, days: Days = 7) -> Response:
    """Each tool's calls, by all principals."""
    return reply(await visit.reach("audit").traces.astats(days=days))


@routes.get("/outcomes", response_model=list[OutcomeCount])
async def outcomes(visit: Visit, days: Days = 7) -> Response:
    """How many calls to each tool ended in each way, by UTC day."""
    return reply(await visit.reach("audit").aoutcomes(days=days))


@routes.get("/events", response_model=list[Event])
async def events(visit: Visit, limit: Limit = 100) -> Response:
    """Refusals, alerts, unknown writes and drift, newest first."""
    return reply(await visit.reach("audit").aevents(limit=limit))


@routes.get("/writes/unknown", response_model=list[UnknownWrite])
async def unknown_writes(visit: Visit, principal: Whose = None) -> Response:
    """Writes that may or may not have happened, oldest first."""
    writes, may_read = await _unknown(visit, principal), visit.holder.may_read
    return reply([write if may_read(write.tool_id) else replace(write, arguments={}) for write in writes])


@routes.post("/writes/{write_id}/resolve")
async def resolve_write(visit: Visit, write_id: str, body: messages.Resolve) -> Response:
    """Record what became of an unknown write."""
    reach, claimed = visit.reach("resolve"), body.context and body.context.principal
    writes = await _unknown(visit, visit.caller(body.context).principal_id if claimed else None)
    if not any(write.id == write_id for write in writes):
        raise Refused(404, "not_found", "No unknown write has this id.")
    try:
        await reach.aresolve_write(write_id, happened=body.happened, result=body.result)
    except LookupError as error:
        raise Refused(404, "not_found", str(error)) from None
    return reply({})


@routes.post("/learned")
async def learn(visit: Visit, body: messages.Learn) -> Response:
    """Teach discovery that a tool serves an intent. It bears on everyone's searches."""
    reach, principal = visit.reach("learn"), visit.caller(body.context).principal
    tool = reach.tools.get(body.tool_id)
    if tool is None or not visit.holder.sees(tool) or not body.intent.strip():
        raise Refused(422, "invalid_request", "Give an intent, and the id of a tool that exists.")
    await reach.alearn(body.intent, body.tool_id, principal=principal)
    return reply({})


@routes.get("/learned", response_model=list[LearnedIntent])
async def learned(
    visit: Visit, principal: Whose = None, tool_id: str | None = None, everyone: bool = False
) -> Response:
    """What was learned from the caller, or from everyone."""
    reach, caller = visit.reach("audit" if everyone else "call"), visit.as_principal(principal)
    return reply(await reach.alearned(tool_id=tool_id, principal=caller.principal, everyone=everyone))


@routes.delete("/learned")
async def forget(
    visit: Visit,
    principal: Whose = None,
    intent: str | None = None,
    tool_id: str | None = None,
    everyone: bool = False,
) -> Response:
    """Forget what was learned from the caller or, with the right `catalog`, from everyone."""
    reach, caller = visit.reach("catalog" if everyone else "call"), visit.as_principal(principal)
    count = await reach.aforget(intent, tool_id=tool_id, principal=caller.principal, everyone=everyone)
    return reply({"forgotten": count})


@routes.post("/leases/hold")
async def hold_lease(visit: Visit, body: messages.Hold) -> Response:
    """Take a task that nobody holds, or extend a lease that still lasts."""
    leases, task = visit.reach("call").desk.leases, visit.holder.task(body.task)
    return reply({"lasts": await leases.hold(task, body.lease, body.seconds, is_new=body.is_new)})


@routes.post("/leases/release")
async def release_lease(visit: Visit, body: messages.Release) -> Response:
    """End a lease, and say whether it had lasted."""
    leases, task = visit.reach("call").desk.leases, visit.holder.task(body.task)
    return reply({"lasts": await leases.release(task, body.lease, has_stopped=body.has_stopped)})


async def _unknown(visit: Visit, claimed: str | None) -> list[UnknownWrite]:
    scope = visit.scope_for(claimed)
    return [w for w in await visit.gateway.reach.aunknown_writes() if scope in (None, w.principal or "")]
