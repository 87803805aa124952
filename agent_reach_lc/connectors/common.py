"""What the connectors for protocols other than HTTP share."""

import base64
from collections.abc import Mapping
from typing import Any

from agent_reach_lc import jsontext
from agent_reach_lc.connectors.pool import NotSent
from agent_reach_lc.protocol import Attempt, ReachRequest, ReachResponse
from agent_reach_lc.redaction import MASK, SENSITIVE_NAME, redactor_for
from agent_reach_lc.registry.endpoints.addresses import Address
from agent_reach_lc.registry.entries import ToolEntry
from agent_reach_lc.templates import ABSENT, compile_value

Login = tuple[str | None, str | None]


def login_for(address: Address, attempt: Attempt) -> Login:
    """A basic credential gives the user and the password, and a token the password. Raises `NotSent`."""
    grant = attempt.grant
    if grant is None:
        return address.user, address.password
    if grant.sign:
        raise NotSent("credential_error", "A signature is for HTTP requests. Use a basic credential.")
    scheme, _, pair = grant.headers.get("Authorization", "").partition(" ")
    if scheme != "Basic":
        return address.user, grant.token
    user, _, password = base64.b64decode(pair).decode().partition(":")
    return user, password


def with_key(tool: ToolEntry, request: ReachRequest) -> dict[str, Any]:
    """The arguments, and the idempotency key if the entry names a field for it."""
    field, key = tool.idempotency.body_field, request.upstream_key
    arguments: dict[str, Any] = request.arguments
    return {**arguments, field: key} if key and field else arguments


class Headers:
    """An entry's header templates, with the idempotency key unless a field carries it."""

    def __init__(self, tool: ToolEntry, templates: Mapping[str, Any]) -> None:
        self._fill = compile_value(dict(templates))
        self._key_name = None if tool.idempotency.body_field else tool.idempotency.header.lower()

    def of(self, request: ReachRequest) -> dict[str, Any]:
        filled = self._fill(request.arguments)
        headers = (
            {} if filled is ABSENT else {name: value for name, value in filled.items() if value is not None}
        )
        if self._key_name and request.upstream_key:
            headers.setdefault(self._key_name, request.upstream_key)
        return headers


def masked(headers: Mapping[str, Any]) -> dict[str, str]:
    return {name: MASK if SENSITIVE_NAME.search(name) else str(value) for name, value in headers.items()}


def quoted(text: object, attempt: Attempt, limit: int = 300) -> str:
    """An upstream's words for a message. They are redacted first, as half of a secret would not be found."""
    return jsontext.shorten(redactor_for(attempt.secrets).text(jsontext.encodable(str(text))), limit)


def too_large(max_bytes: int) -> ReachResponse:
    message = f"The reply is larger than {max_bytes:,} bytes. Ask for less."
    return ReachResponse.failure("reply_too_large", message, no_effect=False)


def note_more(response: ReachResponse, tool: ToolEntry, noun: str) -> None:
    """Say that a list was cut at the entry's limit, unless a cursor will fetch the rest."""
    if not (tool.paginate and tool.paginate.by == "cursor"):
        advice = " Narrow the request to see the rest." if tool.is_read else ""
        response.doubt(
            "more_pages", f"There are more than these {noun}, so their count is not the total.{advice}"
        )
