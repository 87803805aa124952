"""Measures result shaping on recorded replies, counted with the real o200k tokenizer.

    python benchmarks/shaping.py --data FOLDER [--headroom PYTHON]

FOLDER holds `index.json`, a list of {"file", "task", "keep_fields"}. The shaper never sees `keep_fields`:
they only say which values a reader wanted. PYTHON is an interpreter that has `headroom-ai` installed.
"""

import argparse
import json
import os
import statistics
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from functools import partial, reduce
from pathlib import Path
from typing import Any

from langchain_core.tools import StructuredTool
from rs_bpe.bpe import openai

from agent_reach_lc.jsontext import dumps
from agent_reach_lc.shaping import paths
from agent_reach_lc.shaping.budget import fit
from agent_reach_lc.shaping.fields import FieldPaths
from agent_reach_lc.shaping.reading import read
from agent_reach_lc.shaping.tables import expand
from agent_reach_lc.shaping.tokens import approximate_tokens, estimate_tokens

BUDGET = 4000
HANDLE = "r_5f0c9a1e77b2"
TOKENIZER = openai.o200k_base()

HEADROOM = """
import json, sys
from headroom import compress
task, reply = json.load(sys.stdin)
call = {"id": "c", "type": "function", "function": {"name": "fetch", "arguments": "{}"}}
messages = [
    {"role": "user", "content": task},
    {"role": "assistant", "content": None, "tool_calls": [call]},
    {"role": "tool", "tool_call_id": "c", "content": reply},
]
print(json.dumps(compress(messages, model="gpt-4o").messages[-1]["content"]))
"""
OFFLINE = {
    "HEADROOM_OFFLINE": "1",
    "HEADROOM_TELEMETRY": "off",
    "HEADROOM_BEACON": "off",
    "HEADROOM_UPDATE_CHECK": "off",
    "HF_HUB_OFFLINE": "1",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
}

Steps = tuple[str | int, ...]


def scalars(value: Any, steps: Steps = ()) -> Iterator[tuple[Steps, Any]]:
    if not isinstance(value, (dict, list)):
        yield steps, value
        return
    for step, inner in value.items() if isinstance(value, dict) else enumerate(value):
        yield from scalars(inner, (*steps, step))


def is_cut_mark(value: Any) -> bool:
    return isinstance(value, str) and (value == "…" or ("…[+" in value and value.endswith("]")))


def places_shown(shown: Any, original: Any, steps: Steps = ()) -> set[Steps] | None:
    """The places of the original whose whole value is shown. None if `shown` is no excerpt of it."""
    if type(shown) is not type(original) or not isinstance(shown, (dict, list)):
        return {steps} if repr(shown) == repr(original) else set() if is_cut_mark(shown) else None
    places: set[Steps] = set()
    # Rows keep their order but may be skipped, so each is matched with the next one that it agrees with.
    indexes = iter(range(len(original)))
    for step, inner in shown.items() if isinstance(shown, dict) else enumerate(shown):
        candidates = [step] * (step in original) if isinstance(shown, dict) else indexes
        found = (places_shown(inner, original[at], (*steps, at)) for at in candidates)
        below = next((match for match in found if match is not None), None)
        if below is None:
            return None
        places |= below
    return places


def places_in_plain_cut(data: Any) -> set[Steps]:
    """The places whose whole value is within the first BUDGET real tokens of compact JSON."""
    text = dumps(data)
    low, high = 0, len(text)
    while low < high:
        middle = (low + high + 1) // 2
        low, high = (middle, high) if TOKENIZER.count(text[:middle]) <= BUDGET else (low, middle - 1)
    ends: dict[Steps, int] = {}

    def walk(value: Any, steps: Steps, position: int) -> int:
        if not isinstance(value, (dict, list)):
            ends[steps] = position + len(dumps(value))
            return ends[steps]
        for step, inner in value.items() if isinstance(value, dict) else enumerate(value):
            key_length = len(dumps(step)) + 1 if isinstance(step, str) else 0
            position = walk(inner, (*steps, step), position + 1 + key_length)
        return position + (1 if value else 2)

    assert walk(data, (), 0) == len(text)
    return {steps for steps, end in ends.items() if end <= low}


def reads_back(data: Any, steps: Steps, value: Any) -> bool:
    """Whether the texts of `read` alone give the value, each within the budget."""
    query, offset, pieces = reduce(paths.child, steps, paths.ROOT), 0, []
    while True:
        reading = read(data, query=query, offset=offset, max_tokens=BUDGET, handle=HANDLE)
        if TOKENIZER.count(reading.text) > BUDGET:
            return False
        if not reading.cut and not offset:
            return reading.text in (value, dumps(value))
        page = json.loads(reading.text)
        pieces.append(page["data"])
        if not reading.cut:
            return bool("".join(pieces) == value)
        offset = page["next"]["offset"]


def stock_message(data: Any) -> str:
    tool = StructuredTool.from_function(lambda: data, name="fetch", description="Fetch.")
    return str(tool.invoke({"type": "tool_call", "name": "fetch", "id": "c", "args": {}}).content)


def headroom_tokens(python: str, task: str, reply: str) -> int:
    done = subprocess.run(
        [python, "-c", HEADROOM],
        input=json.dumps([task, reply]),
        env=os.environ | OFFLINE,
        capture_output=True,
        text=True,
        check=True,
    )
    return TOKENIZER.count(json.loads(done.stdout.splitlines()[-1]))


def milliseconds(work: Callable[[], Any], repeats: int = 9) -> float:
    durations = []
    for _ in range(repeats):
        started = time.perf_counter()
        work()
        durations.append(time.perf_counter() - started)
    return statistics.median(durations) * 1000


