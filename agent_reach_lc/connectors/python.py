"""Calls a Python function."""

import functools
import inspect
import logging
from dataclasses import replace
from typing import Any

from pydantic import ValidationError

from agent_reach_lc import jsontext
from agent_reach_lc.caller import current_caller
from agent_reach_lc.concurrency.threads import call_user
from agent_reach_lc.connectors.base import Resources
from agent_reach_lc.connectors.bodies import binary_result
from agent_reach_lc.connectors.common import quoted, with_key
from agent_reach_lc.errors import ToolError, is_pause
from agent_reach_lc.protocol import CallContext, ReachRequest, ReachResponse, Upstream
from agent_reach_lc.redaction import outline_of
from agent_reach_lc.registry.endpoints.python import PythonEndpoint
from agent_reach_lc.registry.entries import ToolEntry
from agent_reach_lc.registry.functions import Signature

logger = logging.getLogger("agent_reach_lc")


class PythonConnector:
    def __init__(self, tool: ToolEntry, resources: Resources) -> None:
        assert isinstance(tool.endpoint, PythonEndpoint)
        self._function = function = tool.endpoint.target
        self._tool, self._signature = tool, Signature(function)
        self._takes_key = tool.idempotency.body_field in self._signature.arguments
        self._name = (
            f"{getattr(function, '__module__', '')}:{getattr(function, '__qualname__', tool.tool_id)}"
        )

    async def preview(self, request: ReachRequest) -> ReachResponse:
        return ReachResponse(upstream=Upstream("CALL", self._name, request_body=request.arguments))

    async def send(self, request: ReachRequest) -> ReachResponse:
        attempt, caller = request.attempt, request.caller
        secret = attempt.grant.token if attempt.grant else None
        context = CallContext(
            request.tool_id, request.trace_id, caller.principal, caller.agent, request.upstream_key, secret
        )
        arguments = with_key(self._tool, request) if self._takes_key else request.arguments
        try:
            # A copy, so that a function which changes its arguments cannot change the next attempt's.
            positional, keywords = self._signature.bind(jsontext.plain(arguments), context)
        except ValidationError as error:
            reasons = [
                f"`{'.'.join(map(str, found['loc']))}`: {found['msg']}." for found in error.errors()[:5]
            ]
            return ReachResponse.failure("invalid_arguments", " ".join(reasons))
        attempt.upstream = Upstream("CALL", self._name, request_body=request.arguments)
        attempt.sent = True
        # Calls that the function makes are this caller's. They are replayed with it, never on their own.
        token = current_caller.set(replace(caller, attempts={}, approved=(), trace_id=request.trace_id))
        try:
            result = await call_user(functools.partial(self._function, *positional, **keywords))
            if inspect.isasyncgen(result):
                result = [item async for item in result]
            elif inspect.isgenerator(result):
                result = await call_user(list, result)
        except ToolError as error:
            code = "unavailable" if error.retryable else "rejected"
            return ReachResponse.failure(code, str(error), retryable=error.retryable)
        except (Exception, SystemExit) as error:
            if is_pause(error):
                raise
            logger.info("%s raised %s", request.tool_id, outline_of(error))
            message = f"The tool raised {type(error).__name__}: {quoted(error, attempt)}"
            return ReachResponse.failure("tool_raised", message, retryable=True, no_effect=False)
        finally:
            current_caller.reset(token)
        attempt.accepted = True
        return _as_response(result)


def _as_response(result: Any) -> ReachResponse:
    if isinstance(result, bytes | bytearray):
        return ReachResponse(data=binary_result(bytes(result), "application/octet-stream"))
    try:
        return ReachResponse(
            data=jsontext.encodable(result) if type(result) is str else jsontext.plain(result)
        )
    except ValueError as error:
        return ReachResponse.failure("bad_reply", f"The tool's result is not JSON: {error}.", no_effect=False)
