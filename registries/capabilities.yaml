# yaml-language-server: $schema=registry.schema.json
# The same model in two other layouts: a mapping with flat HTTP keys, and a provider record.
# Run `reach demo --serve`, and then: reach call expense_status number=EX-1 -r registries/capabilities.yaml
version: 1
capabilities:
  expense_status:
    description: 按单号查询报销单的审批进度。
    protocol: http
    method: POST
    url: ${DEMO_URL:-http://127.0.0.1:8765}/archive/expenses/status
    headers: {Accept-Language: zh-CN}
    input_schema: {number: string}
    body_template: {orderNo: "{number}"}
    read_only: true
    timeout: 3s

providers:
  - agent_id: expense_desk
    description: 提交一笔新的报销申请。
    endpoint: ${DEMO_URL:-http://127.0.0.1:8765}/expenses
    input_schema: {purpose: string, amount: number}
    timeout_seconds: 5
    idempotent: true
