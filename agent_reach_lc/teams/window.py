"""The message window: what a model is told in place of the turns that it no longer sees."""

from collections.abc import Sequence

from agent_reach_lc.teams.steps import Step, account

DEFAULT_WINDOW = 8


def note_for_calls(dropped: Sequence[Step]) -> str:
    """Without it, a model would forget a write that it has made, and make it again."""
    return f"[Earlier calls of this task, whose results are no longer shown:\n{account(dropped)}]\n\n"


def note_for_exchanges(count: int) -> str:
    return f"[{count} earlier exchange{' is' if count == 1 else 's are'} no longer shown.]\n\n"
