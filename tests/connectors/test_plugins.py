import subprocess
import sys

import jsonschema_rs
import pytest

from agent_reach_lc.registry.json_schema import registry_schema
from tests.support.entries import entry

LINES = {"type": "Lines", "host": "127.0.0.1", "port": "1"}


def test_an_installed_type_is_checked_like_our_own(make, mistake, install):
    install()
    assert make(entry(LINES)).tools["t"].upstream_name == "lines://127.0.0.1:1"
    assert "Did you mean 'port'" in mistake(entry({"type": "lines", "host": "h", "prot": 1}))
    assert "Did you mean 'lines'" in mistake(entry({**LINES, "type": "line"}))
    assert jsonschema_rs.is_valid(
        registry_schema(), {"tools": [entry({**LINES, "type": "lines", "port": 1})]}
    )


@pytest.mark.parametrize(
    ("target", "told"),
    [("no_such_module:X", "Cannot import no_such_module:X"), ("json:loads", "subclass of EndpointBase")],
)
def test_a_broken_package_harms_only_its_own_type(make, mistake, install, target, told):
    install("broken", {"lines": target, "http": target})
    assert told in mistake(entry(LINES))
    assert make(entry("GET http://127.0.0.1:1/")).tools and registry_schema()


def test_two_packages_cannot_claim_one_type(mistake, install):
    install(), install("rival", {"lines": "rival:Endpoint"})
    assert "Several packages" in mistake(entry(LINES))


WITHOUT_EXTRAS = """
import sys
sys.modules.update(dict.fromkeys(["sqlalchemy", "grpc", "kombu", "amqp", "graphql"]))
from agent_reach_lc import Reach
from agent_reach_lc.errors import MissingExtra

endpoints = [
    {"type": "sql", "url": "sqlite://", "query": "SELECT 1"},
    {"type": "grpc", "url": "grpc://127.0.0.1:1", "method": "a.B/C"},
    {"type": "queue", "url": "amqp://127.0.0.1:1", "queue": "q"},
]
tools = [{"tool_id": e["type"], "description": "d", "parameters": {}, "endpoint": e} for e in endpoints]
reach = Reach.from_registry({"tools": tools})
for tool_id in reach.tools:
    try:
        print(reach.invoke(tool_id, {}).text)
    except MissingExtra as error:
        print(error)
"""


def test_entries_load_without_their_libraries_and_a_call_names_the_extra():
    ran = subprocess.run([sys.executable, "-c", WITHOUT_EXTRAS], capture_output=True, text=True, check=True)
    for line, extra in zip(ran.stdout.splitlines(), ("sql", "grpc", "queue"), strict=True):
        assert f'pip install ".[{extra}]"' in line
