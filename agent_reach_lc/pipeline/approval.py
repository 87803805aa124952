"""Runs a call only once a person has agreed to exactly its arguments."""

import logging
from copy import deepcopy

from agent_reach_lc import jsontext
from agent_reach_lc.concurrency.threads import call_user
from agent_reach_lc.errors import is_pause
from agent_reach_lc.pipeline.services import Approver, Services
from agent_reach_lc.protocol import ApprovalRequest, CallError, Next, ReachRequest, ReachResponse, Stage
from agent_reach_lc.redaction import outline_of
from agent_reach_lc.registry.entries import ToolEntry

logger = logging.getLogger("agent_reach_lc")
DENIED = ("approval_denied", "A person declined this call. Nothing was sent.")
APPROVAL_REQUIRED = CallError("approval_required", "This call needs a person's approval. Nothing was sent.")


def approval_id(request: ReachRequest) -> str:
    return jsontext.digest(request.caller.principal_id, request.tool_id, request.arguments)[:16]


def build(tool: ToolEntry, services: Services) -> Stage | None:
    if not tool.requires_approval:
        return None
    approver = services.options.approver

    async def approval(request: ReachRequest, call: Next) -> ReachResponse:
        principal = request.caller.principal_id
        identity = approval_id(request)
        if identity in request.caller.approved:
            return await call(request)
        if not tool.is_read:
            # Nobody need be asked about a repeat that the ledger answers without sending.
            request.awaits_approval = True
            response = await call(request)
            request.awaits_approval = False
            if response.error is not APPROVAL_REQUIRED:
                response.approval_spent = identity if response.source == "duplicate" else None
                return response
        asked = ApprovalRequest(identity, tool.tool_id, deepcopy(request.arguments), principal or None)
        agreed = await ask_approver(approver, asked) if approver else None
        if agreed is None:
            return ReachResponse("pending", error=APPROVAL_REQUIRED, approval=asked)
        if agreed:
            return await call(request)
        await services.events.emit("approval_denied", request, "The approver said no.")
        return ReachResponse.failure(*DENIED)

    return approval


async def ask_approver(approver: Approver, asked: ApprovalRequest) -> bool | None:
    """None if the approver broke, so that the call goes on waiting."""
    try:
        # Only True: a reply such as "no" is truthy too.
        return await call_user(approver, asked) is True
    except Exception as error:
        if is_pause(error):
            raise
        logger.error("The approver raised %s", outline_of(error))
        return None
