import json
import pickle
import textwrap

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from agent_reach_lc import Reach, RegistryError
from agent_reach_lc.registry.documents import read_file
from agent_reach_lc.registry.nodes import to_python
from agent_reach_lc.registry.policies import parse_rate
from tests.support.entries import entry, post

URL = "http://127.0.0.1:9/x"
CLEAN = f"""\
tools:
  - tool_id: 天气
    description: Weather.
    endpoint: {{type: http, method: GET, url: "{URL}"}}
    retry_policy: {{max_retries: 1}}
"""


@pytest.fixture
def load(tmp_path):
    def load_text(text, name="r.yaml"):
        path = tmp_path / name
        path.write_bytes(text if isinstance(text, bytes) else textwrap.dedent(text).encode())
        return Reach.from_registry(path)

    return load_text


def problems(action, *args, **kwargs):
    with pytest.raises(RegistryError) as caught:
        action(*args, **kwargs)
    return caught.value.problems


def test_every_mistake_is_reported_with_its_line_and_nearest_key(load):
    found = problems(
        load,
        """\
        tols: []
        tools:
          - tool_id: a
            descripton: A.
            endpoint: {url: "ftp://x", metod: GET}
            timeout_ms: soon
            timeout_ms: -1
          - tool_id: b
            description: B.
            endpoint: http://127.0.0.1:9/{nmber}
            parameters: {number: string}
            fallback: {tool: c}
          - tool_id: b
            description: Again.
            endpoint: {type: pyton}
        """,
    )
    text = {line: " ".join(p.message for p in found if p.line == line) for line in {p.line for p in found}}
    assert sorted(text) == [1, 4, 5, 7, 10, 12, 13, 15]
    assert "'tools'" in text[1] and "'description'" in text[4] and "missing" not in text[4]
    assert "'method'" in text[5] and "http://" in text[5]
    assert "Duplicate key" in text[7] and "line 6" in text[7]
    assert "'number'" in text[10] and "'c' does not exist" in text[12]
    assert "r.yaml:8" in text[13] and "'python'" in text[15]
    assert all(p.file.endswith("r.yaml") for p in found)


def test_json_mistakes_have_lines_too(load):
    text = (
        '{"tools": [\n {"tool_id": "a",\n  "tool_id": "a",\n  "description": "A",\n  "endpont": "http://h"}]}'
    )
    assert [(p.line, p.message[:9]) for p in problems(load, text, "r.json")] == [
        (3, "Duplicate"),
        (5, "tool 'a':"),
    ]
    assert problems(load, '{\n"tools": [,]}', "r.json")[0].line == 2


def test_yaml_types_do_not_corrupt_a_schema(load):
    reach = load(f"""
        tools:
          - tool_id: a
            description: A.
            endpoint: {URL}
            read_only: yes
            parameters:
              type: object
              properties:
                on: {{enum: [yes, no, off, 2025-01-01, 12:30, 007, 1_000, 3, true]}}
                200: {{type: [string, null], default: 2025-01-01}}
        """)
    assert reach.tools["a"].parameters["properties"] == {
        "on": {"enum": ["yes", "no", "off", "2025-01-01", "12:30", "007", "1_000", 3, True]},
        "200": {"type": ["string", "null"], "default": "2025-01-01"},
    }
    assert reach.tools["a"].read_only is True


