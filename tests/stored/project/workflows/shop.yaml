# The samples beside this project were made from it. Never edit either: add new ones.
model: haiku
steps:
  - id: route
    role: router
    checks: [{type: enum, values: [billing, stock]}]
    on_fail: retry
  - id: answer
    depends_on: [route]
    system: Answer the customer.
    tools: [read_file]
cases:
  - {id: bolt, input: "What does a bolt cost?", expected: stock, tags: [prices]}
  - {id: twice, input: "Łódź charged me twice.", expected: billing}
  - {id: nut, input: "Is the nut in stock?", expected: stock}
checks:
  - {type: equals, step: route}
  - {type: judge, rubric: Polite and specific}
