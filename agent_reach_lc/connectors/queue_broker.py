"""One connection to an AMQP broker, on which a message is confirmed, returned or answered."""

import contextlib
import socket
import ssl
from dataclasses import dataclass
from typing import Any, NamedTuple
from urllib.parse import unquote

from agent_reach_lc.caller import new_id
from agent_reach_lc.connectors.common import Login, quoted
from agent_reach_lc.connectors.pool import Job, NotSent, Stale
from agent_reach_lc.errors import MissingExtra
from agent_reach_lc.protocol import ReachResponse
from agent_reach_lc.registry.endpoints.queue import QueueEndpoint

try:
    import amqp
    import amqp.exceptions
    import amqp.spec
    import kombu
except ImportError:
    raise MissingExtra("queue") from None

_REPLY_TO = "amq.rabbitmq.reply-to"
_PERSISTENT = 2
_REFUSALS = {403: "forbidden", 404: "not_found", 406: "rejected", 311: "rejected"}
_FAULTS = (OSError, amqp.AMQPError)


class Reply(NamedTuple):
    content: bytes
    content_type: str
    headers: dict[str, Any]


@dataclass(slots=True, repr=False)
class Letter:
    exchange: str
    routing_key: str
    content: bytes
    content_type: str
    headers: dict[str, Any]
    message_id: str
    correlation_id: str | None = None
    was_returned: bool = False
    reply: Reply | None = None


class Broker:
    def __init__(self, endpoint: QueueEndpoint, login: Login, job: Job) -> None:
        """Connects. Raises `NotSent`."""
        self.is_broken = self._hears_replies = False
        self._letter: Letter | None = None
        address = endpoint.address
        host, has_tls = address.host.strip("[]"), address.scheme == "amqps"
        # Left to itself, kombu checks neither the certificate nor the name in it.
        tls = {"cert_reqs": ssl.CERT_REQUIRED, "server_hostname": host, "ca_certs": endpoint.ca_file}
        self._client: Any = kombu.Connection(
            host,
            *login,
            virtual_host=unquote(address.path[1:]) or "/",
            port=address.port or (5671 if has_tls else 5672),
            ssl=tls if has_tls else False,
            transport="pyamqp",
            connect_timeout=job.left_s,
            transport_options={"confirm_publish": True},
        )
        try:
            self._client.ensure_connection(max_retries=0, reraise_as_library_errors=False)
            self._connection = self._client.connection
            self._socket: socket.socket = self._connection.sock
            with self._connection.transport.having_timeout(job.left_s):
                channel: Any = self._client.channel()
        except _FAULTS as error:
            self._client.collect()
            raise _not_connected(error, job) from None
        self._channel, channel.auto_decode = channel, False
        self._producer = kombu.Producer(self._channel, auto_declare=False, on_return=self._on_return)

    def send(self, letter: Letter, job: Job, *, wants_reply: bool) -> ReachResponse | None:
        """The failure, if there is one. Raises `NotSent`."""
        self._prepare(job, wants_reply)
        self._letter, is_confirmed = letter, False
        asking: dict[str, Any] = {}
        if wants_reply:
            letter.correlation_id = new_id()
            # A request that nobody has taken up in time is dropped, and not served to an empty room.
            asking = {
                "reply_to": _REPLY_TO,
                "correlation_id": letter.correlation_id,
                "expiration": job.left_s,
            }
        job.depart()
        try:
            self._producer.publish(
                letter.content,
                routing_key=letter.routing_key,
                exchange=letter.exchange,
                content_type=letter.content_type,
                content_encoding="utf-8",
                headers=letter.headers,
                message_id=letter.message_id,
                delivery_mode=_PERSISTENT,
                mandatory=True,
                timeout=job.left_s,
                **asking,
            )
            is_confirmed = True
            while wants_reply and letter.reply is None and not letter.was_returned:
                self._connection.drain_events(timeout=job.left_s)
        except amqp.exceptions.MessageNacked:
            # Behind an exchange, other queues may have taken it.
            message = "A queue refused the message. It may be full."
            return ReachResponse.failure(
                "unavailable", message, retryable=True, no_effect=not letter.exchange
            )
        except _FAULTS as error:
            self.is_broken = True
            return _failure(error, job, is_confirmed) if letter.reply is None else None
        finally:
            self._letter = None
        if letter.was_returned:
            place = (
                f"the exchange {letter.exchange!r} routes nowhere" if letter.exchange else "no queue is named"
            )
            return ReachResponse.failure(
                "not_found", f"Nobody got the message: {place} {letter.routing_key!r}."
            )
        return None

    def _prepare(self, job: Job, wants_reply: bool) -> None:
        try:
            # Whatever has arrived meanwhile shows whether the broker has hung up.
            with contextlib.suppress(TimeoutError):
                while True:
                    self._connection.drain_events(timeout=0)
        except _FAULTS:
            raise Stale from None
        if wants_reply and not self._hears_replies:
            try:
                with self._connection.transport.having_timeout(job.left_s):
                    self._channel.basic_consume(_REPLY_TO, no_ack=True, callback=self._on_reply)
            except _FAULTS as error:
                self.is_broken = True
                raise _not_connected(error, job) from None
            self._hears_replies = True

    def _on_return(self, *returned: Any) -> None:
        if self._letter:
            self._letter.was_returned = True

    def _on_reply(self, message: Any) -> None:
        letter, properties = self._letter, message.properties
        if letter and letter.correlation_id and properties.get("correlation_id") == letter.correlation_id:
            # The body is read as JSON or text, and never by kombu, whose formats include pickle.
            content, headers = bytes(message.body or b""), properties.get("application_headers") or {}
            letter.reply = letter.reply or Reply(content, properties.get("content_type") or "", headers)

    def interrupt(self) -> None:
        socket.socket.shutdown(self._socket, socket.SHUT_RDWR)  # Below TLS, which is the other thread's.

    def close(self) -> None:
        # Says goodbye, but does not wait for the answer, which a hung broker would never give.
        with contextlib.suppress(*_FAULTS):
            self._socket.settimeout(0)
            self._connection.send_method(amqp.spec.Connection.Close, "BsBB", (200, "", 0, 0))
        self._client.collect()


def _not_connected(error: Exception, job: Job) -> NotSent:
    if isinstance(error, amqp.AccessRefused):
        return NotSent("unauthorized", "The broker refused the login.")
    reason = quoted(
        getattr(error, "reply_text", None) or getattr(error, "strerror", None) or error, job.attempt
    )
    is_lasting = isinstance(error, ssl.SSLCertVerificationError | FileNotFoundError | amqp.NotAllowed)
    return NotSent("unreachable", f"The broker cannot be reached ({reason}).", retryable=not is_lasting)


def _failure(error: Exception, job: Job, is_confirmed: bool) -> ReachResponse:
    if not is_confirmed and (code := _REFUSALS.get(getattr(error, "reply_code", 0))):
        return ReachResponse.failure(
            code, f"The broker refused the message. It said: {quoted(error, job.attempt)}"
        )
    awaited = "a reply came" if is_confirmed else "the broker confirmed the message"
    if isinstance(error, TimeoutError) or job.is_over:
        return ReachResponse.failure(
            "timeout", f"The time ran out before {awaited}.", retryable=True, no_effect=False
        )
    message = f"The connection broke before {awaited}."
    return ReachResponse.failure("connection_lost", message, retryable=True, no_effect=False)
