model: anthropic:claude-haiku-5-5 # handed to the agent as `context.model`
steps: [{id: agent, python: "agent:answer"}]
checks:
  - {type: contains, ignore_case: true}
  - {type: max_turns, max: 3}
cases:
  - id: where
    input: Where is order 1001?
    expected: shipped
    checks:
      - {type: tool_calls, value: [{name: order_status, arguments: {number: 1001}}]}
  - id: cancel
    input: Please cancel order 1002.
    expected: cancelled
    checks:
      - {type: tool_calls, match: subset, value: [{name: cancel_order, arguments: {number: 1002}}]}
