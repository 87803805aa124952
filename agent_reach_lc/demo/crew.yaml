# The crew of `reach demo`. Its tools are those of registry.yaml.
agents:
  clerk:
    capability: Looks up orders.
    tools: [orders.get]
    output_schema: {product: string, total: number}
  accountant:
    capability: Files refund claims.
    tools: [expenses.submit]
    input_schema: {product: string, total: number}
    output_schema: {claim: string}
    fallback: deputy
  deputy:
    capability: Finishes what the accountant cannot.
    tools: [expenses.submit]
tasks:
  look_up: {agent: clerk, description: "Look up the order {order_id}."}
  refund: {agent: accountant, description: "Claim the total as a refund, and give the claim's number."}
