"""Opens spans, each under the innermost one that is open here, whichever framework opened that."""

import itertools
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Protocol

from agent_reach_lc.caller import NOBODY, Caller, calling_as, current_caller
from agent_reach_lc.errors import is_pause
from agent_reach_lc.tracing.data import Kind
from agent_reach_lc.tracing.ids import new_span_id, new_trace_id

if TYPE_CHECKING:
    from agent_reach_lc.tracing.recorder import Recorder

_MAX_HELD = 500
_MAX_SECRETS = 64
_opened = itertools.count()
# Reentrant, as the garbage collector may end an abandoned span at any moment.
_holding = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_holding.acquire, after_in_parent=_holding.release, after_in_child=_holding.release
    )


class Traced(Protocol):
    @property
    def recorder(self) -> "Recorder": ...


class Run:
    """What the spans under one local root share.

    A framework's run belongs to no `Reach` until it uses one. Its spans wait here, and go if it never does.

    Attributes:
        is_provisional: Nobody has seen its id yet, so a user's own may still take its place.
        diverted: Where a replay sends all of its spans.
        secrets: Those that its latest calls have used, and `hidden` the values of hidden fields met so far.
            Both are masked wherever else in the run they turn up.
    """

    __slots__ = (
        "__weakref__", "diverted", "held", "hidden", "is_over", "is_provisional", "lost", "principal",
        "recorder", "secrets", "trace_id",
    )  # fmt: skip

    def __init__(self, recorder: "Recorder | None", caller: Caller) -> None:
        self.diverted = diverted.get()
        self.recorder, self.principal = self.diverted or recorder, caller.principal_id
        self.trace_id = str(caller.trace_id or new_trace_id())
        self.is_provisional, self.is_over = recorder is None and not caller.trace_id, False
        self.held: tuple[OpenSpan, ...] = ()
        self.secrets: tuple[str, ...] = ()
        self.hidden: tuple[str, ...] = ()
        self.lost = 0
        if self.diverted and recorder:
            self.diverted.met.add(recorder)

    def adopt(self, caller: Caller) -> bool:
        """Says whether the caller's work is part of this trace."""
        if caller.trace_id and self.is_provisional:
            self.trace_id, self.is_provisional = str(caller.trace_id), False
        if is_ours := not caller.trace_id or str(caller.trace_id) == self.trace_id:
            self.principal = self.principal or caller.principal_id
        return is_ours

    def claim(self, recorder: "Recorder") -> None:
        self.is_provisional = False
        if self.diverted:
            self.diverted.met.add(recorder)
        if self.recorder is None:
            self.recorder = recorder
            self.release()

    def learn(self, secrets: tuple[str, ...]) -> None:
        with _holding:
            # A signature is a secret too, and is new with each call.
            self.secrets = (*(known for known in self.secrets if known not in secrets), *secrets)[
                -_MAX_SECRETS:
            ]

    def hold(self, span: "OpenSpan") -> bool:
        """Says whether the span now waits for the run's end or its recorder."""
        with _holding:
            # A value to hide may be in a prompt before it is seen in a field, so such a run is written whole.
            recorder = self.diverted or span.recorder or self.recorder
            if self.is_over or (recorder and not recorder.settings.hide):
                return False
            if len(self.held) < _MAX_HELD:
                self.held += (span,)
                return True
            self.lost += recorder is None
            return False

    def release(self, *, is_over: bool = False) -> None:
        with _holding:
            held, lost, self.held, self.lost = self.held, self.lost, (), 0
            self.is_over |= is_over
        if lost and self.recorder:
            self.recorder.drop(lost)
        for span in held:
            span.submit()


