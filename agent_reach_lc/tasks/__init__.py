"""Long tasks: accepted at once, run here or on workers, and kept in the store until their owner asks."""

from agent_reach_lc.tasks.api import Tasks

__all__ = ["Tasks"]
