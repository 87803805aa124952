"""The registry as an HTTP service. `gateway.app` needs the extra `gateway`; `gateway.provider` needs none."""
