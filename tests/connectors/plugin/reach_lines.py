"""Another package's connector: one line of JSON to a TCP port, and one line back."""

import asyncio
import json
from typing import Literal

from agent_reach_lc.connectors import EndpointBase, ReachResponse, Upstream


class LinesEndpoint(EndpointBase):
    connector = "reach_lines:LinesConnector"

    type: Literal["lines"]
    host: str
    port: int

    @property
    def upstream(self):
        return f"lines://{self.host}:{self.port}"


class LinesConnector:
    def __init__(self, tool, resources):
        self.endpoint = tool.endpoint

    def describe(self, request):
        return Upstream("SEND", self.endpoint.upstream, request_body=request.arguments)

    async def preview(self, request):
        return ReachResponse(upstream=self.describe(request))

    async def send(self, request):
        attempt = request.attempt
        attempt.upstream = self.describe(request)
        line = json.dumps({"key": request.upstream_key, **request.arguments})
        try:
            reader, writer = await asyncio.open_connection(self.endpoint.host, self.endpoint.port)
        except OSError:
            return ReachResponse.failure("unreachable", "Nothing listens there.", retryable=True)
        try:
            attempt.sent = True
            writer.write(f"{line}\n".encode())
            reply = json.loads(await reader.readline())
        except (OSError, ValueError):
            return ReachResponse.failure("connection_lost", "No reply.", retryable=True, no_effect=False)
        finally:
            writer.close()
        if "error" in reply:
            return ReachResponse.failure("rejected", reply["error"])
        attempt.accepted = True
        return ReachResponse(data=reply)
