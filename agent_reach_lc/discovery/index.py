"""One set of documents with all that is known of them, and the signals that it gives for an intent."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from agent_reach_lc.discovery.documents import Document
from agent_reach_lc.discovery.history import PastIntent
from agent_reach_lc.discovery.intents import Intent
from agent_reach_lc.discovery.keywords import Floats, KeywordIndex
from agent_reach_lc.discovery.meaning import MeaningIndex
from agent_reach_lc.discovery.score import Weights
from agent_reach_lc.discovery.vectors import Vector

_KEYWORDS_AT_EVEN_ODDS = 2.5
_EXACT_RATIO, _EXACT_LEAD = 2.0, 8.0
# A failing tool must not stay ahead of its twin for having served the same intent before.
_HEALTHY = 0.8


@dataclass(frozen=True)
class Signals:
    """A value for each row. All but `success` are odds: `x / (1 - x)` of a part x."""

    meaning: Floats
    keywords: Floats
    relevance: Floats
    success: Floats


class Index:
    """The caller locks."""

    def __init__(
        self, documents: Sequence[Document], keywords: KeywordIndex, meaning: MeaningIndex | None
    ) -> None:
        self.documents = documents
        self.rows = {document.id: row for row, document in enumerate(documents)}
        self.keywords = keywords
        self.meaning = meaning
        self._wordings: dict[int, set[str]] = {}
        self._served: dict[str, set[int]] = {}

    def set_intents(self, document_id: str, intents: Sequence[PastIntent]) -> None:
        row = self.rows[document_id]
        self.keywords.set_intents(row, [intent.keys for intent in intents])
        if self.meaning:
            self.meaning.set_intents(row, [intent.vector for intent in intents if intent.vector is not None])
        for wording in self._wordings.get(row, ()):
            self._served[wording].remove(row)
            if not self._served[wording]:
                del self._served[wording]
        self._wordings[row] = {intent.wording for intent in intents}
        for wording in self._wordings[row]:
            self._served.setdefault(wording, set()).add(row)

    def signals(self, intent: Intent, vector: Vector | None, weights: Weights, success: Floats) -> Signals:
        keywords, tasks = self.keywords.evidence(intent)
        lead = keywords.max() * _EXACT_RATIO + _EXACT_LEAD
        # A plain word may be meant as a word, even if it is also an id.
        if intent.text in self.rows and not (
            intent.text.isalpha() and intent.text.islower() and keywords.any()
        ):
            keywords[self.rows[intent.text]] = lead
        else:
            keywords[[row for row in self._served.get(intent.wording, ()) if success[row] >= _HEALTHY]] = lead
        keywords /= _KEYWORDS_AT_EVEN_ODDS

        meaning = self.meaning.evidence(intent.text, vector) if self.meaning and vector is not None else None
        if meaning is None:
            return Signals(np.full(len(keywords), np.nan), keywords, keywords, success)
        # One vector for several requests says little about each.
        meaning /= max(tasks, 1) ** 1.5
        both = weights.meaning_share * meaning + (1 - weights.meaning_share) * keywords
        return Signals(meaning, keywords, np.where(np.isnan(meaning), keywords, both), success)

    def success(self, rates: Mapping[str, float]) -> Floats:
        success = np.ones(len(self.documents))
        for document_id, rate in rates.items():
            if rate < 1 and document_id in self.rows:
                success[self.rows[document_id]] = max(rate, 0.0)
        return success
