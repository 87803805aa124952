"""Turns parsed OpenAPI documents into tools with one library, and prints what it measured as JSON.

    python benchmarks/openapi_peers.py reach|fastmcp|utcp DOCUMENT.json...

A peer's part imports nothing of this package, so it runs in the peer's own environment. No request is sent.
"""

import asyncio
import gc
import json
import logging
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from importlib.metadata import version
from pathlib import Path
from typing import Any

BASE_URL = "http://127.0.0.1:9"
Convert = Callable[[dict], Callable[[], list[tuple[dict, Any]]]]
"""Builds the tools, and gives a function that lists the input and the output schema of each."""


def reach() -> Convert:
    from agent_reach_lc import ReachToolkit

    def convert(document: dict) -> Callable:
        toolkit = ReachToolkit.from_registry({"imports": [{"openapi": document, "base_url": BASE_URL}]})
        tools = toolkit.get_tools(read_result=False)
        return lambda: [(tool.args_schema, None) for tool in tools]

    return convert


def fastmcp() -> Convert:
    import httpx2
    from fastmcp import FastMCP

    client = httpx2.AsyncClient(base_url=BASE_URL)

    def convert(document: dict) -> Callable:
        tools = asyncio.run(FastMCP.from_openapi(document, client).list_tools())
        return lambda: [(tool.parameters, tool.output_schema) for tool in tools]

    return convert


def utcp() -> Convert:
    from utcp_http.openapi_converter import OpenApiConverter

    def convert(document: dict) -> Callable:
        tools = OpenApiConverter(document, base_url=BASE_URL).convert().tools
        plain = {"by_alias": True, "exclude_none": True}
        return lambda: [(tool.inputs.model_dump(**plain), tool.outputs.model_dump(**plain)) for tool in tools]

    return convert


def references(schema: Any) -> Iterator[str]:
    if isinstance(schema, dict) and isinstance(schema.get("$ref"), str):
        yield schema["$ref"]
    if isinstance(schema, dict | list):
        for inner in schema.values() if isinstance(schema, dict) else schema:
            yield from references(inner)


def dangles(reference: str, root: Any) -> bool:
    for step in reference.split("/")[1:]:
        if not isinstance(root, dict) or step not in root:
            return True
        root = root[step]
    return False


def size_of(schema: Any) -> int:
    return len(json.dumps(schema, separators=(",", ":"), ensure_ascii=False).encode()) if schema else 0


def measure(convert: Convert, path: Path) -> dict[str, Any]:
    document = json.loads(path.read_bytes())
    gc.collect()
    started = time.process_time()
    try:
        listing = convert(document)
    except Exception as error:
        return {"tools": 0, "error": type(error).__name__}
    gc.collect(0)  # A collection that was put off is part of the job.
    seconds = time.process_time() - started
    schemas = listing()
    inputs = [size_of(given) for given, _ in schemas]
    both = [size + size_of(returned) for size, (_, returned) in zip(inputs, schemas, strict=True)]
    return {
        "tools": len(schemas),
        "seconds": seconds,
        "input_bytes": sum(inputs),
        "largest_input": max(inputs, default=0),
        "bytes": sum(both),
        "largest": max(both, default=0),
        "dangling": sum(any(dangles(found, given) for found in references(given)) for given, _ in schemas),
    }


def main() -> None:
    name, *paths = sys.argv[1:]
    logging.disable(logging.CRITICAL)
    warnings.simplefilter("ignore")
    convert = {"reach": reach, "fastmcp": fastmcp, "utcp": utcp}[name]()
    # The first conversion pays for late imports, which are no part of the job.
    ping = {"/ping": {"get": {"operationId": "ping", "responses": {"200": {"description": "Fine."}}}}}
    convert({"openapi": "3.0.3", "info": {"title": "Ping", "version": "1"}, "paths": ping})
    measured = {Path(path).stem: measure(convert, Path(path)) for path in paths}
    print(
        json.dumps({"version": version("agent-reach-lc" if name == "reach" else name), "documents": measured})
    )


if __name__ == "__main__":
    main()
