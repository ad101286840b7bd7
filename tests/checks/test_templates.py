import pytest

from evalgate.trials import Reply, ToolCall

VARIABLES = {"rival": "A.B (UK)", "n": 4, "names": ["x", "y"], "tool": "rm", "blank": " "}


@pytest.mark.parametrize(
    ("check", "passing", "failing"),
    [
        ("type: contains, value: '{{ rival }}', negate: true", "Try us", "Try A.B (UK)"),
        ("type: contains_any, value: ['{{ rival | lower }}', 1.10]", "a.b (uk)", "1.1"),
        ("type: contains_all, value: '{{ names }}'", "x y", "x"),
        ("type: equals, value: 'It is {{ expected }}'", "It is gold", "It is {{ expected }}"),
        ("type: regex, pattern: '^{{ rival }}$'", "A.B (UK)", "AxB UK"),
        ("type: number, value: '{{ n * 2 }}', tolerance: '{{ n }}'", "12", "13"),
        ("type: length, max: '{{ n }}'", "four", "three"),
        ("type: enum, values: '{{ names }}'", "y", "z"),
        ("type: choice, value: B, choices: '{{ names }}'", "y", "x"),
        ("type: json_match, value: {n: '{{ n }}'}", {"n": 4}, {"n": "4"}),
        ("type: json_schema, schema: {const: '{{ n }}', title: '{{ other }}'}", 4, 5),
        ("type: contains, value: '{{', negate: true", "Dear Sam", "Dear {{name}}"),
        ("type: contains, value: '{% raw %}{{name}}{% endraw %}'", "Dear {{name}}", "Dear Sam"),
    ],
)
def test_every_value_is_filled_in(verdict, check, passing, failing):
    found = [verdict(f"{{{check}}}", o, "gold", variables=VARIABLES) for o in (passing, failing)]
    assert found == ["pass", "fail"]


def test_rubrics_and_names_of_tools_are_filled_in(score, verdict):
    async def ask(model, request):
        return Reply(f'{{"score": {int("Agrees with gold" in request.messages[0].content)}}}')

    assert score({"type": "judge", "rubric": "Agrees with {{ expected }}"}, "a", "gold", ask).passed
    forbidden = {"type": "forbidden_tools", "tools": ["{{ tool }}"]}
    assert verdict(forbidden, variables=VARIABLES, tool_calls=[ToolCall("rm")]) == "fail"


@pytest.mark.parametrize("value", ["{{ blank }}", "by {{ blank }}", "{{ n.x }}", "{{ '' }}"])
def test_a_value_that_cannot_be_filled_in_is_an_error(verdict, value):
    check = {"type": "contains", "value": value, "negate": True}
    assert verdict(check, "a", "gold", variables=VARIABLES) == "error"


def test_a_misspelt_variable_is_refused_before_any_call(cli, write, provider):
    write(
        "w.yaml",
        """
        model: haiku
        steps: [{id: s}]
        cases: [{id: a, input: Q, rival: Acme}]
        checks: [{type: contains, value: "{{ rivl }}", negate: true}]
        """,
    )
    result = cli("run", "w.yaml")
    assert (result.code, provider.requests) == (2, [])
    assert 'w.yaml:4: case "a": the check uses "rivl"' in result.text and '"rival"?' in result.text


def test_variables_reach_prompts_and_checks_as_they_were_typed(cli, write, provider):
    write(
        "w.yaml",
        """
        model: haiku
        steps: [{id: s, prompt: "{{ size }} {{ version }} {{ price * 2 }}"}]
        cases: [{id: a, input: Q, size: 1e3, variables: {version: 1.10, price: 1.50}}]
        checks:
          - {type: contains, value: "{{ version }}", negate: true}
          - {type: contains, column: version, negate: true}
        """,
    )
    provider.reply = lambda request: "version 1.1"
    assert cli("run", "w.yaml").code == 0
    assert provider.requests[0].prompt == "1e3 1.10 3"
