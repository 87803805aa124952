"""Likeness of meaning between an intent and every document."""

import math
from collections.abc import Sequence

import numpy as np

from agent_reach_lc.discovery.calibration import Calibration, is_mostly_foreign
from agent_reach_lc.discovery.documents import Document
from agent_reach_lc.discovery.intents import bounded
from agent_reach_lc.discovery.keywords import Floats
from agent_reach_lc.discovery.vectors import Vector
from agent_reach_lc.discovery.words import words_of

# The description counts as this many past intents, and always keeps some of its say.
_DESCRIPTION_INTENTS = 2
_MOST_LEARNED_SHARE = 0.85
# Intents resemble each other more than they resemble descriptions, whatever they are about.
_LEARNED_DISCOUNT = 0.27
_SHORTEST_BLEND = 0.4
_LIKENESS_AT_EVEN_ODDS = 0.32
_SMALL_REGISTRY, _LARGE_REGISTRY = 20, 200
_SMALL_REGISTRY_GAIN = 0.1
# Capped, because "Will it rain?" sounds like small talk too.
_CHATTINESS_PENALTY, _CHATTINESS_MARGIN, _MOST_CHATTINESS = 2.5, 0.03, 0.04


def text_to_embed(document: Document) -> str:
    words = words_of(f"{document.domain} {document.id} {document.name}")
    return bounded(f"{' '.join(dict.fromkeys(words))}: {document.description}")


class MeaningIndex:
    """Gives the odds of meaning, and NaN where it is unknown. The caller locks."""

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
        self._scales = np.ones(len(documents))
        # The more documents there are, the more likely it is that one resembles an intent by chance.
        size = min(max(len(documents), _SMALL_REGISTRY), _LARGE_REGISTRY)
        self._crowding = math.log(size / _SMALL_REGISTRY, _LARGE_REGISTRY / _SMALL_REGISTRY)

    def set_intents(self, row: int, intents: Sequence[Vector]) -> None:
        """Replace the past intents of one document."""
        described = self._described[row]
        if described is None:
            return
        share = min(len(intents) / (len(intents) + _DESCRIPTION_INTENTS), _MOST_LEARNED_SHARE)
        blend = (1 - share) * described + share * np.mean(intents, axis=0) if intents else described
        # Scaling the blend to length 1 would swell what all of a model's vectors share, so that it resembled
        # everything. Its likeness is scaled instead, by the length of the part that is its own.
        floor = self._calibration.floor
        own_length = math.sqrt(max((float(blend @ blend) - floor) / (1 - floor), _SHORTEST_BLEND**2))
        self._vectors[row] = blend
        self._scales[row] = (1 - _LEARNED_DISCOUNT * share) / own_length if intents else 1.0

    def evidence(self, text: str, vector: Vector) -> Floats | None:
        if self._is_blank.all():
            return None
        calibration = self._calibration
        likeness = calibration.likeness(self._vectors @ vector, self._is_foreign & is_mostly_foreign(text))
        chattiness = min(max(calibration.chattiness(vector) + _CHATTINESS_MARGIN, 0.0), _MOST_CHATTINESS)
        likeness -= self._crowding * _CHATTINESS_PENALTY * chattiness
        gain = 1 + _SMALL_REGISTRY_GAIN * (1 - self._crowding)
        evidence: Floats = np.maximum(likeness, 0) * self._scales * (gain / _LIKENESS_AT_EVEN_ODDS)
        evidence[self._is_blank] = np.nan
        if calibration.readable(text) != text:
            # The model read neither the part of the intent that such a document may answer, nor the document.
            evidence[self._is_foreign] = np.nan
        return evidence
