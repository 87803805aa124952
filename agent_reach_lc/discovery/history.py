"""The intents that each document has served."""

import sys
from collections.abc import Iterable
from dataclasses import dataclass

from agent_reach_lc.discovery.intents import Intent
from agent_reach_lc.discovery.vectors import Vector

MOST_INTENTS = 32
"""For each id. The oldest give way."""


@dataclass
class PastIntent:
    text: str
    wording: str
    keys: frozenset[str]
    vector: Vector | None = None

    @classmethod
    def read(cls, text: str) -> "PastIntent":
        intent = Intent.read(text)
        return cls(intent.text, intent.wording, frozenset(sys.intern(term.key) for term in intent.terms))


class History:
    def __init__(self) -> None:
        self._by_id: dict[str, dict[str, PastIntent]] = {}

    @property
    def ids(self) -> set[str]:
        return set(self._by_id)

    def of(self, document_id: str) -> list[PastIntent]:
        return list(self._by_id.get(document_id, {}).values())

    def add(self, pairs: Iterable[tuple[str, str]]) -> set[str]:
        """Add pairs of intent and id, oldest first. Returns the ids that gained an intent."""
        changed = set()
        for text, document_id in pairs:
            intent = PastIntent.read(text)
            if not intent.keys:
                continue
            known = self._by_id.setdefault(document_id, {})
            if intent.wording not in known:
                changed.add(document_id)
            known[intent.wording] = known.pop(intent.wording, intent)
            if len(known) > MOST_INTENTS:
                del known[next(iter(known))]
        return changed

    def take_vectors(self, earlier: "History") -> None:
        """Reuse what was embedded for an earlier history."""
        vectors = {intent.text: intent.vector for intent in earlier._intents()}
        for intent in self._intents():
            intent.vector = vectors.get(intent.text)

    def _intents(self) -> Iterable[PastIntent]:
        return (intent for intents in self._by_id.values() for intent in intents.values())