@pytest.mark.parametrize(
    "saved",
    [
        b"\xef\xbb\xbf" + CLEAN.encode(),
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.encode("utf-16"),
        CLEAN.replace("GET", "get").replace("http,", "HTTP,"),
        CLEAN.replace("tools", "Tools").replace("tool_id", "Tool_ID").replace("max_retries", "MAX_RETRIES"),
        CLEAN + "    cache:\n  -\nagents:\n---\n",
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(load, saved):
    assert load(saved, "R.YML").tools == load(CLEAN).tools


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (CLEAN.encode("gbk"), "UTF-8"),
        ("tools:\n\t- a", "tabs"),
        ("just words", "mapping"),
        ("version: 2", "version 1"),
        ("tools: !!python/object/apply:os.getcwd []", "not supported"),
        ("x-a: " + "[" * 5000, "nest"),
        (
            "x-0: &a0 [1]\n" + "".join(f"x-{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 40)),
            "Aliases",
        ),
    ],
)
def test_an_unreadable_file_gets_its_cause(load, text, said):
    assert said.lower() in problems(load, text)[0].message.lower()


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"parameters": {"type": "object", "requird": ["a"]}}, "'required'"),
        ({"parameters": {"a": "strng"}}, "'string'"),
        ({"parameters": {"type": "object", "properties": {"a": {"$ref": "#/nope"}}}}, "/nope"),
        ({"parameters": {"type": "object", "properties": {"a": {"$ref": f"{URL}.json"}}}}, "JSON Schema"),
        ({"parameters": {"a": {"type": "integer", "default": "x"}}}, "bad default"),
        ({"parameters": {"a": {"type": "string", "enum": [1]}}}, "quotes"),
        ({"parameters": {"type": "object", "required": ["a"]}}, "not among"),
        ({"parameters": {"a": "string"}, "headers": {"X-A": "{{a}}"}}, "placeholder"),
        ({"parameters": {"a": "string"}, "body_template": {"b": {"a": None}}}, "quotes"),
        ({"bind": {"who": "principal.id"}}, "not in parameters"),
        ({"result_validation": "code == 0"}, "backticks"),
        ({"result_validation": "no.such:thing"}, "Cannot import"),
        ({"rate_limit": "lots"}, "100/min"),
        ({"timeout": 3}, "unit"),
        ({"auth_ref": "sk-pasted-by-mistake"}, "neither secret:NAME"),
        ({"read_only": False, "cache": {"ttl_s": 1}}, "for reads"),
        ({"fallback": {"tool": "t"}}, "t -> t"),
        ({"fallback": {"tool": "write"}}, "read cannot fall back to a write"),
        ({"fallback": {"agent": "nobody"}}, "does not exist"),
        ({"budget": {"tokens": 5}}, "usage"),
    ],
)
def test_a_wrong_entry_is_one_clear_error(make, keys, said):
    [problem] = problems(make, entry(URL, **keys), post(URL, "write"))
    assert said in problem.message and "sk-pasted" not in problem.message


def test_variables(make, monkeypatch):
    monkeypatch.setenv("HOST", "127.0.0.1:9")
    monkeypatch.setenv("EMPTY", "")
    written = entry("http://${HOST}/${EMPTY:-v1}", timeout_ms="${UNSET:-250}", description="Costs $${PRICE}.")
    tool = make(written).tools["t"]
    assert (tool.endpoint.url, tool.timeout_ms, tool.description) == (
        "http://127.0.0.1:9/v1",
        250,
        "Costs ${PRICE}.",
    )


def test_an_unset_variable_is_the_only_error_of_its_line(load):
    [problem] = problems(load, CLEAN.replace(URL, "${NOT_SET}/x"))
    assert (problem.line, "NOT_SET" in problem.message) == (4, True)


def test_defaults_merge_under_each_tool_where_they_suit_it(make):
    defaults = {
        "timeout_ms": 5,
        "retry_policy": {"max_retries": 7, "backoff_ms": 9},
        "cache": {"ttl_s": 3},
        "endpoint": {"headers": {"X-Org": "a"}},
        "return_schema": {"strip_fields": ["ssn"]},
    }
    own = entry(URL, retry_policy={"max_retries": 0}, return_schema={"strip_fields": ["debug"]})
    others = post(URL, "w"), entry(lambda: 1, "f"), entry(URL, "live", cache=False)
    tools = make(own, *others, registry={"defaults": defaults}).tools
    assert (tools["t"].retry_policy.max_retries, tools["t"].retry_policy.backoff_ms) == (0, 9)
    assert tools["t"].return_schema.strip_fields == ["debug", "ssn"]
    assert tools["t"].cache.ttl_s == 3 and tools["t"].endpoint.headers == {"X-Org": "a"}
    assert tools["w"].cache is None and tools["live"].cache is None and tools["f"].timeout_ms == 5


