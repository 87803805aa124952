import shutil
import tomllib
import uuid
from pathlib import Path

import pytest

from agent_reach_lc import RegistryError
from agent_reach_lc.registry.endpoints import endpoint_class
from tests.support.databases import db, pg, sqlite  # noqa: F401
from tests.support.programs import Postgres, RabbitMQ
from tests.support.relay import Relay
from tests.support.rigs import *  # noqa: F403

PLUGIN = Path(__file__).with_name("plugin")


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as started:
        yield started


@pytest.fixture(scope="session")
def rabbit():
    with RabbitMQ() as started:
        yield started


@pytest.fixture
def channel(rabbit):
    with rabbit.connect() as connection:
        yield connection.channel()


@pytest.fixture
def new_queue(channel):
    def declare(**arguments):
        return channel.queue_declare(f"q{uuid.uuid4().hex}", auto_delete=False, arguments=arguments).queue

    return declare


@pytest.fixture(scope="session")
def descriptor_set(tmp_path_factory):
    from tests.support.grpc_server import compile_protos

    return compile_protos(tmp_path_factory.mktemp("protos") / "shop.binpb")


@pytest.fixture
def start_grpc(descriptor_set, request):
    from tests.support.grpc_server import GrpcServer

    def start(**options):
        started = GrpcServer(descriptor_set, **options)
        request.addfinalizer(started.stop)
        return started

    return start


@pytest.fixture
def relay_to(request):
    def start(port):
        relay = Relay(port)
        request.addfinalizer(relay.stop)
        return relay

    return start


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Lay a distribution out as an installer does. By default it is the one in plugin/."""
    project, site = tomllib.loads((PLUGIN / "pyproject.toml").read_text())["project"], tmp_path / "site"

    def lay_out(name=project["name"], points=None):
        record = site / f"{name.replace('-', '_')}-1.0.dist-info"
        record.mkdir(parents=True)
        shutil.copy(PLUGIN / "reach_lines.py", site)
        (record / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
        ((group, own),) = project["entry-points"].items()
        lines = [f"[{group}]", *(f"{key} = {value}" for key, value in (points or own).items())]
        (record / "entry_points.txt").write_text("\n".join(lines))
        monkeypatch.syspath_prepend(site)
        return site

    yield lay_out
    endpoint_class.cache_clear()


@pytest.fixture
def mistake(make):
    """What loading says of an entry that is wrong."""

    def load(*tools):
        with pytest.raises(RegistryError) as raised:
            make(*tools)
        return str(raised.value)

    return load


@pytest.fixture
def service(start_grpc):
    return start_grpc()


@pytest.fixture
def grpc_tool(service, descriptor_set):
    def entry(method, endpoint=None, **keys):
        where = {
            "type": "grpc",
            "url": service.url,
            "method": f"shop.Shop/{method}",
            "descriptor_set": descriptor_set,
        }
        return {"tool_id": "t", "description": "A method.", "endpoint": {**where, **(endpoint or {})}, **keys}

    return entry
