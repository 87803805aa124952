"""What the model is told about a response that is not a clean success."""

from typing import Any

from agent_reach_lc.protocol import ReachResponse

_FOR_THE_OWNER = ("drift:", "mistyped_field:")
_TELL_THE_USER = "Do not make up a result. Use another tool, or tell the user."
_NEXT_STEP = {
    "invalid_arguments": "Nothing was sent. Correct the arguments and call again.",
    "rejected": "Correct the call if you can; otherwise tell the user.",
    "not_found": "Check the arguments; otherwise tell the user.",
    "access_denied": "Do not try again; tell the user.",
    "approval_denied": "Do not try again; tell the user.",
    "writes_denied": "Do not try again; tell the user.",
    "approval_required": "Tell the user that it awaits approval.",
    **dict.fromkeys(
        (
            "held",
            "task_pending",
            "cancelled",
            "dry_run",
            "unclear_match",
            "unknown_tool",
            "bad_query",
            "handle_expired",
            "reply_too_large",
        ),
        "",
    ),
}
_UNKNOWN = (
    "This write may or may not have happened. Do not send it again, reworded or not. "
    "Check with a read if you can, and tell the user that it is unconfirmed."
)
_UNKNOWN_BUT_REPEATABLE = (
    "This write may or may not have happened. It is safe to call again with exactly the same arguments; "
    "do not reword it."
)


def notes_of(response: ReachResponse) -> list[str]:
    return [warning for warning in response.warnings if not warning.startswith(_FOR_THE_OWNER)]


def header_of(response: ReachResponse) -> dict[str, Any] | None:
    """What goes before a usable result, if anything must."""
    notes = notes_of(response) if response.warnings else None
    return {"status": response.status, "notes": notes} if notes else None


def explain(response: ReachResponse) -> str:
    """The text of a response that has no result."""
    error = response.error
    assert error is not None
    if response.status == "unknown":
        opening, step = "Outcome unknown", _UNKNOWN_BUT_REPEATABLE if error.retryable else _UNKNOWN
    elif response.status == "pending" and response.task_id:
        opening, step = "Pending", ""
    else:
        opening = "Not run" if response.status == "pending" else "Failed"
        step = _NEXT_STEP.get(error.code, _TELL_THE_USER)
    wait = f"It may work again in {error.retry_after_s + 0.5:.0f} s." if error.retry_after_s else ""
    notes = [note.partition(": ")[2] for note in notes_of(response)]
    message = error.message if error.message.endswith((".", "?", "!", "。")) else f"{error.message}."
    return " ".join(filter(None, [f"{opening} ({error.code}): {message}", wait, *notes, step]))


def refusal(code: str, message: str, *, tool_id: str = "") -> ReachResponse:
    """A finished response for a call that never reached a tool's pipeline."""
    response = ReachResponse.failure(code, message)
    response.tool_id, response.text = tool_id, explain(response)
    return response


def age(seconds: float) -> str:
    for unit, length in (("days", 86_400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:.0f} {unit}"
    return f"{seconds:.0f} s"
