"""The fault benchmark's contenders. Each is built for a service, and then runs tasks from any thread."""

import functools
import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import httpx
from fault_model import LOOKUP, MAIL, PAY

RunTask = Callable[[str], object]
BACKOFF_MS = 10


@dataclass(frozen=True)
class Setup:
    url: str
    honours_keys: bool
    timeout_s: float

    @property
    def model(self) -> dict[str, Any]:
        return {"model": "gpt-4o", "base_url": f"{self.url}/v1", "api_key": "scripted"}


class ShopError(Exception):
    pass


def hand_written(setup: Setup) -> list[Callable[..., str]]:
    """Tools as a careful author writes them: with a key, and errors that admit doubt and give advice."""
    client = httpx.Client(base_url=setup.url, timeout=setup.timeout_s)
    advice = (
        "It is safe to call again with exactly the same arguments."
        if setup.honours_keys
        else "Do not send it again."
    )

    def send(method: str, path: str, **options: Any) -> str:
        doubt = "Try again." if method == "GET" else f"It may or may not have gone through. {advice}"
        try:
            reply = client.request(method, path, **options)
        except httpx.TransportError as error:
            raise ShopError(f"The request got no reply ({type(error).__name__}). {doubt}") from error
        if reply.status_code == 429:
            raise ShopError("The service is busy and refused the request (HTTP 429). Try again.")
        if reply.is_error:
            raise ShopError(f"The service answered HTTP {reply.status_code}. {doubt}")
        return reply.text

    def post(path: str, **body: Any) -> str:
        # Without a ledger, the arguments are all that a tool can make a key from.
        key = hashlib.sha256(json.dumps([path, body]).encode()).hexdigest()
        return send("POST", path, json=body, headers={"Idempotency-Key": key})

    def get_order(order_id: int) -> str:
        """Look up an order."""
        return send("GET", f"/orders/{order_id}")

    def pay_order(order_id: int, amount: int, memo: str) -> str:
        """Pay for an order."""
        return post("/payments", order_id=order_id, amount=amount, memo=memo)

    def mail_customer(order_id: int, to: str, body: str) -> str:
        """Send an e-mail about an order."""
        return post("/mails", order_id=order_id, to=to, body=body)

    return [get_order, pay_order, mail_customer]


def returning_errors(function: Callable[..., str]) -> Callable[..., str]:
    @functools.wraps(function)
    def tool(**arguments: Any) -> str:
        try:
            return function(**arguments)
        except ShopError as error:
            return f"Error: {error}"

    return tool


def registry(setup: Setup, **defaults: Any) -> dict[str, Any]:
    def entry(tool_id: str, description: str, route: str, **parameters: str) -> dict[str, Any]:
        method, path = route.split()
        return {
            "tool_id": tool_id,
            "description": description,
            "endpoint": f"{method} {setup.url}{path}",
            "parameters": {"order_id": "integer", **parameters},
            **({"idempotent": True} if method == "POST" and setup.honours_keys else {}),
        }

    return {
        "defaults": {
            "timeout_ms": setup.timeout_s * 1000,
            "retry_policy": {"backoff_ms": BACKOFF_MS},
            **defaults,
        },
        "tools": [
            entry(LOOKUP, "Look up an order.", "GET /orders/{order_id}"),
            entry(PAY, "Pay for an order.", "POST /payments", amount="integer", memo="string"),
            entry(MAIL, "Send an e-mail about an order.", "POST /mails", to="string", body="string"),
        ],
        "agents": {"stand_in": {"capability": "Handles orders.", "tools": ["*"]}},
    }


def _graph(setup: Setup, tools: list[Any], *middleware: Any, retries_model: bool = False) -> RunTask:
    from langchain.agents import create_agent
    from langchain.agents.middleware import ModelFallbackMiddleware
    from langchain_openai import ChatOpenAI

    model = ChatOpenAI(**setup.model)
    # The stock way to outlive a model's failure, where ours has its fallback agent.
    model_fallback = [ModelFallbackMiddleware(model)] if retries_model else []
    agent = create_agent(model, tools, middleware=[*middleware, *model_fallback])
    return lambda task: agent.invoke({"messages": [("user", task)]})


def _crew(setup: Setup, tools: list[Any]) -> RunTask:
    from crewai import LLM, Agent, Crew, Task

    llm = LLM(**setup.model)

    def run(task: str) -> object:
        agent = Agent(role="Clerk", goal="Handle orders.", backstory="Careful.", llm=llm, tools=tools)
        tasks = [Task(description=task, expected_output="A short report.", agent=agent)]
        return Crew(agents=[agent], tasks=tasks).kickoff()

    return run


def plain_langchain(setup: Setup) -> RunTask:
    return _graph(setup, [returning_errors(tool) for tool in hand_written(setup)], retries_model=True)


def retrying_langchain(setup: Setup) -> RunTask:
    from langchain.agents.middleware import ToolRetryMiddleware

    retry = ToolRetryMiddleware(initial_delay=BACKOFF_MS / 1000)
    return _graph(setup, hand_written(setup), retry, retries_model=True)


def stock_crewai(setup: Setup) -> RunTask:
    from crewai.tools import tool

    return _crew(setup, [tool(each.__name__)(returning_errors(each)) for each in hand_written(setup)])


def reach_langchain(setup: Setup) -> RunTask:
    from agent_reach_lc import ReachMiddleware, ReachToolkit

    toolkit = ReachToolkit.from_registry(registry(setup))
    return _graph(setup, [], ReachMiddleware(toolkit, fallback_agent="stand_in"))


def reach_crewai(setup: Setup, **defaults: Any) -> RunTask:
    from agent_reach_lc import ReachToolkit

    return _crew(setup, ReachToolkit.from_registry(registry(setup, **defaults)).get_crewai_tools())


CONTENDERS: dict[str, Callable[[Setup], RunTask]] = {
    "LangChain tools": plain_langchain,
    "LangChain tools, ToolRetryMiddleware": retrying_langchain,
    "CrewAI tools": stock_crewai,
    "Agent-Reach, ReachMiddleware": reach_langchain,
    "Agent-Reach, stock Crew": reach_crewai,
    "Agent-Reach, stock Crew, dedupe by order": functools.partial(reach_crewai, dedupe={"by": ["order_id"]}),
}
