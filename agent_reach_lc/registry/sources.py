"""Finds a registry's documents in files, folders and dicts."""

import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias
from urllib.parse import unquote

from agent_reach_lc.errors import Problem
from agent_reach_lc.registry.documents import SUFFIXES, Unreadable, read_file, read_text
from agent_reach_lc.registry.nodes import Place, from_python, is_api_document

Source: TypeAlias = str | os.PathLike[str] | Mapping[str, Any] | Sequence["Source"]

_API_KEY = re.compile(r"""^["']?(?:openapi|swagger)["']? *:""", re.MULTILINE)
_FILE_REFERENCE = re.compile(r"""\$ref["']?\s*:\s*["']?([^#\s"',}][^#\n"',}]*)""")


def documents_of(source: Source, problems: list[Problem]) -> Iterator[tuple[Any, Place]]:
    """Each document as it was written, with no variable filled. A file named twice is read once."""
    for document, place in _documents(source, "<dict>", set(), problems):
        if is_api_document(document):
            message = "This is an OpenAPI document. Name it in a registry, as imports: [{openapi: ...}]."
            problems.append(place.problem(message))
        else:
            yield document, place


def _documents(
    source: Source, name: str, seen: set[Path], problems: list[Problem]
) -> Iterator[tuple[Any, Place]]:
    if isinstance(source, Mapping):
        try:
            yield from_python(source, Place(name)), Place(name)
        except ValueError as error:
            problems.append(Problem(name, None, str(error)))
    elif isinstance(source, str) and "\n" in source:
        message = "This is text, not a path. Pass yaml.safe_load(text), or save it as a file."
        problems.append(Problem("<text>", None, message))
    elif isinstance(source, str | os.PathLike):
        path = Path(source).expanduser()
        for file in _files_in(path, problems) if os.path.isdir(path) else [path]:
            if file.resolve() not in seen:
                seen.add(file.resolve())
                yield from ((document, Place(str(file), 1)) for document in read_file(file, problems))
    elif isinstance(source, list | tuple):
        for index, inner in enumerate(source):
            yield from _documents(inner, f"<dict {index + 1}>", seen, problems)
    else:
        raise TypeError(
            f"A registry is a file, a folder, a dict or a list of them, not {type(source).__name__}."
        )


def _files_in(folder: Path, problems: list[Problem]) -> list[Path]:
    files = [
        file
        for file in sorted(folder.rglob("*"))
        if file.suffix.lower() in SUFFIXES
        and not file.name.lower().endswith(".schema.json")
        and not any(part.startswith(".") for part in file.relative_to(folder).parts)
    ]
    foreign = _api_files(files)
    files = [file for file in files if file.resolve() not in foreign]
    if not files:
        message = "The folder holds no .yaml, .yml or .json file"
        problems.append(
            Problem(str(folder), None, f"{message}{' but OpenAPI documents' if foreign else ''}.")
        )
    return files


def _api_files(files: list[Path]) -> set[Path]:
    """The OpenAPI documents among the files, and the parts that they refer to. Neither is parsed."""
    texts = {file.resolve(): _text_of(file) for file in files}
    waiting = [file for file, text in texts.items() if _describes_an_api(text)]
    found = set(waiting)
    while waiting:
        file = waiting.pop()
        for written in set(_FILE_REFERENCE.findall(texts[file])):
            part = Path(os.path.normpath(file.parent / unquote(written.strip())))
            if part in texts and part not in found:
                found.add(part)
                waiting.append(part)
    return found


def _text_of(file: Path) -> str:
    try:
        return read_text(file)
    except Unreadable:
        return ""  # Reported when it is read as a registry.


def _describes_an_api(text: str) -> bool:
    if text.lstrip().startswith("{") and ('"openapi"' in text or '"swagger"' in text):
        try:
            return is_api_document(json.loads(text))
        except (ValueError, RecursionError):
            return False
    return _API_KEY.search(text) is not None
