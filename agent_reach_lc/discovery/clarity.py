"""Whether a first match is sure enough to act on."""

import re
from collections.abc import Iterable

from agent_reach_lc.discovery.actions import READ
from agent_reach_lc.discovery.documents import Document
from agent_reach_lc.discovery.intents import Intent
from agent_reach_lc.discovery.words import Term, actions_in, is_unspaced, terms_of

BARRED_LEAD = 1.5
"""A match is not clear if even a barred document has this many times its odds."""

# Odds of relevance. A long intent needs more, or most of it goes unexplained.
_STRONG = 1.6
_STRONG_FOR_EACH_WORD = 0.08
_LEAD, _LEAD_ON_KEYWORDS_ALONE = 1.5, 1.8
# A description opens with its verb and that verb's object.
_OPENING_WORDS, _OPENING_PAIRS = 3, 8
_REFUSAL = re.compile(
    r"\b(?:don['’]?t|do not|never|not to)\b|不要|不用|不想|不许|请勿|(?:^|[\W先请万])别", re.IGNORECASE
)
# "Can you cancel it?" is a request; "was it cancelled?" and "how do I cancel it?" are not.
_QUESTION = re.compile(
    r"^\W*(?:am|is|are|was|were|has|have|had|did|does|do (?:i|we|you)|(?:should|can|could|may) (?:i|we)"
    r"|how|why|when|where|what|which|who)\b|\b(?:whether|how to|(?:check|see|know|ask|tell me) if)\b"
    r"|是否|是不是|有没有|怎么|怎样|如何|为什么|什么时候|了[吗没么]",
    re.IGNORECASE,
)
_REVERSAL = re.compile(
    r"\b(?:undo|revert|reverse|restore|recover|reinstate|reopen|roll ?back)\b|恢复|还原|找回", re.IGNORECASE
)
_POSSESSED = re.compile(r"\w['’]s ((?:\w+ ?){1,3})")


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


def shares_only_details(intent: Intent, matched: Iterable[str], document: Document) -> bool:
    """Whether no matched word says what a write does, as "a flat in New York" with "Book a show in New York"."""
    if not document.is_write:
        return False
    described = terms_of(document.description)
    words = [term.word for term in described if term.weight == 1]
    opening = words[: _OPENING_PAIRS if words and is_unspaced(words[0]) else _OPENING_WORDS]
    purpose = terms_of(" ".join([document.id, document.name, *document.examples, *opening]))
    details = {term.key for term in described + terms_of(document.parameters)}
    details -= {term.key for term in purpose}
    telling = set(matched).intersection(term.word for term in intent.terms if term.weight == 1)
    return bool(telling) and telling <= set(intent.words_with(details))


def contradicts(intent: Intent, document: Document) -> bool:
    """Whether the intent forbids something, only asks about it, or wants another effect than the document's.

    "Cancel my order" matches `order.create` well when no tool cancels.
    """
    if _REFUSAL.search(intent.text):
        return True
    asked = actions_in(intent.terms)[:1]
    declared = " ".join([document.id, document.name, document.description, *document.examples])
    terms = terms_of(declared)
    offered = actions_in(terms)
    if document.is_write and _is_about_something_else(intent, declared, terms):
        return True
    if not asked or asked[0] in offered:
        return False
    # Many reads are described with no verb of reading; any other effect has to be named.
    return bool(offered) or asked[0] != READ


def _is_about_something_else(intent: Intent, declared: str, terms: list[Term]) -> bool:
    """A question about an effect, its undoing, or a part of its subject, as in "delete a user's avatar"."""
    if _QUESTION.search(intent.text):
        return True
    if _REVERSAL.search(intent.text) and not _REVERSAL.search(declared.replace("_", " ")):
        return True
    part = _POSSESSED.search(intent.text)
    keys = {term.key for term in terms}
    return bool(part and keys.isdisjoint(term.key for term in terms_of(part[1])))
