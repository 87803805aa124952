"""What tracing asks of a store. The store keeps the text of spans, and never looks inside it."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

TALLY_DAYS = 90


class TracePart(NamedTuple):
    """Spans of one trace and one principal that were written together.

    Attributes:
        principal: Empty for none.
        at: When the last of them ended, in seconds since 1970.
        labels: What a listing may ask for, such as `failed`. None holds a line break.
        summary: What a listing shows of them.
    """

    trace_id: str
    principal: str
    at: float
    labels: Sequence[str]
    summary: str
    body: str


class Tally(NamedTuple):
    """An amount to add to one of a tool's counters. `day` is a UTC date, as 2025-06-01."""

    day: str
    tool_id: str
    counter: str
    amount: int


class Traces(Protocol):
    """A filter that is None matches everything. Any call may raise `StoreError`, and none delays the ledger."""

    async def add(
        self, parts: Sequence[TracePart], tallies: Sequence[Tally], *, keep_s: float, max_bytes: int
    ) -> None:
        """Save a batch. Parts go when they are `keep_s` old, and the oldest sooner to stay near `max_bytes`.

        Tallies stay for `TALLY_DAYS`. This is called on a loop of its own, which it may block.
        """

    async def recent(
        self, *, principal: str | None, label: str | None, since: float, limit: int
    ) -> list[str]:
        """The ids of traces with a part that meets all filters, each once, the last written first."""

    async def parts(
        self, trace_id: str, *, principal: str | None, limit: int, bodies: bool = True
    ) -> list[TracePart]:
        """The last `limit` parts of a trace, as they were written. `body` may be empty unless asked for."""

    async def totals(self, since_day: str) -> dict[str, dict[str, int]]:
        """For each tool, the sum of each counter from that day on."""
