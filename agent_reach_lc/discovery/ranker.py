"""Ranks documents for an intent by the Reach Score."""

import logging
import math
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache, lru_cache
from itertools import islice
from typing import TypeVar

import numpy as np

from agent_reach_lc.concurrency import forks
from agent_reach_lc.discovery.calibration import Calibration
from agent_reach_lc.discovery.clarity import (
    BARRED_LEAD,
    contradicts,
    is_strong,
    lead_needed,
    shares_only_a_verb,
    shares_only_details,
)
from agent_reach_lc.discovery.documents import Document
from agent_reach_lc.discovery.history import History, PastIntent
from agent_reach_lc.discovery.index import Index
from agent_reach_lc.discovery.intents import Intent
from agent_reach_lc.discovery.keywords import Floats, KeywordIndex, Rows
from agent_reach_lc.discovery.meaning import MeaningIndex, text_to_embed
from agent_reach_lc.discovery.score import RUNNER_UP_SHARE, Match, Weights
from agent_reach_lc.discovery.vectors import Embedder, Embeddings, Progress, Vector, VectorCache

logger = logging.getLogger(__name__)

Odds = TypeVar("Odds", float, Floats)

_DEFAULT_WEIGHTS = Weights()
_RECENT_QUERIES = 256
_FIRST_SORTED = 64


