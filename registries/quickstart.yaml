# yaml-language-server: $schema=registry.schema.json
# Run `reach demo --serve`, and then: reach call weather.now city=Paris -r registries/quickstart.yaml
version: 1
tools:
  - tool_id: weather.now
    description: Get the current weather in a city.
    endpoint: GET ${DEMO_URL:-http://127.0.0.1:8765}/weather?city={city}
    parameters: {city: string}
    return_schema: {keep_fields: [city, celsius, condition]}

  - tool_id: orders.list
    description: List all orders, with their state, product and total.
    endpoint: GET ${DEMO_URL:-http://127.0.0.1:8765}/orders
    return_schema: {strip_fields: [orders.internal], max_tokens: 600}
