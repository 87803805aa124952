import copy

from hypothesis import given
from hypothesis import strategies as st

from agent_reach_lc.shaping.fields import FieldPaths
from agent_reach_lc.shaping.stripping import Stripper

KEYS = st.sampled_from(["a", "b", "a.b", "c"])
VALUES = st.recursive(
    st.integers(), lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3)
)
PATHS = st.lists(st.lists(KEYS, min_size=1, max_size=3).map(".".join), min_size=1, max_size=3)


def leaves(value, keys=()):
    if isinstance(value, dict):
        return [leaf for key, inner in value.items() for leaf in leaves(inner, (*keys, key))]
    if isinstance(value, list):
        return [leaf for item in value for leaf in leaves(item, keys)]
    return [] if value is None else [(keys, value)]


@given(VALUES, PATHS)
def test_keep_and_strip_split_the_values_between_them(value, paths):
    original, fields = copy.deepcopy(value), FieldPaths(paths)

    def is_listed(keys):
        return any(".".join(keys[: n + 1]) in paths for n in range(len(keys)))

    assert leaves(fields.keep(value)[0]) == [leaf for leaf in leaves(value) if is_listed(leaf[0])]
    assert leaves(fields.strip(value)) == [leaf for leaf in leaves(value) if not is_listed(leaf[0])]
    assert value == original


@given(VALUES, PATHS)
def test_guessing_only_removes_more_and_only_what_ends_like_a_path(value, paths):
    original, stripper = copy.deepcopy(value), Stripper(paths)
    exact, guessed = leaves(stripper.strip(value)), leaves(stripper.strip_all(value))
    assert all(leaf in exact for leaf in guessed) and value == original
    for keys, _ in (leaf for leaf in exact if leaf not in guessed):
        assert any(f".{path}." in f".{'.'.join(keys)}." for path in paths)