def longest_stall(work: Callable[[], Any]) -> float:
    """The longest that this thread waits, in milliseconds, while another does the work."""
    worker = threading.Thread(target=work)
    longest, last = 0.0, time.perf_counter()
    worker.start()
    while True:
        now = time.perf_counter()
        longest, last = max(longest, now - last), now
        if not worker.is_alive():
            return longest * 1000
        time.sleep(0.001)


def shape(data: Any, intent: str | None = None) -> Any:
    return fit(data, max_tokens=BUDGET, handle=HANDLE, intent=intent)


def print_table(title: str, rows: list[dict[str, Any]]) -> None:
    lines = [list(rows[0]), ["---"] * len(rows[0])]
    lines += [
        [f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in row.values()] for row in rows
    ]
    print(f"\n## {title}\n", *("| " + " | ".join(line) + " |" for line in lines), "", sep="\n")


def report_budget(replies: list[dict[str, Any]], headroom: str | None) -> None:
    rows, left_out, recovered = [], 0, 0
    for reply in replies:
        data, stock = reply["data"], stock_message(reply["data"])
        values = dict(scalars(data))
        wanted = {steps for steps, value in scalars(reply["kept"]) if values.get(steps, ...) == value}
        row = {"reply": reply["file"], "stock tokens": TOKENIZER.count(stock)}
        if headroom:
            row["Headroom tokens"] = headroom_tokens(headroom, reply["task"], stock)
        row |= {"wanted values": len(wanted), "in plain cut": len(wanted & places_in_plain_cut(data))}
        for label, intent in (("ours", None), ("with intent", reply["task"])):
            text, is_cut = shape(data, intent)
            shown = places_shown(expand(json.loads(text)["data"] if is_cut else json.loads(text)), data)
            assert shown is not None, "the text shows something that is not in the reply"
            missing = values.keys() - shown
            left_out += len(missing)
            recovered += sum(reads_back(data, steps, values[steps]) for steps in missing)
            row |= {f"in {label}": len(wanted & shown), f"tokens, {label}": TOKENIZER.count(text)}
            row[f"ms, {label}"] = milliseconds(partial(shape, data, intent))
        if row["stock tokens"] > BUDGET:
            rows.append(row)
    print_table(f"No configuration, on replies over {BUDGET} tokens", rows)
    for label in ("ours", "with intent"):
        ours, plain = ([row[column] for row in rows] for column in (f"in {label}", "in plain cut"))
        ratio = statistics.median(mine / max(theirs, 1) for mine, theirs in zip(ours, plain, strict=True))
        over = sum(row[f"tokens, {label}"] > BUDGET for row in rows)
        print(f"{label}: {over} over budget; {sum(ours)} wanted values against {sum(plain)} in the plain cut")
        print(f"  ({sum(ours) / max(sum(plain), 1):.2f} times in all, median {ratio:.2f} times)")
    print(f"{recovered} of {left_out} values that were cut read back")


def report_keep_fields(replies: list[dict[str, Any]]) -> None:
    rows = []
    for reply in replies:
        kept = reply["kept"]
        # With room for all of it, so that only the lossless saving is counted.
        ours = TOKENIZER.count(fit(kept, max_tokens=10**6, handle=HANDLE).text)
        stock, compact = TOKENIZER.count(stock_message(kept)), TOKENIZER.count(dumps(kept))
        row = {"reply": reply["file"], "ours": ours, "stock JSON": stock, "compact JSON": compact}
        rows.append(row | {"stock / ours": stock / ours, "compact / ours": compact / ours})
    print_table("Tokens with keep_fields", rows)
    for column in ("stock / ours", "compact / ours"):
        print(f"median {column}: {statistics.median(row[column] for row in rows):.2f}")


def report_estimates(replies: list[dict[str, Any]]) -> None:
    texts = [dumps(reply["data"]) for reply in replies]
    print("\n## Estimates over real counts\n")
    for counter in (estimate_tokens, approximate_tokens):
        ratios = sorted(counter(text) / TOKENIZER.count(text) for text in texts)
        print(
            f"{counter.__name__}: {ratios[0]:.2f} to {ratios[-1]:.2f}, median {statistics.median(ratios):.2f}"
        )


def report_speed() -> None:
    def parcel(n: int) -> dict[str, Any]:
        owner = {"name": f"Customer {n % 977}", "url": f"https://api.example.com/customers/{n}"}
        return {
            "id": n,
            "state": ("sent", "lost")[n % 7 == 0],
            "owner": owner,
            "note": "Leave it next door. " * 4,
        }

    rows = []
    for label, length in (("200 B", 1), ("200 KB", 1000), ("2 MB", 10_000), ("20 MB", 100_000)):
        data = [parcel(n) for n in range(length)]
        with_intent = partial(shape, data, "Which parcels of customer 512 are lost?")
        row = {"size": label, "ms": f"{milliseconds(partial(shape, data)):.3f}"}
        row |= {"ms, with intent": f"{milliseconds(with_intent):.3f}"}
        rows.append(row | {"longest stall of another thread, ms": longest_stall(with_intent)})
    print_table("Time to shape", rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, required=True, metavar="FOLDER")
    parser.add_argument("--headroom", metavar="PYTHON")
    options = parser.parse_args()
    replies = json.loads((options.data / "index.json").read_bytes())
    for reply in replies:
        reply["data"] = json.loads((options.data / reply["file"]).read_bytes())
        reply["kept"] = FieldPaths(reply["keep_fields"]).keep(reply["data"])[0]
    report_budget(replies, options.headroom)
    report_keep_fields(replies)
    report_estimates(replies)
    report_speed()


if __name__ == "__main__":
    main()
