"""Connectors carry one attempt to an endpoint."""

import pkgutil

from agent_reach_lc.connectors.base import Connector, Resources
from agent_reach_lc.registry.entries import ToolEntry

# By path, so that a connector's library is imported only if a tool uses it.
_CONNECTORS = {
    "http": "http:HttpConnector",
    "python": "python:PythonConnector",
}


def open_connector(tool: ToolEntry, resources: Resources) -> Connector:
    connector: Connector = pkgutil.resolve_name(f"{__name__}.{_CONNECTORS[tool.endpoint.type]}")(
        tool, resources
    )
    return connector
