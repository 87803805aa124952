"""`ReachClient`: the tools of a gateway, called as if they were local."""

from agent_reach_lc.client.remote import ReachClient

__all__ = ["ReachClient"]
