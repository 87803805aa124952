# A team for ReachRouter, on the sample services that `reach demo --serve` runs. See docs/agents.md.
version: 1
defaults: {timeout_ms: 3000, retry_policy: {backoff_ms: 50}}
tools:
  - tool_id: weather.now
    description: Get the current weather in a city.
    parameters: {city: string}
    endpoint: GET ${DEMO_URL:-http://127.0.0.1:8765}/weather
    return_schema: {keep_fields: [city, celsius, condition]}

  - tool_id: orders.get
    description: Get one order's state and total, by its id, such as A-1042.
    endpoint: GET ${DEMO_URL:-http://127.0.0.1:8765}/orders/{order_id}
    return_schema: {keep_fields: [id, state, product, total, currency]}

  - tool_id: expenses.submit
    description: Submit an expense claim for approval.
    parameters: {purpose: string, amount: number}
    endpoint: POST ${DEMO_URL:-http://127.0.0.1:8765}/expenses
    idempotent: true

  - tool_id: expenses.status              # The sample service behind this one is always down.
    description: Get the approval status of an expense claim.
    parameters: {orderNo: string}
    endpoint: POST ${DEMO_URL:-http://127.0.0.1:8765}/expenses/status
    read_only: true

  - tool_id: archive.expense_status
    description: Get an expense claim's status from the read-only copy, which may lag.
    parameters: {orderNo: string}
    endpoint: POST ${DEMO_URL:-http://127.0.0.1:8765}/archive/expenses/status
    read_only: true
    return_schema: {strip_fields: [debug]}

agents:
  forecaster:
    capability: Reports the weather in a city, with its temperature, rain and sun. 查询城市天气。
    examples: ["Do I need an umbrella?"]
    tools: weather.*
    input_schema: {question: string}      # All that it ever sees.

  order_clerk:
    capability: Looks up an order, with its state, delivery, product and total. 查询订单状态。
    tools: orders.*
    input_schema: {question: string}
    output_schema: {order_id: string, state: string, total: number}

  accountant:
    capability: Submits expense claims and checks their approval. 提交费用报销，查询审批。
    tools: expenses.*
    delegates: order_clerk                # Offered to it as the tool ask_order_clerk.
    priority: 1
    timeout: 2min
    fallback: archivist

  archivist:
    capability: Reads archived records from the read-only copy.
    tools: archive.*

  receptionist:
    capability: Greets people, and says what this team can and cannot do.
    duty: default