def test_folders_lists_anchors_and_shared_defaults(tmp_path):
    (tmp_path / "sub").mkdir()
    (tmp_path / "defaults.yaml").write_text("defaults: {timeout_ms: 7}")
    (tmp_path / "a.yaml").write_text(
        f"x-base: &b {{description: D, endpoint: '{URL}'}}\ntools: [{{<<: *b, tool_id: a}}]"
    )
    (tmp_path / "sub/b.JSON").write_text(
        json.dumps({"defaults": {"timeout_ms": 8}, "tools": [entry(URL, "b")]})
    )
    (tmp_path / ".hidden.yaml").write_text("broken: [")
    tools = Reach.from_registry([tmp_path, {"tools": [entry(URL, "c")]}]).tools
    assert {name: tool.timeout_ms for name, tool in tools.items()} == {"a": 7, "b": 8, "c": 7}
    [duplicate] = problems(Reach.from_registry, [tmp_path, {"tools": [entry(URL, "a")]}])
    assert "a.yaml:2" in duplicate.message


def test_a_missing_file_and_an_empty_folder_are_errors(tmp_path):
    found = problems(Reach.from_registry, [tmp_path, tmp_path / "nope.yaml"])
    assert ["holds no" in found[0].message, "Cannot read" in found[1].message] == [True, True]
    assert pickle.loads(pickle.dumps(RegistryError(found))).problems == found


def test_a_module_beside_the_registry_is_found(load, tmp_path):
    (tmp_path / "beside_registry.py").write_text('def twice(n: int):\n    """Doubles."""\n    return 2 * n\n')
    reach = load("tools: [{tool_id: twice, endpoint: {target: 'beside_registry:twice'}}]")
    assert (reach.invoke("twice", {"n": "4"}).data, reach.tools["twice"].description) == (8, "Doubles.")


def test_add_replaces_an_entry_and_a_mistake_changes_nothing(make):
    reach = make(entry(lambda: "old"))
    assert reach.invoke("t").data == "old"
    reach.add({"tools": [entry(lambda: "new")]})
    problems(reach.add, {"tools": [entry(lambda: "newer"), {"tool_id": "broken"}]})
    assert reach.invoke("t").data == "new"


JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text().filter("<<".__ne__), inner, max_size=3)
    ),
)


@given(JSON_VALUES, st.sampled_from([None, 1]))
def test_both_parsers_read_back_what_was_written(tmp_path_factory, value, indent):
    folder, found = tmp_path_factory.getbasetemp(), []
    (folder / "v.json").write_text(json.dumps([value], indent=indent, ensure_ascii=bool(indent)), "utf-8")
    quoted = yaml.dump([value], Dumper=QuotingDumper)
    (folder / "v.yaml").write_text(quoted, "utf-8")
    assert [to_python(read_file(folder / name, found)[0]) for name in ("v.json", "v.yaml")] == [
        [value],
        [value],
    ]
    assert not found


class QuotingDumper(yaml.SafeDumper):
    def ignore_aliases(self, data):
        return True


QuotingDumper.add_representer(
    str, lambda dumper, text: dumper.represent_scalar("tag:yaml.org,2002:str", text, '"')
)


@given(st.integers(1, 10**6), st.integers(1, 99), st.sampled_from([("s", 1), (" MIN", 60), ("hours", 3600)]))
def test_rates_parse(count, length, unit):
    assert parse_rate(f"{count} / {length}{unit[0]}") == (count, length * unit[1])
