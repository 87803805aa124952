# gRPC methods, with no generated code. It needs the extra `grpc`. Set SHOP_GRPC to your service.
#   reach list -r registries/grpc.yaml
# These entries give their parameters, so they load with the server down, and reflect at their first call.
# With `descriptor_set: shop.binpb` the parameters could be left out, and the server need not offer reflection.
version: 1
defaults:
  domain: shop
  endpoint: {type: grpc, url: "${SHOP_GRPC:-grpc://127.0.0.1:50051}"}

tools:
  - tool_id: orders.get
    description: Get one order by its number.
    parameters: {id: integer}
    read_only: true
    endpoint: {type: grpc, method: shop.Shop/Get}
    return_schema: {keep_fields: [id, state, note]}

  - tool_id: orders.place
    description: Place an order for the user, with a note that says what is wanted.
    parameters: {note: string, customer_id: string}
    bind: {customer_id: principal.id}
    endpoint: {type: grpc, method: shop.Shop/Place}
    idempotency: {body_field: request_id}

  # A stream becomes a list. It is cut at 20 messages or 5 seconds, and the result then says so.
  - tool_id: orders.watch
    description: Watch the orders that come in during the next few seconds.
    parameters: {}
    read_only: true
    timeout_ms: 5000
    endpoint: {type: grpc, method: shop.Shop/Watch, max_messages: 20}
