FAST = {"retry_policy": {"backoff_ms": 1}}
OPEN = {"type": "object", "additionalProperties": True}


def entry(endpoint, tool_id="t", **keys):
    """A tool that takes any arguments, unless it is a function or says otherwise."""
    parameters = {} if callable(endpoint) else {"parameters": OPEN}
    return {
        "tool_id": tool_id,
        "description": f"The tool {tool_id}.",
        "endpoint": endpoint,
        **parameters,
        **keys,
    }


def post(url, tool_id="t", **keys):
    return entry(f"POST {url}", tool_id, **keys)


def codes(response):
    return [warning.partition(":")[0] for warning in response.warnings]
