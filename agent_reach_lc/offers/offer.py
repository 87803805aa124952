"""One tool as a model sees it."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from agent_reach_lc import jsontext
from agent_reach_lc.caller import NOBODY, Caller
from agent_reach_lc.interface import ReachLike
from agent_reach_lc.protocol import ReachResponse
from agent_reach_lc.schemas.portable import PortableSchema


@dataclass(frozen=True, eq=False, repr=False)
class Offer:
    """`owner` holds what is fixed for every call through this offer, such as the agent."""

    reach: ReachLike
    tool_id: str
    name: str
    description: str
    schema: PortableSchema
    is_read: bool
    send: Callable[[Any, Caller], Awaitable[ReachResponse]]
    owner: Caller = NOBODY
    is_builtin: bool = False

    async def call(self, arguments: Any, caller: Caller) -> ReachResponse:
        if isinstance(arguments, str):
            arguments = self._from_text(arguments)
        response = await self.send(self.schema.restore(arguments), self.owner.within(caller))
        if response.error and response.error.code == "invalid_arguments":
            for declared, shown in self.schema.renamed.items():
                if declared in response.text:
                    response.text += f" ({declared} is your argument `{shown}`.)"
        return response

    def _from_text(self, text: str) -> Any:
        """A text-mode agent writes a JSON object, or just the value of a tool's one argument."""
        shown = self.schema.shown
        names = shown.get("required") or list(shown["properties"])
        try:
            if isinstance(parsed := jsontext.loads(text), dict):
                return parsed
        except ValueError:
            pass
        return {names[0]: text} if len(names) == 1 else text if names else {}

    def __deepcopy__(self, memo: Any) -> "Offer":
        return self  # Frameworks copy their tools, and a copy must use the same pools and ledger.


class ResultText(str):
    """A response's text that still carries the response, for frameworks that pass on nothing but text."""

    response: ReachResponse

    @classmethod
    def of(cls, response: ReachResponse) -> "ResultText":
        text = cls(response.text)
        text.response = response
        return text
