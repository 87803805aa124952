"""Commands that show, wait for, cancel and submit long tasks."""

from dataclasses import asdict
from datetime import datetime
from typing import TYPE_CHECKING, Annotated, Any

import typer

from agent_reach_lc.cli import options
from agent_reach_lc.cli.console import fail, say, say_json, say_table

if TYPE_CHECKING:
    from agent_reach_lc.reach import Reach
    from agent_reach_lc.tasks.model import Progress, Task

app = typer.Typer(help="See, wait for and cancel long tasks.", no_args_is_help=True, rich_markup_mode=None)
TaskId = Annotated[str, typer.Argument(metavar="ID")]


@app.command("list")
def list_tasks(
    store: options.StoreUrl = None,
    principal: options.PrincipalId = None,
    limit: Annotated[int, typer.Option(min=1)] = 20,
    as_json: options.AsJson = False,
) -> None:
    """List the latest tasks: everyone's, or those of --principal."""
    who = options.principal_of(principal)
    with options.open_store_alone(store) as reach:
        tasks = reach.tasks.list(limit=limit, principal=who, everyone=who is None)
    if as_json:
        say_json([asdict(task) for task in tasks])
    elif tasks:
        say_table(["Id", "Accepted", "Name", "Principal", "State", "Progress"], map(_row, tasks))
    else:
        say("There are no tasks.")


@app.command()
def show(task_id: TaskId, store: options.StoreUrl = None, as_json: options.AsJson = False) -> None:
    """Show a task and its progress events."""
    with options.open_store_alone(store) as reach:
        task = _find(reach, task_id)
    if as_json:
        say_json(asdict(task))
        return
    say_table(["Id", "Accepted", "Name", "Principal", "State", "Trace"], [[*_row(task)[:-1], task.trace_id]])
    say(f"Deadline: {_when(task.deadline)}. Deliveries: {task.deliveries}.")
    for event in task.progress:
        say(f"{_when(event.at)}  {event}")


@app.command()
def wait(
    task_id: TaskId,
    store: options.StoreUrl = None,
    seconds: Annotated[float | None, typer.Option(min=0, help="Give up after this long.")] = None,
    as_json: options.AsJson = False,
) -> None:
    """Wait for a task and print its result. Progress goes to stderr. Exits as `reach call` does."""
    from agent_reach_lc.cli.calls import report

    with options.open_store_alone(store) as reach:
        owner = _find(reach, task_id).principal
        response = reach.tasks.result(task_id, wait_s=seconds, on_progress=show_progress, principal=owner)
    report(response, as_json)


@app.command()
def cancel(task_id: TaskId, store: options.StoreUrl = None, as_json: options.AsJson = False) -> None:
    """Stop a task. Exits with 0 if it is stopped, 1 if it had ended, and 3 if its write is unknown."""
    with options.open_store_alone(store) as reach:
        response = reach.tasks.cancel(task_id, principal=_find(reach, task_id).principal)
    is_stopped = response.error is not None and response.error.code == "cancelled"
    if as_json:
        say_json(asdict(response))
    elif is_stopped and response.status == "failed" and response.error:
        say(response.error.message)
    else:
        say(response.text if is_stopped or response.status == "pending" else "The task had already ended.")
    raise typer.Exit(3 if response.status == "unknown" else int(not is_stopped))


@app.command()
def submit(
    job: Annotated[str, typer.Argument(metavar="JOB", help="A worker's job: agents, or crew:NAME.")],
    inputs: Annotated[list[str] | None, typer.Argument(help="NAME=VALUE pairs, or a JSON object.")] = None,
    store: options.StoreUrl = None,
    principal: options.PrincipalId = None,
    key: Annotated[str | None, typer.Option(help="An idempotency key.")] = None,
    deadline: Annotated[float, typer.Option(min=1, max=30 * 86_400, help="In seconds.")] = 3600,
) -> None:
    """Queue a job for the workers, and print its task's id."""
    from agent_reach_lc.cli.calls import parsed

    who = options.principal_of(principal)
    with options.open_store_alone(store) as reach:
        if not reach.tasks.has_workers:
            fail("Jobs reach workers through Redis. Give --store redis://host:port/0.")
        response = reach.tasks.submit(
            job, parsed(inputs), idempotency_key=key, deadline_s=deadline, principal=who
        )
    say(response.task_id) if response.task_id and response.status != "unknown" else fail(response.text, 1)


def show_progress(event: "Progress") -> None:
    say(str(event), style="cyan", err=True)


def _find(reach: "Reach", task_id: str) -> "Task":
    """Whoever can open the store owns it, and sees every principal's tasks."""
    return reach.tasks.get(task_id, everyone=True) or fail(f"There is no task {task_id!r}.", 1)


def _when(moment: float) -> str:
    return f"{datetime.fromtimestamp(moment):%Y-%m-%d %H:%M:%S}"


def _row(task: "Task") -> list[Any]:
    state = f"{task.state} ({task.status})" if task.has_ended else task.state
    latest = str(task.progress[-1]) if task.progress else ""
    return [task.id, _when(task.created_at), task.name, task.principal or "-", state, latest]
