import pytest

from agent_reach_lc import Reach, RegistryError
from tests.support.entries import entry

URL = "http://127.0.0.1:9/x"


@pytest.mark.parametrize(
    ("tool", "said"),
    [
        (entry(URL, headers={"X-Key": "secret:desk_key"}), "X-Key would be sent as it is written"),
        (entry(URL, headers={"Authorization": "Bearer $DESK_KEY"}), "would be sent as it is written"),
        (entry(URL, query={"api_key": "env:DESK_KEY"}), "would be sent as it is written"),
        (entry(f"{URL}/:id", parameters={"id": "integer"}), "write :id in the url as {id}"),
        (entry(f"{URL}/<int:id>/y", parameters={"id": "integer"}), "write <int:id> in the url as {id}"),
        (entry(URL + "/${ticket_id}"), "For an argument, write {ticket_id}"),
        (entry("GET $DESK_URL/x"), "with braces"),
        (entry(URL, keep_fields=["id"]), "It belongs under return_schema"),
        ({"tool_id": "t", "desc": "A tool.", "endpoint": URL}, "Did you mean 'description'"),
    ],
)
def test_a_habit_of_another_format_is_one_clear_error(make, tool, said):
    with pytest.raises(RegistryError) as caught:
        make(tool)
    [problem] = caught.value.problems
    assert said in problem.message and "DESK_KEY" not in problem.message


@pytest.mark.parametrize("value", ["env:DESK_KEY", "$DESK_KEY"])
def test_a_credential_does_not_send_a_variables_name(make, value):
    with pytest.raises(RegistryError, match="write secret:NAME") as caught:
        make(registry={"credentials": {"desk": {"type": "api_key", "value": value}}})
    assert "DESK_KEY" not in str(caught.value)


def test_text_that_only_looks_like_a_slip_is_sent(make, server):
    endpoint = {"url": server.on("/sets/:key", {}), "query": {"q": "secret:santa"}, "send": {"key": "query"}}
    assert make(entry(endpoint, parameters={"key": "string"})).invoke("t", {"key": "a"}).ok
    assert server.seen[0].query == {"q": "secret:santa", "key": "a"}


def test_an_argument_of_the_path_is_required_unless_it_has_a_default(make):
    parameters = {
        "id": {"type": "integer", "description": "The id."},
        "view": {"type": "string", "default": "full"},
        "q": {"type": "string"},
    }
    tool = make(entry(URL + "/{id}/{view}?q={q}", parameters=parameters)).tools["t"]
    assert tool.parameters["required"] == ["id"]


@pytest.mark.parametrize(
    ("text", "hint"),
    [
        ("```yaml\ntools: []\n```\n", "Remove the ``` lines"),
        ("tools:\n  - tool_id:\xa0t\n    description: Get.\n", "Line 2 has a no-break space"),
        ("tools:\n\t- tool_id: t\n", "not tabs"),
    ],
)
def test_yaml_that_was_pasted_says_what_to_mend(tmp_path, text, hint):
    (path := tmp_path / "reach.yaml").write_text(text, encoding="utf-8")
    with pytest.raises(RegistryError, match=hint):
        Reach.from_registry(path)
