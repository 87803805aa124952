"""Compares a case as it was recorded with the same case as it ran now."""

import difflib
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import zip_longest
from typing import Any, TypeAlias

from agent_reach_lc import jsontext
from agent_reach_lc.pipeline.replay_request import SERVICE
from agent_reach_lc.replay.cases import Case, Message, ReplayError, Step
from agent_reach_lc.replay.report import Change
from agent_reach_lc.shaping.tokens import estimate_tokens
from agent_reach_lc.tracing.tree import message_text

TOKEN_GROWTH = 0.1
"""Spending more than this share more is a regression."""
_DECISIONS = ("route", "handoff", "fallback")
_CONTEXT, _SHOWN = 60, 300
Pair: TypeAlias = tuple[Step | None, Step | None]


class Comparison:
    def __init__(self, ignore: Sequence[str]) -> None:
        try:
            self._ignored = [re.compile(pattern) for pattern in ignore]
        except re.error as error:
            raise ReplayError(f"The pattern to ignore {error.pattern!r} is not valid: {error.msg}.") from None

    def changes(self, old: Case, new: Case, *, counts_real_tokens: bool) -> list[Change]:
        calls = list(self._calls(old.steps, new.steps))
        has_new_results = any(change.kind in ("arguments", "result") for change in calls)
        found = [*_route(old.steps, new.steps), *calls, *self._prompts(old.steps, new.steps, has_new_results)]
        if old.status != new.status:
            found.append(Change("answer", "the run's status", old.status, new.status))
        if (before := self._text(old.answer)) != (after := self._text(new.answer)):
            found.append(Change("answer", "the answer", *_differing(before, after)))
        found += self._tokens(old.steps, new.steps, counts_real_tokens)
        return list(dict.fromkeys(found))

    def _text(self, value: Any) -> str:
        text = value if isinstance(value, str) else "" if value is None else jsontext.dumps(value)
        for pattern in self._ignored:
            text = pattern.sub("…", text)
        return text

    def _message(self, message: Message) -> str:
        return self._text(message_text(message.model_dump()))

    def _calls(self, old: Sequence[Step], new: Sequence[Step]) -> Iterator[Change]:
        def identity(step: Step) -> str:
            return jsontext.digest(step.name, step.arguments)

        for was, now in _paired(old, new, ("call", "tool"), identity, lambda step: step.name):
            if was is None or now is None:
                made = [f"{step.name} {_short(step.arguments)}" if step else None for step in (was, now)]
                yield Change("calls", "a new call" if now else "a call is no longer made", made[0], made[1])
            elif identity(was) != identity(now):
                yield Change(
                    "arguments", was.name, *_differing(*(jsontext.dumps(s.arguments) for s in (was, now)))
                )
            else:
                yield from self._requests(was, now)
                if (before := self._text(was.result)) != (after := self._text(now.result)):
                    yield Change("result", f"what the model saw of {was.name}", *_differing(before, after))
        for agent in dict.fromkeys(step.agent for step in old):
            orders = [[s for s in steps if s.is_write and s.agent == agent] for steps in (old, new)]
            first, second = (list(map(identity, order)) for order in orders)
            if first != second and sorted(first) == sorted(second):
                was_order, new_order = (", ".join(step.name for step in order) for order in orders)
                yield Change("calls", "the order of the writes", was_order, new_order)

    def _requests(self, was: Step, now: Step) -> Iterator[Change]:
        """A call that the cache or the ledger answered has none."""
        for part in {**was.request, **now.request} if was.request and now.request else ():
            old, new = was.request.get(part), now.request.get(part)
            if old != new and (before := self._text(old)) != (after := self._text(new)):
                shown = _differing(before or "(none)", after or "(none)")
                yield Change("request", f"the {part} of {was.name}", *shown, is_regression=part != SERVICE)

    def _prompts(self, old: Sequence[Step], new: Sequence[Step], has_new_results: bool) -> Iterator[Change]:
        def identity(step: Step) -> str:
            return jsontext.digest(step.agent, list(map(self._message, step.prompt)), step.tools)

        reported: set[tuple[str, str]] = set()
        for was, now in _paired(old, new, ("model",), identity, lambda step: step.agent or ""):
            if was is None or now is None:
                step = was or now
                by = f" by {step.agent}" if step and step.agent else ""
                yield Change("calls", f"one model call {'more' if now else 'fewer'}{by}")
                continue
            whose = f" of {was.agent}" if was.agent else ""
            # A changed result is in every later prompt, and is reported once, above.
            texts = [
                [self._message(m) for m in step.prompt if not (has_new_results and m.role == "tool")]
                for step in (was, now)
            ]
            for tag, a, b, c, d in difflib.SequenceMatcher(
                None, texts[0], texts[1], autojunk=False
            ).get_opcodes():
                before, after = "\n".join(texts[0][a:b]), "\n".join(texts[1][c:d])
                if tag != "equal" and (before, after) not in reported:
                    reported.add((before, after))
                    yield Change("prompt", f"the prompt{whose}", *_differing(before, after))
            for name in sorted(was.tools.keys() | now.tools.keys()):
                if was.tools.get(name) != now.tools.get(name):
                    how = "is no longer offered" if name not in now.tools else "is now offered"
                    how = (
                        "has another description or schema"
                        if name in was.tools and name in now.tools
                        else how
                    )
                    yield Change("prompt", f"the tool {name} {how}")

    def _tokens(self, old: Sequence[Step], new: Sequence[Step], are_real: bool) -> list[Change]:
        """Recorded replies bring their old counts, so there the prompts are estimated."""

        def spent(steps: Sequence[Step]) -> int:
            if are_real:
                return sum(step.input_tokens + step.output_tokens for step in steps)
            prompts = Counter(self._message(message) for step in steps for message in step.prompt)
            texts = prompts or Counter(self._text(step.result) for step in steps)
            return sum(estimate_tokens(text) * times for text, times in texts.items())

        before, after = spent(old), spent(new)
        if before == after:
            return []
        share = f" ({after / before - 1:+.0%})" if before else ""
        subject = f"{before:,} → {after:,}{share}{'' if are_real else ', estimated'}"
        return [Change("tokens", subject, is_regression=after > before * (1 + TOKEN_GROWTH))]


