name: bug-fix
description: Finds the root cause in an error log or bug report, and proposes a fix with a test.

steps:
  - id: triage
    role: bug-triager
    prompt: "<report>\n{{ input }}\n</report>"
    on_fail: retry
    output_schema:
      type: object
      required: [symptom, wanted, evidence, unknown]
      additionalProperties: false
      properties:
        symptom: {type: string}
        wanted: {type: string}
        evidence: {type: array, minItems: 1, items: {type: string}}
        unknown: {type: array, items: {type: string}}
    checks:
      - {type: python, name: verbatim, field: evidence, function: "evalgate.runner.quotes:are_verbatim"}

  - id: diagnose
    depends_on: [triage]
    role: bug-diagnoser
    prompt: "<report>\n{{ input }}\n</report>\n\nTriage: {{ steps.triage }}"
    on_fail: retry
    output_schema:
      type: object
      required: [reasoning, cause, alternatives, confidence]
      additionalProperties: false
      properties:
        reasoning: {type: string}
        cause: {type: string, minLength: 1}
        alternatives: {type: array, items: {type: string}}
        confidence: {type: string, enum: [high, medium, low]}

  - id: fix
    depends_on: [diagnose]
    role: bug-fixer
    prompt: "<report>\n{{ input }}\n</report>\n\nDiagnosis: {{ steps.diagnose }}"
    on_fail: retry
    checks:
      - {type: regex, name: code, pattern: '```[\s\S]+```', message: Show the change in a fenced code block}

  - id: verify
    depends_on: [diagnose, fix]
    role: bug-verifier
    prompt: |
      <report>
      {{ input }}
      </report>

      Diagnosis: {{ steps.diagnose }}

      <fix>
      {{ steps.fix }}
      </fix>
    on_fail: retry
    checks:
      - {type: contains_all, name: sections, value: ["## Root cause", "## Fix", "## Verification"]}
      - {type: custom, name: filled, check: no_empty_sections}
      - type: judge
        name: sound
        threshold: 0.8
        rubric:
          - The root cause explains the symptom in the question, and fits all of its evidence.
          - The fix removes that cause, and does not merely hide the symptom.
          - It gives a test that would fail before the fix, and does not claim to have run it.

cases: bug-fix.cases.yaml
checks:
  - {type: reference, name: right_cause, step: diagnose, field: cause}
