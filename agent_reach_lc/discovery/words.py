"""Text to search terms, for identifiers, English, and scripts that are written without spaces."""

import re
import threading
import unicodedata
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import Stemmer  # type: ignore[import-not-found]

from agent_reach_lc.discovery.actions import READ, VERBS

# Thai and Lao, kana, Han and Hangul. Korean has spaces, but joins its particles to its words.
_UNSPACED = (
    "\u0e01-\u0eff\u3041-\u30fa\u30fc-\u30ff\u3400-\u9fff\uac00-\ud7af\uf900-\ufaff\U00020000-\U000323af"
)
# Vowel signs of Indic scripts are not letters to `re`, but they are inside words.
_RUN = re.compile(rf"([{_UNSPACED}]+)|((?:[^\W_{_UNSPACED}]|[\u0900-\u0963\u0970-\u0dff])+)")
_IDENTIFIER_PART = re.compile(r"[A-Z]{2,}s(?![a-z])|[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[0-9]+")
_CONTRACTION = re.compile(r"(?<=[A-Za-z])(?:n['’]t|['’](?:s|m|d|re|ve|ll))\b")
_ACCENT = re.compile("[\u0300-\u036f]")
_LONGEST_WORD = 40
_PREFIX_LENGTH = 4

_CHARACTER_WEIGHT = 0.7
_PREFIX_WEIGHT = 0.4
_COMMON_WEIGHT = 0.4
_SYNONYM_WEIGHT = 0.4
_PHRASE_WEIGHT = 0.3


def word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


_FUNCTION_WORDS = word_set(
    """a about also am an and another any are as at be because been being both but by ca can could did do does
    doing during each either else even ever for from had has have having he hello her here hers hey hi him his
    how however i if in into is it its itself just kindly let may me might mine more most much must my myself
    nor of onto or other our ours please quite really shall she should so some something such than thank
    thanks that the their theirs them then there these they this those though through to too upon us very via
    was we were what whatever when where whether which while who whom whose why will with within wo would you
    your yours yourself"""
)
_FUNCTION_CHARACTERS = frozenset("的了吗呢吧啊呀我你您他她它们请帮是和与或把这那个些一么什在有也就都很")
# Any request or description may hold these. A large registry would show that; a small one cannot.
_COMMON_WORDS = word_set(
    """get give find show tell help need want like know look use make provide fetch retrieve return obtain
    information info detail specific given based tool api function able assist assistance try
    all no not one new good best great way thing any many few several every only same very well now
    available various different particular certain possible current relevant related regarding interested
    include offer allow see take go come say think between around"""
)
_COMMON_PAIRS = word_set(
    "查询 获取 信息 根据 提供 进行 需要 可以 想要 知道 指定 返回 工具 使用 通过 用于 相关 如何"
)


class Term(NamedTuple):
    key: str
    """What is compared."""
    word: str
    """The piece of the text that gave it. Empty for a phrase."""
    weight: float
    """How much it says, beside a whole word's 1."""


def terms_of(text: str) -> list[Term]:
    """The terms of a text, in order and with repeats."""
    terms: list[Term] = []
    for unspaced, spaced in _RUN.findall(_CONTRACTION.sub("", unicodedata.normalize("NFKC", text))):
        terms.extend(_character_terms(unspaced) if unspaced else _word_terms(spaced[: _LONGEST_WORD * 4]))
    return terms


def phrases_of(terms: list[Term]) -> list[Term]:
    """A term for each two neighbouring words, which tells `issue comment` from `comment` far from `issue`."""
    stems = [term.key for term in terms if term.key.isascii() and term.key.isalnum()]
    return [Term(f"{first} {second}", "", _PHRASE_WEIGHT) for first, second in pairwise(stems)]


def actions_in(terms: Iterable[Term]) -> list[str]:
    """The effects that the verbs among the terms name, in order."""
    return [_ACTIONS[term.key] for term in terms if term.key in _ACTIONS]


def words_of(text: str) -> list[str]:
    """Every word in lower case, with identifiers split. A run of unspaced script is one word."""
    runs = _RUN.findall(unicodedata.normalize("NFKC", text))
    return [part.casefold() for unspaced, spaced in runs for part in _parts(unspaced or spaced)]


def is_telling(word: str) -> bool:
    """Whether a word is more than a function word, a number, or one that any description may hold."""
    return any(term.weight == 1 for term in terms_of(word))


def is_unspaced(word: str) -> bool:
    run = _RUN.match(word)
    return bool(run and run[1])


def _parts(run: str) -> list[str]:
    return _IDENTIFIER_PART.findall(run) if run.isascii() else [run]


@lru_cache(maxsize=50_000)
def _word_terms(run: str) -> tuple[Term, ...]:
    parts = _parts(run)
    # `GitHub` must meet `github` as well as `git hub`.
    words = [*parts, run] if len(parts) == 2 else parts
    return tuple(term for word in words for term in _stem_and_prefix(word, is_whole=word == run))


def _stem_and_prefix(word: str, *, is_whole: bool) -> Iterator[Term]:
    written = word.casefold()
    is_acronym = word.isupper() and len(word) > 1 and written in ("it", "us", "who")
    if (written in _FUNCTION_WORDS and not is_acronym) or len(word) > _LONGEST_WORD:
        return
    if len(word) == 1 and not is_whole:
        return
    bare = written if written.isascii() else _ACCENT.sub("", unicodedata.normalize("NFD", written))
    stem = stem_of(bare)
    if stem in _COMMON_STEMS or stem.isdigit() or len(stem) == 1:
        yield Term(stem, written, _COMMON_WEIGHT)
        return
    yield Term(stem, written, 1.0)
    yield from _synonyms(stem, written)
    # A shared beginning joins what the stemmer keeps apart (finance, financial), in other languages too.
    if len(bare) >= _PREFIX_LENGTH:
        yield Term(f"{bare[:_PREFIX_LENGTH]}*", written, _PREFIX_WEIGHT)


def _character_terms(run: str) -> Iterator[Term]:
    """With no dictionary to cut words by, every character and every pair of neighbours is a term."""
    for start, character in enumerate(run):
        pair = run[start : start + 2]
        if character not in _FUNCTION_CHARACTERS:
            is_common = pair in _COMMON_PAIRS or run[start - 1 : start + 1] in _COMMON_PAIRS
            yield Term(character, character, _CHARACTER_WEIGHT * (_COMMON_WEIGHT if is_common else 1.0))
        if len(pair) == 2 and not _FUNCTION_CHARACTERS.issuperset(pair):
            is_common = pair in _COMMON_PAIRS or not _FUNCTION_CHARACTERS.isdisjoint(pair)
            yield Term(pair, pair, _COMMON_WEIGHT if is_common else 1.0)
            yield from _synonyms(pair, pair)


def _synonyms(key: str, word: str) -> Iterator[Term]:
    """One term for all the verbs of an effect, so that `remove` finds `delete`."""
    if (action := _ACTIONS.get(key, READ)) != READ:
        yield Term(f"={action}", word, _SYNONYM_WEIGHT)


class _PerThread(threading.local):
    """A stemmer keeps its work in progress in itself."""

    def __init__(self) -> None:
        self.stemmer = Stemmer.Stemmer("english", 0)


_per_thread = _PerThread()


def stem_of(word: str) -> str:
    return str(_per_thread.stemmer.stemWord(word))


_COMMON_STEMS = frozenset(map(stem_of, _COMMON_WORDS))
_ACTIONS = {stem_of(verb): action for action, verbs in VERBS.items() for verb in verbs.split()}
