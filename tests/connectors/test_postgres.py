import asyncio
import uuid

from tests.support.databases import ids, sql
from tests.support.programs import PASSWORD, USER


def running(pg):
    return pg.run("SELECT 1 FROM pg_stat_activity WHERE state = 'active' AND query LIKE '%pg_' || 'sleep(%'")


def test_a_select_cannot_write_through_a_function(make, pg):
    pg.run("CREATE FUNCTION wipe() RETURNS int AS 'DELETE FROM orders; SELECT 7' LANGUAGE sql")
    reach = make(sql(pg.url, "SELECT wipe()"), sql(pg.url, "SELECT wipe()", "write", read_only=False))
    assert "read-only" in reach.invoke("t", {}).text and pg.run("SELECT count(*) FROM orders") == [(11,)]
    assert reach.invoke("write", {}).data == {"rows": [{"wipe": 7}]} and not pg.run("SELECT * FROM orders")


def test_postgres_is_given_the_timeout_itself(make, pg):
    query = "SELECT setting::int AS ms FROM pg_settings WHERE name = 'statement_timeout'"
    assert 0 < make(sql(pg.url, query, timeout_ms=60_000)).invoke("t", {}).data[0]["ms"] < 60_000


async def test_cancelling_a_call_ends_its_query(make, pg, eventually):
    reach = make(sql(pg.url, "INSERT INTO orders SELECT 50 FROM pg_sleep(100)", timeout_ms=200_000))
    call = asyncio.create_task(reach.ainvoke("t", {}))
    await asyncio.to_thread(eventually, lambda: running(pg))
    call.cancel()
    await asyncio.to_thread(eventually, lambda: not running(pg))
    assert not await reach.aunknown_writes() and pg.run("SELECT count(*) FROM orders") == [(11,)]


def test_a_silent_server_does_not_keep_the_connection(make, pg, relay_to):
    relay = relay_to(pg.port)
    url, one = pg.url.replace(f":{pg.port}/", f":{relay.port}/"), {"max_connections": 1}
    reach = make(
        sql(url, "SELECT 'lost'", endpoint=one, timeout_ms=700, max_retries=0),
        sql(url, "SELECT 1", "u", endpoint=one),
    )
    assert reach.invoke("u", {}).ok
    relay.lose_reply_to(b"lost")
    assert reach.invoke("t", {}).error.code == "timeout"
    assert reach.invoke("u", {}).ok


def test_postgres_values_are_exact(make, pg):
    exact = {
        "12345678901234567890.10::numeric": "12345678901234567890.10",
        "0.0000001": "0.0000001",
        "9007199254740993": 9007199254740993,
        "'NaN'::float8": "NaN",
        "date '2024-02-29'": "2024-02-29",
        "date 'infinity'": "infinity",
        "timestamptz '2024-01-02 03:04:05.678901+08'": "2024-01-01T19:04:05.678901+00:00",
        "timestamp '2024-01-02 03:04:05'": "2024-01-02T03:04:05",
        "interval '1 month 2 hours'": "P1MT2H",
        r"'\xfffe00'::bytea": "//4A",
        "ARRAY[1.50, NULL]": ["1.50", None],
        '\'{"a": 0.5, "b": 0.12345678901234567890123}\'::jsonb': {"a": 0.5, "b": "0.12345678901234567890123"},
        "'杭州 100%'": "杭州 100%",
        "false": False,
    }
    pg.run("ALTER ROLE shop SET datestyle = 'German'")
    try:
        (row,) = make(sql(pg.url, f"SELECT {', '.join(exact)}")).invoke("t", {}).data
    finally:
        pg.run("ALTER ROLE shop RESET datestyle")
    assert list(row.values()) == list(exact.values())


