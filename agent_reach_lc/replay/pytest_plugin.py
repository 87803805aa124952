"""The fixture `reach_replay`. Every pytest run loads this file, so it imports the rest only when used."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from agent_reach_lc.replay.report import Report


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("agent-reach").addoption(
        "--reach-update", action="store_true", help="Accept what changed, and write it to the replay sets."
    )


@pytest.fixture
def reach_replay(request: pytest.FixtureRequest) -> "Callable[..., Report]":
    """Replay a set, and fail the test on a regression. It takes the arguments of `agent_reach_lc.replay_set`."""

    def run(path: Any, registry: Any = None, **options: Any) -> "Report":
        __tracebackhide__ = True
        from agent_reach_lc.replay.run import replay_set

        report = replay_set(path, registry, **{"update": request.config.getoption("reach_update"), **options})
        if not report.ok:
            pytest.fail(str(report), pytrace=False)
        return report

    return run
