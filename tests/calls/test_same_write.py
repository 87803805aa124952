"""What counts as the same write."""

from tests.support.entries import post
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