def test_postgres_arguments_are_exact(make, pg):
    query = """SELECT :price::numeric AS price, 0.1 + 0.2 = :sum AS equal, :seal::bytea AS seal, :extra::jsonb AS extra,
        CAST(:tags AS text[]) AS tags, :none::jsonb AS none, 3 = ANY(:ids) AS found"""
    arguments = {
        "none": [],
        "price": "1.10",
        "seal": "//4A",
        "extra": {"a": [1]},
        "tags": ['a"b', "c,d\\", "NULL"],
    }
    response = make(sql(pg.url, query)).invoke("t", {**arguments, "sum": 0.3, "ids": [2, 3]})
    assert response.data == [{**arguments, "equal": True, "found": True}]


def test_a_refusal_goes_back_to_the_model_without_the_row(make, pg):
    pg.run("ALTER TABLE orders ADD CONSTRAINT short CHECK (length(note) < 9)")
    response = make(sql(pg.url, "UPDATE orders SET note = :note WHERE id = 1")).invoke(
        "t", {"note": "far too long"}
    )
    assert (response.error.code, response.retries) == ("rejected", 0)
    assert "short" in response.text and "ann" not in response.text


def test_a_commit_that_the_database_refuses_is_failed(make, pg):
    pg.run("ALTER TABLE orders ADD UNIQUE (note) DEFERRABLE INITIALLY DEFERRED")
    response = make(sql(pg.url, "UPDATE orders SET note = 'same'")).invoke("t", {})
    assert (response.status, response.error.code) == ("failed", "rejected")


def test_a_write_cut_off_before_its_commit_is_safely_sent_again(make, pg, relay_to):
    relay = relay_to(pg.port)
    reach = make(
        sql(pg.url.replace(f":{pg.port}/", f":{relay.port}/"), "INSERT INTO orders VALUES (12, 'cut', '')")
    )
    relay.lose_reply_to(b"'cut'", then_close=lambda: None)
    response = reach.invoke("t", {})
    assert (response.status, response.retries, pg.run("SELECT count(*) FROM orders")) == (
        "success",
        1,
        [(12,)],
    )


def test_a_password_in_the_url_is_never_shown(make, pg, caplog):
    wrong = pg.url.replace(PASSWORD, "wrong%40password")
    reach = make(
        sql(pg.url, "SELECT :text AS text"),
        sql(wrong, "SELECT 1", "wrong"),
        sql(pg.url, "SELECT :n::text::int", "cast"),
    )
    echoed, refused = reach.invoke("t", {"text": PASSWORD}), reach.invoke("wrong", {})
    assert (echoed.data, refused.error.code) == ([{"text": "[redacted]"}], "unauthorized")
    assert echoed.upstream.url == f"postgresql://127.0.0.1:{pg.port}/postgres"
    quoted = reach.invoke("cast", {"n": PASSWORD})
    shown = f"{echoed} {echoed.upstream} {refused} {refused.upstream} {quoted} {reach.tools}"
    assert PASSWORD not in shown + caplog.text and "password" not in shown


def test_each_user_logs_in_with_their_own_credential(make, pg):
    other = f"u{uuid.uuid4().hex}"
    pg.run(f"CREATE ROLE {other} LOGIN PASSWORD 'another-password'")
    logins = {
        "ann": {"user": USER, "password": PASSWORD},
        "bo": {"user": other, "password": "another-password"},
    }
    credential = {
        "type": "basic",
        "username": "secret:user",
        "password": "secret:password",
        "per_principal": True,
    }
    reach = make(
        sql(f"postgres://127.0.0.1:{pg.port}/postgres", "SELECT current_user AS name", auth_ref="db"),
        registry={"credentials": {"db": credential}},
        secrets=lambda name, principal: logins[principal.id][name],
    )
    assert [reach.invoke("t", {}, principal=who).data[0]["name"] for who in ("ann", "bo", "ann")] == [
        USER,
        other,
        USER,
    ]


async def test_connections_are_capped_and_kept(make, pg):
    reach = make(sql(pg.url, "SELECT pg_backend_pid() AS id", endpoint={"max_connections": 2}))
    responses = await asyncio.gather(*(reach.ainvoke("t", {}) for _ in range(40)))
    assert len({ids(response)[0] for response in responses}) <= 2
