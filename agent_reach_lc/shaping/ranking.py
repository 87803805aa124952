"""Judges how much a field is worth to a reader, from its key and a sample of its values.

A weight of 1 is a field that identifies its row. Weights multiply along a path.
"""

import re
from functools import lru_cache
from typing import Any

from agent_reach_lc.shaping import vocabulary as words_for
from agent_reach_lc.shaping.intent import Intent, key_words

LABEL = 1.0
FACT = 0.75
TIME = 0.55
ORDINARY = 0.4
MAIN_LINK = 0.4
NOISE = 0.08
ASKED_FOR = 3.0

_CHEAP_LENGTH = 30
_LINK = re.compile(r"(?:https?:)?//|data:")
_OPAQUE = re.compile(r"(?=.*\d)(?=.*[A-Za-z])[A-Za-z0-9+/=_-]{16,}")


def is_label(key: str) -> bool:
    return name_weight(key) >= LABEL


def is_name(key: str) -> bool:
    return is_label(key) and not is_identifier(key)


def name_weight(key: str) -> float:
    """The worth of a field by its key alone."""
    return _name_weight(key_words(key))


def is_identifier(key: str) -> bool:
    return key.lower() in words_for.IDENTIFIERS


def is_paging(key: str) -> bool:
    return not words_for.PAGING.isdisjoint(key_words(key))


def scalar_weight(key: str, values: list[Any], intent: Intent) -> float:
    """The worth of a field that holds these strings, numbers, booleans and nulls."""
    words = key_words(key)
    weight = _name_weight(words)
    filled = [value for value in values if value is not None and value != ""]
    texts = [value for value in filled[:20] if isinstance(value, str)]
    if not filled:
        weight *= 0.4
    elif isinstance(filled[0], bool):
        weight = min(weight, ORDINARY) * (0.8 if any(filled) else 0.5)
    elif texts:
        weight = _text_weight(weight, texts)

    match = intent.match_key(key)
    if match == 1:
        return max(weight, TIME) * ASKED_FOR
    if match and weight > NOISE:
        return weight * (1 + (ASKED_FOR - 1) * match)
    if (
        texts
        and intent
        and intent.names_any([v for v in filled if isinstance(v, str) and len(v) <= _CHEAP_LENGTH])
    ):
        return max(weight, LABEL)
    return weight


def container_weight(key: str, *, is_aside: bool, siblings: int, intent: Intent) -> float:
    """The factor for everything below a key that holds objects or lists.

    `is_aside` says that the parent is a thing in its own right, which this one merely belongs to.
    """
    words = key_words(key)
    match = intent.match_key(key)
    if match == 1:
        return ASKED_FOR * (0.6 if is_aside else 1)
    if words and words[-1] in words_for.LINKS | words_for.NOISE:
        weight = 0.2
    elif len(words) == 1 and (words[0] in words_for.WRAPPERS or words[0] in words_for.LABELS):
        weight = 1.0
    else:
        weight = (0.6 if is_aside else 0.9) * min(1.0, (8 / siblings) ** 0.5)
    return weight * (1 + (ASKED_FOR - 1) * match**2)


def row_weight(shown: int, *, is_nested: bool) -> float:
    """The factor for the next row of a list. A list inside every row is worth a glimpse only."""
    return float((1 + shown / 2) ** -0.8 if is_nested else (1 + shown / 15) ** -0.6)


def length_weight(shown: int) -> float:
    """The factor for the next part of a long string."""
    return float(0.7 * (100 / max(shown, 100)) ** 0.5)


@lru_cache(maxsize=4096)
def _name_weight(words: tuple[str, ...]) -> float:
    if not words:
        return ORDINARY
    # The last word says what a field is, and the others whose it is: `user_id`, `id_type`.
    last = words[-1] if words[-1].isascii() else words[-1][-2:]
    is_alone = len(words) == 1
    if last in words_for.LINKS:
        return MAIN_LINK if is_alone or words[0] in words_for.MAIN_LINK else NOISE
    if not words_for.NOISE.isdisjoint(words):
        return NOISE
    if last in words_for.LABELS:
        return LABEL if is_alone else FACT
    if last in words_for.IDENTIFIERS:
        return LABEL if is_alone else TIME
    if last in words_for.FACTS:
        return FACT if is_alone else TIME
    if last in words_for.TIMES or last in words_for.PROSE:
        return TIME
    return 0.5 if words[0] in words_for.FACTS else ORDINARY


def _text_weight(weight: float, texts: list[str]) -> float:
    first = texts[0][:200]
    if _LINK.match(first):
        is_for_machines = "api" in first[:40] or "{" in first
        return min(weight, MAIN_LINK) * (0.4 if is_for_machines else 0.85)
    if weight >= LABEL:
        return weight
    if _OPAQUE.fullmatch(first):
        weight *= 0.45
    length = sum(min(len(text), 120) for text in texts) / len(texts)
    return float(weight * min(1.0, _CHEAP_LENGTH / length) ** 0.35)
