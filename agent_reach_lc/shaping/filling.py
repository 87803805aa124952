"""Finds the fullest text that is within a budget, with few calls of a counter that may be slow."""

from collections.abc import Callable
from typing import NamedTuple

from agent_reach_lc.shaping.tokens import TokenCounter

_MAX_ROUNDS = 5
_AIM = 0.98
_FULL_ENOUGH = 0.93
# Each further round costs time, so it asks for a little less.
_PATIENCE = 0.03


class Draft(NamedTuple):
    text: str
    is_whole: bool
    """Nothing is left out, so a larger allowance would add nothing."""


def fill(
    write: Callable[[float], Draft], allowance: float, max_tokens: int, count: TokenCounter
) -> Draft | None:
    """Adjust the allowance given to `write` until its text nearly fills the budget.

    Returns None if even an allowance of nothing is too much.
    """
    best: Draft | None = None
    under: tuple[float, int] | None = None
    over: tuple[float, int] | None = None
    counted: dict[str, int] = {}
    aim = max_tokens * _AIM
    for round_number in range(_MAX_ROUNDS + 1):
        draft = write(allowance)
        is_repeat = draft.text in counted
        used = counted[draft.text] = counted[draft.text] if is_repeat else count(draft.text)
        if used <= max_tokens:
            if best is None or draft.is_whole or used >= counted[best.text]:
                best = draft
            if draft.is_whole or used >= max_tokens * (_FULL_ENOUGH - _PATIENCE * round_number):
                break
            under = allowance, used
        elif allowance <= 0:
            break
        else:
            over = allowance, used

        if under and over:
            share = (aim - under[1]) / (over[1] - under[1])
            # One huge value can make the line between the two a poor guide, and few rounds are left.
            if is_repeat or (used > max_tokens and round_number > 1):
                share = min(share, 0.5)
            elif not under[0]:
                share *= 0.7
            allowance = under[0] + (over[0] - under[0]) * share
        elif under:
            allowance = max(allowance, 10) * min(4.0, max(aim / max(used, 1), 1.5 if is_repeat else 1))
        else:
            allowance = allowance * (aim / used) ** (1.1 + 2 * round_number) if round_number < 2 else 0
    return best
