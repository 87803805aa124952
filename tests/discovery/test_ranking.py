import random
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from agent_reach_lc.discovery.documents import Document
from agent_reach_lc.discovery.history import MOST_INTENTS
from agent_reach_lc.discovery.ranker import Ranker
from agent_reach_lc.discovery.score import WEAK_SCORE, Weights

TWINS = [Document("rates", "Get exchange rates."), Document("rates_mirror", "Get exchange rates.")]
CROWD = [Document(f"report.{number:03}", "Print a report.") for number in range(300)]


def ids(matches):
    return [match.tool_id for match in matches]


@pytest.mark.parametrize(
    ("intent", "tool_id"),
    [
        ("weather", "weather.get"),
        ("Could you please tell me where my parcels are right now?", "parcel.track"),
        ("logistics", "parcel.track"),
        ("Quebec", "tax.compute"),
        ("offboard Ann", "user.delete"),
        ("revoke the order", "order.cancel"),
        ("天气", "tq"),
        ("我要报销打车费", "bx"),
        ("帮我 track 一下这个 parcel", "parcel.track"),
    ],
)
def test_the_right_tool_is_first_in_a_small_registry_and_alone(ranker, ranker_of, documents, intent, tool_id):
    assert ranker.rank(intent)[0].tool_id == tool_id
    assert ids(ranker_of([each for each in documents if each.id == tool_id]).rank(intent)) == [tool_id]


@pytest.mark.parametrize(
    "intent",
    [
        "",
        " \n",
        "???",
        "\ud83d",
        "tell me a joke",
        "get me information on penguins",
        "讲个笑话",
        "查询股票价格",
    ],
)
def test_an_unrelated_intent_gets_no_tool(ranker, intent):
    assert ranker.rank(intent) == []


def test_a_word_that_every_tool_has_is_still_answered(ranker_of):
    assert len(ranker_of(CROWD).rank("reports")) == 5


def test_nothing_to_rank(ranker, ranker_of):
    assert Ranker().rank("weather") == ranker_of([]).rank("weather") == ranker.rank("weather", k=0) == []
    assert ranker_of([Document("?", "")]).rank("weather") == []


def test_the_threshold_decides_whether_there_is_an_answer(ranker, ranker_of):
    (faint,) = ranker.rank("find penguins", threshold=0)
    assert faint.score < WEAK_SCORE
    assert ranker.rank("weather", threshold=0.95) == []
    assert ranker_of(weights=Weights(threshold=0.95)).rank("weather") == []


def test_a_match_shows_its_parts(ranker):
    first = ranker.rank("Forecasts for Oslo's weather")[0]
    assert (first.meaning, first.keywords, first.success) == (None, first.score, 1)
    assert first.terms == ("forecasts", "weather")
    assert ranker.rank("北京天气")[0].terms == ("天气",)


def test_each_clause_brings_its_tool(ranker_of, documents):
    alike = [Document(f"sales.{n}", "Compute sales tax for an amount, with rounding.") for n in range(3)]
    found = ranker_of(documents + alike).rank(
        "Compute sales tax on the amount. Then check the weather in Oslo."
    )
    assert "weather.get" in ids(found)


def test_an_id_finds_its_own_tool(ranker_of):
    ranker = ranker_of([Document("a.b", "One thing."), Document("a-b", "Another thing."), *CROWD])
    for tool_id in ("a.b", "a-b", "report.299"):
        first = ranker.rank(tool_id)[0]
        assert (first.tool_id, first.is_clear) == (tool_id, True)


def test_ties_do_not_depend_on_the_order_of_registration(ranker_of):
    shuffled = random.Random(0).sample(CROWD, len(CROWD))
    assert ids(ranker_of(shuffled).rank("print a report", k=100)) == [each.id for each in CROWD[:100]]


def test_allowed_is_asked_lazily_and_once(ranker_of):
    ranker, asked = ranker_of(CROWD), []
    found = ranker.rank(
        "print a report", k=2, allowed=lambda tool_id: asked.append(tool_id) or len(asked) > 1
    )
    assert ids(found) == ["report.001", "report.002"]
    assert asked == ["report.000", *ids(found)]
    assert ids(ranker.rank("print a report", allowed="report.299".__eq__)) == ["report.299"]


def test_a_barred_tool_does_not_carry_faint_ones_over_the_threshold(ranker):
    assert ranker.rank("find the weather", allowed="weather.get".__ne__) == []


@pytest.mark.parametrize("rate", [0, 0.5])
def test_a_failing_tool_sinks_below_its_twin_even_with_history(ranker_of, rate):
    ranker = ranker_of(TWINS)
    ranker.learn([("exchange rates today", "rates")])
    assert ids(ranker.rank("exchange rates today")) == ["rates", "rates_mirror"]
    found = ranker.rank("exchange rates today", success_rates={"rates": rate, "gone": 0})
    assert [(match.tool_id, match.success) for match in found] == [("rates_mirror", 1), ("rates", rate)]


