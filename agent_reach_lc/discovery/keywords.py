"""BM25 over documents and their past intents, on a scale that does not depend on the registry's size."""

import math
import sys
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import chain, count
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from agent_reach_lc.discovery.documents import Document
from agent_reach_lc.discovery.intents import Intent
from agent_reach_lc.discovery.words import phrases_of, terms_of

Floats: TypeAlias = NDArray[np.float64]
Rows: TypeAlias = NDArray[np.intp]

_K1, _B = 1.2, 0.5
_NAME_COUNT, _PARAMETER_COUNT = 2.0, 0.5
_LONGEST_FIELD = 4_000
# Rarity is judged as if there were this many more documents. Among three alone, no word would be rare.
_UNSEEN_DOCUMENTS = 100
# Past intents hold many stray words. Counted like a description's, they bury tools that have no history.
_LEARNED_K1 = 2.6
_CLAUSE_SHARE = 0.8
_SHORT_INTENT = 5.0


class TermCounts(NamedTuple):
    keys: tuple[str, ...]
    counts: Floats


class _Postings(NamedTuple):
    rows: Rows
    strengths: Floats


class KeywordIndex:
    """Gives evidence, where 1 is about one word that only one description has. The caller locks."""

    def __init__(self, documents: Sequence[Document], earlier: "KeywordIndex | None" = None) -> None:
        known = earlier._counted if earlier else {}
        self._counted: dict[Document, TermCounts] = {
            document: known.get(document) or _count_terms(document) for document in documents
        }
        self._size = len(documents)
        self._learned: dict[str, dict[int, float]] = {}
        self._learned_keys: dict[int, tuple[str, ...]] = {}
        self._merged: dict[str, _Postings] = {}

        counted = self._terms_by_row = list(self._counted.values())
        numbering: dict[str, int] = defaultdict(count().__next__)
        keys = chain.from_iterable(terms.keys for terms in counted)
        numbers = np.fromiter(map(numbering.__getitem__, keys), dtype=np.int32)
        rows = np.repeat(np.arange(self._size), [len(terms.keys) for terms in counted] or 0)
        counts = np.concatenate([np.zeros(0), *(terms.counts for terms in counted)])
        lengths = np.bincount(rows, counts, self._size)
        average_length = lengths.sum() / max(self._size, 1) or 1.0
        strengths = counts * (_K1 + 1) / (counts + _K1 * (1 - _B + _B * lengths[rows] / average_length))
        by_term = np.argsort(numbers, kind="stable")
        self._numbers = dict(numbering)
        self._all = _Postings(rows[by_term], strengths[by_term])
        self._starts: list[int] = [0, *np.cumsum(np.bincount(numbers)).tolist()]

    def set_intents(self, row: int, intents: Sequence[frozenset[str]]) -> None:
        """Replace the past intents of one document, each given as its keys."""
        for key in self._learned_keys.pop(row, ()):
            self._merged.pop(key, None)
            del self._learned[key][row]
            if not self._learned[key]:
                del self._learned[key]
        having = Counter(chain.from_iterable(intents))
        self._learned_keys[row] = tuple(having)
        for key, times in having.items():
            frequency = times / math.sqrt(len(intents))
            self._learned.setdefault(key, {})[row] = frequency * (_K1 + 1) / (frequency + _LEARNED_K1)
            self._merged.pop(key, None)

    def evidence(self, intent: Intent) -> Floats:
        postings = {key: found for key in intent.weights if (found := self._postings(key))}
        whole = self._sum(intent.weights, postings)
        if not postings:
            return whole
        if intent.clauses:
            # The leader of each clause rises toward the leader of the whole, unless it is a poor one.
            leads = np.zeros(self._size)
            for clause in intent.clauses:
                of_clause = self._sum(clause, postings)
                np.maximum(leads, of_clause / (of_clause.max() + 1), out=leads)
            if leads.any():
                whole = (1 - _CLAUSE_SHARE) * whole + leads * (_CLAUSE_SHARE * whole.max() / leads.max())
        # One word says more when it is all that was asked.
        length = max(sum(term.weight for term in intent.terms), 1.0)
        return whole * math.sqrt(1 + _SHORT_INTENT / length)

    def matched_words(self, intent: Intent, row: int) -> tuple[str, ...]:
        keys = chain(self._terms_by_row[row].keys, self._learned_keys.get(row, ()))
        return intent.words_with(intent.weights.keys() & keys)

    def _sum(self, weights: dict[str, float], postings: dict[str, _Postings]) -> Floats:
        present = [(postings[key], weight) for key, weight in weights.items() if key in postings]
        if not present:
            return np.zeros(self._size)
        sizes = np.array([len(found.rows) for found, _ in present])
        population = self._size + _UNSEEN_DOCUMENTS
        rarities = np.log(population / (sizes + 0.5)) / math.log(population / 1.5)
        factors = np.repeat(rarities * [weight for _, weight in present], sizes)
        rows = np.concatenate([found.rows for found, _ in present])
        strengths = np.concatenate([found.strengths for found, _ in present])
        return np.asarray(np.bincount(rows, strengths * factors, self._size), dtype=np.float64)

    def _postings(self, key: str) -> _Postings | None:
        if key not in self._learned:
            return self._described(key)
        if key not in self._merged:
            strengths = np.zeros(self._size)
            strengths[list(self._learned[key])] = list(self._learned[key].values())
            if described := self._described(key):
                strengths[described.rows] = np.maximum(strengths[described.rows], described.strengths)
            rows = np.flatnonzero(strengths)
            self._merged[key] = _Postings(rows, strengths[rows])
        return self._merged[key]

    def _described(self, key: str) -> _Postings | None:
        number = self._numbers.get(key)
        if number is None:
            return None
        span = slice(self._starts[number], self._starts[number + 1])
        return _Postings(self._all.rows[span], self._all.strengths[span])


def _count_terms(document: Document) -> TermCounts:
    counts: dict[str, float] = defaultdict(float)
    for text, times in ((f"{document.id} {document.name}", _NAME_COUNT), (document.description, 1.0)):
        terms = terms_of(text[:_LONGEST_FIELD])
        keys = [term.key for term in terms + phrases_of(terms)]
        # A title mostly repeats the id, and must not double it.
        for key in dict.fromkeys(keys) if times == _NAME_COUNT else keys:
            counts[key] += times
    for text, times in ((document.domain, 1.0), (document.parameters, _PARAMETER_COUNT)):
        for term in terms_of(text[:_LONGEST_FIELD]):
            counts[term.key] += times
    return TermCounts(tuple(map(sys.intern, counts)), np.fromiter(counts.values(), dtype=np.float64))
