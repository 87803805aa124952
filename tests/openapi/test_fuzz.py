"""Seeded damage to a sound document. Whatever it does, the importer holds its promises."""

import copy
import json
import os
import random

import pytest

from agent_reach_lc import RegistryError
from agent_reach_lc.connectors.http_request import RequestBuilder, UnsendableArgument
from agent_reach_lc.importers import importer_of, load_registry
from agent_reach_lc.importers.schemas import Unimportable, clean_schema
from agent_reach_lc.importers.writing import registry_text
from agent_reach_lc.pipeline.arguments import BadArguments, checker_of
from agent_reach_lc.registry.imports import ImportContext
from agent_reach_lc.registry.openapi_import import OpenApiImport
from agent_reach_lc.schemas.portable import PortableSchema
from agent_reach_lc.schemas.validation import compile_schema
from tests.support.openapi import (
    FORM,
    MULTIPART,
    NUMBER,
    TEXT,
    body,
    document,
    fields,
    listed,
    parameter,
    ref,
)

ROUNDS = int(os.environ.get("REACH_FUZZ_ROUNDS", 150))
BASE = "http://127.0.0.1:9/base"
SCHEMAS = {
    "Pet": {"oneOf": [ref("Cat"), TEXT], "discriminator": {"propertyName": "k", "mapping": {"c": "Cat"}}},
    "Cat": {"allOf": [fields("k", k=TEXT, id={**NUMBER, "readOnly": True}), fields(pals=listed(ref("Pet")))]},
    "Size": {"type": "number", "minimum": 0, "exclusiveMinimum": True, "nullable": True, "default": 1},
}
UPLOAD = fields("file", file={**TEXT, "format": "binary"}, size=ref("Size"), token=TEXT)
PARAMETERS = [
    parameter("id", "path", listed(), style="matrix", explode=True),
    parameter("f", "query", fields(a={"enum": ["x"], "pattern": "x"}), style="deepObject"),
    parameter("X-A", "header", ref("Size")),
    parameter("c", "cookie"),
]
CURRENT = document(
    {
        "/a/{id}": {
            "parameters": PARAMETERS,
            "get": {"operationId": "a", "tags": ["t"], "summary": "Get.", "security": [{"k": []}]},
            "put": {"requestBody": body(ref("Cat"), required=False)},
            "post": {
                "requestBody": body(UPLOAD, MULTIPART, encoding={"size": {"contentType": "text/plain"}})
            },
            "patch": {
                "requestBody": body(ref("Pet"), FORM),
                "servers": [{"url": "/{v}", "variables": {"v": {"default": "1"}}}],
            },
        }
    },
    servers=[{"url": BASE}],
    components={
        "schemas": SCHEMAS,
        "securitySchemes": {"k": {"type": "apiKey", "in": "header", "name": "K"}},
    },
)
OLD = document(
    {
        "/a/{id}": {
            "post": {
                "parameters": [{"name": "f", "in": "formData", **listed(), "collectionFormat": "ssv"}],
                "consumes": [FORM],
            },
            "put": {
                "parameters": [
                    {"name": "id", "in": "path", **NUMBER},
                    {"name": "b", "in": "body", "schema": ref("Cat")},
                ]
            },
        }
    },
    "2.0",
    host="127.0.0.1:9",
    basePath="/base",
    components={"schemas": SCHEMAS},
)
WORDS = """
type properties items required enum const default allOf anyOf oneOf not if else $ref nullable readOnly
name in schema content style format pattern additionalProperties prefixItems patternProperties dependencies description
minimum maxLength multipleOf uniqueItems object array string null integer path query header cookie body formData
file id f deepObject label json binary $defs $id $schema contentMediaType""".split()  # noqa: SIM905
SLY = [
    "${FUZZ_SECRET}",
    "secret:other",
    "os:getcwd",
    "{id}",
    "{{id}}",
    "../x",
    "a\r\nb",
    "#/",
    "#",
    "\ud83d",
    "//[",
    "<<",
]
JUNK = [None, True, False, 0, -1, 1.5, 2**70, "", " ", [], {}, [None], [[]], {"": {}}, "1e3", "杭州", *SLY]
VALUES = ["a", "../..", "", 1, None, ["a", "b"], {"a": "x"}, {"k": "c", "pals": []}]


