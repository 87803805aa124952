"""Hands out one case's recorded replies, each to the call that matches it, and notes the calls that none does."""

import threading
from collections.abc import Collection, Sequence
from contextvars import ContextVar
from typing import Any

from agent_reach_lc import jsontext
from agent_reach_lc.pipeline.replay import NOT_FOLLOWED, under_way
from agent_reach_lc.replay.cases import Case, Step, message_of
from agent_reach_lc.tracing.scrubbing import Hider, as_json, inert
from agent_reach_lc.tracing.spans import OpenSpan

NO_RECORDING = "The replay has no recording of this call. Nothing was sent."


class NoRecording(Exception):
    """Raised in place of a model's reply."""


class Playback:
    """`run_tools` are the user's own tools that may really run."""

    def __init__(self, case: Case, hide: Sequence[str], run_tools: Collection[str]) -> None:
        self.steps, self.run_tools, self._hider = case.steps, run_tools, Hider(hide)
        self.unrecorded: list[str] = []
        self.skipped: set[int] = set()
        """Steps within a tool that was answered from the recording."""
        self._used: set[int] = set()
        self._lock = threading.Lock()
        self._calls: dict[str, list[int]] = {}
        for number, step in enumerate(self.steps):
            if step.kind in ("call", "tool"):
                self._calls.setdefault(self._key(step.kind, step.name, step.arguments), []).append(number)

    def _key(self, kind: str, name: str, arguments: Any) -> str:
        return jsontext.digest(kind, name, self._scrubbed(arguments or {}))

    def _scrubbed(self, value: Any) -> Any:
        return self._hider.masked(jsontext.loads(as_json(inert(value)).decode()), set())

    def call(self, kind: str, name: str, arguments: Any) -> Step | None:
        """The first unused recording of this very call. A read that is made once more gets its last again."""
        with self._lock:
            same = self._calls.get(self._key(kind, name, arguments), [])
            number = next((n for n in same if n not in self._used), None)
            if number is None:
                is_read = bool(same) and kind == "call" and not self.steps[same[-1]].is_write
                return self.steps[same[-1]] if is_read else None
            self._used.add(number)
            if kind == "tool":
                self._skip_within(number)
            return self.steps[number]

    def _skip_within(self, outer: int) -> None:
        within = {outer}
        for number in range(outer + 1, len(self.steps)):
            if self.steps[number].under not in within:
                break
            within.add(number)
        self.skipped |= within - {outer}
        self._used |= within

    def miss(self, name: str, arguments: Any) -> None:
        self.unrecorded.append(f"{name} {jsontext.dumps(self._scrubbed(arguments))}")

    def tool_result(self, span: OpenSpan | None, name: str) -> str:
        """What a tool of the user's own gave. It raises again what that raised."""
        arguments = span.content.get("input") if span and span.kind == "tool" else {}
        if (step := self.call("tool", name, arguments)) is None:
            self.miss(name, arguments)
            return NO_RECORDING
        return _or_raised(step).result

    def model_reply(self, span: OpenSpan | None) -> Step:
        """The reply to the same prompt or, as prompts change, the next that this agent got for this task."""
        given = jsontext.loads(as_json(inert(span.content.get("input", []) if span else [])).decode())
        prompt = list(map(message_of, self._hider.in_record(given, set())))
        agent, task = span and span.agent, [m.content for m in prompt if m.role == "user"][:1]
        with self._lock:
            models = [(n, step) for n, step in enumerate(self.steps) if step.kind == "model"]
            own = [(n, step) for n, step in models if step.agent == agent] or models
            ranked = [
                (step.prompt != prompt, [m.content for m in step.prompt if m.role == "user"][:1] != task, n)
                for n, step in own
                if n not in self._used
            ]
            if not ranked:
                self.unrecorded.append(
                    f"a model call{f' by {agent}' if agent else ''} after the last recorded"
                )
                raise NoRecording("The replay has no more model replies.")
            self._used.add(number := min(ranked)[2])
        return _or_raised(self.steps[number])


def _or_raised(step: Step) -> Step:
    if step.error_type:
        # By its old name, which a fallback agent's briefing quotes.
        raise type(step.error_type, (Exception,), {})(step.error)
    return step


playing: ContextVar[Playback | None] = ContextVar("reach_playing", default=None)


def current(what: str) -> Playback:
    """Raises `NoRecording` in a thread that did not inherit the replay's context."""
    if (playback := playing.get()) is None:
        under_way.strays.append(what)
        raise NoRecording(NOT_FOLLOWED)
    return playback


def is_ours(tool: Any) -> bool:
    """Registry tools, and those with which agents decline or hand over. They send nothing of their own."""
    owners = [type(tool), *(vars(tool).get(name) for name in ("func", "coroutine"))]
    return any(str(getattr(owner, "__module__", "")).startswith("agent_reach_lc.") for owner in owners)
