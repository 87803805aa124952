"""Lists the writes whose outcome is unknown, and records what a person found out about them."""

import time
from dataclasses import dataclass
from typing import Any

from agent_reach_lc import jsontext
from agent_reach_lc.pipeline.ledger import finished
from agent_reach_lc.pipeline.records import to_record
from agent_reach_lc.pipeline.write_rules import has_lost_its_sender
from agent_reach_lc.protocol import ReachResponse
from agent_reach_lc.store.interfaces import Ledger, WriteRecord

_KEPT_AFTER_RESOLVING_S = 86_400


@dataclass(frozen=True, slots=True)
class UnknownWrite:
    """A write that may or may not have happened. `upstream_key` is the key that the service was sent."""

    id: str
    tool_id: str
    arguments: dict[str, Any]
    principal: str | None
    idempotency_key: str | None
    upstream_key: str
    trace_id: str
    sent_at: float


async def list_unknown(ledger: Ledger) -> list[UnknownWrite]:
    # Records whose ids extend one another are of one write, which the shortest describes.
    by_write: dict[str, WriteRecord] = {}
    for record in sorted(await _unknown_records(ledger), key=lambda record: len(record.id)):
        by_write.setdefault(record.id.partition(".")[0], record)
    writes = [
        UnknownWrite(
            id_, r.tool_id, r.arguments, r.principal or None, r.key, r.upstream_key, r.trace_id, r.started
        )
        for id_, r in by_write.items()
    ]
    return sorted(writes, key=lambda write: write.sent_at)


async def resolve(ledger: Ledger, write_id: str, *, happened: bool, result: Any) -> None:
    """Raises `LookupError` if no unknown write has this id."""
    ids = [record.id for record in await _unknown_records(ledger) if record.id.partition(".")[0] == write_id]
    if not ids:
        raise LookupError(f"No unknown write has the id {write_id!r}.")
    confirmed = ReachResponse(data=jsontext.plain(result), as_of=time.time())
    confirmed.warn("resolved", "A person confirmed that this write happened.")

    def change(record: WriteRecord) -> WriteRecord | None:
        if record.state == "done":  # A repeat has found out in the meantime.
            return record
        record.keep_until = max(record.keep_until, time.time() + _KEPT_AFTER_RESOLVING_S)
        return finished(record, to_record(confirmed)) if happened else None

    for identity in ids:
        await ledger.change(identity, change)


async def _unknown_records(ledger: Ledger) -> list[WriteRecord]:
    now = time.time()
    return [r for r in await ledger.unresolved() if r.state == "unknown" or has_lost_its_sender(r, now)]
