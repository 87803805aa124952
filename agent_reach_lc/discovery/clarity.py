"""Whether a first match is sure enough to act on."""

import re
from collections.abc import Iterable

from agent_reach_lc.discovery.actions import READ
from agent_reach_lc.discovery.documents import Document
from agent_reach_lc.discovery.intents import Intent
from agent_reach_lc.discovery.words import actions_in, terms_of

BARRED_LEAD = 1.5
"""A match is not clear if even a barred document has this many times its odds."""

# Odds of relevance. A long intent needs more, or most of it goes unexplained.
_STRONG = 1.6
_STRONG_FOR_EACH_WORD = 0.08
_LEAD, _LEAD_ON_KEYWORDS_ALONE = 1.5, 1.8
_REFUSAL = re.compile(
    r"\b(?:don['’]?t|do not|never|not to)\b|不要|不用|不想|不许|请勿|(?:^|[\W先请万])别", re.IGNORECASE
)


def is_strong(odds: float, intent: Intent) -> bool:
    return odds >= max(_STRONG, _STRONG_FOR_EACH_WORD * intent.length)


def lead_needed(*, has_meaning: bool) -> float:
    """How many times the odds of any rival a clear match has."""
    return _LEAD if has_meaning else _LEAD_ON_KEYWORDS_ALONE


def shares_only_a_verb(intent: Intent, matched: Iterable[str]) -> bool:
    """Whether the intent has a subject and no word of it matched, as "delete a file" with `user.delete`."""
    verbs = {term.word for term in intent.terms if actions_in([term])}
    subjects = {term.word for term in intent.terms if term.weight == 1} - verbs
    return bool(subjects) and subjects.isdisjoint(matched)


def contradicts(intent: Intent, document: Document) -> bool:
    """Whether the intent forbids something, or asks for another effect than the document's.

    "Cancel my order" matches `order.create` well when no tool cancels.
    """
    if _REFUSAL.search(intent.text):
        return True
    asked = actions_in(intent.terms)[:1]
    offered = actions_in(
        terms_of(" ".join([document.id, document.name, document.description, *document.examples]))
    )
    if not asked or asked[0] in offered:
        return False
    # Many reads are described with no verb of reading; any other effect has to be named.
    return bool(offered) or asked[0] != READ
