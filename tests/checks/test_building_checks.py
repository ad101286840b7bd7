from pathlib import Path

import pytest

from evalgate.base.errors import UsageError
from evalgate.checks import CHECK_TYPES, CheckBuilder
from evalgate.checks.judges import Judge
from evalgate.project.code import ProjectCode
from evalgate.spec import Check
from evalgate.trials.record import JUDGE_TYPES


def test_a_misspelt_option_is_refused_with_its_line(cli, write):
    write(
        "w.yaml",
        """
        cases: [{input: a, expected: a, output: a}]
        checks:
          - type: number
            name: close
            tolerence: 0.1
        """,
    )
    result = cli("run", "w.yaml")
    assert result.code == 2
    assert 'w.yaml:5: number has no option "tolerence". Did you mean "tolerance"?' in result.text


@pytest.mark.parametrize(
    ("check", "message"),
    [
        ("type: equal", 'Did you mean "equals"'),
        ("type: equals, requierd: false", 'Did you mean "required"'),
        ("type: equals, value: a, column: b", "Keep one"),
        ("type: contains, value: ''", "is empty"),
        ("type: contains, value: [a, b]", "contains_any"),
        ("type: contains_all, value: []", "empty"),
        ("type: number, value: many", "not one number"),
        ("type: regex, pattern: '('", "not a regular expression"),
        ("type: regex, pattern: 'a{999999999}'", "repeats"),
        ("type: range, min: 2, max: 1", "Swap"),
        ("type: rouge, threshold: 70", "less than or equal to 1"),
        ("type: format, format: xml", "json"),
        ("type: json_schema, schema: {type: text}", "not a JSON Schema"),
        ("type: json_schema, schema: {title: string}", "allow anything"),
        ("type: latency, max_seconds: 1, field: a", "does nothing"),
        ("type: files, value: {../x: a}", "outside"),
        ("type: tool_calls, value: [{name: a, argumnts: {}}]", 'Did you mean "arguments"'),
        ("type: forbidden_tools, tools: 'mcp:files'", "set of tools"),
        ("type: judge, rubric: ' '", "is empty"),
        ("type: relevance, model: a, panel: [b]", "Keep one"),
        ("type: python, function: 'nowhere:f'", "cannot import"),
    ],
)
def test_a_check_that_cannot_work_is_refused(build, check, message):
    with pytest.raises(UsageError, match=rf"^w.yaml:1: .*{message}"):
        build(f"{{{check}}}")


def test_a_check_without_its_main_option_is_refused(build):
    need_none = {"not_empty", "citations", "relevance", "groundedness"}
    for name, kind in CHECK_TYPES.items():
        if name not in need_none and "value" not in kind.model_fields:
            with pytest.raises(UsageError, match="missing"):
                build({"type": name})


def test_names_are_made_unique():
    checks = [Check(type="equals"), Check(type="equals"), Check(type="number", name="sum")]
    checkers = CheckBuilder(ProjectCode(Path())).build(checks, prefix="s.", taken=["s.equals"])
    assert [checker.name for checker in checkers] == ["s.equals-2", "s.equals-3", "s.sum"]


def test_a_digest_covers_what_decides_the_result_and_no_more(build):
    plain = build("type: number").digest
    for same in ("message: Oh", "name: n", "tolerance: 0", "on_fail: flag"):
        assert build(f"type: number\n{same}").digest == plain
    for other in ("tolerance: 1", "negate: true", "field: a", "value: 1", "required: false"):
        assert build(f"type: number\n{other}").digest != plain


def test_the_default_judge_is_part_of_the_digest_only_where_it_is_asked(build):
    def digests(check):
        return {build(check, judge_model=model).digest for model in "ab"}

    assert len(digests("type: relevance")) == 2
    assert len(digests("{type: relevance, model: haiku}")) == 1


def test_every_type_has_a_json_schema_and_is_documented():
    docs = Path(__file__).parents[2] / "docs"
    pages = "".join((docs / page).read_text("utf-8") for page in ("checks.md", "judges.md"))
    for name, kind in CHECK_TYPES.items():
        for word in (name, *kind.model_json_schema().get("properties", ())):
            assert f"`{word}`" in pages or f"`{word}:" in pages, (name, word)


def test_traces_know_which_types_are_judges():
    assert {name for name, kind in CHECK_TYPES.items() if issubclass(kind, Judge)} == JUDGE_TYPES


@pytest.mark.parametrize(("value", "code"), [("{rival}", 2), ("${rival}", 2), ("{{ rival }}", 1)])
def test_a_ban_on_a_misspelt_template_is_refused(cli, write, value, code):
    checks = f"checks: [{{type: contains, value: '{value}', negate: true}}]"
    write("w.yaml", f"{checks}\ncases: [{{input: a, rival: Acme, output: Try Acme}}]")
    assert cli("run", "w.yaml").code == code
