# yaml-language-server: $schema=registry.schema.json
# A shop's tools with credentials, limits, fallbacks and guarded writes. Its hosts are made up, so rehearse:
#   reach call orders.refund order_id=A-1 amount=5 --principal u1 --writes dry_run -r registries/production.yaml
version: 1

defaults:
  timeout_ms: 5000
  auth_ref: shop
  return_schema: {strip_fields: [debug]}

credentials:
  shop:
    type: oauth2
    token_url: ${SHOP_URL:-https://shop.example}/oauth/token
    client_id: "secret:shop_id"
    client_secret: "secret:shop_key"

upstreams:
  "*": {max_concurrency: 20}

tools:
  - tool_id: orders.mine
    description: List the user's own orders, newest first.
    domain: orders
    examples: [what did I buy, 我的订单]
    endpoint: GET ${SHOP_URL:-https://shop.example}/orders
    parameters:
      customer_id: string
      state: {enum: [open, shipped, refunded]}
    bind: {customer_id: principal.id}
    paginate: link
    cache: {ttl_s: 30, stale_if_error_s: 600}
    return_schema: {keep_fields: [id, state, total, items.name]}
    fallback: {message: Orders cannot be listed just now.}

  - tool_id: orders.refund
    description: Refund part or all of one of the user's orders.
    domain: orders
    endpoint: POST ${SHOP_URL:-https://shop.example}/orders/{order_id}/refunds
    parameters:
      order_id: string
      customer_id: string
      amount: {type: number, exclusiveMinimum: 0, required: true}
      reason?: string
    bind: {customer_id: principal.id}
    idempotent: true  # The shop honours Idempotency-Key.
    dedupe: {by: [order_id, amount], for_s: 3600}
    requires_approval: true
    result_validation: "success"
    rate_limit: {rate: 5/min, by: principal}
    budget: {calls: 1000, per: day}
