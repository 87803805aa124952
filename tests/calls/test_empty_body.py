from tests.support.entries import entry


def test_a_write_with_no_body_states_no_content_type(make, server):
    endpoint = {"method": "POST", "url": f"{server.url}/ping", "params_from": "query"}
    server.on("/ping", {"ok": True})
    assert make(entry(endpoint)).invoke("t").ok
    assert "content-type" not in map(str.lower, server.seen[0].headers)
