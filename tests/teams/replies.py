"""Faulty replies for the scripted model."""

from tests.support.server import Reply


def _reply(message, reason):
    choice = {"index": 0, "message": {"role": "assistant", **message}, "finish_reason": reason}
    body = {"id": "c", "object": "chat.completion", "created": 0, "model": "gpt-4o", "choices": [choice]}
    return Reply(body)


def cut_off(text):
    return _reply({"content": text}, "length")


def garbled_call(name):
    call = {"id": "c1", "type": "function", "function": {"name": name, "arguments": "{n: 1"}}
    return _reply({"content": "Doing it now.", "tool_calls": [call]}, "tool_calls")
