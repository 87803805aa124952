"""Holds a `create_agent` graph to the schemas of the registry agent that it is."""

from collections.abc import Awaitable, Callable, Generator
from typing import Any

from langchain.agents.middleware import AgentMiddleware, ModelRequest
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage

from agent_reach_lc import jsontext
from agent_reach_lc.langchain import messages
from agent_reach_lc.registry.agents import AgentEntry
from agent_reach_lc.teams.contracts import checked_output, format_note, repair_request
from agent_reach_lc.teams.trouble import INVALID_OUTPUT, Stopped


class HeldToSchemas(AgentMiddleware[Any, Any, Any]):
    """With no entry, or one with no schemas, it changes nothing. Raises `Stopped` for an answer past mending."""

    def __init__(self, entry: AgentEntry | None) -> None:
        self._entry = entry

    def output_schema(self, request: ModelRequest[Any]) -> dict[str, Any] | None:
        """A graph's own `response_format` comes first."""
        return self._entry.output_schema if self._entry and not request.response_format else None

    def wrap_model_call(self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Any]) -> Any:
        dialogue, response = self._dialogue(request), None
        while asking := dialogue.send(response):
            response = handler(asking)
        return response

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Awaitable[Any]]
    ) -> Any:
        dialogue, response = self._dialogue(request), None
        while asking := dialogue.send(response):
            response = await handler(asking)
        return response

    def _dialogue(self, request: ModelRequest[Any]) -> Generator[ModelRequest[Any] | None, Any, None]:
        """Gives each request and is sent its response. None says that the last response stands."""
        entry, schema = self._entry, self.output_schema(request)
        if entry and entry.input_schema is not None:
            request = request.override(messages=messages.recent_exchanges(request.messages, 1))
        if entry is None or schema is None:
            yield request
            yield None
            return
        blocks: list[Any] = list(request.system_message.content_blocks) if request.system_message else []
        note = {"type": "text", "text": format_note(schema)}
        request = request.override(system_message=SystemMessage([*blocks, note]))
        for _ in range(entry.max_repairs + 1):
            response = yield request
            reply = response.result[0]
            try:
                if not reply.tool_calls:
                    answer = jsontext.dumps(checked_output(schema, str(reply.text)))
                    response.result[0] = reply.model_copy(update={"content": answer})
            except Stopped as stop:
                turn: list[Any] = [
                    AIMessage(str(reply.text).strip() or "(nothing)"),
                    HumanMessage(repair_request(schema, str(stop))),
                ]
                request = request.override(messages=[*request.messages, *turn])
            else:
                yield None
        raise Stopped(*INVALID_OUTPUT)
