"""The CrewAI adapter. It needs the extra `crewai`."""

from importlib.util import find_spec

from agent_reach_lc.errors import MissingExtra

if find_spec("crewai") is None:
    raise MissingExtra("crewai")
