"""Long tasks. Another principal's task is the same as a missing one."""

from typing import Annotated, Any

from fastapi import Body, Query, Response

from agent_reach_lc.gateway import messages
from agent_reach_lc.gateway.door import CALLBACKS
from agent_reach_lc.gateway.routes.calls import delivered, key_of
from agent_reach_lc.gateway.routes.records import Limit, Whose
from agent_reach_lc.gateway.visits import Refused, Visit, reply, router
from agent_reach_lc.protocol import ReachResponse
from agent_reach_lc.tasks.model import Task, TaskEnded

routes = router("tasks")
Wait = Annotated[float, Query(ge=0, le=30, description="Seconds to wait for it.")]


@routes.get("/tasks", response_model=list[Task])
async def list_tasks(
    visit: Visit, principal: Whose = None, limit: Limit = 100, everyone: bool = False
) -> Response:
    """The caller's tasks or, with the right `audit`, everyone's. Newest first."""
    reach = visit.reach("audit" if everyone else "call")
    tasks = await reach.tasks.alist(limit=limit, everyone=everyone, caller=visit.as_principal(principal))
    # A tool may start one for its caller, whose token is not for that task's tool.
    return reply([task for task in tasks if task.name not in reach.tools or visit.holder.may_read(task.name)])


@routes.get("/tasks/{task_id}", response_model=Task)
async def get_task(
    visit: Visit,
    task_id: str,
    principal: Whose = None,
    wait_s: Wait = 0,
    after: Annotated[int | None, Query(description="Stop waiting at an event numbered above this.")] = None,
    everyone: bool = False,
) -> Response:
    """A task's state and progress."""
    tasks, caller = visit.reach("audit" if everyone else "call").tasks, visit.as_principal(principal)
    task = await tasks.aget(task_id, after=after, wait_s=wait_s, everyone=everyone, caller=caller)
    if task is None:
        raise Refused(404, "unknown_task", "There is no such task.")
    return reply(task)


@routes.get("/tasks/{task_id}/result", response_model=ReachResponse)
async def task_result(visit: Visit, task_id: str, principal: Whose = None, wait_s: Wait = 0) -> Response:
    """A task's response, which is `pending` until it ends."""
    tasks = visit.reach("call").tasks
    return await visit.answer(
        await tasks.aresult(task_id, wait_s=wait_s, caller=visit.as_principal(principal))
    )


@routes.post("/tasks/{task_id}/cancel", response_model=ReachResponse)
async def cancel_task(visit: Visit, task_id: str, principal: Whose = None) -> Response:
    """Stop a task, and say how it ended. A write that had been sent is `unknown`."""
    reach, caller = visit.reach("call"), visit.as_principal(principal)
    if visit.holder.entry.writes != "allow" and (task := await reach.tasks.aget(task_id, caller=caller)):
        tool = reach.tools.get(task.name)
        if not (tool and tool.is_read):
            raise PermissionError(f"The token {visit.holder.name!r} may not write, nor stop a write.")
    return await visit.answer(await reach.tasks.acancel(task_id, caller=caller))


@routes.post("/jobs", response_model=ReachResponse)
async def submit_job(visit: Visit, body: messages.Submit) -> Response:
    """Start a job that a worker has registered, such as a routed task or a crew. `arguments` are its inputs."""
    tasks, key = visit.reach("jobs").tasks, key_of(visit, body)
    caller = await delivered(visit, body.delivery, visit.caller(body.context), key)
    return await visit.answer(
        await tasks.asubmit(
            body.name, body.arguments, idempotency_key=key, deadline_s=body.deadline_s, caller=caller
        )
    )


@routes.post(CALLBACKS + "/{token}")
async def call_back(visit: Visit, token: str, body: Annotated[Any, Body()] = None) -> Response:
    """A provider's `{"result": ...}`, `{"error": ...}` or `{"progress": ...}`. The path is its only credential."""
    if not await visit.body():
        raise Refused(422, "invalid_request", 'Send JSON, such as {"result": ...}.')
    try:
        task = await visit.gateway.reach.tasks.acall_back(token, body)
    except LookupError:
        raise Refused(404, "not_found", "This callback is of no task.") from None
    except TaskEnded as error:
        raise Refused(409, "task_ended", str(error)) from None
    except ValueError as error:
        raise Refused(422, "invalid_request", str(error)) from None
    return reply({"task_id": task.id, "state": task.state})
