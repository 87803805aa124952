"""Any text at all is read, or refused in the parser's own words."""

import contextlib
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent_reach_lc import Reach, RegistryError
from agent_reach_lc.registry import documents
from agent_reach_lc.registry.policies import parse_rate, seconds
from agent_reach_lc.shaping.fields import FieldPaths
from agent_reach_lc.templates import compile_text, compile_value, placeholders


def texts(*pieces):
    return st.lists(st.sampled_from(pieces) | st.text(max_size=1), max_size=8).map("".join)


@given(texts("0", "1", "9" * 9, ".", "/", " ", "s", "min", "ms", "-", "e9", "٣", "5/"))
def test_a_rate_or_a_duration(text):
    try:
        count, period = parse_rate(text)
        assert count > 0 and 0 < period < math.inf
    except ValueError as error:
        assert "such as" in str(error)
    try:
        assert 0 <= seconds(text) < math.inf
    except ValueError as error:
        assert "such as" in str(error)


@given(texts("{", "}", "{{", "}}", "a", ".", "arguments.", "{a}", "{a.b}", '"', " "))
def test_a_template_puts_each_argument_in_once_and_never_reads_it(template):
    names = list(placeholders(template))
    arguments = dict.fromkeys(names, "<{a}>")
    filled = compile_text(template)(arguments)
    assert filled.count("<{a}>") >= len(names) and "<<{a}>>" not in filled.replace(template, "")
    assert compile_value(template)(arguments) == filled


@given(st.lists(texts("a", "b", ".", "*", "[]", "[*]", "[0]", "$.", "[", " "), min_size=1, max_size=3))
def test_field_paths_never_change_their_input(paths):
    value = {"a": [{"b": 1, "": 2}], "a.b": 3}
    with contextlib.suppress(ValueError):
        fields = FieldPaths(paths)
        fields.keep(value), fields.strip(value)
    assert value == {"a": [{"b": 1, "": 2}], "a.b": 3}


@given(
    texts("a: ", "- ", "\n", "  ", "&x ", "*x", "<<: ", "{", "}", "[", "]", "!!int ", "? ", "---\n", '"', "|")
)
def test_yaml(text):
    with contextlib.suppress(documents.Unreadable):
        documents.parse_foreign(text)


def test_aliases_of_a_long_text_count_by_its_length():
    with pytest.raises(documents.Unreadable, match="Aliases expand"):
        documents.parse_foreign(f"a: &a {'x' * 100_000}\nb: [{'*a, ' * 200}]")


@pytest.mark.parametrize(("name", "text"), [("r.yaml", "- 1\n" * 60), ("r.json", str([1] * 60))])
def test_a_file_of_too_many_values_is_refused(tmp_path, monkeypatch, name, text):
    monkeypatch.setattr(documents, "MAX_VALUES", 50)
    (tmp_path / name).write_text(text)
    with pytest.raises(RegistryError, match="more than 50 values"):
        Reach.from_registry(tmp_path / name)
