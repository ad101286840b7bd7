name: rag-pipeline
description: Answers a question from your indexed documents, with sources and a groundedness score.

# Index your documents first:  evalgate advanced rag index -d FOLDER
# Or, for the sample cases:    evalgate advanced rag index --samples

steps:
  - id: query
    role: rag-query-writer
    prompt: "Question: {{ input }}\nSearch words:"

  - id: retrieve
    depends_on: [query]
    retrieve: {index: default, top_k: 5}
    prompt: "{{ input }}\n{{ steps.query }}"
    checks: [{type: not_empty, message: No indexed passage matches the question}]

  - id: draft
    depends_on: [retrieve]
    role: rag-answerer
    prompt: "<passages>\n{{ steps.retrieve }}\n</passages>\n\nQuestion: {{ input }}"
    checks: [{type: not_empty}]

  - id: answer
    depends_on: [retrieve, draft]
    role: rag-verifier
    prompt: |-
      <passages>
      {{ steps.retrieve }}
      </passages>

      Question: {{ input }}

      Draft answer: {{ steps.draft }}
    on_fail: retry
    checks:
      - type: regex
        name: cites_or_declines
        pattern: '\[[0-9]+\]|^\s*The documents do not say\.?\s*$'
        message: "Cite a passage by its number, as in [1]"
      - {type: citations, min: 0}
      - {type: python, name: sources, function: "evalgate.runner.quotes:name_their_sources"}
      - {type: groundedness}

cases: rag-pipeline.cases.yaml
checks:
  - {type: contains_all, name: key_facts, ignore_case: true}
