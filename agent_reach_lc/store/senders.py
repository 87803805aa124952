"""Names the process that sends a write, so that others on its machine can tell when it has died."""

import os
import socket

from agent_reach_lc.caller import new_id

_HOST = socket.gethostname()
_BOOT = new_id()[:8]


def this_process() -> str:
    return f"{_HOST} {os.getpid()} {_BOOT}"


def has_died(sender: str) -> bool:
    """False where it cannot be known, as for another machine's."""
    host, pid, boot = sender.rsplit(" ", 2)
    if host != _HOST:
        return False
    if int(pid) == os.getpid():
        return boot != _BOOT  # A restarted container has the same process id.
    try:
        if os.name == "posix":
            os.kill(int(pid), 0)
    except OSError as error:
        return isinstance(error, ProcessLookupError)
    return False
