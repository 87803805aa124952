"""OpenAPI documents to tools, beside FastMCP and UTCP; and large registries, from a file to LangChain tools.

    python benchmarks/openapi.py FOLDER_OF_DOCUMENTS --peers /path/to/python

The peers' interpreter needs `fastmcp`, `utcp` and `utcp-http`. Each library runs in a process of its own, on the
same parsed documents. Times are CPU seconds. No request is sent.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path
from typing import Any

import openapi_peers
import yaml
from langchain_core.utils.function_calling import convert_to_openai_tool

from agent_reach_lc import ReachToolkit
from agent_reach_lc.importers import importer_of, load_registry
from agent_reach_lc.importers.writing import registry_text
from agent_reach_lc.registry.documents import SUFFIXES, parse_foreign, read_text
from agent_reach_lc.registry.imports import ImportContext
from agent_reach_lc.registry.nodes import is_api_document
from agent_reach_lc.registry.openapi_import import OpenApiImport
from agent_reach_lc.schemas.names import argument_names

METHODS = ("get", "put", "post", "delete", "options", "head", "patch", "trace")
COLUMNS = ("tools", "seconds", "input_bytes", "largest_input", "bytes", "largest", "dangling")


def run(python: str, library: str, files: list[Path]) -> dict[str, Any]:
    command = [python, openapi_peers.__file__, library, *map(str, files)]
    return json.loads(subprocess.run(command, check=True, capture_output=True).stdout.splitlines()[-1])


def row(*cells: Any) -> None:
    texts = [f"{c:.2f}" if isinstance(c, float) else f"{c:,}" if isinstance(c, int) else c for c in cells]
    print(f"| {' | '.join(texts)} |")


def heading(*names: str) -> None:
    print()
    row(*names)
    row(*["---"] * len(names))


def compare(documents: dict[str, Any], results: dict[str, Any]) -> None:
    print("Bytes are compact JSON. `bytes` and `largest` count the output schemas that the peers add.")
    heading("document", "operations", "library", *COLUMNS)
    for name, document in documents.items():
        operations = sum(key in METHODS for item in document["paths"].values() for key in item)
        for library, result in results.items():
            found = result["documents"][name]
            row(name, operations, f"{library} {result['version']}", *(found.get(key, "-") for key in COLUMNS))
    if "fastmcp" not in results:
        return
    ours, theirs = (results[library]["documents"] for library in ("reach", "fastmcp"))
    shared = [name for name in documents if theirs[name]["tools"]]
    heading("on the documents that FastMCP reads", "reach", "fastmcp", "ratio")
    for name in (name for name in shared if theirs[name]["seconds"] > 0.1):
        mine, other = ours[name]["seconds"], theirs[name]["seconds"]
        row(f"seconds, {name}", mine, other, f"{other / mine:.1f} times as fast")
    for key in ("input_bytes", "bytes"):
        mine, other = (sum(side[name][key] for name in shared) for side in (ours, theirs))
        row(key, mine, other, f"{mine / other:.1%}")


def inspect(documents: dict[str, Any], folder: Path) -> None:
    heading(
        "document",
        "largest whole tool",
        "in strict mode",
        "under more_arguments, in either mode",
        "written and loaded again",
    )
    for name, document in documents.items():
        entry = {"openapi": document, "base_url": openapi_peers.BASE_URL, "auth_ref": "secret:key"}
        toolkit = ReachToolkit.from_registry({"imports": [entry]})
        live, largest, hidden = toolkit.reach.tools, [], 0
        for strict in (False, True):
            tools = toolkit.get_tools(strict=strict, read_result=False)
            largest.append(max(openapi_peers.size_of(convert_to_openai_tool(tool)) for tool in tools))
            for tool in tools:
                declared = argument_names(live[tool.metadata["tool_id"]].parameters["properties"])
                hidden += len(set(declared.values()) - tool.args_schema["properties"].keys())
        settings = OpenApiImport.model_validate(entry)
        text = registry_text(settings, importer_of("openapi")(settings, ImportContext(folder)))
        (folder / "written.yaml").write_text(text, encoding="utf-8")
        same = sum(
            tool == live[tool.tool_id] for tool in load_registry(folder / "written.yaml").tools.values()
        )
        row(name, *largest, hidden, f"{same} of {len(live)} entries equal")


def tool(number: int) -> dict[str, Any]:
    properties = {
        "id": {"type": "string", "description": f"The id of a record of kind {number}."},
        "limit": {"type": "integer", "minimum": 1, "default": 10},
        "state": {"type": "string", "enum": ["open", "closed", f"held{number}"]},
    }
    return {
        "tool_id": f"service{number % 50}.find{number}",
        "description": f"Find the records of kind {number}.",
        "endpoint": {"method": "GET", "url": f"{openapi_peers.BASE_URL}/kind{number}/{{id}}"},
        "parameters": {"type": "object", "properties": properties, "required": ["id"]},
        "cache": {"ttl_s": 30},
    }


def large_registries(folder: Path) -> None:
    heading("hand-written tools in a YAML file", "seconds to LangChain tools", "ms for each")
    for count in (100, 1_000, 10_000):
        path = folder / f"{count}.yaml"
        path.write_text(yaml.dump({"tools": list(map(tool, range(count)))}, Dumper=yaml.CSafeDumper))
        started = time.process_time()
        tools = ReachToolkit.from_registry(path).get_tools(read_result=False)
        seconds = time.process_time() - started
        row(len(tools), seconds, seconds * 1000 / count)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("documents", type=Path, help="a folder of OpenAPI documents")
    parser.add_argument("--peers", help="a Python interpreter that has FastMCP and UTCP")
    options = parser.parse_args()
    warnings.filterwarnings("ignore", ".*that OpenAI accepts")
    with tempfile.TemporaryDirectory() as temporary:
        folder, documents = Path(temporary), {}
        large_registries(folder)
        for path in sorted(options.documents.iterdir()):
            if path.suffix in SUFFIXES and is_api_document(document := parse_foreign(read_text(path))):
                (folder / f"{path.stem}.json").write_text(text := json.dumps(document))
                documents[path.stem] = json.loads(text)
        files = [folder / f"{name}.json" for name in documents]
        results = {"reach": run(sys.executable, "reach", files)}
        for peer in ("fastmcp", "utcp") if options.peers else ():
            results[peer] = run(options.peers, peer, files)
        print()
        compare(documents, results)
        inspect(documents, folder)


if __name__ == "__main__":
    main()
