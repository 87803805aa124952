"""Runs another project's tool search on one set, and prints its rankings as JSON.

    python benchmarks/discovery_peers.py bm25|langchain|fastmcp SET_FOLDER

It imports nothing of this package, so it runs in a peer's own environment.
"""

import asyncio
import json
import logging
import math
import re
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path

K = 5
Search = Callable[[str], list[str]]


def plain_bm25(tools: list[dict]) -> tuple[str, Search]:
    """Okapi BM25 on the lower-cased words of the name, the description and the parameters."""

    def words(text: str) -> list[str]:
        return re.findall(r"\w+", text.lower())

    def parameters(tool: dict) -> str:
        named = tool["parameters"].get("properties", {})
        return " ".join(f"{name} {schema.get('description', '')}" for name, schema in named.items())

    texts = {tool["id"]: words(f"{tool['id']} {tool['description']} {parameters(tool)}") for tool in tools}
    average = sum(map(len, texts.values())) / len(texts)
    postings = defaultdict(dict)
    for tool_id, text in texts.items():
        for word, times in Counter(text).items():
            postings[word][tool_id] = times * 2.5 / (times + 1.5 * (0.25 + 0.75 * len(text) / average))

    def search(query: str) -> list[str]:
        scores = Counter()
        for having in (postings[word] for word in words(query)):
            rarity = math.log(1 + (len(texts) - len(having) + 0.5) / (len(having) + 0.5))
            for tool_id, strength in having.items():
                scores[tool_id] += rarity * strength
        return [tool_id for tool_id, _ in scores.most_common(K)]

    return "plain BM25", search


def langchain(tools: list[dict]) -> tuple[str, Search]:
    from langchain.agents.middleware.tool_search import BM25ToolRetriever
    from langchain_core.tools import StructuredTool

    catalog = [
        StructuredTool(name=tool["id"], description=tool["description"], args_schema=tool["parameters"])
        for tool in tools
    ]
    retriever = BM25ToolRetriever(k=K)
    return (
        f"LangChain {version('langchain')}",
        lambda query: [hit.tool.name for hit in retriever.retrieve(query, catalog, None)],
    )


def fastmcp(tools: list[dict]) -> tuple[str, Search]:
    from fastmcp.server.transforms.search import BM25SearchTransform
    from fastmcp.tools import Tool

    catalog = [
        Tool(name=tool["id"], description=tool["description"], parameters=tool["parameters"])
        for tool in tools
    ]
    transform, runner = BM25SearchTransform(max_results=K), asyncio.Runner()
    # What its search tool calls, without a server and a client around it.
    return (
        f"FastMCP {version('fastmcp')}",
        lambda query: [tool.name for tool in runner.run(transform._search(catalog, query))],
    )


def main(peer: str, folder: str) -> None:
    # The peers warn of beta features and of Chinese tool names.
    logging.captureWarnings(True)
    logging.disable(logging.WARNING)
    tools, queries = (
        list(map(json.loads, Path(folder, name).read_bytes().splitlines()))
        for name in ("tools.jsonl", "queries.jsonl")
    )
    label, search = {"bm25": plain_bm25, "langchain": langchain, "fastmcp": fastmcp}[peer](tools)
    rankings, seconds = [], []
    for row in queries:
        start = time.perf_counter()
        rankings.append(search(row["query"]))
        seconds.append(time.perf_counter() - start)
    json.dump({"label": label, "rankings": rankings, "seconds": seconds}, sys.stdout)


if __name__ == "__main__":
    main(*sys.argv[1:])
