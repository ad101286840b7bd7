import pytest

CASES = "cases: [{id: a, input: x, expected: y}]\n"
CHECKED = CASES + "checks: [{type: equals}]\n"
BOMB = "data:\n  a0: &a0 [x, x, x, x, x, x, x, x, x]\n" + "".join(
    f"  a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 12)
)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("steps: [{id: a}]\ncheks: []", ':2: unknown key "cheks". Did you mean "checks"?'),
        (
            "steps:\n- {id: route}\n- {id: reply, dependsOn: [rout]}",
            ':3: step "reply" depends on "rout", which does not exist. Did you mean "route"?',
        ),
        ("steps:\n- {id: a, depends_on: b}\n- {id: b, depends_on: a}", "wait for each other"),
        ("steps:\n- {id: a}\n- {id: a}", ':3: two steps have the id "a"'),
        ("steps:\n- {prompt: hi}", ':2: "id" is missing'),
        (
            "steps:\n- id: a\n  on_fail: stop",
            ":3: \"on_fail\": should be 'block', 'flag' or 'retry'",
        ),
        ("steps: [{id: a}]\nsteps: []", ':2: the key "steps" is given twice'),
        ("steps:\n- id: a\n   prompt: x", ":3: not valid YAML"),
        ("steps:\n- id: a\n  prompt: {{ input }}", "Quote text that starts with {{"),
        ("steps: !!python/object/apply:os.system [ls]", "is not supported"),
        ("", "a workflow is a mapping"),
        ("- input: a", "If these are cases, name the file"),
        ("steps: [{id: a}]\ncases: [{input: a}]", "Add `checks: [{type: judge, rubric: "),
        ("steps: [{id: a}]\n" + CASES, ':1: nothing checks case "a"'),
        ("steps: [{id: a}]\nchecks: [{type: equals}]", "has no cases"),
        (
            "steps: [{id: a}]\nchecks: [{type: equals}]\ncases: [{id: a, input: x}]",
            ':3: case "a" has no `expected`',
        ),
        (CHECKED, "has no steps"),
        (CHECKED + "steps: [{id: a, role: ruoter}]", "Write prompts/ruoter.md"),
        (CHECKED + "steps: [{id: a, model: sonet}]", 'Did you mean "sonnet"?'),
        (CHECKED + "steps: [{id: a, prompt: '{{ inptu }}'}]", 'Did you mean "input"?'),
        (CHECKED + "steps: [{id: a, prompt: '{{ expected }}'}]", "never see `expected`"),
        (CHECKED + "steps: [{id: a, prompt: '{{ input'}]", "template is not valid"),
        (CHECKED + "steps: [{id: a}, {id: b, prompt: '{{ steps.a }}'}]", "Add it to depends_on"),
        (CHECKED + "steps: [{id: a, python: 'nowhere:f'}]", 'cannot import "nowhere"'),
        (CHECKED + "steps: [{id: a, command: 'cat | wc'}]", "gets no shell"),
        (
            CHECKED + "steps: [{id: a}]\nrules: [{metric: pas_rate, condition: '> 0'}]",
            "unknown metric",
        ),
        ("steps: [{id: a}]\ncases: [{input: x, files: {../up: x}, expected: y}]", "lies outside"),
        ("data: " + "[" * 200 + "]" * 200, "nested more than 64 levels"),
        (BOMB, "aliases expand past the limit"),
    ],
    ids=lambda value: value[:30],
)
def test_a_broken_workflow_gets_one_message_and_no_call(cli, write, provider, text, message):
    write("workflows/w.yaml", text)
    result = cli("run", "w")
    assert (result.code, result.stdout, provider.requests) == (2, "", [])
    assert result.stderr.startswith("workflows/w.yaml")
    assert message in result.stderr
    assert result.stderr.count("\n") == 1


@pytest.mark.parametrize(
    "expression",
    ["input.__class__", "input.format(1)", "env.HOME", "range(10**9) | list", "self.__init__"],
)
def test_a_template_reaches_nothing_but_its_values(cli, write, provider, expression):
    write("w.yaml", f'steps: [{{id: a, prompt: "{{{{ {expression} }}}}"}}]')
    assert (cli("run", "w", "-i", "x").code in (1, 2), provider.requests) == (True, [])


@pytest.mark.parametrize("typed", ["no", "007", "1.10", "2024-01-02", "true", "0x1F"])
def test_yaml_text_stays_as_typed(cli, write, provider, typed):
    case = f"{{id: {typed}, input: {typed}, expected: {typed}}}"
    write("w.yaml", f"steps: [{{id: a}}]\ncases: [{case}]\nchecks: [{{type: equals, exact: true}}]")
    provider.reply = lambda _: typed
    assert (cli("run", "w", "--case", typed).code, provider.requests[0].prompt) == (0, typed)


def test_an_eddgate_project_runs_unchanged(cli, write, provider):
    write("eddgate.config.yaml", "model: {default: sonnet, overrides: {classify: haiku}}")
    write("templates/prompts/sorter.md", "Sort tickets.")
    write("roles/writer.yaml", "{id: writer, systemPrompt: Write kindly., model: opus}")
    write(
        "templates/workflows/desk.yaml",
        """
        name: Front Desk
        config: {defaultModel: anthropic/claude-sonnet-5-6, topology: pipeline}
        steps:
          - id: sort
            name: Sort it
            type: classify
            context: {state: classify, identity: {role: sorter, constraints: [Use JSON]}, tools: []}
            validation:
              rules:
                - {type: required_fields, spec: {fields: [teamName]}, message: no team}
                - {type: schema, spec: {teamName: string, notes: array, minItems: 1}, message: m}
                - {type: length, spec: {min: 5, field: output}, message: short}
          - id: answer
            type: generate
            dependsOn: [sort]
            context: {identity: {role: writer}}
            evaluation: {type: custom, rubric: Kind, threshold: 0.8, onFail: retry, maxRetries: 2}
          - {id: note, type: record_decision, dependsOn: [answer]}
        """,
    )
    low = '{"explanation": "curt", "score": 0.2}'
    said = iter(['```json\n{"teamName": "a", "notes": [1]}\n```', *["No.", low] * 3])
    provider.reply = lambda _: next(said)
    result = cli("run", "desk", "-i", "help", "--json")
    assert [step["status"] for step in result.json["steps"]] == ["passed", "flagged", "passed"]
    first, second = provider.requests[:2]
    assert (first.model, first.system) == (
        "claude-haiku-5-5",
        "Sort tickets.\n\nFollow these rules:\n- Use JSON",
    )
    assert (second.model, second.system) == ("claude-opus-5-6", "Write kindly.")
    assert "curt" in provider.requests[3].prompt


def test_a_project_below_the_repository_root(cli, write):
    write("my évals/agent.py", "def answer(text): return 'y'")
    write("my évals/workflows/w.yaml", CHECKED + "steps: [{id: a, python: 'agent:answer'}]")
    assert cli("run", "w", "--root", "my évals", "--json").json["traces"][0].startswith("my évals/")


def test_other_folders_of_workflows_and_prompts(cli, write, provider):
    write("flows/w.yaml", "steps: [{id: a, role: helper}]")
    write("prompts/helper.md", "The usual one.")
    write("drafts/helper.md", "The draft.")
    cli("run", "w", "-i", "hi", "-w", "flows", "--prompts", "drafts")
    assert provider.requests[0].system == "The draft."
