"""Where a tool's calls go: one module for each type."""

from typing import Annotated, TypeAlias

from pydantic import Field

from agent_reach_lc.registry.endpoints.http import HttpEndpoint
from agent_reach_lc.registry.endpoints.python import PythonEndpoint

Endpoint: TypeAlias = Annotated[HttpEndpoint | PythonEndpoint, Field(discriminator="type")]
