"""Connectors carry one attempt to an endpoint. The names here are all that another package's connector needs."""

import pkgutil

from agent_reach_lc.connectors.base import Connector, Resources
from agent_reach_lc.protocol import ReachRequest, ReachResponse, Upstream
from agent_reach_lc.registry.endpoints.base import EndpointBase
from agent_reach_lc.registry.entries import ToolEntry

__all__ = ["Connector", "EndpointBase", "ReachRequest", "ReachResponse", "Resources", "ToolEntry", "Upstream"]


def open_connector(tool: ToolEntry, resources: Resources) -> Connector:
    """Imports the connector, so that its library is loaded only if a tool that uses it is called."""
    kind = tool.endpoint.type
    named = type(tool.endpoint).connector or f"{__name__}.{kind}:{kind.title()}Connector"
    make = pkgutil.resolve_name(named) if isinstance(named, str) else named
    connector: Connector = make(tool, resources)
    return connector