@pytest.mark.parametrize(
    "intent", ["cancel order 42", "send an email to Bob", "remove the user bob", "提交报销申请"]
)
def test_a_plain_request_is_clear_and_only_its_first_match(ranker, intent):
    first, *others = ranker.rank(intent, threshold=0)
    assert first.is_clear
    assert not any(match.is_clear for match in others)


@pytest.mark.parametrize(
    "intent",
    [
        "order",
        "don't cancel the order",
        "show the user account",
        "create a user account",
        "delete a file",
        "先别提交报销申请",
    ],
)
def test_a_doubtful_request_is_not_clear(ranker, intent):
    assert not ranker.rank(intent)[0].is_clear


@pytest.mark.parametrize(
    ("intent", "is_clear"),
    [
        ("a flat near Lisbon harbour", False),
        ("tickets for Lisbon harbour", True),
        ("two seats at Lisbon harbour", True),
    ],
)
def test_a_write_is_not_clear_on_the_details_of_its_description(ranker_of, intent, is_clear):
    described = "Reserve theatre seats for the open-air stage at Lisbon harbour."
    first = ranker_of([Document("tickets.book", described, is_write=True), *CROWD]).rank(intent)[0]
    assert (first.tool_id, first.is_clear) == ("tickets.book", is_clear)


def test_a_tool_is_not_clear_because_the_right_one_is_failing_or_barred(ranker_of):
    ranker = ranker_of(
        [Document("card.freeze", "Freeze a bank card."), Document("card.shred", "Shred a bank card.")]
    )
    failing = ranker.rank("freeze my bank card", success_rates={"card.freeze": 0})[0]
    barred = ranker.rank("freeze my bank card", allowed="card.shred".__eq__)[0]
    assert [(each.tool_id, each.is_clear) for each in (failing, barred)] == [("card.shred", False)] * 2


def test_a_twin_is_clear_only_when_the_other_is_ruled_out(ranker_of):
    ranker = ranker_of(TWINS)
    assert not ranker.rank("exchange rates")[0].is_clear
    assert ranker.rank("exchange rates", allowed="rates_mirror".__eq__)[0].is_clear


def test_learning_teaches_new_words_and_shows_only_the_askers(ranker):
    ranker.learn([("does Alice need an umbrella", "weather.get")])
    (match,) = ranker.rank("umbrellas today?")
    assert (match.tool_id, match.terms) == ("weather.get", ("umbrellas",))


def test_a_learned_intent_corrects_the_ranking(ranker):
    ranker.learn([("Where is the order for my customer?", "parcel.track")])
    assert ranker.rank("where is the order for my customer")[0].tool_id == "parcel.track"
    assert ranker.rank("create an order for my customer")[0].tool_id == "order.create"


def test_forgetting_restores_the_ranking_and_keeps_examples(ranker):
    before = ranker.rank("offboard the umbrella order", threshold=0)
    ranker.learn([("offboard the umbrella order", "weather.get"), ("umbrella", "user.delete")])
    assert ranker.rank("offboard the umbrella order", threshold=0) != before
    ranker.set_learned([])
    assert ranker.rank("offboard the umbrella order", threshold=0) == before


def test_what_was_learned_waits_for_its_document_and_goes_with_it(ranker, documents):
    ranker.learn([("dollar price", "rates")])
    ranker.set_documents(documents + TWINS)
    assert ids(ranker.rank("dollar price")) == ["rates"]
    ranker.set_documents(documents)
    assert ranker.rank("dollar price") == []


def test_the_least_recently_seen_intent_gives_way(ranker):
    fillers = [str(number) for number in range(MOST_INTENTS - 1)]
    ranker.learn((intent, "tq") for intent in ["umbrella", "sunscreen", "umbrella", *fillers])
    assert ids(ranker.rank("umbrella")) == ["tq"]
    assert ranker.rank("sunscreen", threshold=0) == []


def test_threads_may_rank_learn_and_register_at_once(ranker, documents):
    def work(number):
        ranker.learn([(f"weather in town {number}", "tq")])
        if number % 10 == 0:
            ranker.set_documents(documents + CROWD[:number])
            ranker.set_learned([])
        return ranker.rank("weather forecast for the city")[0].tool_id

    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(work, range(200))) == {"weather.get"}


@settings(
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(st.lists(st.sampled_from(["order", "天气", "send", ". ", "tax"]) | st.text()), st.floats())
def test_scores_are_in_range_and_in_order(ranker, words, rate):
    found = ranker.rank(" ".join(words), threshold=0, success_rates={"order.cancel": rate})
    scores = [match.score for match in found]
    assert scores == sorted(scores, reverse=True)
    assert all(0 <= part <= 1 for match in found for part in (match.score, match.keywords, match.success))
