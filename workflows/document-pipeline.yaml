name: document-pipeline
description: Summarises a document or PDF by topic, with numbered citations of its own words.

steps:
  - id: survey
    role: document-surveyor
    prompt: "<document>\n{{ input }}\n</document>"
    on_fail: retry
    output_schema:
      type: object
      required: [title, kind, reader, topics]
      additionalProperties: false
      properties:
        title: {type: string}
        kind: {type: string}
        reader: {type: string}
        topics: {type: array, minItems: 1, items: {type: string}}

  - id: extract
    depends_on: [survey]
    role: document-extractor
    prompt: "<document>\n{{ input }}\n</document>\n\nTopics: {{ steps.survey.topics }}"
    on_fail: retry
    output_schema: &quotes
      type: object
      required: [quotes]
      additionalProperties: false
      properties:
        quotes: {type: array, items: {type: string}}
    checks:
      - {type: not_empty, field: quotes}
      - &verbatim {type: python, name: verbatim, field: quotes, function: "evalgate.runner.quotes:are_verbatim"}

  - id: caveats
    role: document-skeptic
    prompt: "<document>\n{{ input }}\n</document>"
    on_fail: retry
    output_schema: *quotes
    checks: [*verbatim]

  - id: number
    depends_on: [extract, caveats]
    python: evalgate.runner.quotes:number
    prompt: "{{ (steps.extract.quotes + steps.caveats.quotes) | list }}"

  - id: draft
    depends_on: [survey, number]
    role: document-writer
    prompt: "About the document: {{ steps.survey }}\n\n<quotes>\n{{ steps.number }}\n</quotes>"
    on_fail: retry
    checks: [{type: citations}]

  - id: audit
    depends_on: [number, draft]
    role: document-auditor
    prompt: "<quotes>\n{{ steps.number }}\n</quotes>\n\n<summary>\n{{ steps.draft }}\n</summary>"
    on_fail: retry
    output_schema:
      type: object
      required: [problems]
      additionalProperties: false
      properties:
        problems: {type: array, items: {type: string}}

  - id: revise
    depends_on: [number, draft, audit]
    role: document-editor
    prompt: |
      <quotes>
      {{ steps.number }}
      </quotes>

      <summary>
      {{ steps.draft }}
      </summary>

      Problems found: {{ steps.audit.problems }}
    on_fail: retry
    checks:
      - {type: citations}
      - {type: custom, name: headings, check: all_sections_present}
      - {type: custom, name: filled, check: no_empty_sections}
      - {type: groundedness}

  - id: report
    depends_on: [number, revise]
    python: evalgate.runner.quotes:join
    prompt: "{{ steps.revise }}\n\n## References\n\n{{ steps.number }}"

cases: document-pipeline.cases.yaml
checks:
  # On the summary alone, since the references repeat the document.
  - {type: contains_all, name: key_facts, step: revise, ignore_case: true}
