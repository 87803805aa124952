"""How a provider knows that a call comes from its gateway, with no secret to configure or to store.

Each process makes up a ticket for each provider, and stores only its hash. A provider that is shown a new
ticket asks the gateway whether that hash is known.
"""

import hashlib
import secrets
import time

from agent_reach_lc.store.interfaces import Documents

TICKET_HEADER = "reach-ticket"
CALLER_HEADER = "reach-caller"
_KIND = "provider ticket"
_FORMAT = 1
_VALID_S = 600


def hash_of(ticket: str) -> str:
    return hashlib.sha256(ticket.encode("utf-8", "replace")).hexdigest()


async def seconds_left(documents: Documents, tool_id: str, hashed: str) -> float:
    """For how long a ticket is still good for this provider; 0 if it is not."""
    record = await documents.get(_KIND, hashed)
    return max(record["until"] - time.time(), 0) if record and record["tool_id"] == tool_id else 0


class Tickets:
    def __init__(self, documents: Documents, tool_id: str) -> None:
        self._documents, self._tool_id = documents, tool_id
        self._ticket, self._until = "", 0.0

    async def current(self) -> str:
        """Raises `StoreError`."""
        if time.time() > self._until - _VALID_S / 2:
            ticket, until = secrets.token_urlsafe(24), time.time() + _VALID_S
            record = {"format": _FORMAT, "tool_id": self._tool_id, "until": until}
            await self._documents.update(_KIND, hash_of(ticket), lambda _: (None, record), until)
            self._ticket, self._until = ticket, until
        return self._ticket

    def discard(self, ticket: str) -> None:
        """The provider refused it, so the store may have lost its hash."""
        if ticket == self._ticket:
            self._until = 0.0
