# The sample services, as their owner would describe them. The notebook on discovery imports this.
openapi: 3.1.0
info: {title: Sample services, version: "1"}
paths:
  /weather:
    get:
      operationId: weather_now
      tags: [weather]
      summary: Get the current weather and the hourly forecast in a city.
      parameters:
        - {name: city, in: query, required: true, schema: {type: string}}
      responses: {"200": {description: The weather.}}
  /orders:
    get:
      operationId: orders_list
      tags: [orders]
      summary: List all orders, each with its state, such as paid, shipped or delayed.
      responses: {"200": {description: The orders.}}
  /orders/{order_id}:
    get:
      operationId: orders_get
      tags: [orders]
      summary: Get one order's state, product and total, by its id.
      parameters:
        - {name: order_id, in: path, required: true, description: Such as A-1042., schema: {type: string}}
      responses: {"200": {description: The order.}}
  /expenses:
    post:
      operationId: expenses_submit
      tags: [finance]
      summary: Submit an expense claim for approval.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [purpose, amount]
              properties: {purpose: {type: string}, amount: {type: number}}
      responses: {"201": {description: The claim.}}
  /archive/expenses/status:
    post:
      operationId: expenses_status
      tags: [finance]
      summary: Get the approval status of an expense claim.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [orderNo]
              properties: {orderNo: {type: string, description: The claim's number.}}
      responses: {"200": {description: Its status.}}
