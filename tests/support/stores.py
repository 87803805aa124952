"""Fixtures that run a module's tests on each store. A module takes them as `backend, make, redis, store = ALL`."""

import pytest

from tests.support.redis import RedisServer


@pytest.fixture(scope="module")
def redis():
    with RedisServer() as server:
        yield server


@pytest.fixture(params=["sqlite", "redis"])
def backend(request):
    return request.param


@pytest.fixture
def store(backend, request, tmp_path):
    """The URL of an empty store that processes can share."""
    return (
        request.getfixturevalue("redis").fresh_url()
        if backend == "redis"
        else f"sqlite:///{tmp_path}/reach.db"
    )


@pytest.fixture
def make(make, backend, request):
    """With no store named, each Reach has its own: in memory, or on Redis."""

    def make_reach(*tools, store=None, **options):
        if store is None and backend == "redis":
            store = request.getfixturevalue("redis").fresh_url()
        return make(*tools, store=store, **options)

    return make_reach


ALL = backend, make, redis, store
only_on_sqlite = pytest.mark.parametrize("backend", ["sqlite"])
