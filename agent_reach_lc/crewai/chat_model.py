"""A LangChain chat model as a CrewAI LLM."""

from typing import Any

from crewai import BaseLLM
from crewai.events.types.llm_events import LLMCallType
from crewai.llms.base_llm import llm_call_context
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, convert_to_messages
from pydantic import BaseModel, Field, SkipValidation

from agent_reach_lc import jsontext
from agent_reach_lc.caller import new_id
from agent_reach_lc.concurrency.threads import in_thread
from agent_reach_lc.shaping.tokens import estimate_tokens
from agent_reach_lc.teams.targets import is_cut_short

# CrewAI summarises what does not fit the window, and would take an unknown one for 4,096 tokens.
_USUAL_WINDOW = 128_000
_SENT_KEYS = ("role", "content", "tool_calls", "tool_call_id")


class _CallId(str):
    """Carries the model's own message through CrewAI, which would drop its text and its signed reasoning."""

    message: AIMessage

    def __deepcopy__(self, memo: Any) -> "_CallId":
        return self


class ChatModelLLM(BaseLLM):
    """Wraps a chat model, or one with options bound to it. Tools are called natively if it can bind them."""

    llm_type: str = "langchain"
    chat_model: SkipValidation[Any] = Field(default=None, exclude=True, repr=False)

    @classmethod
    def of(cls, chat_model: Any) -> "ChatModelLLM":
        name = getattr(chat_model, "model_name", None) or getattr(chat_model, "model", None)
        window = (getattr(chat_model, "profile", None) or {}).get("max_input_tokens")
        return cls(
            model=name if isinstance(name, str) and name else type(chat_model).__name__,
            provider="langchain",
            context_window_size=window or _USUAL_WINDOW,
            chat_model=chat_model,
        )

    def supports_function_calling(self) -> bool:
        bind_tools = getattr(self.chat_model, "bind_tools", None)
        return (
            bind_tools is not None and getattr(bind_tools, "__func__", None) is not BaseChatModel.bind_tools
        )

    def get_input_tokens_count(self, messages: Any, tools: Any = None, response_model: Any = None) -> int:
        texts = (
            [messages] if isinstance(messages, str) else [str(one.get("content") or "") for one in messages]
        )
        return sum(map(estimate_tokens, texts))

    def call(
        self,
        messages: Any,
        tools: Any = None,
        callbacks: Any = None,
        available_functions: Any = None,
        from_task: Any = None,
        from_agent: Any = None,
        response_model: type[BaseModel] | None = None,
    ) -> Any:
        source = {"from_task": from_task, "from_agent": from_agent}
        with llm_call_context():
            self._emit_call_started_event(messages, tools, **source)
            try:
                listed = self._format_messages(messages)
                self._invoke_before_llm_call_hooks(listed, from_agent)
                message, answer = self._ask(convert_to_messages(map(_as_sent, listed)), tools, response_model)
            except Exception as error:
                self._emit_call_failed_event(str(error), **source)
                raise
            usage = _usage_of(message)
            self._track_token_usage_internal(usage)
            kind = LLMCallType.TOOL_CALL if isinstance(answer, list) else LLMCallType.LLM_CALL
            ending = "length" if is_cut_short(message) else None
            self._emit_call_completed_event(
                answer, kind, messages=messages, usage=usage, finish_reason=ending, **source
            )
            return self._invoke_after_llm_call_hooks(listed, answer, from_agent)

    async def acall(self, *args: Any, **kwargs: Any) -> Any:
        return await in_thread(lambda: self.call(*args, **kwargs))

    def _ask(self, messages: list[Any], tools: Any, shape: type[BaseModel] | None) -> tuple[AIMessage, Any]:
        if shape and not tools and self.supports_function_calling():
            reply = self.chat_model.with_structured_output(shape, include_raw=True).invoke(messages)
            return reply["raw"], reply["parsed"] or str(reply["raw"].text)
        message = (self.chat_model.bind_tools(tools) if tools else self.chat_model).invoke(messages)
        if not self.supports_function_calling():
            # Its calls are text, and it may go on to make up their results. Some models refuse stop words.
            return message, self._apply_stop_words(str(message.text))
        return message, _calls_in(message) or str(message.text)


def _as_sent(message: Any) -> Any:
    calls = message.get("tool_calls")
    if calls and isinstance(calls[0]["id"], _CallId):
        return calls[0]["id"].message
    return {key: message[key] for key in _SENT_KEYS if key in message} | {"content": message["content"] or ""}


def _calls_in(message: AIMessage) -> list[dict[str, Any]]:
    """Calls whose arguments are not JSON are passed on too, so that the model is told."""
    calls = []
    written: list[Any] = [*message.tool_calls, *message.invalid_tool_calls]
    for call in written:
        call["id"] = call["id"] or f"call_{new_id()[:16]}"
        call_id = _CallId(call["id"])
        call_id.message = message
        arguments = call["args"] if isinstance(call["args"], str) else jsontext.dumps(call["args"])
        calls.append({"id": call_id, "function": {"name": call["name"] or "", "arguments": arguments}})
    return calls


def _usage_of(message: AIMessage) -> dict[str, Any]:
    usage: Any = message.usage_metadata or {}
    return {
        "prompt_tokens": usage.get("input_tokens", 0),
        "completion_tokens": usage.get("output_tokens", 0),
        "total_tokens": usage.get("total_tokens", 0),
        "cached_prompt_tokens": usage.get("input_token_details", {}).get("cache_read") or 0,
    }
