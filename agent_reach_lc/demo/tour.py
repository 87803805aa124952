"""The scenes of the demo, and a scripted model that plays them from what the tools really return."""

import json
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult

from agent_reach_lc.demo.services import SampleServices
from agent_reach_lc.reach import Reach

REGISTRY = Path(__file__).with_name("registry.yaml")
Call = tuple[str, dict[str, Any]]


@dataclass(frozen=True)
class Scene:
    """`moves` turn each result into the next call; the last turns it into the answer."""

    title: str
    question: str
    first_call: Call
    moves: Sequence[Callable[[Any], Call | str]]


SCENES = (
    Scene(
        "A trimmed result: the service sends 72 hours of forecast, and the model sees three fields",
        "What is the weather in London?",
        ("weather_now", {"city": "London"}),
        ["In {city} it is {celsius} °C, with {condition}.".format_map],
    ),
    Scene(
        "A retry: the order service answers 503 at first",
        "Where is order A-1042?",
        ("orders_get", {"order_id": "A-1042"}),
        ["Order {id}, a {product}, is {state}.".format_map],
    ),
    Scene(
        "A fallback: the approval system is down, so its replica answers",
        "报销单 EX-1001 审批通过了吗？",
        ("expenses_status", {"number": "EX-1001"}),
        ["{data[orderNo]} {data[status]}，审批方是{data[approver]}（数据来自备用系统）。".format_map],
    ),
    Scene(
        "A token budget: 600 orders are cut to fit, and the model queries the rest",
        "Which orders are delayed?",
        ("orders_list", {}),
        [
            lambda cut: (
                "read_result",
                {"handle": cut["read_more"]["handle"], "query": "orders[?state=='delayed'].id"},
            ),
            lambda ids: f"{len(ids)} orders are delayed: {', '.join(ids)}.",
        ],
    ),
    Scene(
        "A write whose reply is lost: it is sent again under the same key, and happens once",
        "Claim 38.50 for a train ticket.",
        ("expenses_submit", {"purpose": "train ticket", "amount": 38.5}),
        ["Your claim {number} for {amount} is {status}.".format_map],
    ),
)


def point_at(services: SampleServices) -> None:
    """Registries that use `${DEMO_URL}` will call these services."""
    os.environ["DEMO_URL"] = services.url
    # A proxy cannot reach this machine's loopback.
    os.environ["no_proxy"] = f"127.0.0.1,{os.environ.get('no_proxy') or os.environ.get('NO_PROXY', '')}"


def open_demo(services: SampleServices) -> Reach:
    point_at(services)
    return Reach.from_registry(REGISTRY)


class ScriptedModel(BaseChatModel):
    @property
    def _llm_type(self) -> str:
        return "scripted"

    def bind_tools(self, tools: Any, **kwargs: Any) -> Self:
        return self

    def move(self, messages: list[BaseMessage]) -> Call | str:
        scene = next(scene for scene in SCENES if scene.question == messages[0].text)
        results = [message for message in messages if isinstance(message, ToolMessage)]
        if not results:
            return scene.first_call
        last = results[-1]
        return (
            str(last.text) if last.status == "error" else scene.moves[len(results) - 1](json.loads(last.text))
        )

    def _generate(self, messages: list[BaseMessage], *args: Any, **kwargs: Any) -> ChatResult:
        move = self.move(messages)
        if isinstance(move, str):
            return ChatResult(generations=[ChatGeneration(message=AIMessage(move))])
        call = {"name": move[0], "args": move[1], "id": f"call_{len(messages)}"}
        return ChatResult(generations=[ChatGeneration(message=AIMessage("", tool_calls=[call]))])
