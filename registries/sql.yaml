# Named SQL queries. It needs the extra `sql`. Make the sample database, and call a tool:
#   python registries/servers/make_shop_db.py
#   reach call orders.of_customer customer=ann -r registries/sql.yaml
# For PostgreSQL, set SHOP_DB to postgresql://user:password@host/name.
version: 1
defaults:
  domain: shop
  timeout_ms: 5000
  endpoint: {type: sql, url: "${SHOP_DB:-sqlite:///shop.db}"}

tools:
  # The query gives the parameters: `customer` is required, and `state` is not.
  - tool_id: orders.of_customer
    description: List a customer's orders, newest first, or only those in one state (open, shipped or cancelled).
    endpoint:
      type: sql
      query: |
        SELECT id, item, cents, state FROM orders
        WHERE customer = :customer AND (state = :state OR :state IS NULL)
        ORDER BY id DESC
      max_rows: 50

  # `bind` fills `me` from the caller, so the model cannot cancel another customer's order.
  - tool_id: orders.cancel
    description: Cancel one of the user's own open orders. If no row is affected, there is no such open order.
    parameters: {id: integer, me: string}
    bind: {me: principal.id}
    idempotent: true
    endpoint:
      type: sql
      query: UPDATE orders SET state = 'cancelled' WHERE id = :id AND customer = :me AND state = 'open'
