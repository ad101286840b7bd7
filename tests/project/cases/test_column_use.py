"""Columns that are refused, or not, by what reads them."""

import json

import pytest

AGENT = "{id: a, python: 'agent:run'}"
CHECK = "{type: python, function: 'agent:run'}"


@pytest.fixture
def run(cli, write):
    """Return why a dry run is refused, or "" if it is not."""

    def refusal(cases, step="{id: a}", check="{type: not_empty}", code=""):
        name = "c.csv" if isinstance(cases, str) else "c.jsonl"
        write(name, cases if isinstance(cases, str) else json.dumps(cases))
        write("agent.py", code)
        write("w.yaml", f"steps: [{step}]\ncases: {name}\nchecks: [{check}]\nmodel: haiku")
        ran = cli("run", "w.yaml", "--dry-run")
        assert ran.code in (0, 2)
        return " ".join(ran.stderr.split()) if ran.code else ""

    return refusal


def test_a_first_row_is_the_header_only_if_something_shows_it(run):
    table = "hello,greeting\nWhere is my card?,card"
    refused = "(hello, greeting) has no known column name"
    assert refused in run(table)
    assert refused in run(table, "{id: a, prompt: Hi}")
    assert not run(table, "{id: a, prompt: '{{ hello }}'}")
    assert not run(table, "{id: a, prompt: Hi}", "{type: equals, column: greeting}")
    assert not run("id,topic\n1,cats")


@pytest.mark.parametrize(
    ("table", "code", "is_noted"),
    [
        ("topic,tone\ncats,dry", "open('prompt.txt').read().format(**row)", True),
        ("hello,greeting\nWhere is my card?,card", "'hello' in row and 'greeting'", True),
        ("topic,tone\ncats,dry", "row['tone']", False),
        ("topic,words\ncats,50", "row", False),
    ],
)
def test_an_own_step_gets_a_note_on_a_header_in_doubt(run, cli, table, code, is_noted):
    assert not run(table, "{id: a, command: cat}", code=f"def run(row): return {code}")
    ran = cli("run", "w.yaml", "--dry-run")
    assert ("taken for the header" in " ".join(f"{ran.text} {ran.stderr}".split())) == is_noted


@pytest.mark.parametrize(
    "key",
    ["must_contain", "shouldNotContain", "expected_tools", "expcted", "not_contains", "checks2"],
)
def test_an_expectation_that_nothing_reads_is_refused(run, key):
    case = {"input": "Q", "answer": "A", key: "x"}
    assert f'"{key}" looks like an expectation' in run(case)
    assert not run(case, check=f"{{type: contains, column: {key}}}")


def test_a_variable_that_is_read_or_meant_is_no_lost_expectation(run, write):
    case = {"input": "Q", "must_say": "x"}
    assert not run(case, "{id: a, prompt: '{{ must_say }}'}")
    assert not run(case, check="{type: contains, value: '{{ must_say | default(1) }}'}")
    assert not run({"topic": "cats", "must_say": "x"})
    assert not run({"input": "Q", "variables": {"must_say": "x"}})
    assert not run("input,must_say,expected_notes,contains_pii,exported_at\nQ,,a,no,May")
    write("workflows/other.yaml", "steps: [{id: a}]\nchecks: [{type: contains, column: must_say}]")
    assert not run(case)


def test_a_judge_or_another_workflows_code_may_read_an_expectation(run, write):
    case, step = {"topic": "cats", "expected_tone": "dry"}, "{id: a, prompt: '{{ topic }}'}"
    assert not run(case, step, "{type: judge, rubric: It has the expected tone}")
    assert "nothing reads it" in run(case, step, "{type: judge, rubric: It is true}")
    assert 'judge, rubric: "{{ rubric }}"' in run({"input": "Q", "rubric": "Kind"})
    code = "def run(s): return s.variables['expected_tone']"
    assert "nothing reads it" in run(case, step, code=code)
    write("workflows/other.yaml", f"steps: [{step}]\nchecks: [{CHECK}]")
    assert not run(case, step, code=code)
    assert "nothing reads it" in run(case, step)


@pytest.mark.parametrize(
    ("where", "body", "is_read"),
    [
        ({"check": CHECK}, "s): return s.variables['must_say']", True),
        ({"check": CHECK}, "s): return all(s.variables.values())", True),
        ({"check": CHECK}, "s): return s.variables['topic']", False),
        ({"step": AGENT}, "x, context): return context.variables['must_say']", True),
    ],
)
def test_code_may_read_an_expectation(run, where, body, is_read):
    refused = run({"input": "Q", "must_say": "x"}, code=f"def run({body}", **where)
    assert ("looks like an expectation" in refused, bool(refused)) == (not is_read, not is_read)


def test_an_error_value_in_a_variable_is_refused_where_it_is_read(run):
    table = "input,city\nQ,#REF!"
    assert not run(table)
    assert '"city" holds #REF!' in run(table, "{id: a, prompt: '{{ city }}'}")
    assert '"city" holds #REF!' in run(table, check="{type: contains, column: city, negate: true}")
    assert '"city" holds #REF!' in run("id,city\n1,#REF!")
