"""The sections of an entry that say how its calls are treated."""

import re
from typing import Annotated, Any, Literal, Self, TypeAlias

from pydantic import (
    Field,
    JsonValue,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    field_validator,
    model_validator,
)

from agent_reach_lc.registry.base import Adapter, Folded, JmesPath, Name, Section, Several

Scope: TypeAlias = Annotated[Literal["tool", "credential", "principal"], Folded]
StatusCode: TypeAlias = Annotated[int, Field(ge=200, le=599)]

DEFAULT_TOKENS = 4000
MIN_TOKENS = 100
_SECONDS = {
    "ms": 0.001,
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), 60),
    **dict.fromkeys(("h", "hr", "hour", "hours"), 3600),
    **dict.fromkeys(("d", "day", "days"), 86400),
}


def seconds(duration: str) -> float:
    """Read `500ms`, `3s`, `min` or `2 hours`."""
    match = re.fullmatch(r"\s*([0-9]{1,9}(?:\.[0-9]+)?)?\s*([a-z]+)\s*", duration.lower())
    if not match or match[2] not in _SECONDS:
        raise ValueError(f"{duration!r} is not a duration with a unit, such as 500ms, 3s or 5min.")
    return float(match[1] or 1) * _SECONDS[match[2]]


def parse_rate(rate: str) -> tuple[int, float]:
    """Read `100/min` or `5/10s` as calls and seconds."""
    match = re.fullmatch(r"\s*([1-9][0-9]{0,8})\s*/(.+)", rate)
    if not match or (period := seconds(match[2])) < 0.001:
        raise ValueError(f"{rate!r} is not a rate such as 100/min, 5/s or 20/10s.")
    return int(match[1]), period


class RetryPolicy(Section):
    """How often a call that is safe to repeat is tried again."""

    max_retries: Annotated[int, Field(ge=0, le=20)] = 2
    backoff_ms: NonNegativeFloat = 200
    """The first wait. It doubles each time, with jitter."""
    max_wait_ms: NonNegativeFloat = 10_000
    """The longest wait. A longer `Retry-After` ends the call instead."""
    retry_on: Several[StatusCode] = Field(default_factory=list)
    """Status codes by which this upstream turns a request away unprocessed. Even a write is retried."""


class ReturnSchema(Section):
    """What of a reply is kept."""

    keep_fields: Several[Name] | None = None
    """Keep only these paths. A path runs through lists without an index."""
    strip_fields: Several[Name] = Field(default_factory=list)
    """Remove these paths."""
    json_schema: dict[str, JsonValue] | None = Field(default=None, repr=False)
    """Keep what this JSON Schema declares. It may also be written straight under `return_schema`."""
    max_items: PositiveInt | dict[str, PositiveInt] | None = None
    """The most items of each outermost list, or of the lists at given paths."""
    max_tokens: Annotated[int, Field(ge=MIN_TOKENS)] = DEFAULT_TOKENS
    """The budget of the text that the model sees. The rest stays behind a handle."""
    summarize: bool = True
    """Whether long text over the budget is summarised, if `Reach` has a `summarizer`."""


class Pagination(Section):
    """Follows a read's pages on the same origin, and merges them."""

    by: Annotated[Literal["link", "cursor", "page"], Folded] = "link"
    items: Name | None = None
    """The path of the list to merge. By default the reply itself, or its only list."""
    next: JmesPath | None = None
    """Reads the next page's cursor from a reply; with `by: link`, its URL, if no `Link` header gives it."""
    param: Name | None = None
    """The argument that carries the cursor or the page number. By default `cursor` or `page`."""
    first_page: NonNegativeInt = 1
    max_pages: Annotated[int, Field(ge=1, le=1000)] = 10

    @model_validator(mode="after")
    def _cursor_needs_next(self) -> Self:
        if self.by == "cursor" and self.next is None:
            raise ValueError(
                "With by: cursor, give `next`, an expression that reads the cursor from a reply."
            )
        return self


class Adapters(Section):
    """Conversions between the tool's format and the upstream's: JMESPath, a mapping of it, or a function."""

    request: Adapter = None
    """Turns the checked arguments into the ones that the endpoint is given."""
    response: Adapter = None
    """Turns the reply into the result, before `return_schema`."""


class Fallback(Section):
    """What happens when the tool is down, in this order."""

    tool: Name | None = None
    """A tool that is called with the same arguments."""
    arguments: Adapter = None
    """Turns this tool's arguments into the fallback tool's."""
    agent: Name | None = None
    """An agent that takes over the task."""
    message: Name | None = None
    """What the model is told."""


class Idempotency(Section):
    """How a write's key travels, and how long its record counts."""

    header: Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]+$")] = "Idempotency-Key"
    body_field: Name | None = None
    """A top-level field of the body that carries the key instead of the header."""
    remember_s: PositiveFloat = 86_400
    """How long a key returns its recorded result."""
    hold_unknown_s: PositiveFloat = 86_400
    """How long the same write is held back after an unknown outcome."""


