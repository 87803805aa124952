"""A provider that acknowledges the work at once, and sends its result later."""

import pytest

from agent_reach_lc import TaskEnded, current_task
from tests.support.entries import entry, post
from tests.support.server import DROP, status

BASE = "http://127.0.0.1:1/callbacks"


def provider(url, task=(), **keys):
    return post(url, mode="task", task={"callback": True, "callback_url": BASE, **dict(task)}, **keys)


def token_in(seen):
    return seen.headers["reach-callback-url"].removeprefix(f"{BASE}/")


@pytest.fixture
def begin(server, eventually):
    def start(reach, **options):
        task_id = reach.invoke("t", {"topic": "tea"}, **options).task_id
        eventually(lambda: reach.tasks.get(task_id, everyone=True).state == "waiting")
        return task_id, token_in(server.seen[-1])

    return start


def test_a_callback_is_checked_trimmed_and_cleared_of_secrets_like_a_reply(
    working, server, begin, eventually
):
    tool = provider(
        server.on("/", status(202, {"job": 1})),
        {"callback_argument": "notify"},
        auth_ref="secret:key",
        result_validation="state == 'done'",
        return_schema={"strip_fields": "debug"},
    )
    reach = working(tool, secrets={"key": "providers-key"})
    task_id, token = begin(reach, principal="ann", idempotency_key="k")
    [sent] = server.seen
    assert sent.json == {"topic": "tea", "notify": f"{BASE}/{token}"}
    assert (sent.headers["reach-task-id"], sent.headers["authorization"]) == (task_id, "Bearer providers-key")
    task = reach.tasks.call_back(token, {"progress": "Using providers-key", "done": 1, "total": 4})
    assert [str(event) for event in task.progress] == ["Using [redacted] (1/4)"]
    body = {"result": {"state": "done", "debug": 1, "echo": f"providers-key {token}"}}
    assert [reach.tasks.call_back(token, body).status for _ in range(2)] == ["success"] * 2
    expected = {"state": "done", "echo": f"[redacted] {task_id}.[redacted]"}
    assert reach.tasks.result(task_id, principal="ann").data == expected
    assert reach.invoke("t", {"topic": "tea"}, principal="ann", idempotency_key="k").data == expected
    with pytest.raises(TaskEnded):
        reach.tasks.call_back(token, {"result": "another"})
    assert token not in repr(reach.traces.get(task.trace_id)) and len(server.seen) == 1


def test_a_token_is_good_for_its_own_task_alone_and_is_not_stored(make, server, begin, store, tmp_path):
    reach = make(provider(server.url), store=store)
    (first, token), (second, _) = begin(reach), begin(reach)
    for wrong in (token.replace(first, second), first, f"{token}x", "", "\ud800"):
        with pytest.raises(LookupError):
            reach.tasks.call_back(wrong, {"result": 1})
    with pytest.raises(ValueError, match="numbers"):
        reach.tasks.call_back(token, {"progress": "x", "done": "1"})
    assert [task.state for task in reach.tasks.list()] == ["waiting"] * 2
    reach.close()
    assert not any(token.partition(".")[2].encode() in path.read_bytes() for path in tmp_path.iterdir())


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ({"error": "No tea left"}, ("failed", None)),
        ({"result": None, "error": None}, ("success", None)),
        ({"progress": 100, "url": "u"}, ("success", {"progress": 100, "url": "u"})),
        ([1, 2], ("success", [1, 2])),
    ],
)
def test_what_a_provider_may_send(make, server, begin, body, expected):
    reach = make(provider(server.url, health_check=False))
    task_id, token = begin(reach, idempotency_key="k")
    reach.tasks.call_back(token, body)
    result = reach.tasks.result(task_id)
    assert (result.status, result.data) == expected and (result.ok or "No tea left" in result.text)
    assert reach.invoke("t", {"topic": "tea"}, idempotency_key="k").task_id == task_id


@pytest.mark.parametrize("reply", [{"taken": True}, DROP])
def test_a_callback_may_overtake_the_acknowledgement(working, server, reply):
    url = server.on("/", lambda seen: reach.tasks.call_back(token_in(seen), {"result": [1]}) and reply)
    reach = working(provider(url))
    task_id = reach.invoke("t").task_id
    assert reach.tasks.result(task_id).data == [1]
    reach.close()
    assert (reach.tasks.result(task_id).data, reach.unknown_writes()) == ([1], [])


def test_a_callback_settles_a_write_whose_acknowledgement_was_lost(make, server, begin):
    reach = make(provider(server.on("/", DROP)))
    task_id, token = begin(reach)
    assert (
        "may not have got the work" in reach.tasks.result(task_id, wait_s=0).text and reach.unknown_writes()
    )
    assert reach.tasks.call_back(token, {"result": 1}).status == "success" and not reach.unknown_writes()


def test_a_provider_that_never_calls_back_leaves_the_write_unknown(make, server, begin, advance):
    reach = make(provider(server.url))
    task_id, token = begin(reach)
    advance(3601)
    result = reach.tasks.result(task_id)
    assert (result.status, result.error.code) == ("unknown", "deadline_exceeded")
    assert [write.id for write in reach.unknown_writes()] == [result.write_id]
    again = reach.tasks.result(reach.invoke("t", {"topic": "tea"}).task_id)
    assert (again.error.code, len(server.seen)) == ("held", 1)
    with pytest.raises(TaskEnded):
        reach.tasks.call_back(token, {"result": 1})


def test_a_provider_that_refuses_the_work_ends_the_task(make, server):
    url = server.on("/", lambda seen: status(422, {"error": f"Bad {seen.headers['reach-callback-url']}"}))
    reach = make(provider(url))
    result = reach.tasks.result(reach.invoke("t").task_id)
    assert result.error.code == "rejected" and token_in(server.seen[0]) not in result.text


def test_with_no_gateway_only_a_function_can_be_called_back(make, server, eventually):
    tokens, keys = [], {"mode": "task", "task": {"callback": True}}
    reach = make(
        post(server.url, **keys), entry(lambda: tokens.append(current_task().callback_token), "f", **keys)
    )
    assert reach.invoke("t").error.code == "no_callback_url"
    task_id = reach.invoke("f").task_id
    eventually(lambda: tokens)
    reach.tasks.call_back(tokens[0], {"result": "done"})
    assert reach.tasks.result(task_id).data == "done"
