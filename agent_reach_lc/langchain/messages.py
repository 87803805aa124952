"""Reads a list of messages as exchanges and turns, and cuts it to a window of whole ones."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage, ToolMessage
from langchain_core.tools import BaseTool

from agent_reach_lc.langchain.tools import is_read, response_of
from agent_reach_lc.teams.steps import Step
from agent_reach_lc.teams.window import note_for_calls, note_for_exchanges

M = TypeVar("M", bound=BaseMessage)


def split_task(messages: Sequence[M]) -> tuple[list[M], list[list[M]]]:
    """The messages up to the user's last, and the model's turns since, each with its tool results."""
    start = max((index + 1 for index, m in enumerate(messages) if isinstance(m, HumanMessage)), default=0)
    head, turns = list(messages[:start]), list[list[M]]()
    for message in messages[start:]:
        if isinstance(message, AIMessage):
            turns.append([])
        (turns[-1] if turns else head).append(message)
    return head, turns


def turns_of(messages: Sequence[M]) -> list[list[M]]:
    """The model's turns in all exchanges."""
    return split_task([message for message in messages if not isinstance(message, HumanMessage)])[1]


def requests_of(messages: Sequence[BaseMessage]) -> list[str]:
    return [str(message.text) for message in messages if isinstance(message, HumanMessage)]


def task_of(messages: Sequence[BaseMessage]) -> str:
    return next((str(m.text) for m in reversed(messages) if isinstance(m, HumanMessage)), "")


def steps_of(turns: Sequence[Sequence[BaseMessage]], tools: Mapping[str, BaseTool]) -> list[Step]:
    steps = []
    for request, *results in turns:
        by_id = {result.tool_call_id: result for result in results if isinstance(result, ToolMessage)}
        for call in getattr(request, "tool_calls", ()):
            if result := by_id.get(call["id"]):
                reads = is_read(tools.get(call["name"]))
                steps.append(Step(call["name"], call["args"], str(result.text), reads, response_of(result)))
    return steps


def recent_exchanges(messages: Sequence[M], size: int) -> list[M]:
    """The last `size` exchanges, each from a user's message on. System messages always stay."""
    starts = [index for index, message in enumerate(messages) if isinstance(message, HumanMessage)]
    if len(starts) <= size:
        return list(messages)
    first = starts[-size]
    kept = [message for message in messages[:first] if isinstance(message, SystemMessage)]
    return [*kept, _prefixed(messages[first], note_for_exchanges(len(starts) - size)), *messages[first + 1 :]]


def windowed(messages: Sequence[M], size: int, tools: Mapping[str, BaseTool]) -> list[M]:
    """The current task with its last `size` turns, after the `size` exchanges before it."""
    head, turns = split_task(messages)
    recent = [message for turn in turns[-size:] for message in turn]
    first_result = next((index for index, m in enumerate(recent) if isinstance(m, ToolMessage)), None)
    if len(turns) > size and first_result is not None:
        recent[first_result] = _prefixed(recent[first_result], note_for_calls(steps_of(turns[:-size], tools)))
    return [*recent_exchanges(head, size + 1), *recent]


def _prefixed(message: M, note: str) -> M:
    """A note goes inside a message, as some providers refuse an extra one between turns."""
    content: Any = message.content
    content = note + content if isinstance(content, str) else [{"type": "text", "text": note}, *content]
    return message.model_copy(update={"content": content})