class Ranker:
    """Safe to share between threads. A ranking never waits for another thread's embedding.

    Args:
        embeddings: Any LangChain `Embeddings`. Without it, keywords alone rank.
        weights: What each signal counts for.
        vector_cache: Keeps vectors between runs, by content and model.
        progress: Called with the texts done and their total, after each batch of documents that is embedded.
    """

    def __init__(
        self,
        *,
        embeddings: Embeddings | None = None,
        weights: Weights = _DEFAULT_WEIGHTS,
        vector_cache: VectorCache | None = None,
        progress: Progress | None = None,
    ) -> None:
        self.weights = weights
        self._progress = progress
        self._embedder = None if embeddings is None else Embedder(embeddings, vector_cache)
        self._embed_query = lru_cache(_RECENT_QUERIES)(self._embedder.query) if self._embedder else None
        self._calibration: Calibration | None = None
        self._vectors: dict[str, Vector] = {}
        self._examples = History()
        self._learned = History()
        self._index = Index([], KeywordIndex([]), None)
        self.after_fork()
        forks.watch(self)

    def after_fork(self) -> None:
        self._writing = threading.Lock()
        self._using_index = threading.Lock()

    def set_documents(self, documents: Iterable[Document]) -> None:
        """Replace the documents, embedding only new text. If the model raises, the old ones stay."""
        by_id = {document.id: document for document in documents}
        # Rows in the order of ids settle ties the same way, whatever order the documents came in.
        ordered = [by_id[document_id] for document_id in sorted(by_id)]
        examples = History()
        examples.add((text, document.id) for document in ordered for text in document.examples)
        with self._writing:
            meaning = self._meaning_index(ordered, examples)
            index = Index(ordered, KeywordIndex(ordered, self._index.keywords), meaning)
            self._examples = examples
            self._teach(index, examples.ids | self._learned.ids)
            self._index = index

    def learn(self, pairs: Iterable[tuple[str, str]]) -> None:
        """Add pairs of an intent and the id that served it. An unknown id counts once its document is set."""
        with self._writing:
            self._teach(self._index, self._learned.add(pairs))

    def set_learned(self, pairs: Iterable[tuple[str, str]]) -> None:
        """Replace all that was learned, oldest pair first. The documents' examples stay."""
        learned = History()
        learned.add(pairs)
        with self._writing:
            earlier, self._learned = self._learned, learned
            learned.take_vectors(earlier)
            self._teach(self._index, learned.ids | earlier.ids)

    def rank(
        self,
        intent: str,
        *,
        k: int = 5,
        allowed: Callable[[str], bool] | None = None,
        success_rates: Mapping[str, float] | None = None,
        threshold: float | None = None,
    ) -> list[Match]:
        """The best matches, best first. An empty list means "no tool".

        Args:
            intent: What is wanted. Of a long text, the two ends are read.
            k: The most matches to return.
            allowed: Whether an id may be returned. It is asked down the ranking, at most once for each.
            success_rates: From 0 to 1 by id. An absent id counts as healthy.
            threshold: In place of the weights' own. With 0, anything that matches at all is returned.
        """
        index = self._index
        if k < 1 or not index.documents:
            return []
        read = Intent.read(intent)
        vector = self._vector_of(read.text) if index.meaning and self.weights.meaning else None
        success = index.success(success_rates or {})
        with self._using_index:
            signals = index.signals(read, vector, self.weights, success)

        is_allowed = cache(lambda row: allowed is None or allowed(index.documents[row].id))
        threshold = self.weights.threshold if threshold is None else threshold
        relevance = _from_odds(signals.relevance)
        best = next(filter(is_allowed, _descending(relevance, _reaching(relevance, threshold))), None)
        if best is None:
            return []
        candidates = _reaching(relevance, min(threshold, relevance[best] * RUNNER_UP_SHARE))
        scores = _from_odds(signals.relevance * (1 - self.weights.success * (1 - success)))
        rows = list(islice(filter(is_allowed, _descending(scores, candidates)), k))
        with self._using_index:
            words = [index.keywords.matched_words(read, row) for row in rows]
        first, has_meaning = index.documents[rows[0]], not math.isnan(signals.meaning[rows[0]])
        is_clear = (
            is_strong(float(signals.relevance[rows[0]]), read)
            and _leads(rows[0], signals.relevance, lead_needed(has_meaning=has_meaning), is_allowed)
            and not shares_only_a_verb(read, words[0])
            and not contradicts(read, first)
            and (has_meaning or not shares_only_details(read, words[0], first))
        )
        return [
            Match(
                tool_id=index.documents[row].id,
                score=float(scores[row]),
                meaning=None if math.isnan(signals.meaning[row]) else _from_odds(float(signals.meaning[row])),
                keywords=_from_odds(float(signals.keywords[row])),
                success=float(success[row]),
                terms=terms,
                is_clear=is_clear and row == rows[0],
            )
            for row, terms in zip(rows, words, strict=True)
        ]

    def _meaning_index(self, documents: list[Document], examples: History) -> MeaningIndex | None:
        if self._embedder is None or not documents:
            return None
        calibration = self._calibration = self._calibration or Calibration.of(self._embedder)
        texts = [calibration.readable(text_to_embed(document)) for document in documents]
        new = [text for text in texts if text and text not in self._vectors]
        known = self._vectors | self._embedder.documents(new, self._progress)
        self._vectors = {text: known[text] for text in texts if text}
        examples.take_vectors(self._examples)
        return MeaningIndex(documents, [known.get(text) for text in texts], calibration)

    def _teach(self, index: Index, ids: set[str]) -> None:
        """Bring the index up to date with the past intents of these ids."""
        past = {
            each: self._examples.of(each) + self._learned.of(each)
            for each in sorted(ids)
            if each in index.rows
        }
        self._add_vectors(
            [intent for intents in past.values() for intent in intents if intent.vector is None]
        )
        for document_id, intents in past.items():
            with self._using_index:
                index.set_intents(document_id, intents)

    def _add_vectors(self, intents: list[PastIntent]) -> None:
        if self._embedder is None:
            return
        texts = [self._readable(intent.text) for intent in intents]
        try:
            vectors = self._embedder.documents(filter(None, texts))
        except Exception as error:
            logger.warning("Embedding failed (%s); learning the keywords alone.", type(error).__name__)
            return
        for intent, text in zip(intents, texts, strict=True):
            intent.vector = vectors.get(text)

    def _vector_of(self, intent: str) -> Vector | None:
        text = self._readable(intent)
        if not text or self._embed_query is None:
            return None
        try:
            return self._embed_query(text)
        except Exception as error:
            logger.warning("Embedding failed (%s); ranking by keywords alone.", type(error).__name__)
            return None

    def _readable(self, intent: str) -> str:
        if self._calibration is None or self._calibration.cannot_read(intent):
            return ""
        return self._calibration.readable(intent)


def _from_odds(odds: Odds) -> Odds:
    return odds / (1 + odds)


def _reaching(relevance: Floats, threshold: float) -> Rows:
    return np.flatnonzero((relevance > 0) & (relevance >= threshold))


def _descending(values: Floats, rows: Rows) -> Iterator[int]:
    """Rows from the highest value down. Most callers stop early, so the rest are sorted only on demand."""
    groups = [rows]
    if len(rows) > _FIRST_SORTED:
        of_rows = values[rows]
        is_high = of_rows >= np.partition(of_rows, -_FIRST_SORTED)[-_FIRST_SORTED]
        groups = [rows[is_high], rows[~is_high]]
    for group in groups:
        yield from group[np.argsort(-values[group], kind="stable")].tolist()


def _leads(first: int, odds: Floats, lead: float, is_allowed: Callable[[int], bool]) -> bool:
    """Whether a row is well ahead on its merits, and not because the right one is failing or barred."""
    if odds.max() >= odds[first] * BARRED_LEAD:
        return False
    rivals = _descending(odds, np.flatnonzero(odds * lead > odds[first]))
    return not any(row != first and is_allowed(row) for row in rivals)
