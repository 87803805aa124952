import pytest

from agent_reach_lc.discovery.documents import Document
from agent_reach_lc.discovery.ranker import Ranker


@pytest.fixture
def documents():
    return [
        Document("weather.get", "Get the weather forecast for a city."),
        Document("email.send", "Send an email to a recipient."),
        Document("parcel.track", "Find where a parcel is, by its tracking number.", domain="logistics"),
        Document("tax.compute", "Compute sales tax for an amount.", parameters="region\nQuebec"),
        Document("order.create", "Create a new order for a customer."),
        Document("order.cancel", "Cancel an order."),
        Document("user.delete", "Delete a user account.", examples=("offboard an employee",)),
        Document("tq", "查询城市的实时天气"),
        Document("bx", "提交费用报销申请"),
    ]


@pytest.fixture
def ranker_of(documents):
    def build(these=None, **options):
        ranker = Ranker(**options)
        ranker.set_documents(documents if these is None else these)
        return ranker

    return build


@pytest.fixture
def ranker(ranker_of):
    return ranker_of()
