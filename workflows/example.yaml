name: example
description: Routes a support message to one of four queues.

# No key is needed: replies come from a recording of this model.
# To call a live model instead, add -m, as in `evalgate run example -m haiku`.
model: openai:smollm2:1.7b
params: {temperature: 0.3}
recording: example.recording.jsonl

steps:
  - id: route
    role: example-router # prompts/example-router.md
    prompt: "Message: {{ input }}\nTopic:"
    checks:
      - {type: regex, name: format, pattern: '(?i)^\s*(billing|outage|account|delivery)\.?\s*$', message: Reply with the queue's name only}

cases: example.csv # written and labelled by a model
checks:
  - {type: equals}
rules:
  - {metric: pass_rate, condition: ">= 0.7"}
