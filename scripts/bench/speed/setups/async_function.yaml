# The same cases, answered by a coroutine.
steps: [{id: answer, python: "adder:answer_async"}]
cases: cases.jsonl
checks: [{type: contains}]
