"""Tools whose descriptions are too alike for a model to choose between."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from itertools import chain, pairwise
from typing import NamedTuple

from agent_reach_lc.discovery.actions import READ
from agent_reach_lc.discovery.words import actions_in, is_unspaced, stem_of, terms_of, word_set, words_of
from agent_reach_lc.lint.advice import Advice
from agent_reach_lc.registry.entries import ToolEntry

_ALIKE = 0.75
# Each tool meets a bounded number of others, so the work grows with the registry and not with its square.
_MOST_FEATURES_PROBED = 8
_MOST_IN_BUCKET = 8
_LONGEST = 1_000
_IDLE = word_set("a an the of for this that given specific specified 的")
_NEGATIONS = word_set("not no non without 不 非 无 未")
_PLAIN_READS = frozenset(map(stem_of, ["get", "retrieve", "fetch", "return", "obtain"]))


class _Wording(NamedTuple):
    tool: ToolEntry
    features: frozenset[str]
    """Words, and pairs of neighbours, by which `A to B` differs from `B to A`."""
    marks: frozenset[str]
    """The words of its id and the verbs of its description: a difference in one of these is meant."""


def near_duplicates(tools: Sequence[ToolEntry]) -> Iterator[Advice]:
    wordings = list(map(_wording, tools))
    having = Counter(chain.from_iterable(wording.features for wording in wordings))
    buckets: dict[Collection[str], list[int]] = defaultdict(list)
    for number, wording in enumerate(wordings):
        # Two sets that are alike must share one of their rarest few features.
        size = len(wording.features)
        rarest = sorted(wording.features, key=lambda feature: (having[feature], feature))
        probes = [
            wording.features,
            *rarest[: min(size - math.ceil(size * _ALIKE) + 1, _MOST_FEATURES_PROBED)],
        ]
        earlier = sorted({other for feature in probes for other in buckets[feature][-_MOST_IN_BUCKET:]})
        twin = next((wordings[other].tool for other in earlier if _are_alike(wording, wordings[other])), None)
        if twin is None:
            for feature in probes:
                buckets[feature].append(number)
            continue
        yield Advice(
            "near-duplicate",
            wording.tool.tool_id,
            f"Its description is nearly that of {twin.tool_id}. Say in each what sets it apart, or remove one, "
            "or name one as the other's `fallback`.",
        )


def _wording(tool: ToolEntry) -> _Wording:
    words = _stems(tool.description[:_LONGEST])
    verbs = [word for word in words if set(actions_in(terms_of(word))) - {READ}]
    pairs = (f"{first} {second}" for first, second in pairwise(words))
    return _Wording(tool, frozenset(chain(words, pairs)), frozenset(_stems(tool.tool_id) + verbs))


def _stems(text: str) -> list[str]:
    pieces = chain.from_iterable(word if is_unspaced(word) else [word] for word in words_of(text))
    stems = (stem_of(piece) for piece in pieces if piece not in _IDLE)
    return ["get" if stem in _PLAIN_READS else stem for stem in stems]


def _are_alike(one: _Wording, other: _Wording) -> bool:
    shared = len(one.features & other.features)
    if shared < _ALIKE * (len(one.features) + len(other.features) - shared):
        return False
    if (one.features ^ other.features) & (one.marks | other.marks | _NEGATIONS):
        return False
    return not _falls_back(one.tool, other.tool) and not _falls_back(other.tool, one.tool)


def _falls_back(tool: ToolEntry, to: ToolEntry) -> bool:
    return tool.fallback is not None and tool.fallback.tool == to.tool_id
