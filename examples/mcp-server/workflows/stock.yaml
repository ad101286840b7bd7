model: haiku
steps:
  - id: clerk
    system: Answer from the tools, with the number alone.
    tools: ["mcp:stock"]
checks:
  - {type: equals}
  - {type: tool_calls, match: in_order, value: [find_part, count_part]}
cases:
  - {id: bolts, input: "How many hex bolts do we have?", expected: "140"}
  - {id: washers, input: "How many washers are left?", expected: "35"}
