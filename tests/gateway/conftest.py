import pytest

from tests.support.entries import entry
from tests.support.gateway import Gateway, Relay


@pytest.fixture
def serve():
    """Start a gateway over a Reach."""
    started = []

    def start(reach, tokens=None, **settings):
        started.append(Gateway(reach, tokens, **settings))
        return started[-1]

    yield start
    for gateway in started:
        gateway.server.should_exit = True
    for gateway in started:
        gateway.stop()


@pytest.fixture
def relay():
    started = []

    def start(gateway):
        started.append(Relay(gateway.port))
        return started[-1]

    yield start
    for one in started:
        one.stop()


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setattr("agent_reach_lc.catalog.replica.POLL_S", 0.02)
    monkeypatch.setattr("agent_reach_lc.gateway.app._TOKENS_POLL_S", 0.02)
    for module in ("connection", "deliveries"):
        monkeypatch.setattr(f"agent_reach_lc.client.{module}.PAUSES_S", (0, 0.01, 0.01, 0.01))


def provider_token(tools="*", **provides):
    return {"rights": ["call", "provide"], "act_for": "*", "provides": {"tools": tools, **provides}}


@pytest.fixture
def gateway(make, serve, server):
    """A gateway that takes providers on 127.0.0.1."""
    credentials = {name: {"type": "bearer", "token": f"{name}-secret-1"} for name in ("granted", "payroll")}
    tokens = {
        "team": provider_token(credentials="granted"),
        "rival": provider_token(),
        "narrow": provider_token("narrow.*"),
        "ann": {},
    }
    reach = make(entry(server.url, "shop.list"), registry={"credentials": credentials})
    return serve(reach, tokens, networks=("127.0.0.1",))
