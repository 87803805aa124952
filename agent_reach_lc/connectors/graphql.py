"""Carries a GraphQL operation over the HTTP connector, and reads its `errors`."""

import re
from dataclasses import replace
from typing import Any

from agent_reach_lc.connectors.base import Resources
from agent_reach_lc.connectors.common import quoted, with_key
from agent_reach_lc.connectors.http import HttpConnector
from agent_reach_lc.protocol import Attempt, CallError, ReachRequest, ReachResponse
from agent_reach_lc.registry.endpoints.graphql import BODY, GraphqlEndpoint
from agent_reach_lc.registry.entries import ToolEntry
from agent_reach_lc.templates import argument_of, placeholders

_MAX_QUOTED = 3
# The specification names no codes. These are the ones that common servers use to turn a request away.
_REFUSALS = {
    **dict.fromkeys(
        ("UNAUTHENTICATED", "UNAUTHORIZED", "AUTHENTICATION_ERROR", "INVALID_JWT"), "unauthorized"
    ),
    **dict.fromkeys(("FORBIDDEN", "ACCESS_DENIED", "PERMISSION_DENIED", "INSUFFICIENT_SCOPES"), "forbidden"),
    **dict.fromkeys(("THROTTLED", "RATE_LIMITED", "RATELIMITED", "TOO_MANY_REQUESTS"), "throttled"),
    **dict.fromkeys(("BAD_USER_INPUT", "BAD_REQUEST", "UNPROCESSABLE", "VALIDATION_FAILED"), "rejected"),
    **dict.fromkeys(("GRAPHQL_PARSE_FAILED", "GRAPHQL_VALIDATION_FAILED"), "rejected"),
    "NOT_FOUND": "not_found",
}
_FAULT_CODE = re.compile(
    r"INTERNAL|SERVER_ERROR|UNAVAILABLE|TIMEOUT|TIMED_OUT|UNEXPECTED|SUBREQUEST|DOWNSTREAM"
)
_FAULT_WORDS = re.compile(
    r"internal (server )?error|unexpected error|timed out|\btimeout\b|went wrong", re.IGNORECASE
)


