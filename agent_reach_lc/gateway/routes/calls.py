"""Listing, finding and calling tools."""

import time
from dataclasses import dataclass, replace
from typing import Annotated, Any

from fastapi import Query, Response

from agent_reach_lc import jsontext
from agent_reach_lc.caller import Caller, calling_as, new_id
from agent_reach_lc.client.deliveries import OTHER_LEDGER
from agent_reach_lc.client.views import tool_view
from agent_reach_lc.concurrency.threads import in_thread
from agent_reach_lc.discovery.score import Match
from agent_reach_lc.errors import did_you_mean
from agent_reach_lc.finder import Rule
from agent_reach_lc.gateway import messages
from agent_reach_lc.gateway.messages import Fault
from agent_reach_lc.gateway.visits import Refused, Visit, reply, router
from agent_reach_lc.pipeline.access import gate_of
from agent_reach_lc.pipeline.arguments import BadArguments, checker_of
from agent_reach_lc.pipeline.write_rules import AFTER_LOSS, CALL_UNIT
from agent_reach_lc.protocol import ReachResponse
from agent_reach_lc.registry.entries import ToolEntry
from agent_reach_lc.registry.policies import Idempotency
from agent_reach_lc.shaping.text import refusal
from agent_reach_lc.store.resends import resend_attempt

routes = router("tools")


@dataclass
class Listing:
    tag: str
    tools: list[dict[str, Any]]
    agents: list[dict[str, Any]]


@dataclass
class Checked:
    tool_id: str
    error: Fault | None


@routes.post("/invoke", response_model=ReachResponse)
async def invoke(visit: Visit, body: messages.Invoke) -> Response:
    """Call a tool. Whatever becomes of the call, the status is 200 and the body says how it ended."""
    reach, caller = visit.reach("call"), visit.caller(body.context)
    if (tool := _tool(visit, body.tool_id)) is None:
        return reply(refusal("unknown_tool", _no_such_tool(visit, body.tool_id), tool_id=body.tool_id))
    key = key_of(visit, body)
    if not tool.is_read:
        caller = await delivered(visit, body.delivery, caller, key, tool)
    response = await reach.ainvoke(body.tool_id, body.arguments, idempotency_key=key, caller=caller)
    return await _answer(visit, body, response)


@routes.post("/reach", response_model=ReachResponse)
async def act(visit: Visit, body: messages.Act) -> Response:
    """Pick a tool for an intent and call it. A write runs only on a clear match."""
    reach, key, delivery = visit.reach("call"), key_of(visit, body), body.delivery
    if delivery and delivery.age_s is not None and delivery.catalog != visit.gateway.tag_for(visit.holder):
        raise Refused(409, "other_catalog", "The tools have changed since the call was first sent.")
    with calling_as(await delivered(visit, delivery, visit.caller(body.context), key)):
        response = await reach.aact(
            body.intent, body.arguments, domain=body.domain, where=_rule(visit, body), idempotency_key=key
        )
    return await _answer(visit, body, response)


@routes.post("/discover", response_model=list[Match])
async def discover(visit: Visit, body: messages.Discover) -> Response:
    """The best tools for an intent, best first. An empty list means "no tool"."""
    matches = await visit.reach("call").adiscover(
        body.intent,
        k=body.k,
        domain=body.domain,
        arguments=body.arguments,
        where=_rule(visit, body),
        threshold=body.threshold,
        caller=visit.caller(body.context),
    )
    return reply(matches)


@routes.post("/read", response_model=ReachResponse)
async def read(visit: Visit, body: messages.Read) -> Response:
    """Read from a result that was cut. A handle is only its principal's."""
    reach, caller = visit.reach("call"), visit.caller(body.context)
    return await visit.answer(
        await reach.aread(body.handle, body.query, search=body.search, offset=body.offset, caller=caller)
    )


@routes.get("/tools", response_model=Listing)
async def list_tools(
    visit: Visit,
    only: Annotated[str | None, Query(alias="id", description="Only this tool, and no agents.")] = None,
    unless: Annotated[
        str | None, Query(description="Leave the lists empty if the tag is still this.")
    ] = None,
) -> Response:
    """The tools that the token may see, without their endpoints, and the agents."""
    visit.holder.need("call")
    tag = visit.gateway.tag_for(visit.holder)
    if only is None and unless != tag:
        return reply(await in_thread(visit.gateway.listing, visit.holder))
    tool = None if only is None else _shown(visit, only)
    return reply(Listing(tag, [tool_view(tool)] if tool else [], []))