def places_in(value):
    for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
        yield value, key
        if isinstance(inner, dict | list):
            yield from places_in(inner)


def damaged(original, chance):
    value = json.loads(json.dumps(original))
    for _ in range(chance.randint(1, 8)):
        places = list(places_in(value))
        (holder, key), (source, other) = chance.choice(places), chance.choice(places)
        options = (
            chance.choice(JUNK),
            chance.choice(WORDS),
            source[other],
            ref(chance.choice(list(SCHEMAS))),
        )
        new, move = copy.deepcopy(chance.choice(options)), chance.random()
        if move < 0.4 or isinstance(holder, list):
            holder[key] = new
        elif move < 0.85:
            holder[chance.choice(WORDS)] = new
        else:
            holder[chance.choice([*SLY, f"{key}{chance.choice(SLY)}"])] = holder.pop(key)
    return value


def check_calls(tool, chance):
    checker, builder = checker_of(tool), RequestBuilder(tool)
    for strict in (False, True):
        shown = PortableSchema(tool.parameters, strict=strict).shown
        assert compile_schema(shown) and all(key != "$ref" for _, key in places_in(shown))
    for _ in range(8):
        names = [name for name in tool.parameters["properties"] if name == "id" or chance.random() < 0.4]
        arguments = {name: chance.choice(VALUES) for name in names}
        for attempt in (lambda: checker.check(arguments, None), lambda: builder.build(arguments, "key")):  # noqa: B023
            try:
                built = attempt()
            except (BadArguments, UnsendableArgument):
                built = None
        assert not built or (
            f"{built.origin}{built.path}".startswith(f"{BASE}/") and "/../" not in built.path
        )


@pytest.mark.parametrize("original", [CURRENT, OLD], ids=["3.0", "2.0"])
def test_a_damaged_document_gives_sound_entries_that_survive_being_written(original, tmp_path, monkeypatch):
    monkeypatch.setenv("FUZZ_SECRET", "must-not-appear")
    loaded = 0
    for seed in range(ROUNDS):
        chance = random.Random(seed)
        entry = {"openapi": damaged(original, chance), "base_url": BASE, "auth_ref": "secret:key"}
        try:
            live = load_registry({"imports": [entry]})
        except RegistryError:
            continue
        loaded += len(live.tools)
        settings = OpenApiImport.model_validate(entry)
        found = importer_of("openapi")(settings, ImportContext(tmp_path))
        assert len(found.tools) == len(live.tools), f"seed {seed}: {live.skipped}"
        (tmp_path / "r.yaml").write_text(registry_text(settings, found), encoding="utf-8")
        assert load_registry(tmp_path / "r.yaml").tools == live.tools, f"seed {seed}"
        for tool in live.tools.values():
            assert "must-not-appear" not in str(tool.model_dump())
            assert tool.auth_ref is None or tool.auth_ref.removeprefix("secret:").startswith("key")
            check_calls(tool, chance)
    assert loaded > ROUNDS


def test_any_schema_is_cleaned_or_refused():
    original = {
        **fields(pet=ref("Pet"), size=ref("Size"), me={"$ref": "#"}),
        "components": {"schemas": SCHEMAS},
    }
    cleaned = 0
    for seed in range(ROUNDS * 4):
        try:
            schema = clean_schema(damaged(original, random.Random(seed)))
        except Unimportable:
            continue
        cleaned += compile_schema(schema) is not None and bool(PortableSchema(schema).shown)
    assert cleaned > ROUNDS


def test_documents_with_any_servers_load_or_say_why():
    for seed in range(ROUNDS * 2):
        chance = random.Random(seed)
        url = "".join(
            chance.choices(["https://", "a.test", "/", "{v}", ":", "@", "8", ".", "[", "杭", " ", *SLY], k=4)
        )
        try:
            tools = load_registry(
                {"imports": [{"openapi": {**CURRENT, "servers": [{"url": f"https://{url}"}]}}]}
            ).tools
        except RegistryError as error:
            assert "base_url" in str(error)
        else:
            assert all(RequestBuilder(tool) and "{" not in tool.endpoint.base_url for tool in tools.values())
