import pytest

from agent_reach_lc.pipeline.next_page import sign_of_more


@pytest.mark.parametrize(
    ("fields", "sign"),
    [
        ({"page": 1, "total_pages": 5}, "page 1 of 5"),
        ({"meta": {"current_page": 2, "last_page": 3}}, "page 2 of 3"),
        ({"page": 5, "total_pages": 5, "total_results": 90}, None),
        ({"page": 0, "pageCount": 1}, None),
    ],
)
def test_a_page_number_below_the_last_says_that_there_is_more(fields, sign):
    assert sign_of_more({"results": [1, 2], **fields}) == sign
