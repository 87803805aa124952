"""The registry as it changes at run time: versions, reloads, deprecations and providers."""

from agent_reach_lc.catalog.changes import Change
from agent_reach_lc.catalog.live import Catalog
from agent_reach_lc.catalog.versions import Version

__all__ = ["Catalog", "Change", "Version"]
