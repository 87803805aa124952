"""`reach traces`, `reach trace` and `reach stats`: what a store has recorded."""

import re
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from agent_reach_lc.cli.console import fail, say, say_json, say_table
from agent_reach_lc.cli.options import AsJson, StoreUrl, existing_store

if TYPE_CHECKING:
    from agent_reach_lc.tracing.data import Trace
    from agent_reach_lc.tracing.reader import TraceReader

_COLOURS = {"failed": "red", "unknown": "red", "partial": "yellow", "pending": "yellow"}
_UNITS_S = {"s": 1, "m": 60, "h": 3600, "d": 86_400}
_SEARCHED_FOR_AN_ENDING = 1000


def traces(
    store: StoreUrl = None,
    limit: Annotated[int, typer.Option("--limit", "-n", min=1, max=10_000, help="How many to show.")] = 20,
    tool: Annotated[str | None, typer.Option(help="Only those that called this tool.")] = None,
    agent: Annotated[str | None, typer.Option(help="Only those in which this agent worked.")] = None,
    principal: Annotated[str | None, typer.Option(help="Only this user's.")] = None,
    failed: Annotated[bool, typer.Option("--failed", help="Only those in which something failed.")] = False,
    since: Annotated[str | None, typer.Option(help="Only the recent: 30m, 12h, 7d.")] = None,
    save: Annotated[Path | None, typer.Option(help="Add them to this replay set.")] = None,
    as_json: AsJson = False,
) -> None:
    """List the latest traces."""
    from agent_reach_lc.tracing.tree import duration

    if tool and agent:
        fail("Give --tool or --agent, not both.")
    with _reader(store) as recorded:
        found = recorded.list(
            limit=limit, principal=principal, tool=tool, agent=agent, failed=failed, since=_moment(since)
        )
        if save:
            _save(save, [trace for one in reversed(found) if (trace := recorded.get(one.trace_id))])
            return
    if as_json:
        say_json([asdict(summary) for summary in found])
    elif not found:
        say("There are no such traces.")
    else:
        rows = [
            [
                one.trace_id,
                time.strftime("%m-%d %H:%M:%S", time.localtime(one.started)),
                duration(one.duration_ms),
                one.status + (f" ({one.failures} failed)" if one.failures and one.spans > 1 else ""),
                str(one.calls),
                f"{one.tokens:,}",
                one.principal or "",
                one.name + (f": {one.input}" if one.input else ""),
            ]
            for one in found
        ]
        say_table(["Trace", "Started", "Took", "Status", "Calls", "Tokens", "Principal", "What"], rows)


def trace(
    trace_id: Annotated[str, typer.Argument(metavar="ID", help="A trace's id, the end of one, or `last`.")],
    store: StoreUrl = None,
    content: Annotated[
        bool, typer.Option("--content", "-c", help="Show prompts, replies and results.")
    ] = False,
    save: Annotated[Path | None, typer.Option(help="Add it to this replay set.")] = None,
    html: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write it as a web page, with its content.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Show one trace as a tree with times."""
    from agent_reach_lc.tracing.tree import duration, tree_of

    with _reader(store) as recorded:
        found = _find(recorded, trace_id)
    if save:
        _save(save, [found])
    if html:
        _save_page(html, found)
    if save or html:
        return
    if as_json:
        say_json(asdict(found))
        return
    about = found.summary
    started = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(about.started))
    parts = [about.status, started, duration(about.duration_ms), f"{about.tokens:,} tokens"]
    say(
        "  ·  ".join(
            [f"Trace {about.trace_id}", *parts, *([f"for {about.principal}"] if about.principal else [])]
        )
    )
    for line in tree_of(found, with_content=content):
        say(line.text, style=_COLOURS.get(line.status))
    if not found.is_whole:
        say("This trace is very long, so only its last spans are shown.", style="yellow")


def stats(
    store: StoreUrl = None,
    days: Annotated[int, typer.Option(min=1, max=90, help="UTC days to count, today included.")] = 7,
    as_json: AsJson = False,
) -> None:
    """Show each tool's success rate, latency, cache hits, tokens saved, weak matches and drift."""
    from agent_reach_lc.tracing.tree import duration, percent

    with _reader(store) as recorded:
        found, dropped = recorded.stats(days=days), recorded.dropped(days=days)
    if as_json:
        say_json([asdict(tool) for tool in found])
    elif not found:
        say(f"No calls were recorded in the last {days} days.")
    else:
        heading = ["Tool", "Calls", "Success", "p50", "p95", "Failed", "Unknown", "Retries", "Cache hits"]
        rows = [
            [
                tool.tool_id,
                f"{tool.calls:,}",
                percent(tool.success_rate),
                *map(duration, (tool.p50_ms, tool.p95_ms)),
                *(
                    f"{n:,}"
                    for n in (tool.failed, tool.unknown, tool.retries, tool.cache_hits, tool.fallbacks)
                ),
                f"{tool.tokens_saved:,}",
                f"{tool.weak_matches:,} of {tool.matches:,}" if tool.matches else "-",
                f"{tool.drift:,}",
            ]
            for tool in found
        ]
        say_table([*heading, "Fallbacks", "Tokens saved", "Weak matches", "Drift"], rows)
    if dropped:
        say(f"{dropped:,} spans were dropped, so these counts may be low.", style="yellow", err=True)


@contextmanager
def _reader(url: str | None) -> "Iterator[TraceReader]":
    """With no `Reach`, which takes longer to import than a million spans take to list."""
    from agent_reach_lc.store import open_store
    from agent_reach_lc.tracing.outcomes import Outcomes
    from agent_reach_lc.tracing.reader import TraceReader
    from agent_reach_lc.tracing.recorder import Recorder

    with closing(open_store(existing_store(url))) as store:
        yield TraceReader(Recorder(False), store, Outcomes(store))


def _moment(age: str | None) -> float:
    if age is None:
        return 0.0
    if not (found := re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?([smhd])", age.strip().lower())):
        fail(f"--since takes an age such as 30m, 12h or 7d, not {age!r}.")
    return time.time() - float(found[1]) * _UNITS_S[found[2]]


def _find(recorded: "TraceReader", wanted: str) -> "Trace":
    if found := recorded.get(wanted):
        return found
    latest = recorded.list(limit=1 if wanted == "last" else _SEARCHED_FOR_AN_ENDING)
    ids = [one.trace_id for one in latest if wanted == "last" or one.trace_id.endswith(wanted.lower())]
    if len(ids) > 1:
        fail(f"{len(ids)} traces end in {wanted!r}. Give more of the id.")
    if not ids or not (found := recorded.get(ids[0])):
        fail(f"There is no trace {wanted!r} in this store. `reach traces` lists them.", 1)
    return found


def _save_page(path: Path, found: "Trace") -> None:
    from agent_reach_lc.display.page import save_page

    try:
        save_page(path, found)
    except OSError as error:
        fail(f"Cannot write {path}: {error.strerror}.")
    say(f"Wrote {path}, which only you can read. It holds the trace's prompts and results.")


def _save(path: Path, found: "list[Trace]") -> None:
    from agent_reach_lc.replay.sets import save_replay_set

    cases = save_replay_set(path, found)
    say(f"Saved {len(found)} trace(s). {path} has {cases} case(s). Read it before you commit it.")
