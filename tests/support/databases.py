"""A table of orders in SQLite and in PostgreSQL, and entries that query it."""

import sqlite3
from types import SimpleNamespace

import pytest

ORDERS = "CREATE TABLE orders (id integer PRIMARY KEY, customer text, note text);" + "".join(
    f"INSERT INTO orders VALUES ({n}, '{'ann' if n % 2 else 'bo'}', 'note {n}');" for n in range(1, 12)
)


def sql(url, query, tool_id="t", *, endpoint=None, **keys):
    where = {"type": "sql", "url": url, "query": query, **(endpoint or {})}
    return {"tool_id": tool_id, "description": "A query.", "endpoint": where, **keys}


@pytest.fixture
def sqlite(tmp_path):
    connection = sqlite3.connect(tmp_path / "shop.db", isolation_level=None)
    connection.executescript(ORDERS)
    yield SimpleNamespace(
        url=f"sqlite:///{tmp_path}/shop.db", run=lambda text: connection.execute(text).fetchall()
    )
    connection.close()


@pytest.fixture
def pg(postgres):
    postgres.run(f"DROP SCHEMA public CASCADE; CREATE SCHEMA public; {ORDERS}")
    return postgres


@pytest.fixture(params=["sqlite", "pg"])
def db(request):
    return request.getfixturevalue(request.param)


def ids(response):
    return [row["id"] for row in response.data]
