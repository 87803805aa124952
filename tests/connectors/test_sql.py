import contextlib
import json
import sqlite3
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agent_reach_lc import Reach
from tests.support.databases import ids, sql
from tests.support.entries import codes

ENDLESS = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) "


def test_an_argument_is_bound_and_stays_data(make, db):
    reach = make(sql(db.url, "SELECT id, note FROM orders WHERE note = :note; -- not :this"))
    assert reach.invoke("t", {"note": "note 3"}).data == [{"id": 3, "note": "note 3"}]
    nothing = reach.invoke("t", {"note": "' OR 1=1; DROP TABLE orders; -- %s :note"})
    assert (nothing.status, nothing.data, db.run("SELECT count(*) FROM orders")) == ("success", [], [(11,)])


def test_parameters_come_from_the_query(make):
    query = """SELECT ':no', a[1:2] FROM t
        WHERE id IN :ids AND day = :day::date AND price > CAST(:price AS numeric(9, 2))
        AND (who = :who OR :who IS NULL) AND note LIKE :note LIMIT COALESCE(:most, 10)"""
    tool = make(sql("postgresql://nobody@127.0.0.1:1/none", query)).tools["t"]
    assert tool.is_read and tool.parameters["required"] == ["ids", "day", "price", "note"]
    assert {name: field["type"] for name, field in tool.parameters["properties"].items()} == {
        "ids": "array",
        "day": "string",
        "price": ["number", "string"],
        "who": ["string", "number", "boolean"],
        "note": "string",
        "most": "integer",
    }


@pytest.mark.parametrize(
    ("query", "is_read"),
    [
        ("/* delete */ (select 'update', t.update_at, \"insert\" from t where a = :delete)", True),
        ("WITH gone AS (DELETE FROM t RETURNING *) SELECT * FROM gone", False),
        ("SELECT * INTO copy FROM t", False),
        ("SELECT * FROM t FOR UPDATE", False),
        ("CALL tidy()", False),
    ],
)
def test_only_a_plain_select_is_a_read(make, query, is_read):
    assert make(sql("sqlite://", query)).tools["t"].is_read is is_read


@settings(max_examples=30)
@given(st.text("':;-/*\\%$a?\n\"é", max_size=12))
def test_a_literal_reaches_the_database_as_written(text):
    literal = text.replace("'", "''")
    with Reach.from_registry({"tools": [sql("sqlite://", f"SELECT '{literal}' AS text, :n AS n")]}) as reach:
        assert reach.invoke("t", {"n": 1}).data == [{"text": text, "n": 1}]


@pytest.mark.parametrize("listed", ["IN :ids", "in(:ids)"])
def test_lists_and_optional_arguments(make, db, listed):
    query = f"SELECT id FROM orders WHERE id {listed} AND (customer = :who OR :who IS NULL) ORDER BY id DESC"
    reach = make(sql(db.url, query))
    assert ids(reach.invoke("t", {"ids": [1, 2, 3]})) == [3, 2, 1]
    assert ids(reach.invoke("t", {"ids": [1, 2, 3], "who": "bo"})) == [2]
    assert ids(reach.invoke("t", {"ids": []})) == []


def test_a_null_test_may_come_first_and_make_a_list_optional(make, db):
    query = """SELECT id FROM orders WHERE (:id IS NULL OR id = :id) AND id < 4 AND note <> '(:id IS NULL'
        AND (:only IS NULL OR customer IN (:only)) AND customer NOT IN :not ORDER BY id"""
    reach = make(sql(db.url, query))
    asked = [{}, {"id": 2}, {"only": ["ann"]}, {"only": []}, {"not": ["ann", 'a","bo']}]
    assert [ids(reach.invoke("t", {"not": [], **each})) for each in asked] == [
        [1, 2, 3],
        [2],
        [1, 3],
        [],
        [2],
    ]


def test_bind_restricts_the_rows(make, db):
    reach = make(
        sql(db.url, "SELECT id FROM orders WHERE customer = :me AND id < 5", bind={"me": "principal.id"})
    )
    assert ids(reach.invoke("t", {}, principal="bo")) == [2, 4]
    assert reach.invoke("t", {"me": "ann"}, principal="bo").error.code == "invalid_arguments"


def test_the_database_enforces_read_only(make, db):
    reach = make(
        sql(db.url, "DELETE FROM orders", read_only=True),
        sql(db.url, "DELETE FROM orders WHERE id = 1", "write"),
    )
    assert reach.invoke("t", {}).error.code == "forbidden"
    assert reach.invoke("write", {}).data == {"rows_affected": 1}
    assert reach.invoke("t", {}).error.code == "forbidden"
    assert db.run("SELECT count(*) FROM orders") == [(10,)]


