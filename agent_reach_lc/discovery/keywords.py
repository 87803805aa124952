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

_K1, _B = 1.2, 0.6
_NAME_COUNT, _PARAMETER_COUNT = 2.0, 0.5
_LONGEST_FIELD = 4_000
# Rarity is judged as if there were this many more documents. Among three alone, no word would be rare.
_UNSEEN_DOCUMENTS = 100
# Of those, this many have any given single character.
_UNSEEN_WITH_CHARACTER = 10.0
# Past intents hold many stray words. Counted like a description's, they bury tools that have no history.
_LEARNED_K1 = 2.6
_CLAUSE_SHARE = 0.75
_SHORT_INTENT = 5.0
_CHANCE = 0.05
_EVIDENCE_OF_A_TASK = 3.0
_EVIDENCE_IF_ALL_MATCHED = 2.0


class _TermCounts(NamedTuple):
    keys: tuple[str, ...]
    counts: Floats


class _Postings(NamedTuple):
    rows: Rows
    strengths: Floats
    rarity: float


class KeywordIndex:
    """Gives evidence, where 1 is about one word that only one description has. The caller locks."""

    def __init__(self, documents: Sequence[Document], earlier: "KeywordIndex | None" = None) -> None:
        known = earlier._counted if earlier else {}
        self._counted: dict[Document, _TermCounts] = {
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
        self._rows, self._strengths = rows[by_term], strengths[by_term]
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

    def evidence(self, intent: Intent) -> tuple[Floats, int]:
        """The evidence for each row, and how many different things the intent plainly asks for."""
        postings = {key: found for key in intent.weights if (found := self._postings(key))}
        evidence = self._sum(intent.weights, postings)
        best = evidence.max()
        if not best:
            return evidence, 0
        # The leader of each clause rises toward the leader of the whole, unless it is a poor one.
        leads, tasks = np.zeros(self._size), set()
        for clause in intent.clauses:
            of_clause = self._sum(clause, postings)
            leader = int(of_clause.argmax())
            np.maximum(leads, of_clause / (of_clause[leader] + 1), out=leads)
            if of_clause[leader] >= _EVIDENCE_OF_A_TASK:
                tasks.add(leader)
        if leads.any():
            evidence = (1 - _CLAUSE_SHARE) * evidence + leads * (_CLAUSE_SHARE * best / leads.max())
        return evidence * self._scale(intent, postings, float(best)), len(tasks)

    def matched_words(self, intent: Intent, row: int) -> tuple[str, ...]:
        keys = chain(self._terms_by_row[row].keys, self._learned_keys.get(row, ()))
        return intent.words_with(intent.weights.keys() & keys)

    def _scale(self, intent: Intent, postings: dict[str, _Postings], best: float) -> float:
        # One word says more when it is all that was asked, and a long intent shares some with anything.
        by_length = math.sqrt(1 + _SHORT_INTENT / intent.length) / (1 + (_CHANCE * intent.length / best) ** 2)
        # `invoice` is no rare word in a billing API, but it is still answered by the tools that have it.
        asked = sum(
            term.weight * (postings[term.key].rarity if term.key in postings else 1) for term in intent.terms
        )
        return max(by_length, _EVIDENCE_IF_ALL_MATCHED * min(best / asked, 1.0) ** 2 / best)

    def _sum(self, weights: dict[str, float], postings: dict[str, _Postings]) -> Floats:
        keys = [key for key in weights if key in postings]
        if not keys:
            return np.zeros(self._size)
        present = [postings[key] for key in keys]
        sizes = [len(found.rows) for found in present]
        factors = np.repeat([weights[key] * postings[key].rarity for key in keys], sizes)
        rows = np.concatenate([found.rows for found in present])
        strengths = np.concatenate([found.strengths for found in present])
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
            self._merged[key] = _Postings(rows, strengths[rows], self._rarity(key, len(rows)))
        return self._merged[key]

    def _described(self, key: str) -> _Postings | None:
        number = self._numbers.get(key)
        if number is None:
            return None
        span = slice(self._starts[number], self._starts[number + 1])
        return _Postings(self._rows[span], self._strengths[span], self._rarity(key, span.stop - span.start))

    def _rarity(self, key: str, having: int) -> float:
        population = self._size + _UNSEEN_DOCUMENTS
        unseen = _UNSEEN_WITH_CHARACTER if len(key) == 1 else 0.5
        return math.log(population / (having + unseen)) / math.log(population / 1.5)


def _count_terms(document: Document) -> _TermCounts:
    counts: dict[str, float] = defaultdict(float)
    name, description, domain, parameters = (
        terms_of(text[:_LONGEST_FIELD])
        for text in (
            f"{document.id} {document.name}",
            document.description,
            document.domain,
            document.parameters,
        )
    )
    # A title mostly repeats the id, and must not double it.
    for term in name + phrases_of(name):
        counts[term.key] = _NAME_COUNT
    for term in description + phrases_of(description) + domain:
        counts[term.key] += 1
    for term in parameters:
        counts[term.key] += _PARAMETER_COUNT
    return _TermCounts(tuple(map(sys.intern, counts)), np.fromiter(counts.values(), dtype=np.float64))
