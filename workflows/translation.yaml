name: translation
description: Translates a text, and scores its accuracy by translating it back.

# Choose another with --variant, or with a `target_language` column in your cases.
data: {target_language: Korean}
variants:
  chinese: {data: {target_language: Simplified Chinese}}
  english: {data: {target_language: English}}
  french: {data: {target_language: French}}
  german: {data: {target_language: German}}
  japanese: {data: {target_language: Japanese}}
  spanish: {data: {target_language: Spanish}}

steps:
  - id: prepare
    role: translation-preparer
    prompt: "<text>\n{{ input }}\n</text>"
    on_fail: retry
    output_schema:
      type: object
      required: [language, keep]
      additionalProperties: false
      properties:
        language: {type: string, minLength: 1}
        keep: {type: array, items: {type: string}}

  - id: translate
    depends_on: [prepare]
    role: translation-translator
    prompt: |-
      {% if steps.prepare.keep %}Leave these as they are: {{ steps.prepare.keep }}

      {% endif %}Translate into {{ target_language }}:

      {{ input }}
    on_fail: retry
    checks:
      - {type: not_empty}
      # An untranslated text would come back perfectly.
      - {type: python, name: translated, function: "evalgate.runner.quotes:is_not_a_copy"}

  - id: back_translate
    depends_on: [prepare, translate]
    role: translation-back-translator
    prompt: |-
      This text is said to be in {{ target_language }}. Translate it into {{ steps.prepare.language }}:

      {{ steps.translate }}
    on_fail: retry
    output_schema:
      type: object
      required: [translation, is_in_said_language]
      additionalProperties: false
      properties:
        translation: {type: string, minLength: 1}
        is_in_said_language: {type: boolean}

output: translate

cases: translation.cases.yaml
# At the end, not on the step: a retry would only teach the back-translation to hide a mistake.
checks:
  - {type: contains_all, name: key_terms, ignore_case: true}
  - {type: equals, name: right_language, step: back_translate, field: is_in_said_language, value: true}
  - type: judge
    name: accuracy
    step: back_translate
    field: translation
    threshold: 0.8
    rubric:
      - The question is an original text. The answer is that text after translation and back.
      - The answer means the same as the original, with nothing added, lost or reversed.
      - Numbers and names are unchanged. Wording may differ.
