"""Calls a unary or server-streaming gRPC method, with no generated code.

The blocking API is used, on threads: `grpc.aio` is tied to one loop, and hangs in a forked child.
"""

import contextlib
import functools
import time
from collections.abc import Generator, Iterator
from typing import Any

from agent_reach_lc import jsontext
from agent_reach_lc.concurrency.threads import submit
from agent_reach_lc.connectors.base import Resources
from agent_reach_lc.connectors.common import Headers, masked, note_more, quoted, too_large, with_key
from agent_reach_lc.connectors.pool import Job, NotSent, Pool, may_refuse
from agent_reach_lc.errors import MissingExtra
from agent_reach_lc.protocol import Attempt, ReachRequest, ReachResponse, Upstream
from agent_reach_lc.registry.endpoints.grpc import METADATA_NAME, GrpcEndpoint
from agent_reach_lc.registry.entries import ToolEntry
from agent_reach_lc.templates import argument_of, as_text, placeholders

try:
    import grpc
    from google.protobuf.message import DecodeError
except ImportError:
    raise MissingExtra("grpc") from None

from agent_reach_lc.connectors.grpc_messages import Codec
from agent_reach_lc.connectors.grpc_status import error_of
from agent_reach_lc.registry.endpoints.grpc_methods import open_channel, reflect

Metadata = tuple[tuple[str, str], ...]
_READY, _FAILING = 2, 3


class _Channel:
    def __init__(self, endpoint: GrpcEndpoint, job: Job) -> None:
        self.is_broken = False
        try:
            self.channel: Any = open_channel(endpoint)
        except ValueError as error:
            raise NotSent("unreachable", str(error)) from None

    def connect(self, job: Job) -> None:
        """Connect before sending, as UNAVAILABLE does not say whether a call left. Raises `NotSent`."""
        core = self.channel._channel  # The public way to see the state lags, and keeps a thread polling.
        while (state := core.check_connectivity_state(True)) not in (_READY, _FAILING) and not job.is_over:
            core.watch_connectivity_state(state, time.time() + min(job.left_s, 0.2))
        if state != _READY:
            self.is_broken = True
            reason = quoted(self._reason(), job.attempt, 200) if state == _FAILING else "it did not answer"
            raise NotSent("unreachable", f"The service cannot be reached ({reason}).", retryable=True)

    def _reason(self) -> str:
        """Only a call tells why. This one is harmless, should the server come up just now."""
        try:
            self.channel.unary_unary("/grpc.health.v1.Health/Check")(b"", timeout=0.2)
        except grpc.RpcError as error:
            return (error.details() or "").rpartition("last error: ")[2]
        return "it was starting"

    def call(
        self, path: str, is_stream: bool, content: bytes, timeout_s: float, metadata: Metadata
    ) -> Generator[bytes, None, None]:
        """The reply's messages. Raises `grpc.RpcError`."""
        if not is_stream:
            yield self.channel.unary_unary(path)(content, timeout=timeout_s, metadata=metadata)
            return
        stream = self.channel.unary_stream(path)(content, timeout=timeout_s, metadata=metadata)
        try:
            yield from stream
        finally:
            stream.cancel()

    def interrupt(self) -> None:
        submit(self.close)  # Closing cancels the call, and waits for it.

    def close(self) -> None:
        self.channel.close()


