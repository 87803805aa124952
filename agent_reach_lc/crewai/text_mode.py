"""Undoes three liberties that CrewAI takes when a model writes its calls as text.

It runs the tool whose name is merely similar, drops arguments that the schema does not list, and swallows a
call that equals the last. Its hooks are process-wide, so this one leaves every other tool alone.
"""

from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from crewai.hooks import ToolCallHookContext, get_before_tool_call_hooks, register_before_tool_call_hook
from crewai.utilities.string_utils import sanitize_tool_name

from agent_reach_lc.offers.offer import Offer


@dataclass(frozen=True)
class WrittenCall:
    """A call as the model wrote it."""

    offer: Offer
    name: str
    arguments: dict[str, Any]

    @property
    def names_another_tool(self) -> bool:
        return sanitize_tool_name(self.name) != self.offer.name


_written: ContextVar[WrittenCall | None] = ContextVar("reach_written_call", default=None)


def install() -> None:
    if _note_call not in get_before_tool_call_hooks():
        register_before_tool_call_hook(_note_call)


def take(offer: Offer) -> WrittenCall | None:
    """The text that led to this call, if it came from text."""
    written = _written.get()
    _written.set(None)
    return written if written and written.offer is offer else None


def _note_call(context: ToolCallHookContext) -> None:
    offer = getattr(getattr(context.tool, "_original_tool", None), "offer", None)
    if not isinstance(offer, Offer):
        return
    state = getattr(getattr(context.agent, "agent_executor", None), "state", None)
    if getattr(state, "use_native_tools", False):
        return
    name = getattr(getattr(state, "current_answer", None), "tool", offer.name)
    _written.set(WrittenCall(offer, name, context.tool_input))
    if handler := getattr(context.agent, "tools_handler", None):
        handler.last_used_tool = None
