import contextlib
import json
import os
import sqlite3
import threading
from pathlib import Path

import pytest

from agent_reach_lc import Reach, RegistryError
from agent_reach_lc.catalog.snapshots import KINDS, Snapshots
from agent_reach_lc.importers import load_registry
from tests.support.entries import codes, entry
from tests.support.server import status


def double(n: int) -> int:
    """Double a number."""
    return 2 * n


def write(path, *tools, **sections):
    (spare := path.with_suffix(".new")).write_text(json.dumps({"tools": tools, **sections}))
    os.replace(spare, path)
    return path


@pytest.fixture
def file(tmp_path, server):
    return write(tmp_path / "reach.json", entry(f"{server.url}/one"))


@pytest.fixture
def replicas(serve, store):
    return lambda *files, **settings: [
        serve(Reach.from_registry(file, store=store), **settings) for file in files
    ]


def test_watching_reloads_and_a_mistake_changes_nothing(file, server, eventually):
    with Reach.from_registry(file, watch=True) as reach:
        reach.add({"tools": [entry(double, "added")]})
        write(file, entry(f"{server.url}/two"), entry(server.url, "weather", description="Today's weather."))
        eventually(lambda: "weather" in reach.tools)
        assert reach.invoke("t").ok and server.seen[-1].path == "/two"
        assert (
            reach.discover("weather today")[0].tool_id == "weather"
            and reach.invoke("added", {"n": 2}).data == 4
        )
        for broken, said in (('{"tools": [', "Not valid JSON"), ("", "no tools left")):
            file.write_text(broken)
            eventually(lambda said=said: said in (reach.catalog.problem or ""))
            assert reach.invoke("weather").ok and reach.catalog.version == 2
        write(file, entry(server.url))
        eventually(lambda: list(reach.tools) == ["t", "added"] and reach.catalog.problem is None)


def test_watching_a_folder_sees_a_new_file_and_leaves_the_store_alone(
    file, server, store, tmp_path, eventually
):
    with Reach.from_registry(tmp_path, store=store, watch=True) as reach:
        write(tmp_path / "more.json", entry(server.url, "more"))
        eventually(lambda: "more" in reach.tools)
    with Reach.from_registry({}, store=store) as other:
        other.catalog.join(publish=False)
        assert not other.tools
    with pytest.raises(ValueError, match="from files"):
        Reach.from_registry({}, watch=True)


def test_diff_names_what_changed_and_what_may_break(file, server):
    reach = Reach.from_registry(
        write(file, entry(server.url, parameters={"a": "string", "b?": "string"}), entry(server.url, "old"))
    )
    write(
        file,
        entry(f"{server.url}/private", parameters={"a": "integer", "c": "string"}),
        entry(server.url, "new"),
    )
    assert reach.catalog.reload(note="Tidied.").number == reach.catalog.reload().number == 2
    new, old, changed = reach.catalog.diff()
    assert [(c.id, c.change) for c in (new, old, changed)] == [
        ("new", "added"),
        ("old", "removed"),
        ("t", "changed"),
    ]
    assert "endpoint.url" in changed.keys and "private" not in repr(changed)
    assert changed.breaks == [
        "the argument a has another type",
        "the argument b is gone",
        "the argument c is now required",
    ]
    assert [c.change for c in reach.catalog.diff(2, 1)] == ["removed", "added", "changed"]
    with pytest.raises(LookupError, match="Versions 1 to 2"):
        reach.catalog.diff(7)


def test_deprecation_warns_hides_outlives_a_reload_and_ends(file, server):
    tools = entry(server.url, description="Today's weather."), entry(server.url, "next")
    reach = Reach.from_registry(write(file, *tools))
    reach.catalog.deprecate("t", use="next", sunset="2999-01-01")
    write(file, *tools, entry(server.url, "own", deprecated="It is slow."))
    reach.catalog.reload()
    response = reach.invoke("t")
    assert (response.status, codes(response)) == (
        "success",
        ["deprecated"],
    ) and "Use next instead" in response.text
    assert reach.discover("weather today") == [] and "It is slow." in reach.invoke("own").text
    reach.catalog.deprecate("t", sunset="2001-01-01")
    assert reach.invoke("t").error.code == "retired"
    assert [(c.id, c.keys) for c in reach.catalog.diff()] == [("t", ["deprecated.sunset", "deprecated.use"])]
    reach.catalog.reinstate("t")
    assert reach.invoke("t").warnings == []
    for mistake in (lambda: reach.catalog.deprecate("t", use="nxet"), lambda: reach.catalog.reinstate("own")):
        with pytest.raises(LookupError):
            mistake()


def test_an_entry_that_is_rebuilt_keeps_its_own_functions(make):
    reach = make(entry(lambda: 7, result_validation=lambda result: result == 7))
    reach.catalog.deprecate("t")
    assert reach.invoke("t").data == 7