class GrpcConnector:
    def __init__(self, tool: ToolEntry, resources: Resources) -> None:
        assert isinstance(tool.endpoint, GrpcEndpoint)
        self._tool, self._endpoint = tool, tool.endpoint
        endpoint = tool.endpoint
        self._headers = Headers(tool, endpoint.headers)
        self._in_headers = {argument_of(path, {}) for path in placeholders(endpoint.headers)}
        self._codec = Codec(endpoint.described, self._in_headers) if endpoint.described else None
        settings = endpoint.model_dump(
            include={"url", "max_response_bytes", "max_connections", *endpoint.path_keys[1:]}
        )
        self._pool: Pool[_Channel] = resources.shared(
            "grpc", *settings.values(), make=lambda: Pool(endpoint.max_connections)
        )

    def _describe(self, request: ReachRequest) -> tuple[dict[str, str], Upstream]:
        headers = {name: as_text(value) for name, value in self._headers.of(request).items()}
        for name, value in headers.items():
            if not (value.isascii() and value.isprintable()):
                raise NotSent("invalid_arguments", f"The metadata {name} can hold only printable ASCII.")
        url = f"{self._endpoint.url}/{self._endpoint.method}"
        return headers, Upstream("GRPC", url, masked(headers), with_key(self._tool, request))

    @may_refuse
    async def preview(self, request: ReachRequest) -> ReachResponse:
        if self._codec:
            self._codec.encode(request.arguments)
        return ReachResponse(upstream=self._describe(request)[1])

    @may_refuse
    async def send(self, request: ReachRequest) -> ReachResponse:
        attempt = request.attempt
        headers, attempt.upstream = self._describe(request)
        metadata = tuple({**request.trace_headers, **headers, **_credential(attempt)}.items())
        work = functools.partial(self._call, attempt.upstream.request_body, metadata)
        return await self._pool.run(attempt, None, functools.partial(_Channel, self._endpoint), work)

    def _call(self, arguments: dict[str, Any], metadata: Metadata, job: Job, link: _Channel) -> ReachResponse:
        link.connect(job)
        codec = self._codec = self._codec or self._reflect(metadata, job, link)
        content = codec.encode(arguments)
        job.depart()
        messages = link.call(f"/{self._endpoint.method}", codec.is_stream, content, job.left_s, metadata)
        with contextlib.closing(messages):
            return self._receive(messages, codec, job)

    def _reflect(self, metadata: Metadata, job: Job, link: _Channel) -> Codec:
        try:
            method = reflect(link.channel, self._endpoint.method, metadata, job.left_s).method(
                self._endpoint.method
            )
        except ValueError as error:
            raise NotSent("unreachable", str(error)) from None
        except grpc.RpcError as error:
            fault = error_of(error, self._tool, job.attempt)
            raise NotSent(
                fault.code, f"Reflection failed: {fault.message}", retryable=fault.retryable
            ) from None
        return Codec(method, self._in_headers)

    def _receive(self, messages: Iterator[bytes], codec: Codec, job: Job) -> ReachResponse:
        endpoint, attempt, is_read = self._endpoint, job.attempt, self._tool.is_read
        assert attempt.upstream is not None
        kept: list[bytes] = []
        room, has_more, is_late = endpoint.max_response_bytes, False, False
        try:
            for content in messages:
                has_more = len(kept) == endpoint.max_messages
                room -= 0 if has_more else len(content)
                if not has_more and room >= 0:
                    kept.append(content)
                elif is_read:
                    break  # A write is heard out, as cancelling it could leave it half done.
        except grpc.RpcError as error:
            attempt.upstream.status = error.code().value[0]
            is_late = error.code() is grpc.StatusCode.DEADLINE_EXCEEDED
            if not (is_late and is_read and kept):
                return ReachResponse(
                    "failed", error=error_of(error, self._tool, attempt, has_begun=bool(kept))
                )
        else:
            attempt.upstream.status, attempt.accepted = 0, True
        response = self._decode(kept, codec, attempt) if room >= 0 else too_large(endpoint.max_response_bytes)
        if response.ok and is_late:
            response.doubt(
                "incomplete", f"The stream had not ended in time. These are its first {len(kept)} messages."
            )
        elif response.ok and has_more:
            note_more(response, self._tool, f"{len(kept):,} messages")
        return response

    def _decode(self, kept: list[bytes], codec: Codec, attempt: Attempt) -> ReachResponse:
        try:
            if None in kept:
                raise ValueError("it holds no message")
            values = [codec.decode(content) for content in kept]
        except (DecodeError, ValueError) as error:
            message = f"The reply does not fit the method's type ({quoted(error, attempt, 200)})."
            return ReachResponse.failure("bad_reply", message, no_effect=False)
        data = values if codec.is_stream else values[0]
        is_large = sum(map(len, kept)) > jsontext.LARGE_TEXT
        attempt.reply_text = jsontext.dumps_sharing_gil(data) if is_large else jsontext.dumps(data)
        return ReachResponse(data=data)


def _credential(attempt: Attempt) -> dict[str, str]:
    grant = attempt.grant
    if grant is None:
        return {}
    headers = {name.lower(): value for name, value in grant.headers.items()}
    fits = all(METADATA_NAME.fullmatch(k) and v.isascii() and v.isprintable() for k, v in headers.items())
    if grant.sign or not headers or not fits:
        raise NotSent("credential_error", "gRPC carries a credential only as a header of printable ASCII.")
    return headers
