"""The names of the tools that come with every registry."""

from agent_reach_lc.shaping.budget import READ_TOOL
from agent_reach_lc.tasks.model import WAIT_TOOL

SEARCH_TOOL = "search_tools"
CALL_TOOL = "call_tool"
BUILTIN_NAMES = (READ_TOOL, SEARCH_TOOL, CALL_TOOL, WAIT_TOOL)
