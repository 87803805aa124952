import threading

import pytest

from agent_reach_lc.concurrency import bridge
from tests.support import stores

redis = stores.redis


@pytest.fixture
def gate():
    """Holds functions until the test opens it."""
    event = threading.Event()
    yield event
    event.set()


@pytest.fixture(params=["in process", "on a worker"])
def working(request, make):
    """Make a Reach whose tasks get run. On Redis, another Reach runs them."""
    workers = []

    def make_reach(*tools, **options):
        if request.param == "in process":
            return make(*tools, **options)
        store = request.getfixturevalue("redis").fresh_url()
        workers.append(bridge.start(make(*tools, store=store, **options).tasks.awork()))
        return make(*tools, store=store, **options)

    yield make_reach
    for worker in workers:
        worker.cancel()
