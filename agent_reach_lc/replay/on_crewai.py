"""In a replay, takes the place of CrewAI's models and of tools that no registry has.

Subclasses override the methods in question, and providers' classes are imported on demand, so the look-up of
the methods is caught and not the methods themselves.
"""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any
from unittest.mock import patch

from crewai import BaseLLM
from crewai.events.types.llm_events import LLMCallType
from crewai.llms.base_llm import llm_call_context
from crewai.tools import BaseTool
from crewai.tools.agent_tools.base_agent_tools import BaseAgentTool
from crewai.tools.structured_tool import CrewStructuredTool
from crewai.utilities.string_utils import sanitize_tool_name

from agent_reach_lc import jsontext
from agent_reach_lc.crewai import tracing
from agent_reach_lc.pipeline.replay import is_replaying
from agent_reach_lc.replay.playback import current, is_ours
from agent_reach_lc.shaping.tokens import approximate_tokens
from agent_reach_lc.tracing.spans import innermost

_COUNT = "get_input_tokens_count"


@functools.cache
def guard_tools() -> None:
    """For good, as a replay's thread may outlive it. Outside a replay a tool runs as ever."""
    tracing.install()
    for kind, names in ((BaseTool, ("_run", "_arun", "func")), (CrewStructuredTool, ("func",))):
        kind.__getattribute__ = _catching(names, _tool_body)  # type: ignore[method-assign]


@contextlib.contextmanager
def recorded_models() -> Iterator[None]:
    with patch.object(BaseLLM, "__getattribute__", _catching(("call", "acall", _COUNT), _model_call)):
        yield


def _catching(names: tuple[str, ...], swap: Callable[[Any, str, Any], Any]) -> Any:
    def look_up(owner: Any, name: str) -> Any:
        found = object.__getattribute__(owner, name)
        return swap(owner, name, found) if name in names and is_replaying() else found

    return look_up


def _tool_body(tool: Any, method: str, real: Any) -> Any:
    origin = getattr(tool, "_original_tool", None) or tool
    if is_ours(origin) or isinstance(origin, BaseAgentTool):
        return real
    name = sanitize_tool_name(tool.name)

    @functools.wraps(real)
    def body(*args: Any, **arguments: Any) -> Any:
        # CrewAI may keep this function beyond the replay.
        if not is_replaying() or {name, tool.name} & set(current(name).run_tools):
            return real(*args, **arguments)
        result = current(name).tool_result(innermost(), name)
        return _later(lambda: result) if method == "_arun" else result

    return body


async def _later(work: Callable[[], Any]) -> Any:
    return work()


def _model_call(llm: Any, method: str, real: Any) -> Any:
    if method == _COUNT:  # A provider's own asks its server, and sends the prompt there.
        return lambda messages, *args, **options: approximate_tokens(str(messages))
    call = functools.partial(_reply, llm)
    return call if method == "call" else lambda *args, **options: _later(lambda: call(*args, **options))


def _reply(llm: Any, messages: Any, tools: Any = None, *args: Any, **options: Any) -> Any:
    source = {name: options.get(name) for name in ("from_task", "from_agent")}
    playback = current("a model call")
    with llm_call_context():
        llm._emit_call_started_event(messages, tools, **source)
        try:
            step = playback.model_reply(innermost())
        except Exception as error:
            llm._emit_call_failed_event(str(error), **source)
            raise
        calls = [
            {"id": f"call_{len(messages)}_{n}", "type": "function", "function": _function(call)}
            for n, call in enumerate(step.reply.tool_calls if step.reply else ())
        ]
        answer = calls or (step.reply.content if step.reply else "")
        usage = {"prompt_tokens": step.input_tokens, "completion_tokens": step.output_tokens}
        llm._track_token_usage_internal(usage)
        kind = LLMCallType.TOOL_CALL if calls else LLMCallType.LLM_CALL
        llm._emit_call_completed_event(answer, kind, messages=messages, usage=usage, **source)
    if (shape := options.get("response_model")) and not calls:
        with contextlib.suppress(ValueError):
            return shape.model_validate_json(answer)
    return answer


def _function(call: dict[str, Any]) -> dict[str, Any]:
    arguments = call["args"]
    return {
        "name": call["name"],
        "arguments": arguments if isinstance(arguments, str) else jsontext.dumps(arguments),
    }
