# A crew that refunds a delayed order, on the sample services. Start them, then run it:
#   reach demo --serve
#   reach crew run registries/crew.yaml --input order_id=A-1097 --model openai:gpt-4.1-mini
version: 1
defaults:
  timeout_ms: 3000
  retry_policy: {max_retries: 2, backoff_ms: 50}

tools:
  - tool_id: orders.get
    description: Get one order's state and total, by its id, such as A-1042.
    endpoint: GET ${DEMO_URL:-http://127.0.0.1:8765}/orders/{order_id}
    return_schema: {keep_fields: [id, state, product, total, currency]}

  - tool_id: expenses.submit
    description: Submit a claim, which finance pays out.
    parameters: {purpose: string, amount: number}
    endpoint: POST ${DEMO_URL:-http://127.0.0.1:8765}/expenses
    idempotent: true  # The service honours Idempotency-Key.

  - tool_id: expenses.status
    description: Get the approval status of a claim. The sample service is always down.
    parameters: {number: string}
    endpoint: POST ${DEMO_URL:-http://127.0.0.1:8765}/expenses/status
    read_only: true

agents:
  clerk:
    capability: Looks up an order's state, product and total.
    tools: [orders.get]
    output_schema: {state: string, product: string, total: number}
  accountant:
    capability: Files a refund claim for a delayed order, and checks its approval.
    tools: [expenses.*]
    input_schema: {order_id: string, state: string, total: number}
    output_schema: {claim: string, approval: string}
    fallback: deputy
  deputy:
    capability: Files claims when the approval system is down, and reports the approval as "not checked".
    tools: [expenses.submit]
  writer:
    capability: Writes a short, friendly reply to a customer.
    input_schema: {product: string, claim: string, approval: string}

crew:
  name: refunds
  inputs: {order_id: string}

tasks:
  look_up:
    description: Look up the order {order_id}.
    agent: clerk
  refund:
    description: If the order is delayed, claim its total, and check the claim's approval. If not, the claim is "none".
    agent: accountant
  reply:  # It names no agent, so it is routed.
    description: Write a reply to the customer about the refund.
    expected_output: Two sentences.
