"""Matches the words of a request against keys and rows."""

import re
from collections import Counter
from functools import lru_cache
from itertools import islice
from typing import Any

from agent_reach_lc.shaping.vocabulary import FIELD_WORDS, STOP_WORDS

_MAX_TEXT = 2000
_MAX_TERMS = 24
_MAX_FAVOURED_ROWS = 50
_CJK = "\u3040-\u30ff\u4e00-\u9fff\uac00-\ud7a3"

_KEY_WORD = re.compile(rf"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+|[{_CJK}]+|[^\W\d_A-Za-z{_CJK}]+")
_TERM = re.compile(rf"[^\W{_CJK}]+(?:[-.@][^\W{_CJK}]+)*")
_CJK_PAIR = re.compile(rf"(?=([{_CJK}]{{2}}))")
_ENDING = re.compile(r"(?<=[a-z]{3})(?:ies|ing|ed|es|(?<!s)s|e|y)$")


@lru_cache(maxsize=4096)
def _split_key(key: str) -> tuple[str, ...]:
    return tuple(word.lower() for word in _KEY_WORD.findall(key))


def key_words(key: str) -> tuple[str, ...]:
    """The words of a key in any casing: `closedAt` and `closed_at` give the same."""
    return _split_key(key[:80])


@lru_cache(maxsize=4096)
def _stem(word: str) -> str:
    return _ENDING.sub("", word)


class Intent:
    """Free text that says what the caller is after. It may be empty."""

    def __init__(self, text: str | None) -> None:
        text = (text or "")[:_MAX_TEXT]
        words = [word.lower() for word in _KEY_WORD.findall(text)]
        implied = [
            word
            for said, meant in (FIELD_WORDS.items() if text else ())
            if said in (words if said.isascii() else text)
            for word in meant.split()
        ]
        pairs = _CJK_PAIR.findall(text)
        self._key_stems = {_stem(word) for word in words if word not in STOP_WORDS} | set(map(_stem, implied))
        self._pairs = set(pairs)
        parts = sorted(re.escape(stem) for stem in self._key_stems | self._pairs if len(stem) > 1)
        self._any_stem = re.compile("|".join(parts), re.IGNORECASE) if parts else None
        terms = [term for term in _TERM.findall(text.lower()) if term not in STOP_WORDS and len(term) > 1]
        stems = [_stem(term) if term.isalpha() else term for term in terms]
        self._terms = list(dict.fromkeys(stems))[:_MAX_TERMS] + list(dict.fromkeys(pairs))[:_MAX_TERMS]

    def __bool__(self) -> bool:
        return bool(self._key_stems or self._terms)

    def match_key(self, key: str) -> float:
        """The share of the key's words that the request uses."""
        words = key_words(key) if self._key_stems else ()
        matched = sum(
            _stem(word) in self._key_stems
            or (not word.isascii() and any(pair in word for pair in self._pairs))
            for word in words
        )
        return matched / len(words) if matched else 0.0

    def may_match(self, keys: list[str]) -> list[str]:
        """A quick first pass over many keys."""
        return list(filter(self._any_stem.search, keys)) if self._any_stem else []

    def names_any(self, values: list[str]) -> bool:
        """Whether the request mentions one of these short values, as "failed" does "failure"."""
        text = "\n".join(values).lower()
        return any(term in text and _mentions(text, term) for term in self._terms)

    def favoured_rows(self, rows: list[Any]) -> list[int]:
        """Indexes of the rows that the request singles out, best first. A rarer word counts for more."""
        if not self._terms:
            return []
        texts = [_row_text(row) for row in rows]
        scores: Counter[int] = Counter()
        everything = "\n".join(texts)
        for term in filter(everything.__contains__, self._terms):
            found = [index for index, text in enumerate(texts) if term in text]
            if len(found) < len(rows):
                found = [index for index in found if _mentions(texts[index], term)]
            if len(found) <= len(rows) // 4:
                scores.update({index: len(rows) // len(found) for index in found})
        return [index for index, _ in scores.most_common(_MAX_FAVOURED_ROWS)]


def _mentions(text: str, term: str) -> bool:
    """Whether `term` begins a word. Numbers and short terms must be the whole word."""
    if not term.isascii():
        return term in text
    may_run_on = term.isalpha() and len(term) > 3
    at = text.find(term)
    while at >= 0:
        before, after = text[at - 1 : at], text[at + len(term) : at + len(term) + 1]
        if not _continues_word(before) and (may_run_on or not _continues_word(after)):
            return True
        at = text.find(term, at + 1)
    return False


def _continues_word(character: str) -> bool:
    return character.isascii() and character.isalnum()


def _row_text(row: Any) -> str:
    """The first values of a row, nearest the top first, without its links."""
    words: list[str] = []
    pending = [row]
    for value in pending:
        kind = type(value)
        if kind is str:
            if value[:4] != "http":
                words.append(value[:300])
        elif kind is int:
            words.append(str(value))
        elif (kind is dict or kind is list) and len(pending) < 100:
            inner = value.values() if kind is dict else value
            pending += inner if len(value) <= 50 else islice(inner, 50)
    return "\n".join(words).lower()
