"""Turns a call to a `mode: task` tool into a task, and tells a provider where to call back."""

from collections import deque
from contextvars import ContextVar
from dataclasses import dataclass, field, replace

from agent_reach_lc.pipeline.credentials import hide_secrets
from agent_reach_lc.pipeline.services import Services
from agent_reach_lc.protocol import CallError, Grant, Next, ReachRequest, ReachResponse, Stage
from agent_reach_lc.redaction import redactor_for
from agent_reach_lc.registry.entries import ToolEntry

KEPT_EVENTS = 100
_HANDED_OVER = CallError("task_pending", "The provider has the work, and will call back.", no_effect=False)
Report = tuple[str, float | None, float | None]


@dataclass(slots=True, repr=False)
class RunningTask:
    """The task that some code runs in.

    Attributes:
        callback_token: Finishes this task, and no other. Only a tool with `task.callback` has one.
        is_stopped: The task was cancelled, ran out of time or went to another worker. A thread cannot be
            interrupted, so a long sync function should look at this.
    """

    id: str
    callback_token: str | None = None
    callback_url: str | None = None
    is_stopped: bool = False
    request: ReachRequest | None = None
    reports: deque[Report] = field(default_factory=lambda: deque(maxlen=KEPT_EVENTS))


running_task: ContextVar[RunningTask | None] = ContextVar("reach_task", default=None)


def current_task() -> RunningTask | None:
    """The task that this code runs in, if any."""
    return running_task.get()


def report_progress(message: str, *, done: float | None = None, total: float | None = None) -> None:
    """Tell whoever waits for the current task how it is going. It never blocks; outside a task it does nothing."""
    if task := running_task.get():
        secrets = task.request.attempt.secrets if task.request else ()
        amounts = [None if amount is None else float(amount) for amount in (done, total)]
        task.reports.append((redactor_for(secrets).text(str(message)), amounts[0], amounts[1]))


def _task_of(request: ReachRequest) -> RunningTask | None:
    """Not the task of a call that its function makes in turn."""
    task = running_task.get()
    return task if task and task.request is request else None


def build(tool: ToolEntry, services: Services) -> Stage | None:
    if tool.mode != "task":
        return None

    async def task(request: ReachRequest, call: Next) -> ReachResponse:
        if request.stands_in_for and tool.task.callback:
            return ReachResponse.failure("unavailable", "A tool that answers by callback cannot stand in.")
        if request.stands_in_for or _task_of(request):
            response = await call(request)
            if response.status == "pending":
                response.error = response.error or _HANDED_OVER
            return response
        return await services.accept_task(tool, request)

    return task


def build_callback(tool: ToolEntry, services: Services) -> Stage | None:
    if not tool.calls_back:
        return None
    argument = tool.task.callback_argument

    async def callback(request: ReachRequest, call: Next) -> ReachResponse:
        task, attempt = _task_of(request), request.attempt
        assert task is not None
        arguments, grant = request.arguments, attempt.grant
        attempt.secrets += (str(task.callback_token).partition(".")[2],)
        if task.callback_url:
            headers = {"reach-task-id": task.id, "reach-callback-url": task.callback_url}
            attempt.grant = replace(
                grant or Grant(()), headers={**(grant.headers if grant else {}), **headers}
            )
        if argument:
            request.arguments = {**arguments, argument: task.callback_url}
        try:
            response = await call(request)
        finally:
            request.arguments, attempt.grant = arguments, grant
        if response.error is None or attempt.accepted:
            # The reply only says that the work was taken, so no stage above may judge it as a result.
            response = ReachResponse("pending", upstream=response.upstream)
        hide_secrets(response, attempt)
        return response

    return callback
