# GraphQL operations. Set SHOP_GRAPHQL to your service, and change the queries to fit its schema.
#   reach list -r registries/graphql.yaml
version: 1
defaults:
  domain: shop
  endpoint: {type: graphql, url: "${SHOP_GRAPHQL:-http://127.0.0.1:4000/graphql}"}

tools:
  # A query is a read, and its variables are the parameters.
  - tool_id: orders.get
    description: Get one order by its id.
    endpoint:
      type: graphql
      query: "query($id: ID!) { order(id: $id) { id note total } }"

  - tool_id: orders.list
    description: List all the orders.
    parameters: {}
    endpoint:
      type: graphql
      query: |
        query($after: String) {
          orders(first: 100, after: $after) { nodes { id note } pageInfo { hasNextPage endCursor } }
        }
    paginate: {by: cursor, param: after, next: "orders.pageInfo.hasNextPage && orders.pageInfo.endCursor"}

  # A mutation is a write. This service takes the idempotency key as a variable, so a retry is safe.
  - tool_id: orders.place
    description: Place an order, with a note that says what is wanted.
    endpoint:
      type: graphql
      query: "mutation($note: String!, $key: String) { place(note: $note, key: $key) { id } }"
    idempotency: {body_field: key}
    idempotent: true
