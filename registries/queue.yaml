# Messages to RabbitMQ. It needs the extra `queue`, and the queues `mail` and `stock` on the broker.
#   reach call mail.send to=ann@example.com subject=Hello -r registries/queue.yaml
version: 1
defaults:
  endpoint: {type: queue, url: "${BROKER_URL:-amqp://guest:guest@127.0.0.1:5672/}"}

tools:
  # It succeeds once the broker has confirmed the message. The body is the arguments, as JSON.
  - tool_id: mail.send
    description: Queue an e-mail to a customer.
    parameters: {to: string, subject: string, "text?": string}
    endpoint: {type: queue, queue: mail}

  # The placeholders are the parameters. It fails if no queue is bound to the key.
  - tool_id: alerts.raise
    description: Raise an alert for a team, such as billing or shipping.
    endpoint:
      type: queue
      exchange: amq.topic
      routing_key: "alerts.{team}"
      body_template: {text: "{text}", source: agent}

  # The reply is the result.
  - tool_id: stock.count
    description: Count how many of an item are in stock.
    parameters: {item: string}
    read_only: true
    timeout_ms: 3000
    endpoint: {type: queue, queue: stock, reply: true}