class Dedupe(Section):
    """Makes a repeat of a write return the recorded result, across runs too."""

    by: Several[Name] | None = None
    """The arguments that make two writes the same. By default all of them."""
    for_s: PositiveFloat = 86_400


class TaskPolicy(Section):
    """How a tool with `mode: task` is run."""

    deadline_s: Annotated[PositiveFloat, Field(le=30 * 86_400)] = 3600
    """The time from acceptance, queueing included, after which the task is stopped."""
    keep_s: Annotated[PositiveFloat, Field(le=365 * 86_400)] = 86_400
    """How long after its deadline a task and its result can still be asked for."""
    callback: bool = False
    """Whether the reply only acknowledges the work, and the provider sends the result to a callback."""
    callback_argument: Name | None = None
    """An argument in which the callback's URL is sent too. It implies `callback`."""
    callback_url: Annotated[str, Field(pattern=r"^https?://[^\s?#]+$")] | None = None
    """Where the provider calls back, with a token appended. By default the gateway's `/callbacks`."""

    @model_validator(mode="before")
    @classmethod
    def _imply_callback(cls, given: Any) -> Any:
        return (
            {"callback": True, **given}
            if isinstance(given, dict) and given.get("callback_argument")
            else given
        )


def with_task_defaults(entry: Any) -> Any:
    """Unless it says otherwise, one attempt of a task may last until its deadline, up to a day."""
    if (
        not isinstance(entry, dict)
        or str(entry.get("mode")).strip().lower() != "task"
        or "timeout_ms" in entry
    ):
        return entry
    try:
        policy = TaskPolicy.model_validate(entry.get("task", {}))
    except ValueError:  # It is reported in its own place.
        return entry
    return entry if policy.callback else {**entry, "timeout_ms": min(policy.deadline_s + 1, 86_400) * 1000}


class Cache(Section):
    """Keeps the results of a read."""

    ttl_s: NonNegativeFloat
    stale_if_error_s: NonNegativeFloat = 0
    """How long after `ttl_s` a result may still stand in for a failed call."""


class RateLimit(Section):
    """A token bucket. Entries that declare the same limit by credential or principal share it."""

    rate: str
    """Such as `100/min`."""
    burst: PositiveInt | None = None
    """The size of the bucket. By default the rate's count."""
    by: Several[Scope] = Field(default=["tool"], min_length=1)

    @field_validator("rate")
    @classmethod
    def _check_rate(cls, rate: str) -> str:
        parse_rate(rate)
        return rate


class Budget(Section):
    """A ceiling on calls or tokens in each hour or day, by UTC."""

    calls: PositiveInt | None = None
    tokens: PositiveInt | None = None
    """Counted by the entry's `usage` expression."""
    per: Annotated[Literal["hour", "day"], Folded] = "day"
    by: Several[Scope] = Field(default=["tool"], min_length=1)
    alert_at: Annotated[float, Field(gt=0, le=1)] = 0.8
    """The share of the budget at which an alert is raised."""

    @model_validator(mode="after")
    def _needs_a_ceiling(self) -> Self:
        if self.calls is None and self.tokens is None:
            raise ValueError("Give calls, tokens or both.")
        return self


class Throttling(Section):
    """What throttling looks like at this upstream, besides 429. Every condition given must hold."""

    status: Several[StatusCode] = Field(default_factory=list)
    headers: dict[str, str] = Field(default_factory=dict)
    """Headers and the values that they have."""
    when: JmesPath | None = None
    """An expression that is true of the reply's body."""
    reset_header: Name | None = None
    """The header that says when to come back, in seconds from now or since 1970."""

    @model_validator(mode="after")
    def _needs_a_condition(self) -> Self:
        if not (self.status or self.when):
            raise ValueError("Give status, when or both.")
        return self


class Allow(Section):
    """Who may call the tool. A caller must be among the agents, and among the principals or roles."""

    agents: Several[Name] | None = None
    principals: Several[Name] | None = None
    roles: Several[Name] | None = None
    """Matched against the principal's `roles` attribute."""

    @model_validator(mode="after")
    def _needs_someone(self) -> Self:
        if self.agents is None and self.principals is None and self.roles is None:
            raise ValueError("Give agents, principals or roles. An empty list admits nobody.")
        return self


class Breaker(Section):
    """Stops calling an upstream that keeps failing."""

    failures: NonNegativeInt = 10
    """Calls in a row that must fail, after their retries. 0 turns the breaker off."""
    reset_s: PositiveFloat = 10
    """How long it stays open before one call is let through."""


class UpstreamPolicy(Section):
    """Limits that all tools of one upstream share, in each process."""

    max_concurrency: PositiveInt = 100
    breaker: Breaker = Field(default_factory=Breaker)
