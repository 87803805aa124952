"""Counts tokens without a tokenizer."""

from collections.abc import Callable
from functools import cache
from math import sqrt
from zlib import adler32

from agent_reach_lc.shaping import token_costs as costs

TokenCounter = Callable[[str], int]

_MARGIN = 1.03
_TYPICAL_EXCESS = 1.11
_SAMPLES = 32
_SAMPLE_LENGTH = 256
# Adler-32 sums bytes modulo 65,521, and no byte here is over 64.
_SUMMABLE = 1000

_ASCII = bytes(range(128))
_DIGITS_AS_ZERO = bytes(ord("0") if byte in b"0123456789" else ord(" ") for byte in range(256))


def estimate_tokens(text: str) -> int:
    """A count that errs on the high side of o200k's, by 10 to 25% for JSON and English."""
    encoded = text.encode("utf-8", "replace")
    tokens = _modelled_tokens(encoded)
    # Errors average out over a long text, so a short one needs the wider margin.
    return min(len(encoded), int(tokens * _MARGIN + sqrt(tokens)) + 1)


def approximate_tokens(text: str) -> int:
    """A best guess in constant time, for reports. It may be too low, so it must not guard a budget."""
    sample = text
    if len(text) > _SAMPLES * _SAMPLE_LENGTH:
        stride = len(text) // _SAMPLES
        # Uneven steps, so that the samples do not all land on the same column of regular rows.
        starts = (n * stride + n * n * 7919 % (stride - _SAMPLE_LENGTH + 1) for n in range(_SAMPLES))
        sample = "".join(text[start : start + _SAMPLE_LENGTH] for start in starts)
    if not sample:
        return 0
    return max(1, round(typical_cost(sample) / _TYPICAL_EXCESS * len(text) / len(sample)))


def typical_cost(text: str) -> float:
    """The estimate without its margin, so that the costs of a text's parts add up."""
    return _modelled_tokens(text.encode("utf-8", "replace"))


def _modelled_tokens(encoded: bytes) -> float:
    line = b"\n" + encoded
    units = _pair_costs(line, _KIND_OF, _KIND_PAIRS) + _pair_costs(line, _LETTER_OF, _LETTER_PAIRS)
    if not encoded.isascii():
        beyond_ascii = encoded.translate(None, _ASCII).decode()
        # A code point past the table stays as it is and becomes "?", which is 63: four tokens.
        units += beyond_ascii.translate(_character_costs()).encode("ascii", "replace")
    total = sum([adler32(units[at : at + _SUMMABLE], 0) & 0xFFFF for at in range(0, len(units), _SUMMABLE)])
    # Digits go three to a token, and padding each run with two more rounds that up.
    numbers = (encoded.translate(_DIGITS_AS_ZERO) + b" ").replace(b"0 ", b"000 ").count(b"000")
    return total / costs.UNITS_PER_TOKEN + numbers


def _pair_costs(encoded: bytes, class_of: bytes, cost_of_pair: bytes) -> bytes:
    """The cost of each byte given the one before it, with no loop in Python.

    A class fits in four bits, so shifting the whole text as one integer puts each next to its neighbour's.
    """
    classes = int.from_bytes(encoded.translate(class_of))
    return (classes | classes >> 4).to_bytes(len(encoded))[1:].translate(cost_of_pair)


@cache
def _character_costs() -> bytes:
    table = bytearray([32] * 0x800 + [48] * 0xF800 + [64] * 0x10000)
    for first, last, cost in costs.SCRIPTS:
        table[first : last + 1] = [cost] * (last + 1 - first)
    groups = list(costs.SINGLE_LETTERS)
    for codec, last_lead, cost in costs.EVERYDAY_CHARACTERS:
        rows = (
            bytes(b for trail in range(0xA1, 0xFF) for b in (lead, trail))
            for lead in range(0xB0, last_lead + 1)
        )
        groups += [(row.decode(codec, "ignore"), cost) for row in rows]
    for characters, cost in groups:
        for character in characters:
            table[ord(character)] = cost
    return bytes(table)


def _class_table(groups: tuple[bytes, ...]) -> bytes:
    index_of = {byte: index for index, group in enumerate(groups) for byte in group}
    return bytes(index_of.get(byte, len(groups)) for byte in range(256))


_KIND_OF = _class_table(costs.KINDS)
_LETTER_OF = _class_table(costs.LETTERS)
_KIND_PAIRS = bytes(map(int, " ".join(costs.KIND_PAIRS).split()))
_LETTER_PAIRS = bytes(map(int, " ".join(costs.LETTER_PAIRS).split()))
