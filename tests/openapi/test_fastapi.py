"""A real FastAPI application, reached through the document that it generates."""

import base64
import socket
import threading
from datetime import date
from enum import StrEnum
from typing import Annotated, Literal

import pytest
import uvicorn
from fastapi import Body, Cookie, Depends, FastAPI, Form, Header, Query, UploadFile
from fastapi.security import APIKeyHeader, HTTPBasic, HTTPBasicCredentials, HTTPBearer
from pydantic import BaseModel, Field

from agent_reach_lc import Reach, ReachToolkit

app = FastAPI(generate_unique_id_function=lambda route: route.name)


class Size(StrEnum):
    small = "small"
    large = "large"


class Card(BaseModel):
    kind: Literal["card"]
    number: str


class Cash(BaseModel):
    kind: Literal["cash"]


class Item(BaseModel):
    id: int
    note: str | None = "none"
    size: Size = Size.small
    parts: list["Item"] = []
    pay: Annotated[Card | Cash, Field(discriminator="kind")] | None = None


@app.get("/shops/{shop}/items")
def search(
    shop: str,
    tag: Annotated[list[str] | None, Query()] = None,
    since: Annotated[date | None, Query(alias="from")] = None,
    limit: Annotated[int | None, Query(le=50)] = None,
    cheap: bool = True,
    x_region: Annotated[str | None, Header()] = None,
    basket: Annotated[str | None, Cookie()] = None,
):
    return [shop, tag, since, limit, cheap, x_region, basket]


@app.patch("/items/{id}")
def update(id: int, item: Item):
    return [id, item.model_dump(exclude_unset=True)]


@app.post("/batch")
def batch(items: list[Item], dry: bool = False):
    return [[item.id for item in items], dry]


@app.post("/maybe")
def maybe(item: Item | None = None):
    return {"item": item and item.id}


@app.put("/labels")
def labels(labels: Annotated[dict[str, int], Body()]):
    return labels


@app.post("/signup")
def signup(name: Annotated[str, Form()], roles: Annotated[list[str], Form()]):
    return [name, roles]


@app.post("/upload")
async def upload(files: list[UploadFile], title: Annotated[str, Form()], cover: UploadFile | None = None):
    read = [[file.filename, file.content_type, list(await file.read())] for file in [*files, cover] if file]
    return [title, read]


@app.get("/by-key")
def by_key(key: Annotated[str, Depends(APIKeyHeader(name="X-Shop-Key"))]):
    return {"ok": key == "ann:open-sesame"}


@app.get("/by-token")
def by_token(token: Annotated[object, Depends(HTTPBearer())]):
    return {"ok": token.credentials == "ann:open-sesame"}


@app.get("/by-password")
def by_password(pair: Annotated[HTTPBasicCredentials, Depends(HTTPBasic())]):
    return {"ok": (pair.username, pair.password) == ("ann", "open-sesame")}


@pytest.fixture(scope="module")
def reach():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        running = uvicorn.Server(uvicorn.Config(app, log_config=None))
        thread = threading.Thread(target=running.run, args=([listener],), daemon=True)
        thread.start()
        entry = {
            "openapi": f"http://127.0.0.1:{listener.getsockname()[1]}/openapi.json",
            "auth_ref": "secret:shop",
        }
        with Reach.from_registry({"imports": [entry]}, secrets={"shop": "ann:open-sesame"}) as loaded:
            yield loaded
        running.should_exit = True
        thread.join(15)


SEARCH = {
    "tag": ["a b", "c,d"],
    "from": "2025-03-01",
    "limit": None,
    "cheap": False,
    "x-region": "eu",
    "basket": "b=1",
}
NESTED = {"note": None, "parts": [{"id": 3, "parts": [{"id": 4, "pay": {"kind": "card", "number": "007"}}]}]}
FILES = [{"filename": "杭州.bin", "base64": base64.b64encode(b"\x00\xff").decode()}, "a"]
UNTYPED = "application/octet-stream"


@pytest.mark.parametrize(
    ("tool_id", "arguments", "expected"),
    [
        (
            "search",
            {"shop": "杭州 #1?", **SEARCH},
            ["杭州 #1?", ["a b", "c,d"], "2025-03-01", None, False, "eu", "b=1"],
        ),
        ("search", {"shop": "s"}, ["s", None, None, None, True, None, None]),
        ("update", {"id": 1, "body_id": 2, **NESTED}, [1, {"id": 2, **NESTED}]),
        ("batch", {"body": [{"id": 1}, {"id": 2**60}], "dry": True}, [[1, 2**60], True]),
        ("maybe", {}, {"item": None}),
        ("maybe", {"id": 4}, {"item": 4}),
        ("labels", {"body": {"a.b": 1}}, {"a.b": 1}),
        ("signup", {"name": "A & B", "roles": ["x", "y"]}, ["A & B", ["x", "y"]]),
        (
            "upload",
            {"title": "杭州", "files": FILES, "cover": {"text": "b", "media_type": "text/plain"}},
            [
                "杭州",
                [["杭州.bin", UNTYPED, [0, 255]], ["files", UNTYPED, [97]], ["cover", "text/plain", [98]]],
            ],
        ),
        ("by_key", {}, {"ok": True}),
        ("by_token", {}, {"ok": True}),
        ("by_password", {}, {"ok": True}),
    ],
)
def test_the_application_gets_what_was_meant(reach, tool_id, arguments, expected):
    response = reach.invoke(tool_id, arguments)
    assert (response.status, response.data) == ("success", expected)


@pytest.mark.parametrize(
    ("tool_id", "arguments"),
    [
        ("search", {"shop": "s", "limit": 51}),
        ("search", {"shop": "s", "from": "2025-03"}),
        ("update", {"id": 1, "body_id": 1, "parts": [{"id": 2, "pay": {"kind": "card"}}]}),
        ("labels", {"body": {"a": "many"}}),
    ],
)
def test_what_it_would_refuse_is_not_sent(reach, tool_id, arguments):
    response = reach.invoke(tool_id, arguments)
    assert response.error.code == "invalid_arguments" and response.upstream is None


def test_both_frameworks_call_it(reach):
    toolkit = ReachToolkit(reach)
    assert not reach.skipped and '"eu"' in toolkit.get_tool("search").invoke({"shop": "s", "x_region": "eu"})
    [update] = toolkit.get_crewai_tools(["update"], read_result=False)
    unset = dict.fromkeys(update.args_schema.model_json_schema()["properties"])
    assert update.run(**{**unset, "id": 1, "body_id": 2, "size": "large"}) == '[1,{"id":2,"size":"large"}]'
