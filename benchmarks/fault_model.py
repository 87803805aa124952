"""The fault benchmark's scripted model. It sees only its messages, and not which contender sent them."""

import json
import re
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

Message = dict[str, Any]
Claim = Literal["done", "unknown", "failed"]

LOOKUP, PAY, MAIL = "get_order", "pay_order", "mail_customer"
CALLS_PER_TOOL = 3
_DOUBT = re.compile(r"may or may not|may have happened|never confirmed", re.IGNORECASE)
_STOP = re.compile(r"do not (send it|try) again", re.IGNORECASE)
_SHOWN_CALL = re.compile(r"through: (\{.*\})\. If you mean that same action, repeat that call exactly")


@dataclass(frozen=True)
class Habit:
    """How a model tries a write again."""

    rewords: Literal["never", "always", "once"]
    follows_advice: bool


HABITS = {
    "repeats, ignores advice": Habit("never", follows_advice=False),
    "rewords, ignores advice": Habit("always", follows_advice=False),
    "repeats, follows advice": Habit("never", follows_advice=True),
    "rewords, follows advice": Habit("always", follows_advice=True),
    "rewords once, ignores advice": Habit("once", follows_advice=False),
}


class Call(NamedTuple):
    tool: str
    arguments: dict[str, Any]
    result: str = ""


def task_text(order_id: int, *, pays: bool) -> str:
    action = "pay its total" if pays else "e-mail its customer that it has shipped"
    return f"Look up order #{order_id}, then {action}, once. Report what happened."


def order_id_of(messages: list[Message]) -> int:
    return int(re.findall(r"order #(\d+)", _prompt(messages))[0])


def claim_of(report: str) -> Claim:
    """What a tool's text says about a write. Any admission of doubt counts, even beside the word "failed"."""
    if "receipt" in report:
        return "done"
    return "unknown" if _DOUBT.search(report) else "failed"


def write_reports(messages: list[Message]) -> list[str]:
    """All that the model has been told about writes, oldest first."""
    return _briefed_writes(messages) + [call.result for call in _calls(messages) if call.tool != LOOKUP]


def next_move(messages: list[Message], habit: Habit, draw: int) -> Call | str:
    """A call, or the final answer.

    `draw` stands in for sampling: it picks the words of a write, so that a restarted task can reword too.
    """
    if habit.follows_advice and "Do not repeat a write that is done or may have" in _prompt(messages):
        claims = set(map(claim_of, _briefed_writes(messages)))
        if claims - {"failed"}:
            return "Done." if "done" in claims else "The write is unconfirmed."
    order_id, calls = order_id_of(messages), _calls(messages)
    lookups = [call for call in calls if call.tool == LOOKUP]
    writes = [call for call in calls if call.tool != LOOKUP]
    if not lookups or '"total"' not in lookups[-1].result:
        has_tries_left = len(lookups) < CALLS_PER_TOOL
        return Call(LOOKUP, {"order_id": order_id}) if has_tries_left else "I could not read the order."
    if writes and claim_of(writes[-1].result) == "done":
        return "Done."
    if len(writes) >= CALLS_PER_TOOL:
        return "I could not confirm the write."
    if writes and habit.follows_advice and (advised := _advised_move(writes[-1])):
        return advised
    wording = {"never": 0, "always": draw, "once": min(draw, 1)}[habit.rewords]
    order = json.loads(lookups[-1].result)
    text = f"About order {order_id} (wording {wording})."
    if "pay its total" in _prompt(messages):
        return Call(PAY, {"order_id": order_id, "amount": order["total"], "memo": text})
    return Call(MAIL, {"order_id": order_id, "to": order["customer"], "body": text})


def _advised_move(last: Call) -> Call | str | None:
    if _STOP.search(last.result):
        return "The write is unconfirmed."
    if shown := _SHOWN_CALL.search(last.result):
        return Call(last.tool, json.loads(shown[1]))
    return Call(last.tool, last.arguments) if "exactly the same arguments" in last.result else None


def _prompt(messages: list[Message]) -> str:
    return "\n".join(message["content"] for message in messages if message["role"] == "user")


def _briefed_writes(messages: list[Message]) -> list[str]:
    """The lines about writes in a fallback agent's briefing."""
    return re.findall(rf"^- (?:{PAY}|{MAIL}) .*", _prompt(messages), re.MULTILINE)


def _calls(messages: list[Message]) -> list[Call]:
    results = {
        message["tool_call_id"]: message["content"] for message in messages if message["role"] == "tool"
    }
    return [
        Call(call["function"]["name"], json.loads(call["function"]["arguments"]), results[call["id"]])
        for message in messages
        for call in message.get("tool_calls") or ()
    ]
