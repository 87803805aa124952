"""What a model sends to the contenders of `speed.py`. No two calls are the same."""

import itertools
from typing import Any

ORDERS = itertools.count()
CALLS_IN_A_RUN = 3


def tool_call(name: str, arguments: dict[str, Any]) -> dict[str, Any]:
    return {"type": "tool_call", "id": f"call_{next(ORDERS)}", "name": name, "args": arguments}


def scripted_model(name: str, arguments: dict[str, Any]) -> Any:
    """Calls the tool a few times, one turn each, and answers with the last result. It takes no time."""
    from langchain_core.language_models import BaseChatModel
    from langchain_core.messages import AIMessage
    from langchain_core.outputs import ChatGeneration, ChatResult

    class Scripted(BaseChatModel):
        _llm_type = "scripted"

        def bind_tools(self, tools: Any, **options: Any) -> Any:
            return self

        def _generate(self, messages: Any, *more: Any, **options: Any) -> ChatResult:
            results = [message for message in messages if message.type == "tool"]
            if len(results) < CALLS_IN_A_RUN:
                reply = AIMessage("", tool_calls=[tool_call(name, {**arguments, "days": next(ORDERS)})])
            else:
                reply = AIMessage(results[-1].text[:1000])
            return ChatResult(generations=[ChatGeneration(message=reply)])

    return Scripted()
