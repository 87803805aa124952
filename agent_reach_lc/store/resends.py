"""A ledger that may have lost a call's record must not take a resend of that call for a new write."""

import re
from collections.abc import Iterable

from agent_reach_lc.caller import new_id
from agent_reach_lc.errors import StoreError
from agent_reach_lc.store.interfaces import WriteRecord

_RESEND = re.compile(r"resend since (\d{1,12}) ")
_IN_TRANSIT_S = 5


def resend_attempt(first_sent: float) -> str:
    """The id of an attempt at a call that may have arrived before."""
    return f"resend since {max(first_sent - _IN_TRANSIT_S, 0):.0f} {new_id()}"


def untraced_since(write: WriteRecord, earlier: Iterable[WriteRecord]) -> float | None:
    """For a resend that has no record among `earlier`, the earliest time at which one can have been made."""
    for unit, attempt in write.attempts.items():
        if found := _RESEND.match(attempt):
            is_known = any(unit in r.attempts or (write.key and r.key == write.key) for r in earlier)
            return None if is_known else float(found[1])
    return None


def check_remembered(since: float, forgotten_until: float) -> None:
    """`forgotten_until` is the start of the latest write whose record may have been lost before its time."""
    if since <= forgotten_until:
        raise StoreError("The ledger may have lost the record of a call that was resent, so it was refused.")
