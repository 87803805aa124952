"""Holds back the garbage collector while many lasting objects are built.

It would walk them, and everything that LangChain has imported, again and again, which took half of the time to
load a large registry. Reference counting goes on meanwhile.
"""

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager

_is_paused = False


@contextmanager
def collector_paused() -> Iterator[None]:
    """Whoever pauses it first resumes it. If the application has turned it off, it stays off."""
    global _is_paused
    if not gc.isenabled():
        yield
        return
    _is_paused = True
    gc.disable()
    try:
        yield
    finally:
        _resume()


def _resume() -> None:
    global _is_paused
    if _is_paused:
        _is_paused = False
        gc.enable()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_resume)
