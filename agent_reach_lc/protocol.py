"""What travels through the pipeline: the request, its attempts and the response."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

from agent_reach_lc.caller import Caller, Principal
from agent_reach_lc.viewable import Viewable

Status: TypeAlias = Literal["success", "partial", "failed", "unknown", "pending"]
Source: TypeAlias = Literal["live", "cache", "stale", "fallback", "duplicate"]

# The tool cannot serve just now, whatever its arguments. Only these faults lead to a fallback.
_OUTAGES = frozenset(
    {
        "bad_reply",
        "budget_exceeded",
        "busy",
        "circuit_open",
        "connection_lost",
        "credential_error",
        "invalid_result",
        "rate_limited",
        "throttled",
        "timeout",
        "tool_raised",
        "unavailable",
        "unreachable",
        "upstream_error",
    }
)


@dataclass(frozen=True, slots=True)
class CallError:
    """Why a call did not succeed.

    Attributes:
        retryable: The fault may pass.
        no_effect: The request provably changed nothing: it never left, or it was turned away.
    """

    code: str
    message: str
    retryable: bool = False
    no_effect: bool = True
    retry_after_s: float | None = None

    @property
    def is_outage(self) -> bool:
        return self.code in _OUTAGES


@dataclass(slots=True)
class Upstream:
    """The request sent and the head of its reply, redacted. For people, not for the model."""

    method: str
    url: str
    request_headers: dict[str, str] = field(default_factory=dict)
    request_body: Any = None
    status: int | None = None
    headers: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class ApprovalRequest:
    """A call that waits for a person. `id` stands for this principal, tool and arguments alone."""

    id: str
    tool_id: str
    arguments: dict[str, Any]
    principal: str | None = None


class _WithRemoved(Viewable):
    """`removed` names what trimming took out, for the notebook view. As no field, it is never stored or sent."""

    __slots__ = ("removed",)
    removed: Mapping[str, Any]


@dataclass(slots=True)
class ReachResponse(_WithRemoved):
    """The result of a call. `text` is exactly what the model sees.

    Attributes:
        approval_spent: On the repeat of an approved write, the id of the request that covered it.
    """

    status: Status = "success"
    data: Any = field(default=None, repr=False)
    text: str = ""
    source: Source = "live"
    tool_id: str = ""
    handle: str | None = None
    error: CallError | None = None
    warnings: list[str] = field(default_factory=list)
    upstream: Upstream | None = field(default=None, repr=False)
    usage: int | None = None
    as_of: float | None = None
    trace_id: str = ""
    duration_ms: float = 0.0
    retries: int = 0
    tokens_saved: int = 0
    write_id: str | None = None
    approval: ApprovalRequest | None = None
    approval_spent: str | None = None
    fallback_agent: str | None = None
    task_id: str | None = None

    @classmethod
    def failure(
        cls,
        code: str,
        message: str,
        *,
        retryable: bool = False,
        no_effect: bool = True,
        retry_after_s: float | None = None,
    ) -> "ReachResponse":
        return cls("failed", error=CallError(code, message, retryable, no_effect, retry_after_s))

    @property
    def ok(self) -> bool:
        """Whether the result is usable: `success` or `partial`."""
        return self.status in ("success", "partial")

    def warn(self, code: str, message: str) -> None:
        self.warnings.append(f"{code}: {message}")

    def doubt(self, code: str, message: str) -> None:
        """Mark a usable result as stale, incomplete or doubtful."""
        self.status = "partial"
        self.warn(code, message)


@dataclass(frozen=True, slots=True)
class Outgoing:
    """What a signature may cover. `params` holds the query's and the body's top-level fields."""

    method: str
    path: str
    query: str
    params: list[tuple[str, str]]
    body: bytes


@dataclass(frozen=True, slots=True, repr=False)
class Grant:
    """What a credential adds to one attempt. `secrets` are the values to hide in whatever comes back."""

    secrets: tuple[str, ...]
    token: str | None = None
    headers: Mapping[str, str] = field(default_factory=dict)
    query: Mapping[str, str] = field(default_factory=dict)
    cookies: Mapping[str, str] = field(default_factory=dict)
    sign: Callable[[Outgoing], "Grant"] | None = None


@dataclass(slots=True, repr=False)
class Attempt:
    """One try at a call. The connector notes here how far it got, which outlives a timeout."""

    deadline: float = 0.0
    grant: Grant | None = None
    secrets: tuple[str, ...] = ()
    sent: bool = False
    accepted: bool = False
    upstream: Upstream | None = None
    reply_text: str | None = None
    reply_json: Any = None
    """The value that `reply_text` is the JSON of, if it is."""
    next_url: str | None = None


@dataclass(slots=True, repr=False)
class ReachRequest:
    """One call on its way down the pipeline. Each field after `trace_id` is set by a stage."""

    tool_id: str
    arguments: Any
    caller: Caller
    idempotency_key: str | None = None
    trace_id: str = ""
    given_arguments: dict[str, Any] = field(default_factory=dict)
    attempt: Attempt = field(default_factory=Attempt)
    stands_in_for: "ReachRequest | None" = None
    awaits_approval: bool = False
    write_id: str | None = None
    upstream_key: str | None = None
    may_have_landed: bool = False
    stale: ReachResponse | None = None
    page_url: str | None = None
    untrimmed_tokens: int = 0
    handle: str | None = None
    span: Any = None
    trace_headers: Mapping[str, str] = field(default_factory=dict)


Next: TypeAlias = Callable[[ReachRequest], Awaitable[ReachResponse]]
Stage: TypeAlias = Callable[[ReachRequest, Next], Awaitable[ReachResponse]]


@dataclass(frozen=True, slots=True)
class CallContext:
    """Given to a Python tool that has a parameter annotated with this type.

    Attributes:
        idempotency_key: The same on every attempt of one write; None for a read.
        secret: The token or key of the entry's credential.
    """

    tool_id: str
    trace_id: str
    principal: Principal | None
    agent: str | None
    idempotency_key: str | None
    secret: str | None = field(default=None, repr=False)
