"""Opens spans, each under the innermost one that is open here, whichever framework opened that."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, Literal, Protocol, TypeAlias

from agent_reach_lc import jsontext
from agent_reach_lc.caller import NOBODY, Caller, calling_as, current_caller
from agent_reach_lc.errors import is_pause
from agent_reach_lc.tracing.ids import new_span_id, new_trace_id

if TYPE_CHECKING:
    from agent_reach_lc.tracing.recorder import Recorder

Kind: TypeAlias = Literal[
    "run", "agent", "task", "route", "handoff", "fallback", "search", "model", "tool", "call", "attempt"
]
_MAX_HELD = 500


class Traced(Protocol):
    @property
    def recorder(self) -> "Recorder": ...


class Run:
    """What the spans under one local root share.

    A framework's run belongs to no `Reach` until it uses one. Its spans wait here, and go if it never does.
    """

    __slots__ = ("held", "is_over", "principal", "recorder")
    _lock = threading.Lock()

    def __init__(self, recorder: "Recorder | None", principal: str) -> None:
        self.recorder, self.principal = recorder, principal
        self.held: list[OpenSpan] = []
        self.is_over = False

    def claim(self, recorder: "Recorder", principal: str) -> None:
        self.principal = self.principal or principal
        if self.recorder is None:
            self.recorder = recorder
            self.release()

    def release(self) -> None:
        with self._lock:
            held, self.held = self.held, []
        for span in held:
            span.submit()

    def hold(self, span: "OpenSpan") -> bool:
        """Says whether there was room."""
        with self._lock:
            if has_room := len(self.held) < _MAX_HELD:
                self.held.append(span)
            return has_room


class OpenSpan:
    """A step that is being recorded. `facts` are always kept; `content` is scrubbed, and may be turned off."""

    __slots__ = (
        "agent",
        "content",
        "duration_ms",
        "facts",
        "is_local_root",
        "kind",
        "name",
        "parent_id",
        "principal",
        "recorder",
        "run",
        "span_id",
        "started",
        "status",
        "trace_id",
    )

    def __init__(
        self, recorder: "Recorder | None", kind: Kind, name: str, caller: Caller, parent: "OpenSpan | None"
    ) -> None:
        self.recorder, self.kind, self.name = recorder, kind, name
        self.principal, self.agent = caller.principal_id, caller.agent
        self.span_id, self.started = new_span_id(), time.time()
        self.status, self.duration_ms = "success", -1.0
        self.facts: dict[str, Any] = {}
        self.content: dict[str, Any] = {}
        self.parent_id: str | None
        if parent is None or caller.trace_id not in (None, parent.trace_id):
            self.trace_id: str = str(caller.trace_id or new_trace_id())
            self.parent_id, self.is_local_root = caller.span_id, True
            self.run: Run = Run(recorder, self.principal)
            return
        self.trace_id, self.parent_id, self.is_local_root = parent.trace_id, parent.span_id, False
        self.run, self.agent = parent.run, self.agent or parent.agent
        if recorder:
            self.run.claim(recorder, self.principal)

    @property
    def caller(self) -> Caller:
        """Its place, for work in another process or in a thread that inherits no context."""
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

    def end(self, error: BaseException | None = None, *, at: float | None = None) -> None:
        if self.duration_ms >= 0:
            return
        self.duration_ms = max((at or time.time()) - self.started, 0.0) * 1000
        if error is not None and is_pause(error):
            self.status = "pending"
        elif error is not None:
            self.status, self.facts["error"] = "failed", type(error).__name__
            self.content["error"] = jsontext.shorten(str(error), 1000)
        if self.is_local_root:
            self.run.is_over = True
            if self.run.held:
                self.run.release()
        self.submit()

    def submit(self) -> None:
        run = self.run
        recorder = self.recorder or run.recorder
        # A value to hide may be in a prompt before it is seen in a field, so such a run is written whole.
        must_wait = not run.is_over and (recorder is None or recorder.settings.hide)
        if not (must_wait and run.hold(self)) and recorder:
            recorder.put(self)


current_span: ContextVar[OpenSpan | None] = ContextVar("reach_span", default=None)
locators: list[Callable[[], OpenSpan | None]] = []
"""An adapter adds a function that gives its framework's innermost span in the current context."""


def innermost(candidate: OpenSpan | None = None) -> OpenSpan | None:
    """Of spans that all hold the current code, the last to start is the innermost."""
    found = current_span.get()
    for other in (candidate, *[locate() for locate in locators]) if locators or candidate else ():
        if other is not None and (found is None or other.started > found.started):
            found = other
    return found


def start(reach: Traced | None, kind: Kind, name: str, *, caller: Caller = NOBODY, **fields: Any) -> OpenSpan:
    """Open a span that its owner ends. `fields` are those of `OpenSpan.set`."""
    recorder = None if reach is None else reach.recorder
    opened = OpenSpan(recorder, kind, name, caller.within(current_caller.get()), innermost())
    opened.set(**fields)
    return opened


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
    """The caller's place in the trace, for a request to another process."""
    parent = innermost()
    if parent is None or caller.trace_id not in (None, parent.trace_id):
        return caller
    return parent.caller.within(caller)
