import random

import pytest

from agent_reach_lc.lint import duplicates, lint
from agent_reach_lc.registry.entries import ToolEntry


def tool(tool_id, description, method="PUT", **fields):
    endpoint = {"type": "http", "url": "http://shop.test/", "method": method}
    return ToolEntry(tool_id=tool_id, description=description, endpoint=endpoint, **fields)


def advise(*tools, **options):
    return lint({each.tool_id: each for each in tools}, **options)


def rules(*tools):
    return [advice.rule for advice in advise(*tools)]


@pytest.mark.parametrize(
    "description",
    [
        "Does stuff.",
        "A helper tool",
        "Get data",
        "TODO: write",
        "getFoo",
        "GET /v1/a",
        "???",
        "处理数据",
        "查询相关信息",
        "天气",
    ],
)
def test_vague(description):
    assert rules(tool("thing", description)) == ["vague-description"]


@pytest.mark.parametrize(
    "description",
    [
        "List customers.",
        "Create a refund.",
        "Get a provider object.",
        "Todo items that are due.",
        "查询天气",
        "生成PDF",
    ],
)
def test_short_is_not_vague(description):
    assert rules(tool("thing", description)) == []


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("Get the current weather for a city.", "Retrieves current weather for the given city"),
        ("查询指定城市的实时天气情况", "查询指定城市实时天气"),
    ],
)
def test_near_duplicates_name_each_other_unless_one_is_the_fallback(one, other):
    (advice,) = advise(tool("first", one), tool("second", other))
    assert (advice.rule, advice.tool_id) == ("near-duplicate", "second")
    assert "first" in advice.message
    assert rules(tool("first", one, fallback={"tool": "second"}), tool("second", other)) == []


BOILERPLATE = (
    " Needs an admin token, is limited to ten calls a minute, and answers with the changed row as JSON."
)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("Convert Celsius to Fahrenheit.", "Convert Fahrenheit to Celsius."),
        ("Get a list of console port objects.", "Get a list of console port template objects."),
        ("Enable a webhook." + BOILERPLATE, "Disable a webhook." + BOILERPLATE),
        ("Archive an invoice." + BOILERPLATE, "Archive a quote." + BOILERPLATE),
        ("列出本月所有已经支付的客户订单及其金额", "列出本月所有未支付的客户订单及其金额"),
    ],
)
def test_siblings_are_not_duplicates(one, other):
    assert rules(tool("invoice", one), tool("quote", other)) == []


def test_comparisons_grow_with_the_registry_and_not_its_square(monkeypatch):
    draw, compared, are_alike = random.Random(0), [], duplicates._are_alike
    words = ["red", "blue", "green", "ship", "train", "plane", "north", "south", "fast", "slow"]
    tools = [tool(f"t{number}", " ".join(draw.choices(words, k=12))) for number in range(2_000)]
    monkeypatch.setattr(duplicates, "_are_alike", lambda *pair: compared.append(1) or are_alike(*pair))
    found = advise(*tools, tool("twin", tools[-1].description))
    assert "twin" in [advice.tool_id for advice in found]
    assert len(compared) < 64 * len(tools)


@pytest.mark.parametrize(
    ("method", "tool_id", "description", "rule"),
    [
        ("POST", "flights", "<p>Searches flights by date.</p>", "post-looks-like-read"),
        ("POST", "orders.search", "Orders that fit a filter.", "post-looks-like-read"),
        ("POST", "kd", "根据单号查询快递物流", "post-looks-like-read"),
        ("POST", "jl", "查询支付记录", "post-looks-like-read"),
        ("POST", "customer", "Find or create a customer.", None),
        ("POST", "mail.read", "Mark a message as read.", None),
        ("POST", "shopping_list", "A new shopping list.", None),
        ("POST", "dd", "查询库存并创建订单", None),
        ("GET", "auth.revoke", "Ends a token's life.", "get-looks-like-write"),
        ("GET", "cart", "Deletes an item from the cart.", "get-looks-like-write"),
        ("GET", "ticket", "Purchase a ticket.", "get-looks-like-write"),
        ("GET", "qx", "根据订单号取消订单", "get-looks-like-write"),
        ("GET", "purchase_history", "Purchase history of a customer.", None),
        ("GET", "trash", "Deleted files of a user.", None),
        ("GET", "get_cancel", "The terms for leaving a plan.", None),
        ("GET", "zf", "支付记录明细", None),
        ("GET", "ys", "用户的隐私设置", None),
    ],
)
def test_words_against_the_method(method, tool_id, description, rule):
    assert rules(tool(tool_id, description, method)) == ([rule] if rule else [])
    for declared in (True, False):
        assert rules(tool(tool_id, description, method, read_only=declared)) == []


@pytest.mark.parametrize(("counts", "is_advised"), [((6, 10), True), ((2, 10), False), ((2, 2), False)])
def test_weak_matches_need_to_be_many_and_most(counts, is_advised):
    found = advise(tool("tax", "Compute sales tax."), weak_matches={"tax": counts, "gone": (9, 9)})
    assert [(each.rule, "6 of its 10" in each.message) for each in found] == [
        ("weak-matches", True)
    ] * is_advised
