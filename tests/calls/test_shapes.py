"""A reply's outline stands in for its fields, so it must miss no change to them."""

import random

from agent_reach_lc.pipeline.shapes import outline, sight


def made(rng, depth=0):
    kind = rng.choice(["object", "object", "list", "plain"] if depth < 3 else ["plain"])
    if kind == "object":
        return {key: made(rng, depth + 1) for key in rng.sample("abcd", rng.randint(1, 3))}
    return [made(rng, 3 if rng.random() < 0.2 else depth + 1)] if kind == "list" else rng.random()


def fields(value, path="", lists=0):
    if isinstance(value, list):
        return fields(value[0], path, lists + 1) if lists < 2 else set()
    if not isinstance(value, dict):
        return set()
    paths = {f"{path}\x1f{key}": inner for key, inner in value.items()}
    return set(paths).union(*(fields(inner, below) for below, inner in paths.items()))


def test_every_field_of_a_small_reply_is_sighted():
    rng = random.Random(7)
    for _ in range(500):
        assert sight(outline(reply := made(rng))).always == fields(reply)


def test_a_field_of_only_some_rows_is_told_apart():
    seen = sight(outline([{"id": 1, "note": "x"}, {"id": 2}]))
    assert (seen.always, seen.sometimes) == ({"\x1fid"}, {"\x1fnote"})


def test_values_and_the_number_of_rows_do_not_change_an_outline():
    assert outline({"rows": [{"id": 1}]}) == outline({"rows": [{"id": "a"}, {"id": None}]})
