name: code-review
description: Reviews a diff or some code, and lists defects with severity, line and fix.

steps:
  - id: read
    role: review-reader
    prompt: "<code>\n{{ input }}\n</code>"
    checks: [{type: not_empty}]

  - id: find
    depends_on: [read]
    role: review-finder
    prompt: "<code>\n{{ input }}\n</code>\n\nNotes from a first reading:\n{{ steps.read }}"
    on_fail: retry
    output_schema:
      type: object
      required: [defects]
      additionalProperties: false
      properties:
        defects:
          type: array
          items:
            type: object
            required: [severity, file, line, problem, trigger, fix]
            additionalProperties: false
            properties:
              severity: {type: string, enum: [critical, major, minor]}
              file: {type: string}
              line: {type: integer, minimum: 1}
              problem: {type: string, minLength: 1}
              trigger: {type: string}
              fix: {type: string, minLength: 1}

  - id: report
    depends_on: [find]
    role: review-reporter
    prompt: "<code>\n{{ input }}\n</code>\n\nSuspected defects: {{ steps.find.defects }}"
    on_fail: retry
    checks:
      - type: regex
        name: verdict
        pattern: '^\s*Verdict: (approve|request changes)\b'
        message: 'Start with "Verdict: approve" or "Verdict: request changes"'
      - type: judge
        name: specific
        rubric:
          - The answer reviews the code that is given as the question.
          - Each defect that it reports is really in that code, and comes with a place and a fix.
          - It requests changes if, and only if, the code has a serious defect.

cases: code-review.cases.yaml
checks:
  - {type: starts_with, name: right_verdict}
