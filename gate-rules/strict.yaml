# For suites in which nothing may go wrong: `--rules strict`.
rules:
  - metric: pass_rate
    condition: ">= 1"
    message: Every case must pass every time.
