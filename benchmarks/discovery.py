"""Measures tool discovery: ranking, learning, "no tool", clear matches and speed.

    python benchmarks/discovery.py --data FOLDER [--fastmcp-python PATH] [--vectors FILE]

FOLDER holds a folder for each set, with `tools.jsonl` (id, description, parameters), `queries.jsonl` and
optionally `history.jsonl` (query, relevant). Defaults were chosen on the queries at even positions, so the
odd ones are shown too. Every figure is with the default weights and threshold, unless it says otherwise.
"""

import argparse
import json
import math
import random
import shelve
import subprocess
import sys
import time
from collections.abc import Callable, MutableMapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean, quantiles

from agent_reach_lc.discovery.documents import Document, document_of
from agent_reach_lc.discovery.local import LocalEmbeddings
from agent_reach_lc.discovery.ranker import Ranker
from agent_reach_lc.discovery.score import WEAK_SCORE, Match
from agent_reach_lc.discovery.vectors import Embeddings
from agent_reach_lc.registry.entries import ToolEntry

K = 5
Ranking = Sequence[str]


@dataclass(frozen=True)
class Query:
    query: str
    relevant: list[str]


@dataclass(frozen=True)
class Set:
    folder: Path
    documents: list[Document]
    queries: list[Query]
    history: list[tuple[str, str]]

    @classmethod
    def load(cls, folder: Path) -> "Set":
        def rows(name: str) -> list[dict]:
            path = folder / f"{name}.jsonl"
            return [json.loads(line) for line in path.read_bytes().splitlines()] if path.exists() else []

        tools = [
            ToolEntry.model_construct(
                tool_id=row["id"],
                description=row["description"],
                parameters=row["parameters"],
                read_only=False,
            )
            for row in rows("tools")
        ]
        history = [(row["query"], tool_id) for row in rows("history") for tool_id in row["relevant"]]
        return cls(folder, list(map(document_of, tools)), [Query(**row) for row in rows("queries")], history)


class Remembering:
    """Embeds each text once, as the measures of quality rank the same queries many times."""

    def __init__(self, model: Embeddings, known: MutableMapping[str, list[float]]) -> None:
        self._model, self._known = model, known

    def embed_query(self, text: str) -> list[float]:
        if text not in self._known:
            self._known[text] = self._model.embed_query(text)
        return self._known[text]

    def embed_documents(self, texts: list[str]) -> list[list[float]]:
        return list(map(self.embed_query, texts))


def ndcg(ranking: Ranking, relevant: list[str]) -> float:
    gains = [1 / math.log2(place + 2) for place in range(K)]
    found = sum(gain for gain, tool_id in zip(gains, ranking, strict=False) if tool_id in relevant)
    return found / sum(gains[: len(relevant)])


def recall(ranking: Ranking, relevant: list[str]) -> float:
    return len(set(ranking) & set(relevant)) / len(relevant)


def percent(values: Sequence[float]) -> str:
    return f"{100 * fmean(values):5.1f}" if values else "    -"


def show_quality(label: str, rankings: Sequence[Ranking], queries: Sequence[Query]) -> None:
    def of(measure: Callable[[Ranking, list[str]], float], part: slice) -> str:
        pairs = zip(rankings[part], queries[part], strict=True)
        return percent([measure(ranking, query.relevant) for ranking, query in pairs if query.relevant])

    everything, held_out = slice(None), slice(1, None, 2)
    print(
        f"  {label:28} nDCG@5 {of(ndcg, everything)} (odd {of(ndcg, held_out)})"
        f"   recall@5 {of(recall, everything)} (odd {of(recall, held_out)})"
    )


def show_decisions(answers: Sequence[list[Match]], queries: Sequence[Query]) -> None:
    for label, part in (("all", slice(None)), ("odd", slice(1, None, 2))):
        pairs = list(zip(answers[part], queries[part], strict=True))
        firsts = [(found[0], found[0].tool_id in query.relevant) for found, query in pairs if found]
        answerable = [found for found, query in pairs if query.relevant]
        print(
            f"    {label}: answered {percent(list(map(bool, answerable)))},"
            f" no-tool rejected {percent([not found for found, query in pairs if not query.relevant])};"
            f" clear {percent([bool(found) and found[0].is_clear for found in answerable])},"
            f" of which right {percent([is_right for first, is_right in firsts if first.is_clear])};"
            f" weak and right {percent([is_right for first, is_right in firsts if first.score < WEAK_SCORE])}"
        )


def ids(answers: Sequence[list[Match]]) -> list[Ranking]:
    return [[match.tool_id for match in matches] for matches in answers]


def ranker_of(documents: Sequence[Document], embeddings: Embeddings | None) -> Ranker:
    ranker = Ranker(embeddings=embeddings)
    ranker.set_documents(documents)
    return ranker


def measure_ranking(label: str, data: Set, embeddings: Embeddings | None) -> None:
    ranker = ranker_of(data.documents, embeddings)
    show_quality(
        f"{label}, threshold 0",
        ids([ranker.rank(each.query, threshold=0) for each in data.queries]),
        data.queries,
    )
    for suffix, history in [("", []), *([(", after history", data.history)] if data.history else [])]:
        ranker.set_learned(history)
        answers = [ranker.rank(each.query) for each in data.queries]
        show_quality(label + suffix, ids(answers), data.queries)
        show_decisions(answers, data.queries)
    if data.history:
        measure_cold_tools(ranker, data)
    measure_small_registries(data, embeddings)


