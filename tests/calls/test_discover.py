"""Discovery through `Reach`."""

import zlib

import pytest
from langchain_core.embeddings import Embeddings

from agent_reach_lc import Weights
from tests.support.entries import entry, post
from tests.support.server import status


@pytest.fixture
def tools(server):
    url, order = server.url, {"order_id": "string"}
    return [
        entry(
            f"{url}/wx",
            "wx.now",
            description="查询城市的实时天气",
            parameters={"city": "string"},
            domain="weather",
        ),
        entry(
            f"{url}/a",
            "parcel.a",
            description="Track where a parcel is.",
            parameters={"number": "string"},
            domain="post",
        ),
        entry(
            f"{url}/b",
            "parcel.b",
            description="Track where a parcel is.",
            parameters={"code?": "string"},
            domain="post/eu",
        ),
        post(
            f"{url}/refund",
            "orders.refund",
            description="Refund a paid order.",
            parameters=order,
            examples="money back",
        ),
        post(f"{url}/cancel", "orders.cancel", description="Cancel an open order.", parameters=order),
        entry(f"{url}/pay", "payroll", description="Show salaries.", allow={"roles": "hr"}),
    ]


def ids(matches):
    return [match.tool_id for match in matches]


def test_a_match_shows_its_parts_and_there_may_be_none(make, tools):
    reach = make(*tools)
    [match] = reach.discover("天气")
    assert (match.tool_id, match.meaning, match.success) == (
        "wx.now",
        None,
        1,
    ) and 0 < match.score == match.keywords
    assert ids(reach.discover("I want my money back", k=1)) == ["orders.refund"]
    assert reach.discover("compose a symphony") == reach.discover("") == []
    assert make(*tools, weights=Weights(threshold=1)).discover("天气") == []


def test_filters(make, tools):
    reach = make(*tools)
    for narrowing in (
        {"domain": "post/eu"},
        {"arguments": {"code": "1"}},
        {"where": lambda tool: tool.tool_id.endswith("b")},
    ):
        assert ids(reach.discover("track a parcel", **narrowing)) == ["parcel.b"]
    assert [
        ids(reach.discover("salaries", principal=who)) for who in ("ann", {"id": "bo", "roles": "hr"})
    ] == [[], ["payroll"]]
    assert make(*tools, writes="deny").discover("refund") == []


def test_a_failing_tool_sinks_below_its_twin_for_a_week(make, server, tools, store, advance):
    reach = make(*tools, store=store)
    first = reach.discover("track a parcel")[0].tool_id
    server.on(f"/{first[-1]}", status(500))
    reach.invoke(first, {"number": "1"} if first.endswith("a") else {})
    assert reach.discover("track a parcel")[1].tool_id == first
    reach.close()
    assert make(*tools, store=store).discover("track a parcel")[1].tool_id == first
    advance(8 * 86_400)
    assert reach.discover("track a parcel")[0].tool_id == first


def test_learning_persists_is_private_and_can_be_forgotten(make, tools, store):
    make(*tools, store=store).learn("need an umbrella in Tromsø?", "wx.now", principal="ann")
    reach = make(*tools, store=store)
    found = reach.discover("umbrella", principal="bo")
    assert ids(found) == ["wx.now"] and "Tromsø" not in str(found)
    assert [
        len(reach.learned(**who))
        for who in ({"principal": "ann"}, {"principal": "bo"}, {}, {"everyone": True})
    ] == [1, 0, 0, 1]
    assert [reach.forget(principal=who) for who in ("bo", "ann")] == [0, 1]
    assert reach.discover("umbrella") == []
    with pytest.raises(ValueError, match="Did you mean"):
        reach.learn("rain", "wx.new")


@pytest.mark.parametrize("learns", [True, False])
def test_an_intent_is_learned_from_a_successful_call_alone(make, tools, learns):
    reach = make(*tools, learn_from_calls=learns)
    reach.discover("天气 brolly", principal="ann")
    reach.invoke("wx.now", {}, principal="ann"), reach.invoke("wx.now", {"city": "x"}, principal="bo")
    assert not reach.learned(everyone=True)
    reach.invoke("wx.now", {"city": "x"}, principal="ann")
    assert ids(reach.discover("brolly")) == (["wx.now"] if learns else [])


def test_act_runs_a_write_only_on_a_clear_match(make, server, tools):
    reach = make(*tools)
    unclear = reach.act("do something about this order", {"order_id": "1"})
    assert unclear.error.code in ("unclear_match", "no_tool") and not server.seen
    unclear = reach.act("order", {"order_id": "1"})
    assert {each["tool_id"] for each in unclear.data} == {
        "orders.refund",
        "orders.cancel",
    } and not server.seen
    assert "`order_id` is missing" in reach.act("refund a paid order", {}).text
    assert reach.act("refund a paid order", {"order_id": "1"}).tool_id == "orders.refund"
    assert reach.act("track a parcel", {"code": "1"}).tool_id == "parcel.b"
    assert reach.act("compose a symphony").error.code == "no_tool"
    assert [sent.path for sent in server.seen] == ["/refund", "/b"]


def test_one_users_calls_cannot_steer_anothers_write(make, server, tools):
    reach, intent = make(*tools), "frobnicate zorblat quuxify"
    reach.discover(f"cancel {intent}", principal="eve")
    reach.invoke("orders.cancel", {"order_id": "1"}, principal="eve")
    assert reach.act(intent, {"order_id": "2"}, principal="ann").error.code == "unclear_match"
    reach.learn(intent, "orders.cancel")
    assert reach.act(intent, {"order_id": "2"}, principal="ann").ok


def test_a_tool_added_later_is_found(make, tools):
    reach = make(*tools)
    assert not reach.discover("translate")
    reach.add(entry(lambda: 1, "translate", description="Translate a text."))
    assert ids(reach.discover("translate")) == ["translate"]


class HashedWords(Embeddings):
    """A stand-in model that counts what it is asked."""

    def __init__(self):
        self.texts = []

    def embed_query(self, text):
        buckets = [zlib.crc32(word.encode()) % 256 for word in text.lower().split()]
        return [float(buckets.count(n)) for n in range(256)]

    def embed_documents(self, texts):
        self.texts += texts
        return [self.embed_query(text) for text in texts]


def test_vectors_are_made_at_registration_and_kept_by_content(make, tools, store):
    first, second = HashedWords(), HashedWords()
    make(*tools, embeddings=first, store=store)
    reach = make(
        *tools, entry(lambda: 1, "new", description="Translate a text."), embeddings=second, store=store
    )
    assert (
        "Refund" in str(first.texts)
        and "Refund" not in str(second.texts)
        and "Translate" in str(second.texts)
    )
    assert reach.discover("Refund a paid order.")[0].meaning > 0
    with pytest.raises(ValueError, match="local"):
        make(embeddings="openai")


def test_the_local_model_finds_by_meaning(make, tools):
    assert ids(make(*tools, embeddings="local").discover("has my package been delivered", k=1))[0].startswith(
        "parcel"
    )
