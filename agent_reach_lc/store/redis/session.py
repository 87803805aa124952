"""One connection to Redis, on which a change is applied once even if its reply is lost."""

import hashlib
from typing import Any

from redis import exceptions

from agent_reach_lc.caller import new_id
from agent_reach_lc.store.redis import settings
from agent_reach_lc.store.redis.address import Address

# A session numbers its scripts, and Redis keeps a receipt for the last one that changed something.
_FRAME = """
local prefix, receipt, number = KEYS[1], KEYS[2], table.remove(ARGV)
if tonumber(redis.call('GET', receipt) or 0) >= tonumber(number) then return 1 end
local function body() %s end
local reply = body()
if reply == 1 then redis.call('SET', receipt, number, 'EX', 600) end
return reply
"""


class Script:
    """Lua that is given `prefix` and `ARGV`. It returns 1 if, and only if, it must not be run again."""

    def __init__(self, body: str) -> None:
        self.source = _FRAME % body
        self.sha = hashlib.sha1(self.source.encode(), usedforsecurity=False).hexdigest()


class Session:
    """For one thread at a time.

    Attributes:
        is_in_doubt: A change has been sent, and not yet answered.
    """

    def __init__(self, address: Address) -> None:
        self._address, self._connection = address, address.connection()
        self._receipt, self._number = f"{address.prefix}:receipt:{new_id()}", 0
        self._is_connected = self.is_in_doubt = False
        self.max_memory = 0

    def ask(self, *command: Any) -> Any:
        """Send a command that is safe to send twice."""
        self.connect()
        try:
            return self._exchange(*command)
        except exceptions.ConnectionError:  # Redis may have closed this connection long ago.
            self.connect()
            return self._exchange(*command)

    def evaluate(self, script: Script, *values: Any, is_change: bool = True) -> Any:
        self.connect()
        self._number += 1
        rest = (2, f"{self._address.prefix}:", self._receipt, *values, self._number)
        self.is_in_doubt = is_change
        try:
            reply = self.ask("EVALSHA", script.sha, *rest)
        except exceptions.NoScriptError:
            reply = self.ask("EVAL", script.source, *rest)
        self.is_in_doubt = False
        return reply

    def connect(self) -> None:
        if not self._is_connected:
            # Checked on every connection, as a server may come back with other settings.
            self.max_memory = settings.check(self._exchange, self._address)
            self._is_connected = True

    def close(self) -> None:
        self._is_connected = False
        self._connection.disconnect()

    def _exchange(self, *command: Any) -> Any:
        try:
            self._connection.send_command(*command)
            return self._connection.read_response()
        except (exceptions.ConnectionError, exceptions.TimeoutError, exceptions.ReadOnlyError):
            self.close()
            raise
