"""Lets objects drop, in a forked child, the state that belongs to the parent's threads."""

import os
import weakref
from typing import Protocol


class ForkAware(Protocol):
    def after_fork(self) -> None: ...


_watching: weakref.WeakSet[ForkAware] = weakref.WeakSet()
inherited: list[object] = []
"""Sockets, selectors and connections that the parent still uses: a child must never close or collect them."""


def watch(owner: ForkAware) -> None:
    _watching.add(owner)


def _in_child() -> None:
    for owner in list(_watching):
        owner.after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_in_child)
