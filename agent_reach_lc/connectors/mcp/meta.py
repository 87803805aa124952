"""The keys that this package's MCP client and server put in `_meta`."""

IDEMPOTENCY_KEY = "agent-reach/idempotency-key"
OUTCOME = "agent-reach/outcome"
TRACEPARENT = "traceparent"
