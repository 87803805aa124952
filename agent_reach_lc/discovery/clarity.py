"""Whether a first match is sure enough to act on."""

import re

from agent_reach_lc.discovery.actions import READ
from agent_reach_lc.discovery.documents import Document
from agent_reach_lc.discovery.intents import Intent
from agent_reach_lc.discovery.words import actions_in, terms_of

# As evidence, which is `-log(1 - relevance)`.
_STRONG = 0.5
_LEAD = 0.15
_LEAD_RATIO = 1.35
_REFUSAL = re.compile(r"\b(?:don['’]?t|do not|never|not to)\b|不要|不用|不想|不许|请勿|(?:^|[\W先请万])别", re.IGNORECASE)


def is_well_ahead(evidence: float, rival: float) -> bool:
    return evidence >= max(_STRONG, rival + _LEAD, rival * _LEAD_RATIO)


def is_at_odds(intent: Intent, document: Document) -> bool:
    """Whether the intent forbids something, or asks for another effect than the document's.

    "Cancel my order" matches `order.create` well when no tool cancels.
    """
    if _REFUSAL.search(intent.text):
        return True
    asked = actions_in(intent.terms)[:1]
    offered = actions_in(terms_of(" ".join([document.id, document.name, document.description, *document.examples])))
    if not asked or asked[0] in offered:
        return False
    # Many reads are described with no verb of reading; any other effect has to be named.
    return bool(offered) or asked[0] != READ
