"""Proposes `keep_fields` from a sample reply."""

from typing import Any

from agent_reach_lc.shaping import ranking
from agent_reach_lc.shaping.intent import Intent
from agent_reach_lc.shaping.outline import Each, Place

_MAX_FIELDS = 20
_MIN_FIELDS = 6
_MAX_PLACES = 20_000


def suggest_fields(sample: Any, *, intent: str | None = None) -> list[str]:
    """The paths that a cut would show first, in the sample's order. Empty if there is nothing to choose.

    A field path cannot stand for every key of a map, so a map is kept whole.
    """
    weights: dict[str, float] = {}
    pending = [(Place([sample], Intent(intent)), "")]
    for _ in range(_MAX_PLACES):
        if not pending:
            break
        place, path = pending.pop()
        is_map = Each.ENTRY in place.children
        named = [
            step for step in place.children if isinstance(step, str) and place.intent.match_key(step) == 1
        ]
        if is_map and not named:
            weights[path] = place.weight * ranking.FACT
            continue
        if not place.children:
            weights[path] = max(place.scalar_weight, weights.get(path, 0))
        for step in reversed(named if is_map else list(place.children)):
            below = path if isinstance(step, Each) else f"{path}.{step}" if path else step
            pending.append((place.children[step], below))
    weights.pop("", None)

    ranked = sorted(weights, key=lambda path: -weights[path])[:_MAX_FIELDS]
    if not ranked:
        return []
    # Against a field in the middle, since one that was asked for would dwarf the rest.
    floor = weights[ranked[:_MIN_FIELDS][-1]] * ranking.ORDINARY
    chosen = {path for path in ranked if weights[path] >= max(floor, ranking.NOISE * 2)}
    return [path for path in weights if path in chosen]
