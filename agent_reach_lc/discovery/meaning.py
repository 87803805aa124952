"""Likeness of meaning between an intent and every document."""

import math
from collections.abc import Sequence

import numpy as np

from agent_reach_lc.discovery.calibration import Calibration, is_mostly_foreign
from agent_reach_lc.discovery.documents import Document
from agent_reach_lc.discovery.intents import bounded
from agent_reach_lc.discovery.keywords import Floats
from agent_reach_lc.discovery.vectors import Vector, unit
from agent_reach_lc.discovery.words import words_of

# The description counts as this many past intents, and always keeps some of its say.
_DESCRIPTION_INTENTS = 2
_MOST_LEARNED_SHARE = 0.85
# Intents resemble each other more than they resemble descriptions, whatever they are about.
_LEARNED_DISCOUNT = 0.2
# Short of 1, so that keywords can still tell two documents apart.
_HIGHEST_LIKENESS = 0.95
_LARGE_REGISTRY = 200
_SMALL_REGISTRY_GAIN = 0.1


def text_to_embed(document: Document) -> str:
    words = words_of(f"{document.domain} {document.id} {document.name}")
    return bounded(f"{' '.join(dict.fromkeys(words))}: {document.description}")


class MeaningIndex:
    """Gives evidence as `-log(1 - meaning)`, and NaN where meaning is unknown. The caller locks."""

    def __init__(
        self, documents: Sequence[Document], vectors: Sequence[Vector | None], calibration: Calibration
    ) -> None:
        self._calibration = calibration
        self._described = vectors
        width = next((len(vector) for vector in vectors if vector is not None), 0)
        blank = np.zeros(width, dtype=np.float32)
        self._vectors = np.array([blank if vector is None else vector for vector in vectors])
        self._is_blank = np.array([vector is None for vector in vectors], dtype=bool)
        self._is_foreign = np.array([is_mostly_foreign(each.description) for each in documents], dtype=bool)
        self._discounts = np.ones(len(documents))
        # With few documents, a likeness is less likely to be chance.
        self._gain = 1 + _SMALL_REGISTRY_GAIN * max(math.log(_LARGE_REGISTRY / max(len(documents), 1)), 0)

    def set_intents(self, row: int, intents: Sequence[Vector]) -> None:
        """Replace the past intents of one document."""
        described = self._described[row]
        if described is None:
            return
        share = min(len(intents) / (len(intents) + _DESCRIPTION_INTENTS), _MOST_LEARNED_SHARE)
        blend = unit((1 - share) * described + share * np.mean(intents, axis=0)) if intents else described
        self._vectors[row] = blend
        self._discounts[row] = 1 - _LEARNED_DISCOUNT * share

    def evidence(self, text: str, vector: Vector) -> Floats | None:
        if self._is_blank.all():
            return None
        calibration = self._calibration
        floor: Floats | float = calibration.floor
        if calibration.foreign_floor is not None and is_mostly_foreign(text):
            floor = np.where(self._is_foreign, calibration.foreign_floor, floor)
        likeness = (self._vectors @ vector - floor) * self._discounts / (1 - floor)
        evidence: Floats = -self._gain * np.log1p(-np.clip(likeness, 0, _HIGHEST_LIKENESS))
        evidence[self._is_blank] = np.nan
        if calibration.readable(text) != text:
            # The model read neither the part of the intent that such a document may answer, nor the document.
            evidence[self._is_foreign] = np.nan
        return evidence
