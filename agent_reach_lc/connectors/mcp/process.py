"""A server's process, with its descendants. None outlives the program that started it."""

import atexit
import contextlib
import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Callable, Iterable, Mapping
from time import monotonic

from mcp.client.stdio import get_default_environment

from agent_reach_lc.concurrency import forks
from agent_reach_lc.registry.endpoints.mcp import McpServer

_GRACE_AT_EXIT_S = 0.5
_running: set["Process"] = set()


class Process:
    """Raises `OSError` or `ValueError` if it cannot start. `close_input` must not block."""

    def __init__(self, server: McpServer, env: Mapping[str, str], close_input: Callable[[], None]) -> None:
        self.close_input, env = close_input, {**get_default_environment(), **env}
        # Its own group can be ended whole. Its pipes have no buffer, whose lock could hold up a fork or an exit.
        self.popen = subprocess.Popen(
            [_program(server, env.get("PATH")), *server.args],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            bufsize=0,
            env=env,
            cwd=server.cwd,
            start_new_session=True,
        )
        _running.add(self)

    def signal(self, *, kill: bool) -> None:
        with contextlib.suppress(OSError):
            if sys.platform == "win32":
                self.popen.kill()
            else:
                os.killpg(self.popen.pid, signal.SIGKILL if kill else signal.SIGTERM)


def _program(server: McpServer, path: str | None) -> str:
    command = os.path.expanduser(str(server.command))
    if command == "python":
        return sys.executable
    if os.path.dirname(command):
        return os.path.abspath(os.path.join(server.cwd, command))
    if (found := shutil.which(command, path=path)) is None:
        hint = "; its arguments go in args" if " " in command else ""
        raise FileNotFoundError(0, f"there is no such program on PATH{hint}")
    return os.path.abspath(found)


def stop(processes: Iterable[Process], grace_s: float) -> None:
    """Close their input, then ask them to end, then kill them, with `grace_s` between the steps."""
    stopping = [process for process in processes if process in _running]
    for process in stopping:
        process.close_input()
    for kill in (False, True):
        _wait(stopping, grace_s)
        for process in stopping:
            process.signal(kill=kill)
    _wait(stopping, 1)
    _running.difference_update(stopping)


def _wait(processes: list[Process], seconds: float) -> None:
    deadline = monotonic() + seconds
    for process in processes:
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.popen.wait(max(deadline - monotonic(), 0))


def _disown_after_fork() -> None:
    """They are the parent's. A copy of a pipe would keep one from seeing the end of its input."""
    for process in _running:
        for pipe in filter(None, (process.popen.stdin, process.popen.stdout, process.popen.stderr)):
            pipe.close()
        forks.inherited.append(process)
    _running.clear()


atexit.register(lambda: stop(list(_running), _GRACE_AT_EXIT_S))
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_disown_after_fork)
