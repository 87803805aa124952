# The tools of `reach demo`. `reach demo --serve` runs their services.
version: 1
defaults:
  timeout_ms: 3000
  retry_policy: {max_retries: 2, backoff_ms: 50}
  return_schema: {strip_fields: [debug, internal, orders.internal]}
tools:
  - tool_id: weather.now
    description: Get the current weather in a city. 查询城市的实时天气。
    domain: weather
    parameters: {city: string}
    endpoint: GET ${DEMO_URL:-http://127.0.0.1:8765}/weather
    return_schema: {keep_fields: [city, celsius, condition]}

  - tool_id: orders.get
    description: Get one order's state and total, by its id, such as A-1042.
    domain: orders
    endpoint: GET ${DEMO_URL:-http://127.0.0.1:8765}/orders/{order_id}
    return_schema: {keep_fields: [id, state, product, total, currency]}

  - tool_id: orders.list
    description: List all orders.
    domain: orders
    endpoint: GET ${DEMO_URL:-http://127.0.0.1:8765}/orders
    return_schema: {max_tokens: 600}

  - tool_id: expenses.status
    description: 根据单号查询费用审批的状态。Get the approval status of an expense claim.
    domain: finance
    parameters: {number: string}
    endpoint:
      method: POST
      url: ${DEMO_URL:-http://127.0.0.1:8765}/expenses/status
      body_template: {orderNo: "{number}"}
    read_only: true
    fallback: {tool: expenses.status_archive, message: 审批系统暂时不可用。}

  - tool_id: expenses.status_archive
    description: 从只读副本查询费用审批的状态，数据可能稍有延迟。
    domain: finance
    parameters: {number: string}
    endpoint:
      method: POST
      url: ${DEMO_URL:-http://127.0.0.1:8765}/archive/expenses/status
      body_template: {orderNo: "{number}"}
    read_only: true

  - tool_id: expenses.submit
    description: Submit an expense claim for approval. 提交费用报销申请。
    domain: finance
    parameters: {purpose: string, amount: number}
    endpoint: POST ${DEMO_URL:-http://127.0.0.1:8765}/expenses
    idempotent: true  # The service honours Idempotency-Key.
