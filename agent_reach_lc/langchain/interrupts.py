"""Asks for approval with a LangGraph interrupt.

LangGraph matches answers to interrupts by their order alone. The calls of one node may come in another order
after a resume, or with other arguments, so each answer is tied here to the request that was really shown.
"""

import asyncio
import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import asdict, dataclass, field
from typing import Any

from agent_reach_lc.concurrency.recent import Recent
from agent_reach_lc.errors import is_pause
from agent_reach_lc.protocol import ApprovalRequest


@dataclass
class _Node:
    """`shown` is the request of each interrupt so far. The rest is of one execution of the node."""

    shown: dict[int, str] = field(default_factory=dict)
    execution: str = ""
    asked: int = 0
    writing: int = 0
    answers: list[tuple[str | None, bool]] = field(default_factory=list)
    pause: Exception | None = None
    lock: threading.Lock = field(default_factory=threading.Lock)


_nodes: Recent[_Node] = Recent()


@asynccontextmanager
async def among_siblings(task_id: str, *, is_write: bool) -> AsyncIterator[None]:
    """Holds an interrupt back until the node's other writes end, as a loop that ends would cut them short."""
    node = _nodes.get(task_id, _Node)
    with node.lock:
        node.writing += is_write
    try:
        try:
            yield
        finally:
            with node.lock:
                node.writing -= is_write
    except Exception as error:
        while is_pause(error) and node.writing:
            await asyncio.sleep(0.005)
        raise


def ask(request: ApprovalRequest, task_id: str, execution: str) -> bool:
    """The answer to this request. Raises LangGraph's interrupt while there is none."""
    from langgraph.types import interrupt

    node = _nodes.get(task_id, _Node)
    with node.lock:
        if node.execution != execution:
            node.execution, node.asked, node.answers, node.pause = execution, 0, [], None
        while True:
            for answer in node.answers:
                if answer[0] == request.id:
                    node.answers.remove(answer)  # One approval is for one call.
                    return answer[1]
            if node.pause:
                raise node.pause  # A node shows one interrupt, so all of its calls must raise the same.
            try:
                value = interrupt({"type": "reach_approval", **asdict(request)})
            except Exception as error:
                if is_pause(error):
                    node.shown[node.asked], node.pause = request.id, error
                raise
            node.answers.append(_read_answer(value, node.shown.get(node.asked)))
            node.asked += 1


def _read_answer(value: Any, shown: str | None) -> tuple[str | None, bool]:
    """`True`, or `{"approve": ID}`, which also holds in a process that did not show the request."""
    if isinstance(value, dict):
        for key in ("approve", "reject"):
            if isinstance(value.get(key), str):
                return value[key], key == "approve"
        value = value.get("approve")
    return shown, value is True
