from email import message_from_bytes
from email.policy import HTTP

import pytest


@pytest.fixture
def imported(make, server):
    """A Reach over one document, whose calls go to `server`."""

    def load(document, registry=None, secrets=None, **keys):
        entry = {"openapi": document, "base_url": server.url, **keys}
        return make(
            registry={"imports": [entry], **(registry or {})}, secrets=secrets or {"key": "s3cret-value"}
        )

    return load


@pytest.fixture
def sent(server):
    """Call a tool, and give the request that arrived."""

    def call(reach, arguments=None, tool_id="op"):
        response = reach.invoke(tool_id, arguments or {})
        assert response.status == "success", response.text
        return server.seen[-1]

    return call


@pytest.fixture
def parts():
    """The name, file name, stated type and content of each part of a multipart request."""

    def read(seen):
        head = f"Content-Type: {seen.headers['content-type']}\r\n\r\n".encode()
        return [
            (
                part.get_param("name", header="content-disposition"),
                part.get_filename(),
                part["content-type"],
                part.get_payload(decode=True),
            )
            for part in message_from_bytes(head + seen.body, policy=HTTP).iter_parts()
        ]

    return read
