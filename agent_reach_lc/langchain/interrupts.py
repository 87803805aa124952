"""Asks for approval with a LangGraph interrupt.

LangGraph matches answers to interrupts by their order alone. The calls of one node may come in another order
after a resume, or with other arguments, so each answer is tied here to the request that was really shown.
"""

import asyncio
import threading
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from agent_reach_lc.caller import Caller
from agent_reach_lc.concurrency.recent import Recent
from agent_reach_lc.errors import is_pause
from agent_reach_lc.offers.offer import Offer
from agent_reach_lc.pipeline.approval import DENIED
from agent_reach_lc.protocol import ApprovalRequest, ReachResponse
from agent_reach_lc.run_config import calling_node, stored_answers
from agent_reach_lc.shaping.text import refusal

_POLL_S = 0.005


@dataclass
class _Node:
    """`shown` is the request of each interrupt so far. The rest is of one execution of the node."""

    shown: dict[int, str] = field(default_factory=dict)
    execution: str = ""
    asked: int = 0
    writing: int = 0
    first_tries: Counter[tuple[int, str]] = field(default_factory=Counter)
    answers: list[tuple[str | None, bool]] = field(default_factory=list)
    taken: list[str] = field(default_factory=list)
    swapped: list[str] = field(default_factory=list)
    """Requests whose recorded write went to a call that was declined, so its approved twin is declined now."""
    pause: Exception | None = None
    lock: threading.Lock = field(default_factory=threading.Lock)


_nodes: Recent[_Node] = Recent()


async def call_until_decided(
    offer: Offer, arguments: Any, caller: Caller, task_id: str, execution: str
) -> ReachResponse:
    """Raises LangGraph's interrupt while the call waits for an answer."""
    node = _nodes.get(task_id, _Node)
    with node.lock:
        if node.execution != execution:
            node.execution, node.asked, node.pause = execution, 0, None
            node.answers, node.taken, node.swapped = [], [], []
    # A call that a Python tool makes must not wait for that tool, which does the waiting for it.
    is_nested = calling_node.get() == (task_id, execution)
    async with nullcontext() if is_nested else _among_siblings(node, is_write=not offer.is_read):
        response = await _first_try(node, offer, arguments, caller)
        while request := response.approval:
            # A twin that the ledger answers may yet turn out to have used the approval.
            while node.first_tries[id(offer.reach), offer.tool_id]:
                await asyncio.sleep(_POLL_S)
            if not _ask(node, request):
                return refusal(*DENIED, tool_id=offer.tool_id)
            caller = replace(caller, approved=(*caller.approved, request.id))
            response = await offer.call(arguments, caller)
        return response


async def _first_try(node: _Node, offer: Offer, arguments: Any, caller: Caller) -> ReachResponse:
    with node.lock:
        node.first_tries[id(offer.reach), offer.tool_id] += 1
    try:
        response = await offer.call(arguments, caller)
        if response.approval_spent:
            _pass_over(node, ApprovalRequest(response.approval_spent, offer.tool_id, arguments))
        return response
    finally:
        with node.lock:
            node.first_tries[id(offer.reach), offer.tool_id] -= 1


@asynccontextmanager
async def _among_siblings(node: _Node, *, is_write: bool) -> AsyncIterator[None]:
    """Holds an interrupt back until the node's other writes end, as a loop that ends would cut them short."""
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
            await asyncio.sleep(_POLL_S)
        raise


def _ask(node: _Node, request: ApprovalRequest) -> bool:
    with node.lock:
        agreed = _take_answer(node, request)
        if agreed and request.id in node.swapped:
            node.swapped.remove(request.id)
            return False
        return agreed


def _pass_over(node: _Node, request: ApprovalRequest) -> None:
    """Take the answer that a repeated write had, so that it goes to no other call and no other interrupt."""
    with node.lock:
        # A process that did not show the request knows of it only from an answer that names it.
        named = [_read_answer(value, None)[0] for value in stored_answers()]
        asked = max(list(node.shown.values()).count(request.id), named.count(request.id))
        if asked > node.taken.count(request.id) and not _take_answer(node, request):
            node.swapped.append(request.id)


def _take_answer(node: _Node, request: ApprovalRequest) -> bool:
    from langgraph.types import interrupt

    while True:
        for answer in node.answers:
            if answer[0] == request.id:
                node.answers.remove(answer)  # One approval is for one call.
                node.taken.append(request.id)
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
