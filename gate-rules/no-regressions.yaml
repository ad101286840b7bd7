# Tighter than a plain diff, which weighs broken cases against fixed ones:
# `evalgate test diff WORKFLOW --rules no-regressions`.
rules:
  - metric: cases_broken
    condition: "== 0"
    message: A case that used to pass now fails.
  - metric: overlap
    condition: ">= 1"
    message: Cases of the snapshot were removed or edited.
