# What `evalgate advanced gate` applies when it is given no rules and the workflow has none.
rules:
  - metric: pass_rate
    condition: ">= 0.8"
    message: Fewer than four in five cases pass.