class GraphqlConnector:
    def __init__(self, tool: ToolEntry, resources: Resources) -> None:
        assert isinstance(tool.endpoint, GraphqlEndpoint)
        endpoint = tool.endpoint
        self._tool, self._operation = tool, endpoint.operation
        named = {"operationName": endpoint.operation_name} if endpoint.operation_name else {}
        self._body = {"query": endpoint.query, **named}
        paths = set(placeholders([endpoint.url, endpoint.headers]))
        self._templated = paths | {argument_of(path, {}) for path in paths}
        carrier = {"endpoint": endpoint.http, "read_only": tool.is_read, "idempotent": tool.is_repeatable}
        self._http = HttpConnector(tool.model_copy(update=carrier), resources)

    def _over_http(self, request: ReachRequest) -> ReachRequest:
        arguments, field = with_key(self._tool, request), self._tool.idempotency.body_field
        variables = {name: value for name, value in arguments.items() if name in self._operation.variables}
        outer = {name: value for name, value in arguments.items() if name in self._templated}
        outer[BODY] = {**self._body, "variables": variables}
        return replace(
            request, arguments=outer, upstream_key=None if field in variables else request.upstream_key
        )

    def _stray(self, request: ReachRequest) -> ReachResponse | None:
        """An open schema or an adapter can let through a name that the server would ignore."""
        for name in request.arguments:
            if name not in self._operation.variables and name not in self._templated:
                return ReachResponse.failure(
                    "invalid_arguments", f"`{name[:60]}` is not a variable of the query."
                )
        return None

    async def preview(self, request: ReachRequest) -> ReachResponse:
        return self._stray(request) or await self._http.preview(self._over_http(request))

    async def send(self, request: ReachRequest) -> ReachResponse:
        response = self._stray(request) or await self._http.send(self._over_http(request))
        attempt, body = request.attempt, response.data
        attempt.next_url = None
        if response.error:
            return response
        errors = _errors_in(body)
        data = body.get("data") if isinstance(body, dict) else None
        if not errors and isinstance(data, dict):
            response.data = data
        elif not errors:
            attempt.accepted = False
            response = ReachResponse.failure("bad_reply", "The reply is not GraphQL.", no_effect=False)
        elif self._did_something(data, errors):
            response.data = data
            done = "" if self._tool.is_read else " The write ran, at least in part; do not send it again."
            response.doubt("incomplete", f"Part of the result is missing. {_told(errors, attempt)}{done}")
        else:
            attempt.accepted = False
            response = ReachResponse("failed", error=self._error_of(errors, "data" in body, attempt))
        return response

    def _did_something(self, data: Any, errors: list[dict[str, Any]]) -> bool:
        if isinstance(data, dict) and any(
            value is not None for key, value in data.items() if key != "__typename"
        ):
            return True
        # An error below a mutation's own field arose as its result was read, after it had run.
        return not self._tool.is_read and any(len(_path_of(error)) > 1 for error in errors)

    def _error_of(self, errors: list[dict[str, Any]], has_data_key: bool, attempt: Attempt) -> CallError:
        message = f"The operation failed. {_told(errors, attempt)}"
        refusals = [_REFUSALS.get(_code_of(error)) for error in errors]
        if any(_is_fault(error) for error, refusal in zip(errors, refusals, strict=True) if not refusal):
            return CallError("upstream_error", message, retryable=True, no_effect=False)
        # By the specification a request that never ran has no `data`. Some servers give null, and a location.
        never_ran = all(not _path_of(e) and (not has_data_key or e.get("locations")) for e in errors)
        # Of several fields, an earlier one may have run before this one was refused.
        refused = all(refusals) and (self._operation.has_one_root or not any(map(_path_of, errors)))
        if not (never_ran or refused or self._tool.is_read) and self._operation.has_one_root:
            caution = "It may have changed something first, so check before you send it again."
            return CallError("write_failed", f"{message} {caution}", no_effect=False)
        code = next(filter(None, refusals), "rejected")
        return CallError(code, message, retryable=code == "throttled", no_effect=never_ran or refused)


def _errors_in(body: Any) -> list[dict[str, Any]]:
    errors = (body.get("errors") if isinstance(body, dict) else None) or []
    listed = errors if isinstance(errors, list) else [errors]
    return [error if isinstance(error, dict) else {"message": error} for error in listed]


def _path_of(error: dict[str, Any]) -> list[Any]:
    path = error.get("path")
    if not isinstance(path, list) or (path and str(path[0]).partition(" ")[0] in ("query", "mutation")):
        return []  # graphql-ruby gives a validation error the path of the text, from the operation down.
    return path


def _code_of(error: dict[str, Any]) -> str:
    details = error["extensions"] if isinstance(error.get("extensions"), dict) else {}
    code = details.get("code") or details.get("classification") or error.get("type") or ""
    return str(code)[:60].upper().replace("-", "_")


def _is_fault(error: dict[str, Any]) -> bool:
    if code := _code_of(error):
        return bool(_FAULT_CODE.search(code))
    is_about_the_text = error.get("locations") and not _path_of(error)
    return not is_about_the_text and bool(_FAULT_WORDS.search(str(error.get("message"))[:300]))


def _told(errors: list[dict[str, Any]], attempt: Attempt) -> str:
    told = []
    for error in errors[:_MAX_QUOTED]:
        path = ".".join(map(str, _path_of(error)))
        told.append(quoted(f"{path}: {error.get('message')}" if path else error.get("message"), attempt, 200))
    rest = f" (and {len(errors) - _MAX_QUOTED} more errors)" if len(errors) > _MAX_QUOTED else ""
    return f"It said: {'; '.join(text.rstrip('.') for text in told)}{rest}."
