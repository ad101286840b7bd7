# The same cases, answered by a function.
steps: [{id: answer, python: "adder:answer"}]
cases: cases.jsonl
checks: [{type: contains}]
