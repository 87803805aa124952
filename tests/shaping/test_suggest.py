from agent_reach_lc.shaping.fields import FieldPaths
from agent_reach_lc.shaping.suggest import suggest_fields


def test_what_identifies_a_row_is_proposed_and_noise_is_not(many_orders):
    sample = {"orders": many_orders, "next_cursor": "c2"}
    proposed = set(suggest_fields(sample))
    assert {"orders.id", "orders.status", "orders.customer.name", "next_cursor"} <= proposed
    assert not {"orders.etag", "orders.href", "orders.customer.avatar_url"} & proposed
    assert FieldPaths(proposed).keep(sample)[1] == proposed


def test_intent_adds_a_field(many_orders):
    assert "customer.avatar_url" in suggest_fields(many_orders, intent="each customer's avatar url")


def test_a_map_is_kept_whole():
    assert suggest_fields({"base": "EUR", "rates": {f"C{n}": n for n in range(200)}}) == ["base", "rates"]


def test_every_path_matches_the_sample(awkward):
    proposed = suggest_fields(awkward)
    assert FieldPaths(proposed).keep(awkward)[1] == set(proposed)
