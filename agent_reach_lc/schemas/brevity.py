"""Ways to say a schema in fewer words."""

import re

_SENTENCE_END = re.compile(r"[.!?](?=\s)|[。！？]|(?=\n)")


def clipped(text: str, limit: int) -> str:
    """The whole sentences that fit, or else the start of the first."""
    if len(text) <= limit:
        return text
    ends = [found.end() for found in _SENTENCE_END.finditer(text, 0, limit - 1)]
    return f"{text[: ends[-1]]} …" if ends and ends[-1] > limit // 4 else f"{text[: limit - 1]}…"
