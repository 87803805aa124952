import copy
import re
import runpy
from pathlib import Path

import pytest
import yaml

from agent_reach_lc import Reach, ReachToolkit
from tests.support.graphql_server import Shop

ROOT = Path(__file__).parents[2]


def example(name):
    return Reach.from_registry(ROOT / f"registries/{name}.yaml")


def test_sql(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(ROOT / "registries/servers/make_shop_db.py"))
    with example("sql") as reach:
        cancelled = [reach.invoke("orders.cancel", {"id": number}, principal="ann").data for number in (2, 3)]
        tool = ReachToolkit(reach).get_tool("orders.of_customer")
        assert cancelled == [{"rows_affected": 0}, {"rows_affected": 1}]
        assert "Cups" in tool.invoke({"customer": "ann", "state": "cancelled"})


def test_graphql(server, monkeypatch):
    monkeypatch.setenv("SHOP_GRAPHQL", server.on("/graphql", (shop := Shop()).serve))
    with example("graphql") as reach:
        assert reach.invoke("orders.get", {"id": "1"}).data["order"]["id"] == "1"
        assert len(reach.invoke("orders.list", {}).data["orders"]["nodes"]) == 5
        assert reach.invoke("orders.place", {"note": "Tea"}).ok and shop.placed[0]["key"]


def test_grpc(start_grpc, monkeypatch):
    service = start_grpc()
    service.on["Watch"] = lambda request, context: (service.Order(id=number) for number in range(30))
    monkeypatch.setenv("SHOP_GRPC", service.url)
    with example("grpc") as reach:
        assert reach.invoke("orders.get", {"id": 1}).data == {"id": 1, "state": "NEW", "note": ""}
        assert reach.invoke("orders.place", {"note": "Tea"}, principal="ann").data["customer_id"] == "ann"
        assert len(reach.invoke("orders.watch", {}).data) == 20


def test_queue(rabbit, channel, monkeypatch):
    channel.queue_declare("mail", auto_delete=False)
    channel.queue_bind("mail", "amq.topic", "alerts.billing")
    monkeypatch.setenv("BROKER_URL", rabbit.url)
    with example("queue") as reach:
        assert reach.invoke("mail.send", {"to": "ann@example.com", "subject": "Hello"}).ok
        assert reach.invoke("alerts.raise", {"team": "billing", "text": "Late"}).ok
    assert channel.queue_delete("mail") == 2


@pytest.mark.parametrize(
    "block", re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/connectors.md").read_text("utf-8"), re.S), ids=len
)
def test_the_manuals_entries_load(block):
    assert Reach.from_registry(yaml.safe_load(block)).tools


def test_a_file_is_found_beside_the_registry_and_the_entry_can_be_copied(descriptor_set):
    endpoint = {
        "type": "grpc",
        "url": "grpc://127.0.0.1:1",
        "method": "shop.Shop.Get",
        "descriptor_set": "shop.binpb",
    }
    registry = Path(descriptor_set).with_name("reach.yaml")
    registry.write_text(yaml.safe_dump({"tool_id": "t", "endpoint": endpoint}))
    tool = Reach.from_registry(registry).tools["t"]
    assert copy.deepcopy(tool).is_read
