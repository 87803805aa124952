"""The Reach Score: its settings, and a match with the parts that made it.

With `odds(x) = x / (1 - x)`:

    odds(relevance) = m * odds(meaning) + k * odds(keywords)
    odds(score)     = odds(relevance) * (1 - s * (1 - success))

`m` and `k` are the weights of meaning and keywords, scaled to sum to 1, and `s` is the weight of success.
Relevance thus lies between its two parts and leans to the stronger. With no meaning it equals keywords.
"""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self

from agent_reach_lc.viewable import Viewable

WEAK_SCORE = 0.45
"""A match below this is weak: it is more often wrong than right."""

RUNNER_UP_SHARE = 0.5
"""Once one match has reached the threshold, others below it are kept if they have this share of the best."""


@dataclass(frozen=True)
class Weights:
    """What each signal counts for."""

    meaning: float = 0.6
    """Likeness by embeddings. Only its ratio to `keywords` matters."""
    keywords: float = 0.4
    success: float = 0.6
    """The share of its odds that a tool loses when all its calls fail."""
    threshold: float = 0.32
    """The answer is "no tool" unless one is this relevant. Failures do not count against it."""

    def __post_init__(self) -> None:
        for name in ("meaning", "keywords"):
            if not 0 <= getattr(self, name) < math.inf:
                raise ValueError(f"The weight of {name} must be a number that is 0 or more.")
        if not self.meaning + self.keywords:
            raise ValueError("Give meaning or keywords a weight above 0.")
        for name in ("success", "threshold"):
            if not 0 <= getattr(self, name) <= 1:
                raise ValueError(f"`{name}` must be from 0 to 1.")

    @property
    def meaning_share(self) -> float:
        return self.meaning / (self.meaning + self.keywords)


@dataclass(frozen=True)
class Match:
    """One answer to an intent. The score and its parts are from 0 to 1."""

    tool_id: str
    score: float
    meaning: float | None
    """None with no embeddings, or where the model cannot read the language."""
    keywords: float
    success: float
    """The share of recent calls that succeeded; 1 if there were none."""
    terms: tuple[str, ...] = ()
    """The words of the intent that matched."""
    is_clear: bool = False
    """Whether this is a first match that is strong, well ahead, and not at odds with the intent's verb."""


class Ranking(list[Match], Viewable):
    """Matches, best first: a list that a notebook shows with its intent and the tools' descriptions."""

    intent = ""
    descriptions: Mapping[str, str] = {}

    @classmethod
    def of(cls, matches: Iterable[Match], intent: str, tools: Mapping[str, Any]) -> Self:
        ranking = cls(matches)
        ranking.intent = intent
        ranking.descriptions = {
            m.tool_id: tools[m.tool_id].description for m in ranking if m.tool_id in tools
        }
        return ranking