@pytest.mark.parametrize("opening", ["", "INSERT INTO orders (id) "])
def test_the_database_stops_a_statement_that_runs_too_long(make, db, opening):
    slow = sql(db.url, f"{opening}{ENDLESS} SELECT max(i) FROM n", timeout_ms=500, max_retries=0)
    reach = make(slow, sql(db.url, "SELECT count(*) AS n FROM orders", "count", timeout_ms=20_000))
    assert reach.invoke("count", {}).ok
    response = reach.invoke("t", {})
    assert (response.status, response.error.code) == ("failed", "timeout")
    assert reach.invoke("count", {}).data == [{"n": 11}] and not reach.unknown_writes()


def test_a_locked_file_is_waited_for_and_nothing_is_changed(make, sqlite):
    reach = make(sql(sqlite.url, "DELETE FROM orders", timeout_ms=300, max_retries=0))
    sqlite.run("BEGIN IMMEDIATE")
    response = reach.invoke("t", {})
    assert response.status == "failed" and response.error.retryable
    sqlite.run("ROLLBACK")
    assert sqlite.run("SELECT count(*) FROM orders") == [(11,)]


@pytest.mark.parametrize(("limit", "status"), [(10, "partial"), (11, "success")])
def test_the_row_limit_says_when_there_are_more(make, db, limit, status):
    response = make(sql(db.url, "SELECT id FROM orders ORDER BY id", endpoint={"max_rows": limit})).invoke(
        "t", {}
    )
    assert (ids(response), response.status) == (list(range(1, limit + 1)), status)
    assert ("There are more" in response.text) == (status == "partial")


def test_rows_past_the_limit_are_never_fetched(make, db):
    response = make(sql(db.url, f"{ENDLESS} SELECT i FROM n")).invoke("t", {})
    assert (len(response.data), codes(response)) == (1000, ["more_pages"])


def test_a_result_over_the_size_limit(make, db):
    small = {"max_response_bytes": 50}
    write = sql(db.url, "DELETE FROM orders RETURNING *", "write", endpoint=small)
    reach = make(sql(db.url, "SELECT * FROM orders", endpoint=small), write)
    assert reach.invoke("t", {}).error.code == "reply_too_large"
    assert (reach.invoke("write", {}).status, db.run("SELECT * FROM orders")) == ("partial", [])


def test_a_write_is_whole_though_its_returned_rows_are_cut(make, db):
    response = make(
        sql(db.url, "UPDATE orders SET note = :note RETURNING note", endpoint={"max_rows": 1})
    ).invoke("t", {"note": "x"})
    assert (response.data, codes(response)) == (
        {"rows_affected": 11, "rows": [{"note": "x"}]},
        ["more_pages"],
    )
    assert db.run("SELECT DISTINCT note FROM orders") == [("x",)]


@pytest.mark.parametrize(
    ("tail", "paginate"),
    [
        ("WHERE id > COALESCE(:after, 0) ORDER BY id", {"by": "cursor", "next": "[-1].id", "param": "after"}),
        ("ORDER BY id LIMIT 4 OFFSET (:page - 1) * 4", {"by": "page"}),
    ],
)
@pytest.mark.parametrize("declared", [{}, {"parameters": {}}])
def test_pages_are_merged(make, db, tail, paginate, declared):
    tool = sql(
        db.url, f"SELECT id FROM orders {tail}", endpoint={"max_rows": 4}, paginate=paginate, **declared
    )
    response = make(tool).invoke("t", {})
    assert (ids(response), response.status, response.warnings) == (list(range(1, 12)), "success", [])


def test_sqlite_values_and_twin_columns(make, sqlite):
    query = "SELECT x'fffe00' AS id, 9007199254740993 AS id, 1e999 AS id_2, CAST(:seal AS blob) AS seal"
    reach = make(sql(sqlite.url, query))
    row = {"id": "//4A", "id_3": 9007199254740993, "id_2": "Infinity", "seal": "AAE="}
    assert reach.invoke("t", {"seal": "AAE="}).data == [row]
    assert reach.invoke("t", {"seal": "not base64"}).error.code == "invalid_arguments"