def _route(old: Sequence[Step], new: Sequence[Step]) -> Iterator[Change]:
    taken = [[step for step in steps if step.kind in _DECISIONS] for steps in (old, new)]
    # Parts that run side by side decide in any order.
    if Counter((s.kind, s.name) for s in taken[0]) != Counter((s.kind, s.name) for s in taken[1]):
        before, after = (", ".join(map(_decision, steps)) or "(none)" for steps in taken)
        yield Change("route", "who did the work", before, after)


def _decision(step: Step) -> str:
    return f"{step.kind} {step.name or '(nobody)'}" + ("" if step.score is None else f" ({step.score:.2f})")


def _paired(
    old: Sequence[Step],
    new: Sequence[Step],
    kinds: tuple[str, ...],
    identity: Callable[[Step], str],
    family: Callable[[Step], str],
) -> list[Pair]:
    """Equal steps first, and then what is left of each family, in order."""
    waiting: dict[str, list[Step]] = {}
    for step in new:
        if step.kind in kinds:
            waiting.setdefault(identity(step), []).append(step)
    pairs: list[Pair] = []
    left: dict[str, tuple[list[Step], list[Step]]] = {}
    for step in old:
        if step.kind in kinds and (equals := waiting.get(identity(step))):
            pairs.append((step, equals.pop(0)))
        elif step.kind in kinds:
            left.setdefault(family(step), ([], []))[0].append(step)
    unpaired = {id(step) for steps in waiting.values() for step in steps}
    for step in new:
        if id(step) in unpaired:
            left.setdefault(family(step), ([], []))[1].append(step)
    return pairs + [pair for was, now in left.values() for pair in zip_longest(was, now)]


def _short(value: Any) -> str:
    return jsontext.shorten(jsontext.dumps(value), _SHOWN)


def _differing(before: str, after: str) -> tuple[str, str]:
    """The two texts from just before their first difference to just after their last."""
    same = jsontext.shared_start(before, after)
    same_end = jsontext.shared_start(before[same:][::-1], after[same:][::-1])

    def part(text: str) -> str:
        first = max(same - _CONTEXT, 0)
        last = min(len(text) - same_end + _CONTEXT, first + _SHOWN, len(text))
        return f"{'…' * (first > 0)}{text[first:last]}{'…' * (last < len(text))}"

    return part(before), part(after)
