"""Descriptions written for a documentation site, as plain text for a model."""

import html
import re
from functools import lru_cache
from typing import Any

from agent_reach_lc import jsontext

_MAX_READ = 20_000
_BREAKS = re.compile(r"</?(?:p|br|div|ul|ol|li|tr|table|pre|h[1-6])(?: [^<>]{0,500})?/?>", re.IGNORECASE)
_INLINE = re.compile(
    r"</?(?:a|b|i|em|strong|span|sup|img|td|th|tbody|thead)(?: [^<>]{0,500})?/?>", re.IGNORECASE
)
_CODE = re.compile(r"</?code>", re.IGNORECASE)
_ENTITY = re.compile(r"&#?\w{2,8};")
_LINK = re.compile(r"!?\[([^\[\]]{1,200})\]\((?:https?:|[/#.])[^()\s]{0,500}\)")
_BOLD = re.compile(r"(?<![\w*/])\*\*(\w[^*\n]{0,200})\*\*")
_UNSEEN = re.compile(r"[\x00-\x08\x0e-\x1f\x7f-\x9f\u200b\u202a-\u202e\u2066-\u2069\ufeff\ufffe\uffff]")


def plain_text(written: Any) -> str:
    """The words without their markup. A link keeps its text, as a model cannot follow it."""
    return _plain(written[:_MAX_READ]) if isinstance(written, str) else ""


@lru_cache(maxsize=4096)
def _plain(text: str) -> str:
    if "<" in text:
        text = _CODE.sub("`", _INLINE.sub("", _BREAKS.sub("\n", text)))
    if "&" in text:
        text = _ENTITY.sub(lambda found: html.unescape(found[0]), text)
    text = _LINK.sub(r"\1", text) if "](" in text else text
    text = _BOLD.sub(r"\1", text) if "**" in text else text
    text = text if text.isprintable() else _UNSEEN.sub("", jsontext.encodable(text))
    return "\n".join(" ".join(words) for line in text.splitlines() if (words := line.split()))
