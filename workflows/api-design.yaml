name: api-design
description: Designs an HTTP API from a feature description, as OpenAPI with documented examples.

steps:
  - id: requirements
    role: api-analyst
    on_fail: retry
    output_schema:
      type: object
      required: [resources, operations, rules, assumptions]
      additionalProperties: false
      properties:
        resources: {type: array, minItems: 1, items: {type: string}}
        operations: {type: array, minItems: 1, items: {type: string}}
        rules: {type: array, items: {type: string}}
        assumptions: {type: array, items: {type: string}}

  - id: openapi
    depends_on: [requirements]
    role: api-designer
    on_fail: retry
    checks:
      - type: json_schema
        name: shape
        schema:
          type: object
          required: [openapi, info, paths]
          properties:
            openapi: {type: string, pattern: '^3\.'}
            info: {type: object, required: [title, version]}
            paths:
              type: object
              minProperties: 1
              propertyNames: {pattern: ^/}
              additionalProperties:
                type: object
                minProperties: 1
                patternProperties:
                  ^(get|put|post|patch|delete)$:
                    type: object
                    required: [operationId, responses]
                    properties:
                      responses: {type: object, minProperties: 1}
      - type: judge
        name: complete
        rubric:
          - The API has an operation for all that the question asks for, and no other feature.
          - Each rule in the question shows as a constraint or as an error response.

  - id: document
    depends_on: [requirements, openapi]
    role: api-writer
    on_fail: retry
    checks:
      - {type: regex, name: operations, pattern: '(?m)^## (GET|PUT|POST|PATCH|DELETE) /', message: 'Head each operation like "## POST /orders"'}
      - {type: regex, name: examples, pattern: '```[\s\S]+```', message: Give examples in fenced code blocks}
      - {type: custom, name: filled, check: no_empty_sections}

cases: api-design.cases.yaml
checks:
  - {type: contains_all, name: key_parts, ignore_case: true}