def test_a_reload_reaches_a_replica_with_other_files(file, tmp_path, server, replicas, eventually):
    first, second = replicas(file, write(tmp_path / "copy.json", entry(f"{server.url}/one")))
    function = {"tool_id": "double", "endpoint": {"target": "tests.gateway.test_catalog:double"}}
    write(file, entry(f"{server.url}/two"), function)
    assert first.client().catalog.reload(note="More.").number == 2
    eventually(lambda: second.reach.catalog.version == 2)
    assert second.client().invoke("double", {"n": 4}).data == 8
    assert first.request("GET", "/tools").json() == second.request("GET", "/tools").json()
    file.write_text('{"tools": [{"tool_id": "t", "descripton": "x"}]}')
    with pytest.raises(RegistryError, match="Did you mean 'description'"):
        first.client().catalog.reload()
    assert first.client().invoke("double", {"n": 1}).ok
    assert "descripton" in first.request("GET", "/catalog").json()["problem"]
    assert second.client().catalog.rollback().note == "Rolled back to version 1."
    eventually(lambda: list(first.reach.tools) == ["t"])
    assert [(v.number, v.by) for v in first.client().catalog.versions()] == [
        (1, None),
        (2, "owner"),
        (3, "owner"),
    ]


def test_a_restart_keeps_a_rollback_but_new_files_are_published(file, server, replicas):
    (first,) = replicas(file)
    write(file, entry(server.url, "bad"))
    first.client().catalog.reload()
    first.client().catalog.rollback(1)
    assert list(replicas(file)[0].reach.tools) == ["t"]
    write(file, entry(server.url, "fixed"))
    assert list(replicas(file, publish=False)[0].reach.tools) == ["t"]
    assert list(replicas(file, catalog="apart")[0].reach.tools) == ["fixed"] and list(first.reach.tools) == [
        "t"
    ]
    assert list(replicas(file)[0].reach.tools) == ["fixed"]


def test_no_secret_is_stored_and_a_replica_without_one_keeps_its_version(
    file, tmp_path, server, replicas, monkeypatch, eventually
):
    monkeypatch.setenv("HOOK_TOKEN", "hush-from-variable")
    first, second = replicas(file, copy := write(tmp_path / "copy.json", entry(f"{server.url}/one")))
    tool = entry(
        {"url": server.url + "/${HOOK_TOKEN}", "headers": {"X-Api-Key": "hush-in-header"}}, auth_ref="login"
    )
    sections = {"credentials": {"login": {"type": "bearer", "token": "hush-in-credential"}}}
    write(file, tool, **sections)
    first.client().catalog.reload()
    eventually(lambda: "has not seen" in (second.reach.catalog.problem or ""))
    assert second.client().invoke("t").ok and server.seen[-1].path == "/one"
    write(copy, {**tool, "description": "Not quite the same."}, **sections)
    monkeypatch.setattr(second.reach.catalog.replica, "_failed", (None, 0))
    eventually(lambda: second.reach.catalog.version == 2)
    server.on("/hush-from-variable", lambda seen: [seen.target, seen.headers])
    assert "hush" not in second.client().invoke("t").text
    seen = server.seen[-1]
    assert (seen.headers["x-api-key"], seen.headers["authorization"]) == (
        "hush-in-header",
        "Bearer hush-in-credential",
    )
    assert all(b"hush" not in stored.read_bytes() for stored in tmp_path.glob("reach.db*"))


def test_a_store_that_loses_its_data_gets_the_served_version_back(
    file, tmp_path, server, replicas, eventually
):
    first, second = replicas(file, write(tmp_path / "copy.json", entry(f"{server.url}/one")))
    write(file, entry(server.url, "newer"))
    first.client().catalog.reload()
    eventually(lambda: "newer" in second.reach.tools)
    first.stop()
    with contextlib.closing(sqlite3.connect(tmp_path / "reach.db", timeout=30)) as database, database:
        database.execute("DELETE FROM documents")
    assert [version.number for version in second.client().catalog.versions()] == [2]
    assert list(replicas(file)[0].reach.tools) == list(second.reach.tools) == ["newer"]


def test_a_call_sees_one_version_or_the_other(file, server):
    def version(n):
        first = entry(server.on("/down", status(503)), fallback=f"spare{n}", retry_policy={"max_retries": 0})
        return write(file, first, entry(server.url, f"spare{n}"))

    reach, stop, answers = Reach.from_registry(version(0)), threading.Event(), []

    def keep_calling():
        while not stop.is_set():
            answers.append(reach.invoke("t"))

    (caller := threading.Thread(target=keep_calling)).start()
    for n in range(1, 60):
        version(n)
        reach.catalog.reload()
    stop.set()
    caller.join()
    assert {answer.source for answer in answers} == {"fallback"}
    assert [v.number for v in reach.catalog.versions()] == list(range(11, 61))


@pytest.mark.parametrize(
    "source", sorted(Path(__file__).parents[2].glob("registries/*.yaml")), ids=lambda p: p.name
)
def test_every_example_survives_the_store(source):
    registry = load_registry(source)
    snapshots = Snapshots()
    snapshot = snapshots.take(registry)
    snapshots.take(load_registry({}))
    restored = snapshots.restore(snapshot, registry, "")
    assert all(getattr(restored, kind) == getattr(registry, kind) for kind in KINDS)