@routes.post("/tools/check", response_model=list[Checked])
async def check(visit: Visit, body: messages.Check) -> Response:
    """Say whether each tool exists, admits the caller and would take the arguments. Nothing is sent."""
    visit.holder.need("call")
    caller = visit.caller(body.context)
    planned = [messages.Planned(tool_id=item) if isinstance(item, str) else item for item in body.tools]
    return reply(
        await in_thread(lambda: [Checked(call.tool_id, _fault(visit, call, caller)) for call in planned])
    )


@routes.get("/tools/{tool_id:path}", response_model=dict[str, Any])
async def get_tool(visit: Visit, tool_id: str) -> Response:
    """One tool."""
    visit.holder.need("call")
    if (tool := _shown(visit, tool_id)) is None:
        raise Refused(404, "unknown_tool", _no_such_tool(visit, tool_id))
    return reply(tool_view(tool))


async def delivered(
    visit: Visit,
    delivery: messages.Delivery | None,
    caller: Caller,
    key: str | None,
    tool: ToolEntry | None = None,
) -> Caller:
    """Make this delivery an attempt at its call, so that the ledger knows a resend for what it is."""
    if delivery is None:
        return caller
    gateway = visit.gateway
    # Where discovery is yet to pick the tool, it may pick the most forgetful.
    tools = [tool] if tool else gateway.services.registry.tools.values()
    if delivery.age_s and delivery.age_s > min(
        (each.idempotency.remember_s for each in tools if not each.is_read), default=Idempotency().remember_s
    ):
        raise Refused(409, OTHER_LEDGER, "It is too long ago for the gateway's ledger to be sure of it.")
    may_differ = delivery.age_s is not None or delivery.ledger != gateway.ledger
    if may_differ and delivery.ledger != await gateway.read_ledger_id():
        message = (
            "The gateway's ledger is not the one that the call was meant for. Replicas must share a store."
        )
        raise Refused(409, OTHER_LEDGER, message)
    if key is not None and delivery.age_s is None:
        return caller
    attempt = new_id() if delivery.age_s is None else resend_attempt(time.time() - delivery.age_s)
    units = {
        f"{CALL_UNIT}{delivery.id}": attempt,
        **{f"{CALL_UNIT}{lost}": AFTER_LOSS for lost in delivery.lost},
    }
    return replace(caller, attempts={**caller.attempts, **units})


def key_of(visit: Visit, body: messages.Sending) -> str | None:
    return body.idempotency_key or visit.headers.get("idempotency-key") or None


async def _answer(visit: Visit, body: messages.Sending, response: ReachResponse) -> Response:
    if body.context and body.context.credential_scope:
        response.warn(
            "credential_scope", "It was not used. The registry chooses a tool's credential and scope."
        )
    return await visit.answer(response)


def _tool(visit: Visit, tool_id: str) -> ToolEntry | None:
    tool = visit.gateway.services.registry.tools.get(tool_id)
    return tool if tool and visit.holder.sees(tool) else None


def _shown(visit: Visit, tool_id: str) -> ToolEntry | None:
    tool = _tool(visit, tool_id)
    return tool if tool and visit.gateway.shows(tool, visit.holder) else None


def _no_such_tool(visit: Visit, tool_id: str) -> str:
    tools = visit.gateway.services.registry.tools.values()
    shown = [tool.tool_id for tool in tools if visit.gateway.shows(tool, visit.holder)]
    return f"There is no tool {jsontext.shorten(tool_id, 100)!r}.{did_you_mean(tool_id, shown)}"


def _rule(visit: Visit, body: messages.Searching) -> Rule:
    sees, among = visit.holder.sees, body.among
    return lambda tool: (among is None or tool.tool_id in among) and sees(tool)


def _fault(visit: Visit, call: messages.Planned, caller: Caller) -> Fault | None:
    if (tool := _tool(visit, call.tool_id)) is None:
        return Fault(
            code="unknown_tool", message=f"There is no tool {jsontext.shorten(call.tool_id, 100)!r}."
        )
    if refused := gate_of(tool, visit.gateway.services).refusal(caller):
        return Fault(code=refused[0], message=refused[1])
    if tool.deprecated and tool.deprecated.has_ended:
        return Fault(code="retired", message=f"This tool was retired. {tool.deprecated.advice}".strip())
    try:
        if call.arguments is not None:
            checker_of(tool).check(call.arguments, caller.principal)
    except BadArguments as error:
        return Fault(code=error.code, message=error.message)
    return None
