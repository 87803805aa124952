"""Decides, from the records that bear on a write, whether it is sent. Runs inside the ledger's transaction."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

from agent_reach_lc import jsontext
from agent_reach_lc.store.interfaces import WriteRecord
from agent_reach_lc.store.senders import has_died

CALL_UNIT = "call "
"""Opens the unit of work of one call to a gateway, whose attempts are its deliveries."""
AFTER_LOSS = "after"
"""The attempt under which other calls name a call whose reply never came."""
DELIVERY_UNIT = "delivery "
"""Opens the unit of work of a long task. A new attempt at it begins only once the last has lost its worker."""

_MAX_REMEMBERED = 200


class Verdict(NamedTuple):
    """What to do, and the record that it concerns.

    send: the record is claimed for this call. replay: answer with its result. wait: it is being sent.
    conflict: its key came with other arguments. hold: show it, and send only if asked again.
    """

    action: Literal["send", "replay", "wait", "conflict", "hold"]
    record: WriteRecord


def own_call(attempts: Mapping[str, str]) -> str | None:
    """The gateway call that a write is a delivery of."""
    calls = (
        unit for unit, attempt in attempts.items() if unit.startswith(CALL_UNIT) and attempt != AFTER_LOSS
    )
    return next(calls, None)


def has_lost_its_sender(record: WriteRecord, now: float) -> bool:
    return record.state == "sending" and (now > record.lease_until or has_died(record.sender))


def decide(write: WriteRecord, earlier: list[WriteRecord]) -> tuple[Verdict, list[WriteRecord]]:
    """The verdict, and the records to save."""
    if not earlier:
        return Verdict("send", write), [write]
    orphans = [r for r in earlier if has_lost_its_sender(r, write.started) or _is_taken_over(r, write)]
    for record in orphans:
        record.state, record.may_have_landed = "unknown", True
    if (same := _same_write(write, earlier)) is not None:
        verdict, changed = _repeat(write, same)
    else:
        verdict, changed = _hold_or_send(write, earlier)
    return verdict, [*orphans, *changed]


def _is_taken_over(record: WriteRecord, write: WriteRecord) -> bool:
    return record.state == "sending" and any(
        unit.startswith(DELIVERY_UNIT) and record.attempts.get(unit, attempt) != attempt
        for unit, attempt in write.attempts.items()
    )


def _same_write(write: WriteRecord, earlier: list[WriteRecord]) -> WriteRecord | None:
    now = write.started
    alike = [record for record in earlier if record.fingerprint == write.fingerprint]
    deduped = [record for record in alike if record.dedupe_until > now]
    if write.key:
        # A key says which write this is, so a new one gets past an unknown write.
        candidates = [record for record in earlier if record.key == write.key]
        candidates += [record for record in deduped if record.state != "unknown"]
    else:
        # The oldest write of an earlier attempt is the n-th, as each one replayed joins this attempt.
        candidates = [record for record in alike if is_of_another_attempt(record, write)]
        candidates += [record for record in alike if _is_in_doubt(record) and record.hold_until > now]
        candidates += deduped
    return candidates[0] if candidates else None


def _repeat(write: WriteRecord, same: WriteRecord) -> tuple[Verdict, list[WriteRecord]]:
    is_identical = same.arguments_digest == write.arguments_digest
    if write.key and write.key == same.key and not is_identical:
        return Verdict("conflict", same), []
    if same.state == "sending":
        return Verdict("wait", same), []
    is_news = any(same.attempts.get(unit) != attempt for unit, attempt in write.attempts.items())
    same.attempts = dict([*{**same.attempts, **write.attempts}.items()][-_MAX_REMEMBERED:])
    if same.state == "unknown" and same.resendable and is_identical:
        same.state, same.sender, same.lease_until = "sending", write.sender, write.lease_until
        same.hold_until = max(same.hold_until, write.hold_until)
        return Verdict("send", same), [same]
    return Verdict("replay", same), [same] if is_news else []


def _hold_or_send(write: WriteRecord, earlier: list[WriteRecord]) -> tuple[Verdict, list[WriteRecord]]:
    """A model that tries again rewords, so a differing write may be an unaccounted one in other words."""
    mark = jsontext.digest(write.fingerprint)[:12]
    # A hold whose reply was lost is shown again, and not taken as asked for twice.
    own = [jsontext.digest(call)[:12]] if (call := own_call(write.attempts)) else []
    suspects = [
        record
        for record in (earlier if not write.key else ())
        if (mark not in record.held or any(shown in record.held for shown in own))
        and record.fingerprint != write.fingerprint
        and record.attempts.keys() & write.attempts.keys()
        and (
            is_of_another_attempt(record, write)
            or (_is_in_doubt(record) and record.hold_until > write.started)
        )
    ]
    if not suspects:
        return Verdict("send", write), [write]
    for record in suspects:
        record.held = [*record.held[-_MAX_REMEMBERED:], mark, *own]
    return Verdict("hold", max(suspects, key=lambda record: _likeness(record, write))), suspects


def is_of_another_attempt(record: WriteRecord, write: WriteRecord) -> bool:
    return any(record.attempts.get(unit, attempt) != attempt for unit, attempt in write.attempts.items())


def _is_in_doubt(record: WriteRecord) -> bool:
    return record.state != "done" and record.may_have_landed


def _likeness(record: WriteRecord, write: WriteRecord) -> int:
    return sum(record.arguments.get(name) == value for name, value in write.arguments.items())
