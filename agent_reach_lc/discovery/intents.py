"""An intent, read once for everything that ranking asks of it."""

import re
from collections import Counter
from dataclasses import dataclass

from agent_reach_lc.discovery.words import Term, is_unspaced, phrases_of, terms_of
from agent_reach_lc.jsontext import encodable

_HEAD, _TAIL = 1_200, 400
_MOST_CLAUSES = 12
_FEWEST_CLAUSE_WORDS = 2
_REPEAT_EXPONENT = 0.3
_CLAUSE_END = re.compile(r"[.!?;]\s+|[。！？；\n]|\b(?:then|and also|and finally)\b|然后|接着|另外")


@dataclass(frozen=True)
class Intent:
    text: str
    terms: list[Term]
    weights: dict[str, float]
    """What each term's key counts for."""
    clauses: list[dict[str, float]]
    """The same for each clause, if there are several: each may ask for a tool of its own."""

    @classmethod
    def read(cls, text: str) -> "Intent":
        text = bounded(text)
        pieces = [terms_of(piece) for piece in _CLAUSE_END.split(text)]
        terms = [term for piece in pieces for term in piece]
        clauses = [piece for piece in pieces if len({term.word for term in piece}) >= _FEWEST_CLAUSE_WORDS]
        clause_weights = [_weights(clause) for clause in clauses[:_MOST_CLAUSES]] if len(clauses) > 1 else []
        return cls(text, terms, _weights(terms), clause_weights)

    @property
    def length(self) -> float:
        """Roughly, how many telling words it has."""
        return max(sum(term.weight for term in self.terms), 1.0)

    @property
    def wording(self) -> str:
        """Equal for intents that differ only in case, punctuation, inflection and function words."""
        return " ".join(term.key for term in self.terms)

    def words_with(self, keys: set[str]) -> tuple[str, ...]:
        """The words that gave these keys, without the single characters that a matched pair shows."""
        words = dict.fromkeys(term.word for term in self.terms if term.key in keys)
        in_pairs = {character for word in words if len(word) == 2 and is_unspaced(word) for character in word}
        return tuple(word for word in words if word not in in_pairs)


def bounded(text: str) -> str:
    """Both ends of a long text, since a request comes before or after what was pasted with it."""
    return encodable(text if len(text) <= _HEAD + _TAIL + 1 else f"{text[:_HEAD]}\n{text[-_TAIL:]}").strip()


def _weights(terms: list[Term]) -> dict[str, float]:
    terms = terms + phrases_of(terms)
    counts = Counter(term.key for term in terms)
    return {term.key: term.weight * counts[term.key] ** _REPEAT_EXPONENT for term in terms}
