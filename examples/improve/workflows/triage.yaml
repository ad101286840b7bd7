description: Routes support messages. A keyword matcher stands in for the model, so it runs offline.
steps:
  - {id: route, role: router, python: "router:route"}
cases: triage.csv
checks: [{type: equals}]
improve:
  min_improvement: 0.05
  allow_new_fails: false
