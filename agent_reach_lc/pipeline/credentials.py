"""Gives each attempt its credential, and hides every secret in what comes back."""

import asyncio
from dataclasses import replace
from typing import Any

from agent_reach_lc import jsontext
from agent_reach_lc.concurrency.threads import in_thread
from agent_reach_lc.credentials.base import Credential
from agent_reach_lc.errors import CredentialError
from agent_reach_lc.pipeline.services import Services
from agent_reach_lc.protocol import Attempt, Next, ReachRequest, ReachResponse, Stage
from agent_reach_lc.redaction import MASK, redactor_for
from agent_reach_lc.registry.entries import ToolEntry


def build(tool: ToolEntry, services: Services) -> Stage | None:
    credential, written = services.credential_of(tool), tool.written_secrets
    if credential is None and tool.auth:
        return _no_credential_for(tool.auth.type)
    if credential is None and not written:
        return None
    scope = tuple(tool.auth.scope) if tool.auth else ()

    async def send_with(credential: Credential[Any], request: ReachRequest, call: Next) -> ReachResponse:
        attempt = request.attempt
        try:
            async with asyncio.timeout_at(attempt.deadline):
                attempt.grant = await credential.grant(request.caller.principal, scope)
        except TimeoutError:
            return ReachResponse.failure(
                "credential_error", "The credential did not come in time.", retryable=True
            )
        except CredentialError as error:
            return ReachResponse.failure("credential_error", str(error), retryable=error.retryable)
        attempt.secrets += attempt.grant.secrets
        response = await call(request)
        if response.upstream and response.upstream.method != "CALL":
            response.upstream.request_headers.update({name.lower(): MASK for name in attempt.grant.headers})
        return response

    async def credentials(request: ReachRequest, call: Next) -> ReachResponse:
        attempt = request.attempt
        attempt.secrets = written
        response = await (send_with(credential, request, call) if credential else call(request))
        refused = response.error and response.error.code == "unauthorized" and not attempt.accepted
        if credential and attempt.grant and refused and credential.discard(attempt.grant):
            attempt.sent = False
            response = await send_with(credential, request, call)
        if len(attempt.reply_text or "") > jsontext.LARGE_TEXT:
            await in_thread(hide_secrets, response, attempt)
        else:
            hide_secrets(response, attempt)
        return response

    return credentials


def hide_secrets(response: ReachResponse, attempt: Attempt) -> None:
    redactor = redactor_for(attempt.secrets)
    # Searching the reply's text once is far cheaper than walking its values.
    if attempt.reply_text is None or redactor.finds(attempt.reply_text):
        response.data = redactor.value(response.data)
    if response.error:
        response.error = replace(response.error, message=redactor.text(response.error.message))
    if response.upstream:
        redactor.upstream(response.upstream)


def _no_credential_for(kind: str | None) -> Stage:
    async def refuse(request: ReachRequest, call: Next) -> ReachResponse:
        return ReachResponse.failure(
            "credential_error", f"The registry declares no credential of type {kind}."
        )

    return refuse
