"""What the pipeline asks of a store: one small Protocol for each concern. Any call may raise `StoreError`.

A function that is given to an atomic change may be run more than once, and only its last run counts.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol, TypeVar

from agent_reach_lc.errors import StoreError
from agent_reach_lc.store.traces import Traces

T = TypeVar("T")

HISTORY_DAYS = 90
MAX_INTENTS_PER_TOOL = 200
VECTOR_BYTES = 512 << 20
VECTOR_LIFE_S = 180 * 86_400
LEDGER_FULL = "The ledger is full of unresolved writes. Resolve some to make room."


class UnconfirmedChange(StoreError):
    """The store may have made the change, or not. After any other `StoreError`, it has not."""


@dataclass(slots=True)
class WriteRecord:
    """One write in the ledger. Times are seconds since 1970.

    Attributes:
        fingerprint: Equal for "the same write": of all arguments, or of those that `dedupe` names.
        attempts: For each unit of work that held the call, the attempt that has accounted for it.
        held: The differing calls that were held once because of this one.
        lease_until: When a write still marked `sending` is taken to have lost its sender.
        hold_until: Until when it bears on the same write from any run.
        keep_until: When it may be forgotten, once it is `done`.
    """

    id: str
    principal: str
    tool_id: str
    arguments: dict[str, Any]
    arguments_digest: str
    fingerprint: str
    upstream_key: str
    started: float
    key: str | None = None
    state: Literal["sending", "done", "unknown"] = "sending"
    attempts: dict[str, str] = field(default_factory=dict)
    held: list[str] = field(default_factory=list)
    sender: str = ""
    trace_id: str = ""
    resendable: bool = False
    may_have_landed: bool = False
    lease_until: float = 0.0
    hold_until: float = 0.0
    dedupe_until: float = 0.0
    keep_until: float = 0.0
    result: dict[str, Any] | None = None

    @property
    def is_in_flight(self) -> bool:
        """Its fingerprint matters only if it loses its sender."""
        is_plain = self.state == "sending" and not self.may_have_landed and not self.dedupe_until
        return is_plain and self.hold_until > self.lease_until > self.started


def moment(seconds: float) -> str:
    """Text that sorts as the time does."""
    return f"{min(seconds, 1e11) * 1000:015.0f}"


class Ledger(Protocol):
    async def claim(
        self, write: WriteRecord, decide: Callable[[list[WriteRecord]], tuple[T, list[WriteRecord]]]
    ) -> T:
        """Atomically show `decide` the records that bear on a write, oldest first, and save those it returns.

        They are of the same principal and tool, and have the write's key, or its fingerprint while they hold,
        or (if it has no key) one of its units of work while they are unknown or of another attempt. One in
        flight, whose sender is alive and whose lease lasts, may be left out, so that many same writes stay cheap.
        """

    async def change(self, write_id: str, change: Callable[[WriteRecord], WriteRecord | None]) -> bool:
        """Atomically replace a record, or delete it for None. Says whether there was one."""

    async def forget(self, write_id: str) -> None: ...

    async def unresolved(self) -> list[WriteRecord]:
        """The records that are not `done`, oldest first."""


@dataclass(frozen=True, slots=True)
class CachedRead:
    result: str
    stored_at: float
    generation: int


class ReadCache(Protocol):
    async def get(self, key: str, upstream: str) -> tuple[CachedRead | None, int]:
        """The entry, and the upstream's generation now."""

    async def put(self, key: str, entry: CachedRead, keep_until: float) -> None: ...

    async def advance(self, upstream: str) -> None:
        """Start a new generation: nothing read so far from this upstream is fresh any more."""


class Meters(Protocol):
    async def update(
        self, keys: Sequence[str], step: Callable[[list[Any]], tuple[T, list[Any] | None]], keep_until: float
    ) -> T:
        """Atomically show `step` the states (None if new), and save those it returns."""


@dataclass(frozen=True, slots=True)
class Event:
    """Something that an owner should know of, such as a refusal, a spent budget or drift."""

    kind: str
    tool_id: str
    message: str
    principal: str | None
    agent: str | None
    trace_id: str
    at: float


@dataclass(frozen=True, slots=True)
class OutcomeCount:
    day: str
    tool_id: str
    outcome: str
    count: int


class History(Protocol):
    async def add_outcomes(self, counts: Sequence[OutcomeCount]) -> None: ...

    async def outcomes(self, since_day: str) -> list[OutcomeCount]: ...

    async def add_event(self, event: Event) -> None: ...

    async def events(self, limit: int) -> list[Event]:
        """The newest first."""

    async def shape(self, key: str) -> str | None: ...

    async def put_shape(self, key: str, shape: str) -> None: ...


class Results(Protocol):
    async def put(self, handle: str, principal: str, result: str, keep_until: float) -> None: ...

    async def get(self, handle: str, principal: str) -> str | None: ...


@dataclass(frozen=True, slots=True)
class LearnedIntent:
    """`is_taught` is true if it came from `learn`, and false if from a call. `principal` is empty for none."""

    intent: str
    tool_id: str
    principal: str
    at: float
    is_taught: bool


class Knowledge(Protocol):
    """A filter that is None matches everything."""

    async def add_intent(self, learned: LearnedIntent) -> None: ...

    async def intents(
        self, *, principal: str | None = None, tool_id: str | None = None
    ) -> list[LearnedIntent]: ...

    async def intents_version(self) -> object:
        """A value that changes when the intents do."""

    async def forget(self, *, principal: str | None, tool_id: str | None, intent: str | None) -> int: ...

    async def vectors(self, keys: list[str]) -> dict[str, bytes]: ...

    async def put_vectors(self, vectors: dict[str, bytes]) -> None: ...


class Documents(Protocol):
    """Small JSON records that processes share, such as leases. None is dropped before its time."""

    async def get(self, kind: str, key: str) -> Any:
        """The record, or None."""

    async def all(self, kind: str) -> dict[str, Any]:
        """The records of a kind, in the order of their keys."""

    async def keys(self, kind: str, *, last: int = -1) -> list[str]:
        """The keys of a kind in order, or the last few. Records that have just expired may be among them."""

    async def count(self, kind: str) -> int:
        """How many `keys` there are."""

    async def put(self, documents: Sequence[tuple[str, str, Any]], keep_until: float = float("inf")) -> None:
        """Save records, each given as its kind, key and body. None deletes."""

    async def update(
        self, kind: str, key: str, step: Callable[[Any], tuple[T, Any]], keep_until: float = float("inf")
    ) -> T:
        """Atomically show `step` the record (None if new), and save the one it returns beside its verdict.

        None deletes the record, and `...` leaves it as it is.
        """


@dataclass(frozen=True, slots=True)
class Broker:
    """Where tasks are queued for workers."""

    url: str = field(repr=False)
    prefix: str


@dataclass(frozen=True, slots=True)
class Store:
    """`is_shared` says whether other processes may use it too. With no `broker`, tasks run where they begin."""

    ledger: Ledger
    cache: ReadCache
    meters: Meters
    history: History
    results: Results
    knowledge: Knowledge
    documents: Documents
    traces: Traces
    is_shared: bool
    close: Callable[[], None]
    broker: Broker | None = None
