"""A light classifier of tasks into simple and complex: logistic on a task's form, and corrected by like tasks."""

import contextlib
import math
import re
import time
import zlib
from collections import Counter, defaultdict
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
    "other subject": 2.2,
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
_PASSES, _RATE, _MOST_DRIFT, _ERROR_WEIGHT = 3, 0.05, 0.7, 0.4
_NEIGHBOURS, _LEAST_LIKENESS, _MOST_SHIFT = 20, 0.55, 6.0


def clauses_of(task: str) -> list[str]:
    return [piece for piece in _CLAUSE_END.split(bounded(task)) if terms_of(piece)][:_MOST_CLAUSES]


@dataclass(frozen=True, slots=True)
class Features:
    """Of a task. Its words are hashed, so a lesson holds no text."""

    wording: str
    values: dict[str, float]
    words: list[int]

    @classmethod
    def of(cls, task: str, *, clauses: int, agents: int, has_other_subject: bool) -> "Features":
        """`agents` is how many different agents its clauses call for.

        `has_other_subject` says that a second agent matches it by words that the best one does not.
        """
        intent = Intent.read(task)
        words = list(dict.fromkeys(term.key for term in intent.terms if term.weight == 1))[:_MOST_WORDS]
        values = {
            "bias": 1.0,
            "more agents": min(max(agents - 1, 0), 2),
            "other subject": float(has_other_subject and agents < 2),
            "more clauses": min(max(clauses - 1, 0), 3),
            "length": min(len(words) / 15, 1),
            **{name: 1.0 for name, pattern in _SIGN_PATTERNS.items() if pattern.search(intent.text)},
        }
        return cls(
            jsontext.digest(intent.wording), values, [zlib.crc32(word.encode()) >> 12 for word in words]
        )


class Classifier:
    """Lessons are kept in the store, so that they last and other processes learn them too."""

    def __init__(self, documents: Documents) -> None:
        self._documents = documents
        self._lessons: dict[str, Any] = {}
        self._slots_by_word: defaultdict[int, set[str]] = defaultdict(set)
        self._weights = dict(_SET_WEIGHTS)
        self._refresh_at = 0.0

    async def complexity(self, features: Features) -> float:
        """From 0 to 1. Feedback on a task of this very wording settles it."""
        if time.time() > self._refresh_at:
            await self._refresh()
        lesson = self._lessons.get(features.wording[:_SLOT_DIGITS])
        if lesson and lesson["is_feedback"] and lesson["wording"] == features.wording:
            return float(lesson["is_complex"])
        return _chance(self._weights, features.values, self._shift(features))

    async def learn(self, features: Features, *, is_complex: bool, is_feedback: bool) -> None:
        """What an error suggests counts for less than feedback, and never replaces it. Raises `StoreError`."""
        slot = features.wording[:_SLOT_DIGITS]
        lesson = {
            "version": _FORMAT,
            "wording": features.wording,
            "values": features.values,
            "words": features.words,
            "is_complex": is_complex,
            "is_feedback": is_feedback,
        }

        def step(held: Any) -> tuple[bool, Any]:
            return (False, ...) if held and held["is_feedback"] and not is_feedback else (True, lesson)

        is_kept = await self._documents.update(_KIND, slot, step, time.time() + _KEPT_S)
        if is_kept and self._lessons.get(slot) != lesson:
            self._keep(slot, lesson)
            for _ in range(_PASSES):
                _descend(self._weights, lesson)

    async def _refresh(self) -> None:
        self._refresh_at = time.time() + _REFRESH_S
        with contextlib.suppress(StoreError):
            stored = await self._documents.all(_KIND)
            lessons = {slot: lesson for slot, lesson in stored.items() if lesson.get("version") == _FORMAT}
            if lessons != self._lessons:
                self._weights = await in_thread(_trained, list(lessons.values()))
                self._lessons, self._slots_by_word = {}, defaultdict(set)
                for slot, lesson in lessons.items():
                    self._keep(slot, lesson)

    def _keep(self, slot: str, lesson: Any) -> None:
        self._lessons[slot] = lesson
        for word in lesson["words"]:
            self._slots_by_word[word].add(slot)

    def _shift(self, features: Features) -> float:
        """How far the form misled on tasks with as many clauses and much the same words.

        A weight for each word would learn topics, which say nothing of complexity.
        """
        words, clauses, shift, total = features.words, features.values["more clauses"], 0.0, 0.0
        shared = Counter(slot for word in words for slot in tuple(self._slots_by_word.get(word, ())))
        for slot, _ in shared.most_common(_NEIGHBOURS):
            if (lesson := self._lessons.get(slot)) and lesson["values"]["more clauses"] == clauses:
                likeness = len({*words} & {*lesson["words"]}) / math.sqrt(
                    len(words) * len(lesson["words"]) or 1
                )
                if likeness >= _LEAST_LIKENESS:
                    shift, total = shift + likeness**2 * _miss(self._weights, lesson), total + likeness**2
        return _MOST_SHIFT * shift / max(total, 1)


def _trained(lessons: list[Any]) -> dict[str, float]:
    weights = dict(_SET_WEIGHTS)
    for lesson in lessons * _PASSES:
        _descend(weights, lesson)
    return weights


def _descend(weights: dict[str, float], lesson: Any) -> None:
    miss = _miss(weights, lesson)
    for name, value in lesson["values"].items():
        # Lessons are mostly of mistakes, and would otherwise drag every task over to the other path.
        moved, start = weights[name] + _RATE * miss * value, _SET_WEIGHTS[name]
        weights[name] = min(max(moved, start - _MOST_DRIFT), start + _MOST_DRIFT)


def _miss(weights: dict[str, float], lesson: Any) -> float:
    miss: float = lesson["is_complex"] - _chance(weights, lesson["values"])
    return miss if lesson["is_feedback"] else miss * _ERROR_WEIGHT


def _chance(weights: dict[str, float], values: dict[str, float], shift: float = 0.0) -> float:
    total = shift + sum(weights[name] * value for name, value in values.items())
    return 0.5 + math.tanh(total / 2) / 2
