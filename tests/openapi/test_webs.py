"""Documents whose schemas all lead to one another."""

import random

import pytest

from agent_reach_lc import jsontext
from agent_reach_lc.importers import importer_of, writing
from agent_reach_lc.registry.imports import ImportContext, ImportFailed
from agent_reach_lc.registry.openapi_import import OpenApiImport
from agent_reach_lc.schemas import brevity, validation
from agent_reach_lc.schemas.portable import MAX_BYTES, PortableSchema
from tests.support.openapi import TEXT, body, document, fields, ref


def web(tools, *, unions=False):
    """With `unions`, each schema also extends another, and declares the same fields again."""
    chance = random.Random(1)

    def link():
        one, other = (ref(f"S{chance.randrange(150)}") for _ in range(2))
        return {"anyOf": [TEXT, one, other]} if unions else one

    schemas = {}
    for n in range(150):
        own = fields(id=TEXT, **{f"f{field}": link() for field in range(4)})
        schemas[f"S{n}"] = {"allOf": [ref(f"S{n // 2}"), own]} if unions and n else own
    paths = {
        f"/{n}": {"post": {"operationId": f"op{n}", "requestBody": body(ref(f"S{149 - n}"))}}
        for n in range(tools)
    }
    return document(paths, components={"schemas": schemas})


def test_layers_of_unions_are_drawn(imported):
    for tool in imported(web(2, unions=True)).tools.values():
        shown = PortableSchema(tool.parameters).shown
        assert len(shown["properties"]) == 5 and len(jsontext.dumps(shown)) <= MAX_BYTES


def test_what_is_shown_does_not_depend_on_the_tools_before(imported, monkeypatch):
    schemas = [tool.parameters for tool in imported(web(5)).tools.values()]
    shared = [PortableSchema(schema).shown for schema in schemas]
    monkeypatch.setattr(brevity, "outliner_for", brevity.Outliner)
    assert shared == [PortableSchema(schema).shown for schema in schemas]


def test_few_validators_are_kept_and_all_are_enforced(imported):
    reach = imported(web(40))
    for name in [*reach.tools, "op0"]:
        assert "`f0.f1.id` must be of type string" in reach.invoke(name, {"f0": {"f1": {"id": 5}}}).text
    assert validation._recently_compiled.cache_info().currsize < 40


def test_an_override_leaves_the_definitions_shared(imported):
    reach = imported(web(2), overrides={"*": {"parameters": {"required": ["id"]}}})
    first, second = (tool.parameters["$defs"] for tool in reach.tools.values())
    assert all(first[name] is second[name] for name in first.keys() & second.keys())
    text = reach.invoke("op0", {"f0": {"id": 5}}).text
    assert "`id` is missing" in text and "`f0.id` must be" in text


def test_a_registry_too_large_to_load_is_not_written(tmp_path, monkeypatch):
    monkeypatch.setattr(writing, "MAX_FILE_BYTES", 100_000)
    entry = OpenApiImport(openapi=web(10), base_url="http://api.test")
    with pytest.raises(ImportFailed, match="under `imports`"):
        writing.registry_text(entry, importer_of("openapi")(entry, ImportContext(tmp_path)))
