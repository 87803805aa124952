"""Turns the reasons for which a request is not carried out into replies."""

import logging

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from agent_reach_lc import jsontext
from agent_reach_lc.errors import RegistryError, StoreError
from agent_reach_lc.gateway.visits import Refused, refusal

logger = logging.getLogger("agent_reach_lc")
REFUSALS = (Refused, PermissionError, RegistryError, StoreError, RequestValidationError, HTTPException)


async def refusal_for(request: Request, error: Exception) -> Response:
    if isinstance(error, Refused):
        return refusal(error.status, error.code, str(error))
    if isinstance(error, PermissionError):
        return refusal(403, "access_denied", str(error))
    if isinstance(error, RegistryError):
        return refusal(422, "bad_registry", str(error), problems=error.problems)
    if isinstance(error, RequestValidationError):
        reasons = [f"{'.'.join(map(str, found['loc']))}: {found['msg']}." for found in error.errors()[:5]]
        return refusal(422, "invalid_request", jsontext.shorten(" ".join(reasons), 1000))
    if isinstance(error, HTTPException):
        message = "The body is not JSON in UTF-8." if error.status_code == 400 else f"{error.detail}."
        answer = refusal(
            error.status_code, "not_found" if error.status_code == 404 else "invalid_request", message
        )
        answer.headers.update(error.headers or {})
        return answer
    logger.error("%s", error)  # Its text says where the store is, which is not for callers.
    return refusal(503, "store_down", "The gateway's store does not answer.")