def measure_cold_tools(ranker: Ranker, data: Set) -> None:
    """Each half of the tools has history in turn, while the other half's queries are asked."""
    tool_ids = [document.id for document in data.documents]
    random.Random(0).shuffle(tool_ids)
    before: list[bool] = []
    after: list[bool] = []
    for cold in (set(tool_ids[::2]), set(tool_ids[1::2])):
        queries = [each for each in data.queries if each.relevant and cold.issuperset(each.relevant)]
        for hits, history in ((before, []), (after, [pair for pair in data.history if pair[1] not in cold])):
            ranker.set_learned(history)
            hits += [
                any(match.tool_id in each.relevant for match in ranker.rank(each.query, k=1))
                for each in queries
            ]
    print(f"    tools with no history: recall@1 {percent(before)}, and {percent(after)} once half have some")


def measure_small_registries(data: Set, embeddings: Embeddings | None, size: int = 8) -> None:
    draw = random.Random(0)
    found: list[bool] = []
    strays: list[list[Match]] = []
    for _ in range(100):
        documents = draw.sample(data.documents, size)
        ranker, present = ranker_of(documents, embeddings), {document.id for document in documents}
        for each in [each for each in data.queries if present.intersection(each.relevant)][:30]:
            found.append(any(match.tool_id in each.relevant for match in ranker.rank(each.query)))
        strays += [
            ranker.rank(each.query)
            for each in draw.sample(data.queries, 10)
            if present.isdisjoint(each.relevant)
        ]
    print(
        f"    among {size} tools: right one found {percent(found)}; when it is absent, no answer"
        f" {percent([not matches for matches in strays])},"
        f" a clear one {percent([bool(matches) and matches[0].is_clear for matches in strays])}"
    )


def measure_peer(name: str, python: str, data: Set) -> None:
    script = Path(__file__).with_name("discovery_peers.py")
    output = subprocess.run([python, script, name, data.folder], stdout=subprocess.PIPE, check=True).stdout
    answer = json.loads(output)
    show_quality(f"{answer['label']}", answer["rankings"], data.queries)
    print(f"    p95 {p95_ms(answer['seconds']):.1f} ms")


def p95_ms(seconds: Sequence[float]) -> float:
    return 1000 * quantiles(seconds, n=20)[-1]


def timed(work: Callable[..., object], *arguments: object) -> float:
    start = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - start


class MemoryCache(dict[str, bytes]):
    def get(self, keys: list[str]) -> dict[str, bytes]:
        return {key: self[key] for key in keys if key in self}

    put = dict.update


def measure_speed(label: str, sets: Sequence[Set], model: Embeddings | None) -> None:
    """On the largest set, and on ten copies of it, whose ids differ only in marks that are not embedded."""
    largest, cache = max(sets, key=lambda data: len(data.documents)), MemoryCache()
    for copies in (1, 10):
        documents = [
            replace(each, id=each.id + "_" * copy) for copy in range(copies) for each in largest.documents
        ]
        ranker = Ranker(embeddings=model, vector_cache=cache)
        note = " from cached vectors" if cache else ""
        print(
            f"  {label}, {len(documents)} tools: built in {timed(ranker.set_documents, documents):.1f} s{note}"
        )
        for data in sets:
            seconds = [timed(ranker.rank, each.query) for each in data.queries[:300]]
            print(f"    {data.folder.name} queries: p95 {p95_ms(seconds):.1f} ms")
        pairs = [(each.query, each.relevant[0]) for each in largest.queries[:100] if each.relevant]
        print(
            f"    learning one intent: p95 {p95_ms([timed(ranker.learn, [pair]) for pair in pairs]):.1f} ms"
        )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--data", type=Path, required=True, help="the folder of sets")
    parser.add_argument("--fastmcp-python", help="a Python that has fastmcp")
    parser.add_argument(
        "--vectors", help="a file that keeps this model's vectors between runs; not used for speed"
    )
    parser.add_argument("--model", help="a hub name or a folder, in place of the default model")
    parser.add_argument("--only", choices=["ranking", "peers", "speed"])
    options = parser.parse_args()
    sets = [Set.load(path.parent) for path in sorted(options.data.glob("*/tools.jsonl"))]
    if not sets:
        parser.error(f"{options.data} holds no folder with a tools.jsonl")
    model = LocalEmbeddings(options.model)
    peers = {"bm25": sys.executable, "langchain": sys.executable, "fastmcp": options.fastmcp_python}

    with shelve.open(options.vectors) if options.vectors else shelve.Shelf({}) as known:
        for data in sets if options.only != "speed" else []:
            print(f"{data.folder.name}: {len(data.documents)} tools, {len(data.queries)} queries")
            for name, python in peers.items():
                if python and options.only != "ranking":
                    measure_peer(name, python, data)
            if options.only != "peers":
                measure_ranking("keywords", data, None)
                measure_ranking("local", data, Remembering(model, known))
    if options.only in (None, "speed"):
        print("speed")
        measure_speed("keywords", sets, None)
        measure_speed("local", sets, model)


if __name__ == "__main__":
    main()
