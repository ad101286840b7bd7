# evalgate: `evalgate run arithmetic.yaml` beside cases.jsonl.
model: claude-haiku-4-5-20251001
max_tokens: 64
steps: [{id: answer}]
cases: cases.jsonl
checks: [{type: contains}]
