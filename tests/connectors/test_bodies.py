"""Bodies that are not plain UTF-8."""

import base64
import hmac

import pytest

from tests.support.entries import entry
from tests.support.server import Reply


@pytest.mark.parametrize("charset", ["base64", "hex", "idna", "nonsense"])
def test_a_charset_that_is_none_is_read_as_utf_8(make, server, charset):
    reply = Reply('{"city":"杭州"}'.encode(), type=f"application/json; charset={charset}")
    assert make(entry(server.on("/", reply))).invoke("t").data == {"city": "杭州"}


def test_a_binary_upload_is_signed_byte_for_byte(make, server):
    send = {"photo": {"in": "body", "style": "file"}}
    endpoint = {"method": "POST", "url": f"{server.url}/up", "params_from": "multipart", "send": send}
    reach = make(
        entry(endpoint, parameters={"photo": "any"}, auth_ref="h"),
        registry={"credentials": {"h": {"type": "hmac", "secret": "s3cret"}}},
    )
    assert reach.invoke("t", {"photo": {"base64": base64.b64encode(b"\x89PNG\xff").decode()}}).ok
    (sent,) = server.seen
    message = f"POST\n/up\n\n{sent.headers['x-timestamp']}\n".encode() + sent.body
    assert b"\x89PNG\xff" in sent.body
    assert sent.headers["x-signature"] == hmac.new(b"s3cret", message, "sha256").hexdigest()
