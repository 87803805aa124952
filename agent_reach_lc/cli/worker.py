"""`reach worker`: runs long tasks, routed tasks and crews."""

import logging
import signal
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from agent_reach_lc.cli import options
from agent_reach_lc.cli.console import fail, say
from agent_reach_lc.cli.crew import Engine

if TYPE_CHECKING:
    from agent_reach_lc.reach import Reach


class _Briefly(logging.Filter):
    """Docket logs a traceback for each try while Redis is down. One line a minute says as much."""

    def __init__(self) -> None:
        super().__init__()
        self._said_at: dict[str, float] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        if record.created < self._said_at.get(kind := str(record.msg), 0) + 60:
            return False
        self._said_at[kind] = record.created
        if record.exc_info:
            record.msg, record.args, record.exc_info = (
                f"{record.getMessage()} ({record.exc_info[1]})",
                (),
                None,
            )
        return True


def worker(
    registry: options.Registries = None,
    store: options.StoreUrl = None,
    secrets: options.SecretsFolder = None,
    concurrency: Annotated[
        int, typer.Option(min=1, help="The most tool tasks at once, and of each job.")
    ] = 50,
    lease: Annotated[
        float, typer.Option(min=1, help="Seconds after which a dead worker's tasks go to another.")
    ] = 15,
    catalog: Annotated[str, typer.Option(help="The gateways' catalog, which it follows.")] = "default",
    model: Annotated[
        str | None,
        typer.Option(envvar="REACH_MODEL", help="The model for agents and crews, as provider:name."),
    ] = None,
    crew: Annotated[
        list[Path] | None, typer.Option(help="A crew to run as the job crew:NAME, named after its file.")
    ] = None,
    engine: Annotated[Engine, typer.Option("--on", help="What runs a crew's agents.")] = Engine.crewai,
) -> None:
    """Run the store's tasks. The first Ctrl-C or SIGTERM lets running tasks finish; a second hands them back."""
    import asyncio

    from agent_reach_lc.cli.worker_jobs import register_jobs

    if store is None:
        fail("A worker takes its tasks from a store. Name it with --store redis://host:port/0.")
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    for name in ("docket.worker", "docket.strikelist", "docket._redelivery"):
        logging.getLogger(name).addFilter(_Briefly())
    with options.open_reach(registry, store=store, secrets=secrets, approver=None) as reach:
        jobs = register_jobs(reach, model, crew or [], engine)
        asyncio.run(_work(reach, catalog, jobs, concurrency, lease))


async def _work(reach: "Reach", catalog: str, jobs: list[str], concurrency: int, lease_s: float) -> None:
    import asyncio

    await reach.catalog.ajoin(name=catalog, publish=False)
    working = asyncio.create_task(reach.tasks.awork(concurrency=concurrency, lease_s=lease_s))
    loop = asyncio.get_running_loop()

    def stop() -> None:
        first = "Stopping once the running tasks end. Stop it again to hand them back instead."
        say("Handing the running tasks back." if working.cancelling() else first, err=True)
        working.cancel()

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: loop.call_soon_threadsafe(stop))
    tools = sum(tool.mode == "task" for tool in reach.tools.values())
    say(f"Working on {tools} task tools{''.join(f', the job {name}' for name in jobs)}.")
    await asyncio.wait([working])
    if not working.cancelled():
        working.result()