def test_an_absent_argument_never_empties_a_column(make, db):
    keys = {"parameters": {"note?": "string"}}
    reach = make(
        sql(db.url, "UPDATE orders SET customer = 'cy', note = :note", **keys),
        sql(db.url, "UPDATE orders SET customer = 'cy', note = COALESCE(:note, note)", "guarded", **keys),
    )
    assert reach.invoke("t", {}).error.code == "invalid_arguments" and reach.invoke("guarded", {}).ok
    assert db.run("SELECT count(note) FROM orders") == [(11,)]


CHILD_OUTLASTS_PARENT = """
import json, os, sys
from agent_reach_lc import Reach

reach = Reach.from_registry(json.loads(sys.argv[1]))
(child_wrote, tell_parent), (parent_closed, tell_child) = os.pipe(), os.pipe()
reach.invoke("t", {})
if not os.fork():
    reach.invoke("t", {})
    os.write(tell_parent, b".")
    os.read(parent_closed, 1)
    os._exit(not reach.invoke("t", {}).ok)
os.read(child_wrote, 1)
reach.close()
os.write(tell_child, b".")
sys.exit(os.wait()[1])
"""


def test_a_forked_childs_write_survives_its_parent_closing_the_file(tmp_path):
    with contextlib.closing(sqlite3.connect(tmp_path / "wal.db")) as setup:
        setup.executescript("PRAGMA journal_mode=WAL; CREATE TABLE marks (n)")
    tool = sql(f"sqlite:///{tmp_path}/wal.db", "INSERT INTO marks VALUES (1)")
    subprocess.run([sys.executable, "-c", CHILD_OUTLASTS_PARENT, json.dumps(tool)], check=True, timeout=60)
    with contextlib.closing(sqlite3.connect(tmp_path / "wal.db")) as check:
        assert check.execute("SELECT count(*) FROM marks").fetchall() == [(3,)]


def test_a_keys_field_is_an_ordinary_parameter_of_a_read(make, sqlite):
    tool = sql(sqlite.url, "SELECT id FROM orders WHERE note = :key", idempotency={"body_field": "key"})
    assert ids(make(tool).invoke("t", {"key": "note 2"})) == [2]


def test_a_missing_file_is_not_created(make, tmp_path):
    response = make(sql(f"sqlite:///{tmp_path}/slip.db", "SELECT 1")).invoke("t", {})
    assert "slip.db does not exist" in response.text and not (tmp_path / "slip.db").exists()


def test_a_missing_driver_is_named(make):
    response = make(sql("nosuchdb://127.0.0.1:1/x", "SELECT 1")).invoke("t", {})
    assert "nosuchdb" in response.text and response.retries == 0


def test_another_kind_of_database_has_its_reads_rolled_back(make, sqlite):
    from sqlalchemy.dialects import registry

    registry.register("other", "sqlalchemy.dialects.sqlite.pysqlite", "SQLiteDialect_pysqlite")
    url = sqlite.url.replace("sqlite:", "other:")
    reach = make(
        sql(url, "DELETE FROM orders", read_only=True), sql(url, "DELETE FROM orders WHERE id > :id", "write")
    )
    reach.invoke("t", {})
    assert reach.invoke("write", {"id": 1}).data == {"rows_affected": 10}
    assert sqlite.run("SELECT id FROM orders") == [(1,)]


@pytest.mark.parametrize(
    ("url", "query", "keys", "told"),
    [
        ("sqlite://", "SELECT 1; SELECT 2", {}, "one statement"),
        ("sqlite://", "COMMIT", {}, "one statement"),
        ("sqlite://", "-- nothing", {}, "empty"),
        ("sqlite://", "SELECT :numbr", {"parameters": {"number": "string"}}, "Did you mean 'number'"),
        (
            "sqlite://",
            "SELECT '{me}'",
            {"parameters": {"me": "string"}, "bind": {"me": "principal.id"}},
            "as :name",
        ),
        ("postgresql://u:hun@ter2@db/x", "SELECT 1", {}, "%40"),
        ("postgresql://u:ter2/x", "SELECT 1", {}, "port"),
        ("postgresql+asyncpg://u:ter2@db/x", "SELECT 1", {}, "blocking driver"),
        (
            "sqlite://",
            "DELETE FROM t",
            {"idempotent": True, "idempotency": {"body_field": "k"}},
            "body_field: 'k'",
        ),
        ("shop.db", "SELECT 1", {}, "must be a URL"),
    ],
)
def test_a_wrong_entry_is_explained(mistake, url, query, keys, told):
    message = mistake(sql(url, query, **keys))
    assert told in message and "ter2" not in message
