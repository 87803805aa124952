"""What counts as the same write."""

from operator import itemgetter
from random import Random

import pytest

from agent_reach_lc.pipeline import write_rules
from tests.support.entries import entry, post
from tests.support.server import DROP

PAYMENT = {"invoice?": "string", "amount": "number"}


def test_five_and_five_point_zero_are_one_write(make, server):
    reach = make(post(server.on("/pay", DROP), parameters=PAYMENT))
    assert [reach.invoke("t", {"amount": amount}).source for amount in (5, 5.0)] == ["live", "duplicate"]
    assert len(server.seen) == 1


def test_calls_without_the_identifying_argument_are_not_all_one_write(make, server):
    reach = make(post(server.url, parameters=PAYMENT, dedupe={"by": ["invoice"]}))
    sources = [reach.invoke("t", {"amount": amount}).source for amount in (1, 2, 2)]
    assert sources == ["live", "live", "duplicate"]


def test_a_duplicate_with_other_arguments_shows_those_that_were_sent(make, server):
    reach = make(post(server.url, parameters=PAYMENT, dedupe={"by": ["invoice"]}))
    reach.invoke("t", {"invoice": "a", "amount": 17})
    assert '"amount":17' in reach.invoke("t", {"invoice": "a", "amount": 2}).warnings[0]


@pytest.mark.parametrize("seed", range(3))
def test_a_long_job_that_is_run_again_gets_each_result_and_reads_each_record_about_once(
    make, monkeypatch, seed
):
    sent, looked_at, decide = [], [], write_rules.decide

    async def pay(amount: int) -> int:
        sent.append(amount)
        return len(sent)

    def attempt(amounts):
        with reach.context(job="j"):
            return sorted(((n, reach.invoke("t", {"amount": n}).data) for n in amounts), key=itemgetter(0))

    def counted(write, earlier):
        looked_at.extend(earlier)
        return decide(write, earlier)

    reach, random = make(entry(pay, read_only=False)), Random(seed)
    amounts = random.choices(range(60), k=200)
    first = attempt(amounts)
    monkeypatch.setattr(write_rules, "decide", counted)
    attempt(amounts[:90])
    random.shuffle(amounts)
    assert attempt(amounts) == first and len(sent) == 200 and len(looked_at) < 1000
    attempt([*amounts, amounts[0]])
    assert len(sent) == 201
