"""A light classifier of tasks into simple and complex: logistic, with set weights that lessons then move."""

import contextlib
import math
import re
import time
import zlib
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from agent_reach_lc import jsontext
from agent_reach_lc.concurrency.threads import in_thread
from agent_reach_lc.discovery.intents import Intent, bounded
from agent_reach_lc.discovery.words import terms_of
from agent_reach_lc.errors import StoreError
from agent_reach_lc.store.interfaces import Documents

_CLAUSE_END = re.compile(
    r"[.!?;]\s+|,\s|[。！？；，\n]|\b(?:and|then|also|plus|as well as)\b|然后|接着|另外|并且|同时|以及|顺便|并|再|和",
    re.IGNORECASE,
)
_SIGNS = {
    "sequence": r"\b(then|after that|afterwards|finally|based on (that|this|the)|depending on)\b"
    r"|然后|接着|之后|最后|先.{1,40}再",
    "addition": r"\b(also|as well as|plus|both)\b|另外|同时|以及|顺便|并且",
    "comparison": r"\b(compare|comparison|versus|vs|for each|each of)\b|对比|比较|分别",
    "condition": r"\b(if (so|not|it|they|there)|otherwise|unless)\b|如果|否则|的话",
    "list": r"(^|\s)(\(?2[.)]|second(ly)?,)\s|\n\s*[-*•] .*\n\s*[-*•] |2、|第二",
}
_SIGN_PATTERNS = {name: re.compile(pattern, re.IGNORECASE) for name, pattern in _SIGNS.items()}
_SET_WEIGHTS = {
    "bias": -2.6,
    "more agents": 2.6,
    "more clauses": 0.3,
    "length": 0.4,
    "sequence": 1.4,
    "addition": 0.9,
    "comparison": 1.4,
    "condition": 0.8,
    "list": 1.6,
}
_MOST_CLAUSES = 8
_MOST_WORDS = 40
_KIND, _FORMAT = "route lesson", 1
_SLOT_DIGITS = 3
"""A lesson's key is this much of its digest, so a store holds 4,096 of them at most."""
_KEPT_S = 180 * 86_400
_REFRESH_S = 30
_PASSES, _WORD_RATE, _SIGN_RATE, _ERROR_WEIGHT = 6, 1.2, 0.02, 0.4


def clauses_of(task: str) -> list[str]:
    return [piece for piece in _CLAUSE_END.split(bounded(task)) if terms_of(piece)][:_MOST_CLAUSES]


@dataclass(frozen=True, slots=True)
class Features:
    """Of a task. Its words are hashed, so a lesson holds no text."""

    wording: str
    values: dict[str, float]

    @classmethod
    def of(cls, task: str, *, clauses: int, agents: int) -> "Features":
        """`agents` is how many different agents its clauses call for."""
        intent = Intent.read(task)
        words = list(dict.fromkeys(term.key for term in intent.terms if term.weight == 1))[:_MOST_WORDS]
        values = {
            "bias": 1.0,
            "more agents": min(max(agents - 1, 0), 2),
            "more clauses": min(max(clauses - 1, 0), 3),
            "length": min(len(words) / 15, 1),
            **{name: 1.0 for name, pattern in _SIGN_PATTERNS.items() if pattern.search(intent.text)},
            **{f"{zlib.crc32(word.encode()) >> 12:x}": round(len(words) ** -0.5, 3) for word in words},
        }
        return cls(jsontext.digest(intent.wording), values)


class Classifier:
    """Lessons are kept in the store, so that they last and other processes learn them too."""

    def __init__(self, documents: Documents) -> None:
        self._documents = documents
        self._lessons: dict[str, Any] = {}
        self._weights = _trained([])
        self._refresh_at = 0.0

    async def complexity(self, features: Features) -> float:
        """From 0 to 1. Feedback on a task of this very wording settles it."""
        if time.time() > self._refresh_at:
            await self._refresh()
        lesson = self._lessons.get(features.wording[:_SLOT_DIGITS])
        if lesson and lesson["is_feedback"] and lesson["wording"] == features.wording:
            return float(lesson["is_complex"])
        return _chance(self._weights, features.values)

    async def learn(self, features: Features, *, is_complex: bool, is_feedback: bool) -> None:
        """What an error suggests counts for less than feedback, and never replaces it. Raises `StoreError`."""
        slot = features.wording[:_SLOT_DIGITS]
        lesson = {
            "version": _FORMAT,
            "wording": features.wording,
            "values": features.values,
            "is_complex": is_complex,
            "is_feedback": is_feedback,
        }

        def step(held: Any) -> tuple[bool, Any]:
            return (False, ...) if held and held["is_feedback"] and not is_feedback else (True, lesson)

        is_kept = await self._documents.update(_KIND, slot, step, time.time() + _KEPT_S)
        if is_kept and self._lessons.get(slot) != lesson:
            self._lessons[slot] = lesson
            for _ in range(_PASSES):
                _descend(self._weights, lesson)

    async def _refresh(self) -> None:
        self._refresh_at = time.time() + _REFRESH_S
        with contextlib.suppress(StoreError):
            stored = await self._documents.all(_KIND)
            lessons = {slot: lesson for slot, lesson in stored.items() if lesson.get("version") == _FORMAT}
            if lessons != self._lessons:
                self._weights = await in_thread(_trained, list(lessons.values()))
                self._lessons = lessons


def _trained(lessons: list[Any]) -> defaultdict[str, float]:
    weights = defaultdict(float, _SET_WEIGHTS)
    for lesson in lessons * _PASSES:
        _descend(weights, lesson)
    return weights


def _descend(weights: defaultdict[str, float], lesson: Any) -> None:
    miss = lesson["is_complex"] - _chance(weights, lesson["values"])
    miss *= 1 if lesson["is_feedback"] else _ERROR_WEIGHT
    for name, value in lesson["values"].items():
        # Lessons are mostly of mistakes, so they may move what all tasks share only slowly.
        weights[name] += miss * value * (_SIGN_RATE if name in _SET_WEIGHTS else _WORD_RATE)


def _chance(weights: dict[str, float], values: dict[str, float]) -> float:
    total = sum(weights.get(name, 0.0) * value for name, value in values.items())
    return 0.5 + math.tanh(total / 2) / 2
