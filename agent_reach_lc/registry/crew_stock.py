"""Reads a stock CrewAI project's `agents.yaml` and `tasks.yaml` as a plan.

Keys that are not ours are kept under `crewai`, for the adapter to judge. `${VAR}` stays text, as under CrewAI.
"""

from collections.abc import Collection, Iterator
from pathlib import Path

from agent_reach_lc.errors import Problem, RegistryError
from agent_reach_lc.registry.agents import AgentEntry
from agent_reach_lc.registry.crew_loader import AGENT, read_tasks, validated
from agent_reach_lc.registry.crews import CrewPlan, CrewSettings, TaskEntry
from agent_reach_lc.registry.documents import read_file
from agent_reach_lc.registry.layouts import fold_keys
from agent_reach_lc.registry.nodes import ListNode, MapNode, Place
from agent_reach_lc.registry.tools import label_of

_TEXTS = ("role", "goal", "backstory")
_ADDED_KEYS = (
    "capability",
    "examples",
    "priority",
    "fallback",
    "input_schema",
    "output_schema",
    "max_repairs",
)
_AGENT_KEYS = (*_TEXTS, "llm", "tools", "timeout_ms", *_ADDED_KEYS)
_TASK_KEYS = {*TaskEntry.model_fields, "guardrails"} - {"task_id", "crewai"}
_WHERE = (".", "config", "*/config", "src/*/config")


def stock_files(path: Path) -> list[tuple[Path, Path]]:
    """Each pair of files in a project, its package or its `config` folder, or beside one of the two."""
    if path.is_dir():
        folders = [
            folder for where in _WHERE for folder in ([path] if where == "." else sorted(path.glob(where)))
        ]
    else:
        folders = [path.parent] if path.is_file() and path.stem.lower() in ("agents", "tasks") else []
    pairs = []
    for folder in filter(Path.is_dir, folders):
        files = {
            file.stem.lower(): file for file in folder.iterdir() if file.suffix.lower() in (".yaml", ".yml")
        }
        if "agents" in files and "tasks" in files and not _has_tasks_section(files["tasks"]):
            pairs.append((files["agents"], files["tasks"]))
    return pairs


def read_stock(path: Path, problems: list[Problem], warnings: list[Problem]) -> CrewPlan | None:
    """None if `path` is no stock project. The wiring is not checked yet, as Python may complete it.

    Raises:
        RegistryError: If a file cannot be read at all.
    """
    pairs = stock_files(path)
    if not pairs:
        return None
    if len(pairs) > 1:
        folders = ", ".join(str(file.parent) for file, _ in pairs)
        problems.append(Problem(str(path), None, f"It holds several crews. Name one of: {folders}."))
    agents_file, tasks_file = pairs[0]
    agents: dict[str, AgentEntry] = {}
    nodes = {("crew", ""): MapNode(Place(str(tasks_file.parent)))}
    for name, node in _entries(agents_file, "agent", problems, warnings):
        nodes["agent", name] = node
        if entry := _agent(name, node, problems):
            agents[name] = entry
    listed = [_task(name, node, problems) for name, node in _entries(tasks_file, "task", problems, warnings)]
    tasks, task_nodes = read_tasks(listed, problems)
    if {kind for kind, _ in (*nodes, *task_nodes)} != {"crew", "agent", "task"} and problems:
        raise RegistryError(problems)  # With one file unread, all that the other names would be missing.
    return CrewPlan(tasks, agents, CrewSettings(route=False), True, {**nodes, **task_nodes})


def _has_tasks_section(file: Path) -> bool:
    """A registry may be split into files of these two names as well."""
    sections = [document.get("tasks") for document in read_file(file, []) if isinstance(document, MapNode)]
    return any(isinstance(found, MapNode | ListNode) and "description" not in found for found in sections)


def _entries(
    file: Path, kind: str, problems: list[Problem], warnings: list[Problem]
) -> Iterator[tuple[str, MapNode]]:
    found: list[Problem] = []
    documents = read_file(file, found)
    for problem in found:  # CrewAI lets the last of two same keys win.
        (warnings if problem.message.startswith("Duplicate key") else problems).append(problem)
    if not any(documents) and not found:
        problems.append(Problem(str(file), None, f"It holds no {kind}s."))
    for document in documents:
        if not isinstance(document, MapNode):
            problems.append(
                Problem(str(file), 1, f"It must be a mapping from each {kind}'s name to its keys.")
            )
            continue
        for name, node in document.items():
            if isinstance(node, MapNode):
                own = node.clone()  # An alias may share it.
                own.place = document.places[name]
                yield name.strip(), own
            elif node is None:
                warnings.append(
                    document.places[name].problem(f"{label_of(kind, name)}it is empty, and left out.")
                )
            else:
                problems.append(
                    document.places[name].problem(f"The {kind} {name!r} must be a mapping of keys.")
                )


def _agent(name: str, node: MapNode, problems: list[Problem]) -> AgentEntry | None:
    fold_keys(node, problems)
    ours = [key for key in _AGENT_KEYS if key != "llm" or isinstance(node.get(key), str)]
    # CrewAI keeps the white space round these, and an empty one is fine.
    texts = {key: node[key] for key in _TEXTS if isinstance(node.get(key), str)}
    others = _set_aside(node, ours)
    for key, text in texts.items():
        others.put(key, text, node.places[key])
        if not text.strip():
            del node[key]
    node.put("agent_id", name)
    node.put("health_check", False)
    if "capability" not in node:
        node.put("capability", " ".join(str(node.get(key, "")).strip() for key in _TEXTS[:2]).strip() or name)
    entry: AgentEntry | None = validated(AGENT, node, label_of("agent", name), problems)
    return entry


def _task(name: str, node: MapNode, problems: list[Problem]) -> MapNode:
    if node.get("context", ...) is None:  # To CrewAI, an empty `context:` is not an absent one.
        node["context"] = ListNode(node.places["context"])
    fold_keys(node, problems)
    _set_aside(node, _TASK_KEYS)
    node.put("task_id", name)
    return node


def _set_aside(node: MapNode, ours: Collection[str]) -> MapNode:
    others = MapNode(node.place)
    for key in [key for key in node if key not in ours]:
        others.take(node, key)
    node.put("crewai", others)
    return others