class OpenSpan:
    """A step that is being recorded. `facts` are always kept; `content` is scrubbed, and may be turned off.

    Attributes:
        attributes: The principal's. They are not kept, but the values of hidden ones are masked in the run.
        strips: What is under it may see fields that `strip_fields` removes, so none of that content is kept.
        weight: The characters that it holds, if known.
    """

    __slots__ = (
        "agent", "attributes", "content", "duration_ms", "facts", "has_children", "is_local_root", "is_sealed",
        "kind", "name", "order", "parent_id", "principal", "recorder", "run", "span_id", "started", "status",
        "strips", "weight",
    )  # fmt: skip

    def __init__(
        self, recorder: "Recorder | None", kind: Kind, name: str, caller: Caller, parent: "OpenSpan | None"
    ) -> None:
        self.recorder, self.kind, self.name = recorder, kind, name
        self.principal, self.agent = caller.principal_id, caller.agent
        self.attributes = caller.principal and caller.principal.attributes
        self.span_id, self.started, self.order = new_span_id(), time.time(), next(_opened)
        self.status, self.duration_ms, self.weight = "success", -1.0, 0
        self.has_children = False
        self.facts: dict[str, Any] = {}
        self.content: dict[str, Any] = {}
        self.strips: bool = parent is not None and parent.strips
        self.is_sealed = self.strips
        self.is_local_root = parent is None or not parent.run.adopt(caller)
        if parent is None or self.is_local_root:
            for outer_place in outer_places:
                caller = caller if caller.trace_id else caller.within(outer_place())
            self.parent_id: str | None = caller.span_id
            self.run: Run = Run(recorder, caller)
            return
        self.parent_id, self.run, self.agent = parent.span_id, parent.run, self.agent or parent.agent
        parent.has_children = True
        if recorder:
            self.run.claim(recorder)

    @property
    def trace_id(self) -> str:
        return self.run.trace_id

    @property
    def caller(self) -> Caller:
        """Its place, for work in another process or in a thread that inherits no context."""
        self.run.is_provisional = False
        return Caller(trace_id=self.trace_id, span_id=self.span_id)

    def set(self, *, status: str | None = None, input: Any = None, output: Any = None, **facts: Any) -> None:
        """Text from a user, a model or an upstream belongs in `input` and `output`, never among the facts."""
        self.status = status or self.status
        self.facts.update({name: value for name, value in facts.items() if value is not None})
        for side, value in (("input", input), ("output", output)):
            if value is not None:
                self.content[side] = value.copy() if type(value) in (dict, list) else value

    @contextmanager
    def active(self) -> Iterator["OpenSpan"]:
        """Put what happens in a block under this span. Never hold it across a `yield`."""
        token = current_span.set(self)
        try:
            with calling_as(self.caller):
                yield self
        finally:
            current_span.reset(token)

    def end(self, error: BaseException | None = None) -> None:
        if self.duration_ms >= 0:
            return
        self.duration_ms = max(time.time() - self.started, 0.0) * 1000
        if error is not None and is_pause(error):
            self.status = "pending"
        elif error is not None:
            self.status = "unknown" if self.status == "unknown" else "failed"
            # An agent that was stopped says why, as `timeout` or `invalid_output`.
            why = getattr(getattr(error, "trouble", None), "kind", None)
            self.facts["error"], self.content["error"] = why or type(error).__name__, _message_of(error)
        if self.is_local_root and self.has_children:
            self.run.release(is_over=True)
        elif self.is_local_root:
            self.run.is_over = True
        self.submit()

    def submit(self) -> None:
        run = self.run
        if (run.is_over or not run.hold(self)) and (
            recorder := run.diverted or self.recorder or run.recorder
        ):
            recorder.put(self)


def _message_of(error: BaseException) -> str:
    try:
        return str(error)
    except Exception:
        return ""


current_span: ContextVar[OpenSpan | None] = ContextVar("reach_span", default=None)
diverted: "ContextVar[Recorder | None]" = ContextVar("reach_diverted", default=None)
locators: list[Callable[[], OpenSpan | None]] = []
"""An adapter adds a function that gives its framework's innermost span in the current context."""
outer_places: list[Callable[[], Caller]] = []
"""Functions that give the place, in another tracer's trace, under which a new run falls."""


def innermost(candidate: OpenSpan | None = None) -> OpenSpan | None:
    """Of spans that all hold the current code, the last to open is the innermost."""
    found = current_span.get()
    if candidate is not None and (found is None or candidate.order > found.order):
        found = candidate
    for locate in locators:
        if (other := locate()) is not None and (found is None or other.order > found.order):
            found = other
    return found


def recorder_of(reach: Traced | None) -> "Recorder | None":
    return reach.recorder if reach is not None and reach.recorder.is_on else None


def start(reach: Traced | None, kind: Kind, name: str, *, caller: Caller = NOBODY, **fields: Any) -> OpenSpan:
    """Open a span that its owner ends. `fields` are those of `OpenSpan.set`."""
    opened = OpenSpan(recorder_of(reach), kind, name, caller.within(current_caller.get()), innermost())
    opened.agent = name if kind == "agent" else opened.agent
    opened.set(**fields)
    if "entry" in fields:
        note_caller(opened, caller.within(current_caller.get()))
    return opened


def note_caller(opened: OpenSpan, caller: Caller) -> None:
    """Keep, for a replay, the circumstances that can change what a run or a call does."""
    principal = caller.principal and caller.principal.as_dict()
    writes = None if caller.writes == "allow" else caller.writes
    known = {"principal": principal, "agent": caller.agent, "intent": caller.intent, "writes": writes}
    opened.content["caller"] = {name: value for name, value in known.items() if value}


@contextmanager
def span(
    reach: Traced | None, kind: Kind, name: str, *, caller: Caller = NOBODY, **fields: Any
) -> Iterator[OpenSpan]:
    """Record a block, sync or async. An exception marks it failed and goes on."""
    opened = start(reach, kind, name, caller=caller, **fields)
    try:
        with opened.active():
            yield opened
    except BaseException as error:
        opened.end(error)
        raise
    opened.end()


def note(reach: Traced | None, kind: Kind, name: str, *, caller: Caller = NOBODY, **fields: Any) -> None:
    """Record a decision that took no time of its own."""
    start(reach, kind, name, caller=caller, **fields).end()


def locate(caller: Caller) -> Caller:
    """The caller with its place in the trace, for a request to another process."""
    parent = innermost()
    if parent is None or not parent.run.adopt(caller):
        return caller
    return replace(caller, trace_id=parent.caller.trace_id, span_id=parent.span_id)
