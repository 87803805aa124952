"""A scripted chat model behind OpenAI's protocol, for the providers' real clients to talk to."""

import itertools
import json

from tests.support.server import Reply, Server, status

FAIL = status(400, {"error": {"message": "scripted failure", "type": "invalid_request_error"}})


def call(name, /, **arguments):
    return [(name, arguments)]


class ScriptedModel:
    """A move is an answer, a list of calls, FAIL, or a function of the request. The last one repeats."""

    def __init__(self, *moves):
        # A client that is collected with a connection from a closed loop logs an error, in some later test.
        self.server, self._ids = Server(keep_alive=False), itertools.count()
        self.server.on(
            "/v1/chat/completions", *[lambda seen, move=move: self._play(move, seen) for move in moves]
        )
        self.settings = {
            "model": "gpt-4o",
            "base_url": f"{self.server.url}/v1",
            "api_key": "scripted",
            "max_retries": 0,
        }

    @property
    def requests(self):
        return [seen.json for seen in self.server.seen]

    def results(self, request=-1):
        return [m["content"] for m in self.requests[request]["messages"] if m["role"] == "tool"]

    def tool_names(self, request=-1):
        return [tool["function"]["name"] for tool in self.requests[request].get("tools", ())]

    def text(self, request=-1):
        return json.dumps(self.requests[request]["messages"], ensure_ascii=False)

    def chat(self):
        from langchain_openai import ChatOpenAI

        return ChatOpenAI(**self.settings)

    def crew_llm(self):
        from crewai import LLM

        return LLM(**self.settings)

    def _play(self, move, seen):
        request = seen.json
        move = move(request) if callable(move) else move
        if isinstance(move, Reply):
            return move
        message = {"role": "assistant", "content": move if isinstance(move, str) else None}
        if not isinstance(move, str):
            message["tool_calls"] = [
                {
                    "index": index,
                    "id": f"call_{next(self._ids)}",
                    "type": "function",
                    "function": {"name": name, "arguments": json.dumps(arguments)},
                }
                for index, (name, arguments) in enumerate(move)
            ]
        streams = request.get("stream")
        choice = {"index": 0, "delta" if streams else "message": message}
        choice["finish_reason"] = "stop" if isinstance(move, str) else "tool_calls"
        body = {
            "id": f"chat_{next(self._ids)}",
            "object": "chat.completion.chunk" if streams else "chat.completion",
            "created": 0,
            "model": "gpt-4o",
            "choices": [choice],
            "usage": {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2},
        }
        if streams:
            return Reply(f"data: {json.dumps(body)}\n\ndata: [DONE]\n\n".encode(), type="text/event-stream")
        return body


def last_result(request):
    """A move that answers with what the last tool returned."""
    return [m["content"] for m in request["messages"] if m["role"] == "tool"][-1]
