"""Publishes a message that the broker confirms, and waits for its reply if the entry asks for one."""

import functools
import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

from agent_reach_lc import jsontext
from agent_reach_lc.caller import new_id
from agent_reach_lc.connectors.base import Resources
from agent_reach_lc.connectors.bodies import read_body
from agent_reach_lc.connectors.common import Headers, login_for, masked, too_large
from agent_reach_lc.connectors.pool import Job, NotSent, Pool, may_refuse
from agent_reach_lc.connectors.queue_broker import Broker, Letter
from agent_reach_lc.protocol import ReachRequest, ReachResponse, Upstream
from agent_reach_lc.registry.checks import declared_arguments
from agent_reach_lc.registry.endpoints.queue import MAX_NAME_BYTES, QueueEndpoint
from agent_reach_lc.registry.entries import ToolEntry
from agent_reach_lc.templates import ABSENT, as_text, compile_text, compile_value, lookup, placeholders

_MAX_HEADER_BYTES = 65_536
_NOT_A_WORD = re.compile(r"^$|[.\x00-\x1f]")


class QueueConnector:
    def __init__(self, tool: ToolEntry, resources: Resources) -> None:
        assert isinstance(tool.endpoint, QueueEndpoint)
        self._tool, self._endpoint = tool, tool.endpoint
        endpoint = tool.endpoint
        self._headers = Headers(tool, endpoint.headers)
        self._fill_body = compile_value(endpoint.body_template)
        self._fill_key = compile_text(endpoint.routing_key, _one_word)
        self._templated = endpoint.templated(declared_arguments(tool))
        size = endpoint.max_connections
        self._pool: Pool[Broker] = resources.shared(
            "queue", endpoint.url, endpoint.ca_file, size, make=lambda: Pool(size)
        )

    @may_refuse
    async def preview(self, request: ReachRequest) -> ReachResponse:
        return ReachResponse(upstream=self._compose(request)[1])

    @may_refuse
    async def send(self, request: ReachRequest) -> ReachResponse:
        attempt = request.attempt
        letter, attempt.upstream = self._compose(request)
        login = login_for(self._endpoint.address, attempt)
        letter.headers = {**request.trace_headers, **letter.headers}
        connect = functools.partial(Broker, self._endpoint, login)
        return await self._pool.run(attempt, login, connect, functools.partial(self._deliver, letter))

    def _compose(self, request: ReachRequest) -> tuple[Letter, Upstream]:
        endpoint = self._endpoint
        key, body = endpoint.queue or self._routing_key(request.arguments), self._body(request)
        headers = {name: _header_value(value) for name, value in self._headers.of(request).items()}
        if len(jsontext.dumps(headers).encode()) > _MAX_HEADER_BYTES:
            raise NotSent("invalid_arguments", f"The headers would be over {_MAX_HEADER_BYTES:,} bytes.")
        is_text = isinstance(endpoint.body_template, str) and isinstance(body, str)
        content, kind = (body, "text/plain") if is_text else (jsontext.dumps(body), "application/json")
        letter = Letter(
            endpoint.exchange or "", key, content.encode(), kind, headers, request.upstream_key or new_id()
        )
        place = f"exchange={quote(letter.exchange)}&routing_key=" if letter.exchange else "queue="
        url = f"{endpoint.upstream}?{place}{quote(key)}"
        return letter, Upstream("REQUEST" if endpoint.reply else "PUBLISH", url, masked(headers), body)

    def _routing_key(self, arguments: Mapping[str, Any]) -> str:
        key = self._fill_key(arguments)
        if key is ABSENT:
            raise _missing(self._endpoint.routing_key, arguments)
        if len(key.encode()) > MAX_NAME_BYTES:
            raise NotSent("invalid_arguments", f"The routing key would be over {MAX_NAME_BYTES} bytes.")
        return str(key)

    def _body(self, request: ReachRequest) -> Any:
        template, arguments = self._endpoint.body_template, request.arguments
        body = arguments if template is None else self._fill_body(arguments)
        loose = {} if template is None else {k: v for k, v in arguments.items() if k not in self._templated}
        for name in loose:
            if not isinstance(template, dict) or name in template:
                raise NotSent(
                    "invalid_arguments", f"The message has no place for `{name[:60]}`. Leave it out."
                )
        if isinstance(template, dict):
            body = {**({} if body is ABSENT else body), **loose}
        elif body is ABSENT:
            raise _missing(template, arguments)
        field = self._tool.idempotency.body_field
        return (
            {**body, field: request.upstream_key}
            if field and request.upstream_key and isinstance(body, dict)
            else body
        )

    def _deliver(self, letter: Letter, job: Job, broker: Broker) -> ReachResponse:
        if failure := broker.send(letter, job, wants_reply=self._endpoint.reply):
            return failure
        attempt = job.attempt
        attempt.accepted = True
        if letter.reply is None:
            return ReachResponse(data={"published": True, "message_id": letter.message_id})
        assert attempt.upstream is not None
        attempt.upstream.headers = masked(letter.reply.headers)
        if len(letter.reply.content) > self._endpoint.max_response_bytes:
            return too_large(self._endpoint.max_response_bytes)
        try:
            data, attempt.reply_text = read_body(letter.reply.content, letter.reply.content_type)
        except ValueError:
            return ReachResponse.failure(
                "bad_reply", "The reply is broken JSON.", retryable=True, no_effect=False
            )
        return ReachResponse(data=data)


def _one_word(text: str) -> str:
    """A dot would let an argument reach the bindings of other words."""
    if _NOT_A_WORD.search(text):
        message = "An argument in the routing key cannot be empty, or hold a dot or a control character."
        raise NotSent("invalid_arguments", message)
    return text


def _header_value(value: Any) -> Any:
    is_native = isinstance(value, bool) or (isinstance(value, int) and value.bit_length() < 64)
    return value if is_native else as_text(value)


def _missing(template: Any, arguments: Mapping[str, Any]) -> NotSent:
    name = next(path for path in placeholders(template) if lookup(arguments, path) is ABSENT)
    return NotSent(
        "invalid_arguments", f"`{name}` is missing. If you do not know it, ask the user; do not guess."
    )
