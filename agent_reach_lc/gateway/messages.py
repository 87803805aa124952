"""The bodies of requests."""

from datetime import date
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, AliasChoices, BaseModel, ConfigDict, Field, StringConstraints

from agent_reach_lc.caller import MAX_CHAIN, Principal, WriteMode
from agent_reach_lc.catalog.registration import Registration
from agent_reach_lc.client.deliveries import MAX_LOST_NAMED
from agent_reach_lc.client.spans import MAX_SPANS
from agent_reach_lc.protocol import Status

Id = Annotated[str, StringConstraints(min_length=1, max_length=1024)]
Intent = Annotated[str, StringConstraints(max_length=1_000_000)]
CallId = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_-]{16,64}$")]
SpanId = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{16}$")]
Number = Annotated[int, Field(ge=0, lt=2**31)]
ToolId = Annotated[Id, Field(validation_alias=AliasChoices("tool_id", "capability_id"))]
_MAX_UNITS = 100


class Message(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True)


class Context(Message):
    """The circumstances of a call. A principal, an agent or an approval needs the token's right to it."""

    principal: Annotated[Id | int | dict[str, Any], AfterValidator(Principal.of)] | None = None
    """An id, or a mapping with an `id` and attributes such as `roles`."""
    agent: Id | None = None
    writes: WriteMode = "allow"
    trace_id: Id | None = None
    span_id: SpanId | None = None
    intent: Intent | None = None
    attempts: dict[Id, Id] = Field(default_factory=dict, max_length=_MAX_UNITS)
    """For each unit of work that holds the call, the id of the current attempt at it."""
    approved: tuple[Id, ...] = Field(default=(), max_length=_MAX_UNITS)
    """The ids of approval requests that a person has agreed to."""
    chain: tuple[Id, ...] = Field(default=(), max_length=MAX_CHAIN)
    """The agents and providers that the work has passed through."""
    leases: dict[Id, Id] = Field(default_factory=dict, max_length=_MAX_UNITS)
    credential_scope: str | None = None
    """Accepted, and answered with a warning: the registry alone chooses a tool's credential."""


class Claiming(Message):
    context: Context | None = None


class Delivery(Message):
    """Makes it safe to send a call again when its reply was lost."""

    id: CallId
    """Made up for the call, and the same each time that it is sent."""
    ledger: Annotated[str, StringConstraints(max_length=64)]
    """The `Reach-Ledger` header of an earlier reply. A write is refused with 409 if this ledger is another."""
    age_s: Annotated[float, Field(ge=0)] | None = None
    """For a resend, the seconds since it was first sent. It is refused with 409 once its record could be gone."""
    catalog: Annotated[str, StringConstraints(max_length=128)] = ""
    """The `Reach-Catalog` header from before it was first sent. In another, an intent may lead to another tool."""
    lost: list[CallId] = Field(default_factory=list, max_length=MAX_LOST_NAMED)
    """Other calls to this tool, in this run, that never got a reply."""


class Sending(Claiming):
    arguments: Any = Field(default=None, json_schema_extra={"examples": [{}]})
    idempotency_key: Id | None = None
    """It may also come in the header `Idempotency-Key`."""
    delivery: Delivery | None = None


class Invoke(Sending):
    tool_id: ToolId


class Submit(Sending):
    name: Annotated[str, StringConstraints(pattern=r"^[\w:.-]{1,100}$")]
    deadline_s: Annotated[float, Field(gt=0, le=7 * 86_400)] = 3600


class Searching(Message):
    intent: Intent
    domain: Id | None = None
    among: frozenset[str] | None = None
    """Only the tools with these ids."""


class Act(Sending, Searching):
    pass


class Discover(Claiming, Searching):
    k: Annotated[int, Field(ge=0, le=100_000)] = 5
    arguments: dict[str, Any] | None = None
    """Only the tools that would accept these."""
    threshold: Annotated[float, Field(ge=0, le=1)] | None = None


class Read(Claiming):
    handle: Id
    query: str | None = None
    """JMESPath."""
    search: str | None = None
    offset: Number = 0


class Planned(Message):
    tool_id: ToolId
    arguments: Any = None
    """If absent, only the tool and the caller's access are checked."""


class Check(Claiming):
    tools: list[Id | Planned] = Field(max_length=1000)


class Learn(Claiming):
    intent: Annotated[str, StringConstraints(max_length=2000)]
    tool_id: ToolId


class Facts(BaseModel):
    """Those that are summed or formatted have their types. Any other is kept if it is a plain value."""

    model_config = ConfigDict(extra="allow", allow_inf_nan=False)

    input_tokens: Number = 0
    output_tokens: Number = 0
    tokens: Number = 0
    tokens_saved: Number = 0
    score: float = 0
    candidates: dict[str, float] = Field(default_factory=dict)
    warnings: list[str] = Field(default_factory=list)


class Step(BaseModel):
    """A span of a client's own process."""

    model_config = ConfigDict(allow_inf_nan=False)

    trace_id: Id
    span_id: SpanId
    parent_id: SpanId | None = None
    kind: Literal["run", "agent", "task", "route", "handoff", "fallback", "search", "model", "tool"]
    name: Annotated[str, AfterValidator(lambda name: name[:1024])]
    started: Annotated[float, Field(ge=0, le=1e11)]
    duration_ms: Annotated[float, Field(ge=0, le=1e11)]
    status: Status
    principal: Id | None = None
    agent: Id | None = None
    facts: Facts = Field(default_factory=Facts)
    content: dict[str, Any] = Field(default_factory=dict)


class Steps(Message):
    spans: list[Step] = Field(max_length=MAX_SPANS)


class Resolve(Claiming):
    happened: bool
    result: Any = None


class Hold(Message):
    task: Id
    lease: Id
    seconds: Annotated[float, Field(gt=0, le=2 * 86_400)]
    is_new: bool


class Release(Message):
    task: Id
    lease: Id
    has_stopped: bool


class Reload(Message):
    note: Annotated[str, StringConstraints(max_length=500)] = ""


class Rollback(Message):
    to: Number | None = None
    """By default the version before the newest."""


class Reinstate(Message):
    tool_id: ToolId


class Deprecate(Reinstate):
    message: Annotated[str, StringConstraints(max_length=500)] | None = None
    use: Id | None = None
    sunset: date | None = None


class Register(Registration):
    """One capability of a provider."""

    model_config = ConfigDict(defer_build=False)


class Fault(BaseModel):
    code: str
    message: str


class Refusal(BaseModel):
    """A request that was not carried out. A call that ran and failed has status 200, and says so in its body."""

    error: Fault
