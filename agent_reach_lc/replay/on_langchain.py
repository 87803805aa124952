"""In a replay, takes the place of LangChain's models and of tools that no registry has."""

import contextlib
import copy
import functools
import inspect
from collections.abc import Callable, Iterator, Sequence
from typing import Any
from unittest.mock import patch

from langchain_core.language_models import BaseChatModel, BaseLLM
from langchain_core.messages import AIMessage, AIMessageChunk
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult, Generation, LLMResult
from langchain_core.runnables import Runnable, RunnableLambda
from langchain_core.tools import BaseTool
from langchain_core.utils.function_calling import convert_to_openai_tool
from pydantic import BaseModel

from agent_reach_lc import jsontext
from agent_reach_lc.langchain import tracing
from agent_reach_lc.pipeline.replay import is_replaying
from agent_reach_lc.replay.playback import NoRecording, current, is_ours
from agent_reach_lc.tracing.spans import innermost


@functools.cache
def guard_tools() -> None:
    """For good, as a replay's thread may outlive it. Outside a replay a tool runs as ever."""
    tracing.install()
    for name in ("run", "arun"):
        setattr(BaseTool, name, _on(_disarmed, getattr(BaseTool, name)))


@contextlib.contextmanager
def recorded_models() -> Iterator[None]:
    swaps: list[tuple[type, str, Any]] = [
        # A chat model that does not stream ends in one of these, whichever way it is called.
        (BaseChatModel, "_should_stream", lambda *args, **options: False),
        (BaseChatModel, "_generate_with_cache", _chat_reply),
        (BaseChatModel, "_agenerate_with_cache", _awaitable(_chat_reply)),
        (BaseChatModel, "_iter_v2_events", _on(_streaming_recorded, BaseChatModel._iter_v2_events)),
        (BaseChatModel, "_aiter_v2_events", _on(_streaming_recorded, BaseChatModel._aiter_v2_events)),
        (BaseLLM, "stream", Runnable.stream),
        (BaseLLM, "astream", Runnable.astream),
        (BaseLLM, "_generate_helper", _completions),
        (BaseLLM, "_agenerate_helper", _acompletions),
    ]
    with contextlib.ExitStack() as stack:
        for swap in swaps:
            stack.enter_context(patch.object(*swap))
        yield


def _on(stand_in: Callable[[Any], Any], method: Any) -> Any:
    """The method, called on a stand-in for its object."""

    def call(owner: Any, /, *args: Any, **options: Any) -> Any:
        return method(stand_in(owner), *args, **options)

    async def acall(owner: Any, /, *args: Any, **options: Any) -> Any:
        return await call(owner, *args, **options)

    return functools.wraps(method)(acall if inspect.iscoroutinefunction(method) else call)


def _streaming_recorded(model: BaseChatModel) -> BaseChatModel:
    return RecordedTextModel()


def _awaitable(function: Any) -> Any:
    async def twin(*args: Any, **options: Any) -> Any:
        return function(*args, **options)

    return twin


def _disarmed(tool: BaseTool) -> BaseTool:
    """A copy that checks its arguments and tells the callbacks as ever, but whose body is the recording."""
    if not is_replaying() or is_ours(tool):
        return tool
    playback = current(tool.name)
    if tool.name in playback.run_tools:
        return tool

    def recorded(*args: Any, **arguments: Any) -> str:
        return playback.tool_result(innermost(), tool.name)

    twin = copy.copy(tool)
    vars(twin).update(_run=recorded, _arun=_awaitable(recorded), response_format="content")
    return twin


def _chat_reply(
    model: Any, messages: Any, stop: Any = None, run_manager: Any = None, **options: Any
) -> ChatResult:
    step = current("a model call").model_reply(tracing.span_of(run_manager.run_id))
    if step.reply is None:
        raise NoRecording("The recorded model call has no reply.")
    calls = [{**call, "id": f"call_{len(messages)}_{n}"} for n, call in enumerate(step.reply.tool_calls)]
    tokens = step.input_tokens, step.output_tokens
    reply = AIMessage(
        step.reply.content,
        tool_calls=[call for call in calls if isinstance(call["args"], dict)],
        invalid_tool_calls=[{**call, "error": None} for call in calls if isinstance(call["args"], str)],
        usage_metadata={"input_tokens": tokens[0], "output_tokens": tokens[1], "total_tokens": sum(tokens)},
    )
    if "response_format" in options:  # OpenAI's structured output is read from here.
        with contextlib.suppress(ValueError):
            reply.additional_kwargs["parsed"] = jsontext.loads(step.reply.content)
    return ChatResult(generations=[ChatGeneration(message=reply)])


def _completion(manager: Any) -> LLMResult:
    step = current("a model call").model_reply(tracing.span_of(manager.run_id))
    return LLMResult(generations=[[Generation(text=step.reply.content if step.reply else "")]])


def _completions(model: Any, prompts: Any, stop: Any, run_managers: Any, **options: Any) -> LLMResult:
    results = list(map(_completion, run_managers))
    for manager, result in zip(run_managers, results, strict=True):
        manager.on_llm_end(result)
    return LLMResult(generations=[result.generations[0] for result in results])


async def _acompletions(model: Any, prompts: Any, stop: Any, run_managers: Any, **options: Any) -> LLMResult:
    return _completions(model, prompts, stop, [manager.get_sync() for manager in run_managers])


class RecordedTextModel(BaseChatModel):
    """For a router or a crew that is given no model. Its replies come from `recorded_models`."""

    @property
    def _llm_type(self) -> str:
        return "recorded"

    def _generate(self, *args: Any, **options: Any) -> ChatResult:
        raise NoRecording("This model answers only within a replay.")

    def _stream(self, *args: Any, **options: Any) -> Iterator[ChatGenerationChunk]:
        reply = _chat_reply(self, *args, **options).generations[0].message
        whole = reply.model_dump(include={"content", "tool_calls", "invalid_tool_calls", "usage_metadata"})
        yield ChatGenerationChunk(message=AIMessageChunk(**whole))


class RecordedModel(RecordedTextModel):
    """The same, for a recording in which the model was offered tools."""

    def bind_tools(self, tools: Sequence[Any], **options: Any) -> Runnable[Any, AIMessage]:
        return self.bind(tools=list(map(convert_to_openai_tool, tools)))

    def with_structured_output(self, schema: Any, *, include_raw: bool = False, **options: Any) -> Any:
        def parse(reply: AIMessage) -> Any:
            # The real model gave it as a tool call or as text.
            parsed = reply.tool_calls[0]["args"] if reply.tool_calls else jsontext.loads(reply.text)
            if isinstance(schema, type) and issubclass(schema, BaseModel):
                parsed = schema.model_validate(parsed)
            return {"raw": reply, "parsed": parsed, "parsing_error": None} if include_raw else parsed

        return self | RunnableLambda(parse)
