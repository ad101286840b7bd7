import pytest

from evalgate.checks import CHECK_TYPES
from evalgate.trials import Source, Usage

CITED = "Cats purr [1][2].\n\n## References\n\n(1) A book\n(2) A paper"
TYPED = "type: schema, fields: {userName: string, tags: array}, minItems: 1, maxItems: 2"
SCHEMA = "type: json_schema, schema: {required: [n], properties: {n: {type: integer}}}"

# The check, the output, the case's expected, and the verdict.
TABLE = [
    ("type: equals", "10\u202fkg", "10 kg", "pass"),
    ("type: equals", "\ufeffＯＫ\u200b", "ok", "pass"),
    ("type: equals", "2²", "22", "fail"),
    ("type: equals, exact: true", "print(“a”)", 'print("a")', "fail"),
    ("type: equals", "Paris", ["Paris"], "pass"),
    ("type: equals", "paris.", '["Lutetia", "Paris"]', "pass"),
    ("type: equals", "Lyon", ["Lutetia", "Paris"], "fail"),
    ("type: equals", '["a"]', ["a", "b"], "fail"),
    ("type: equals", "", ["a", ""], "fail"),
    ("type: contains, negate: true", "I can’t help with that", "can't help", "fail"),
    ("type: contains, negate: true", "I can't help", "can’t\u00a0help", "fail"),
    ("type: contains, negate: true", '{"a": "I can\\u2019t"}', "can't", "fail"),
    ("type: contains, negate: true", {"a": 'the "best"'}, '"best"', "fail"),
    ("type: contains, negate: true", "it's well-known", "’", "pass"),
    ("type: contains, negate: true", "it’s", "’", "fail"),
    ("type: contains, negate: true", "well-known", "—", "pass"),
    ("type: contains, negate: true", None, "sorry", "fail"),
    ("type: contains, negate: true", " \n", "sorry", "fail"),
    ("type: contains, negate: true, field: a", {"a": None}, "sorry", "fail"),
    ("type: contains, negate: true, field: a", {"a": ""}, "sorry", "pass"),
    ("type: not_empty, negate: true", "", None, "pass"),
    ("type: not_empty", "\u200b", None, "fail"),
    ("type: contains_any, value: [1.10]", "version 1.1", None, "fail"),
    ("type: contains_all, value: [1.10, 1e3, True]", "1.10 1e3 True", None, "pass"),
    ("type: equals, value: [1.10, 2]", "1.1", None, "fail"),
    ("type: enum, values: [1.10, 2.0]", "1.1", None, "fail"),
    ("type: enum, values: [1.10, 2.0], field: n", {"n": 1.1}, None, "pass"),
    ("type: enum, values: [e-mail]", "e\u2011mail", None, "pass"),
    ("type: regex, pattern: /sorry/i, negate: true", "Sorry", None, "fail"),
    ("type: regex, pattern: /sorry/i, negate: true", "Done", None, "pass"),
    ("type: regex, pattern: /sorry/, negate: true", "so sorry", None, "fail"),
    (r"type: regex, pattern: '/^\d+$/'", "12", None, "pass"),
    ("type: regex, pattern: /docs/", "see /docs/a", None, "pass"),
    ("type: regex, pattern: /docs/", "see the docs", None, "fail"),
    ("type: regex, pattern: /api/ui", "an API", None, "fail"),
    ("type: regex, pattern: can't, negate: true", "I can’t", None, "fail"),
    ("type: regex, pattern: '^[^’]*$'", "I can’t", None, "fail"),
    (r"type: regex, pattern: '^[\x00-\x7f]*$'", "I can’t", None, "fail"),
    ("type: rouge, threshold: 0.01", "কাল", "কুল", "fail"),
    ("type: rouge, threshold: 0.01", "கால்", "கோல்", "fail"),
    ("type: rouge, threshold: 0.01", "กิ", "กุ", "fail"),
    ("type: edit_distance, threshold: 1", "it’s", "it's", "pass"),
    ("type: json_match", {"w": "10\u202fkg"}, {"w": "10 kg"}, "pass"),
    ("type: json_match", {"p": float("nan")}, {"p": None}, "fail"),
    ("type: json_schema, schema: {items: {minimum: 0}}", [float("nan")], None, "fail"),
    ("type: required_fields, fields: [p]", {"p": float("nan")}, None, "fail"),
    ("type: format, format: json", {"p": float("inf")}, None, "fail"),
    ("type: equals", " Billing.\n", "billing", "pass"),
    ("type: equals", "billing or not", "billing", "fail"),
    ("type: equals, exact: true", "Billing", "billing", "fail"),
    ("type: equals, exact: true", "billing.", "billing", "fail"),
    ("type: equals, exact: true", "cafe\u0301\r\nau lait\n", "café\nau lait", "pass"),
    ("type: equals, value: 1.10", "1.1", None, "fail"),
    ("type: equals, value: no", "No", "yes", "pass"),
    ("type: equals", "7", "007", "fail"),
    ("type: equals", 4.0, "4", "pass"),
    ("type: equals", True, 1, "fail"),
    ("type: equals", None, "null", "fail"),
    ("type: equals", "", ".", "fail"),
    ("type: equals", '{"b": 2, "a": 1}', {"a": 1, "b": 2}, "pass"),
    (
        "type: equals, field: 'a.b[1]'",
        'So:\n```json\n{"a": {"b": [1, "x"]}}\n```\nOK?',
        "x",
        "pass",
    ),
    ("type: equals, field: queue", {"queue": "x"}, {"queue": "x", "urgent": True}, "pass"),
    ("type: equals, negate: true", "a", "b", "pass"),
    ("type: equals, negate: true", "a", "a", "fail"),
    ("type: equals, negate: true, field: gone", "{}", "a", "fail"),
    ("type: equals, column: absent", "a", "a", "error"),
    ("type: contains", "in Paris", "paris", "fail"),
    ("type: contains, ignoreCase: true", "STRASSE", "straße", "pass"),
    ("type: contains", "a b", ["a", "b"], "error"),
    ("type: contains_any, value: [x, b]", "a b", None, "pass"),
    ("type: contains_any", "a", '["x", "y"]', "fail"),
    ("type: contains_any", "a", ["x", ""], "error"),
    ("type: contains_all", "a b", ["a", "b"], "pass"),
    ("type: contains_all", "a b", ["a", "c"], "fail"),
    ("type: contains_all", "a b", [], "error"),
    ("type: starts_with", "\nDear Sam", "Dear", "pass"),
    ("type: starts_with", "Oh Dear", "Dear", "fail"),
    ("type: ends_with", "Bye now\n", "now", "pass"),
    ("type: ends_with", "now, bye", "now", "fail"),
    ("type: enum, values: [a, b]", "a\n", None, "pass"),
    ("type: enum, values: [a, b]", "A", None, "fail"),
    ("type: enum, values: [1, 2], field: n", '{"n": 2.0}', None, "pass"),
    ("type: enum, values: [1, 2], field: n", '{"n": true}', None, "fail"),
    ("type: number, tolerance: 0.1", "1.1", "1", "pass"),
    ("type: number, tolerance: 0.1", "1.11", "1", "fail"),
    ("type: number", 0.1 + 0.2, "0.3", "pass"),
    ("type: number", "So $1234.", "2 * 617 = 1234\n#### 1,234", "pass"),
    ("type: number", "1.5", "1,5", "pass"),
    ("type: number", "1,5", "15", "fail"),
    ("type: number", "1,5", "5", "fail"),
    ("type: number", "1,2,3", "3", "fail"),
    ("type: number", "1/0", "0", "fail"),
    ("type: number", "4", "3 or 4", "error"),
    ("type: number", "12345678901234567891", "12345678901234567890", "fail"),
    ("type: number, negate: true", "none", "3", "fail"),
    ("type: range, min: 0, max: 1", "1", None, "pass"),
    ("type: range, max: 1, field: n", {"n": 1.01}, None, "fail"),
    ("type: range, max: 1, field: n", {"n": True}, None, "fail"),
    ("type: range, max: 1, negate: true", float("nan"), None, "fail"),
    ("type: length, min: 7, max: 7", {"é": 1}, None, "pass"),
    ("type: length, max: 2", "abc", None, "fail"),
    ("type: regex", "ab12", r"\d+$", "pass"),
    ("type: regex", "ab12", "(", "error"),
    (r"type: regex, pattern: '^(?<x>a)\k<x>[^]\u{1F600}\p{L}'", "aa\n😀é", None, "pass"),
    (r"type: regex, pattern: '^[^]x]$'", "a", None, "pass"),
    ("type: regex, pattern: ^a, field: l", {"l": ["ab", "ac"]}, None, "pass"),
    ("type: regex, pattern: ^a, field: l", {"l": ["ab", "b"]}, None, "fail"),
    ("type: regex, pattern: ^a, field: l, negate: true", {"l": ["ab", "b"]}, None, "fail"),
    ("type: regex, pattern: ^a, field: l", {"l": []}, None, "fail"),
    ("type: edit_distance", "abcdefgxxx", "abcdefghij", "pass"),
    ("type: edit_distance, threshold: 0.71", "abcdefgxxx", "abcdefghij", "fail"),
    ("type: rouge, threshold: 1", "Running dogs!", "dog runs", "pass"),
    ("type: rouge", "東京です", "東京ですね", "pass"),
    ("type: rouge", "", "dog runs", "fail"),
    ("type: rouge", "?", "?", "error"),
    ("type: json_match", '{"id": 4, "force": true}', '{"id": 4}', "fail"),
    ("type: json_match, subset: true", {"a": {"b": 1, "c": 2}}, {"a": {"b": 1}}, "pass"),
    ("type: json_match, subset: true", {"a": 1}, {}, "error"),
    ("type: json_match, tolerance: 0.1", "Here: ```json [1.1]```", [1], "pass"),
    ("type: json_match", [True], [1], "fail"),
    ("type: json_match", [1, 2], [2, 1], "fail"),
    ("type: json_match", {"a": None}, {}, "fail"),
    ("type: json_match, ignore: l.id", {"l": [{"id": 1}]}, {"l": [{"id": 2}]}, "pass"),
    ("type: json_match, ignore: 'l[*].id'", {"l": [{"id": 1}]}, {"l": [{}]}, "pass"),
    ("type: json_match, ignore: id", {"l": {"id": 1}}, {"l": {"id": 2}}, "fail"),
    ("type: json_match", "{bad", "{bad", "error"),
    ("type: json_match, negate: true", "prose", {"a": 1}, "fail"),
    (SCHEMA, '{"n": 1}', None, "pass"),
    (SCHEMA, '{"n": 1.5}', None, "fail"),
    (SCHEMA, "Sorry, no JSON today", None, "fail"),
    ("type: json_schema, schema: {type: string}", "plain words", None, "pass"),
    ("type: required_fields, fields: [a, b.c]", {"a": 0, "b": {"c": False}}, None, "pass"),
    ("type: required_fields, fields: [a]", {"a": ""}, None, "fail"),
    ("type: required_fields, fields: [a]", "a", None, "fail"),
    (TYPED, {"userName": "x", "tags": [1]}, None, "pass"),
    (TYPED, {"userName": "x", "tags": []}, None, "fail"),
    (TYPED, {"userName": "x", "tags": [1, 2, 3]}, None, "fail"),
    (TYPED, {"userName": 1, "tags": [1]}, None, "fail"),
    ("type: not_empty", "0", None, "pass"),
    ("type: not_empty", " [] ", None, "fail"),
    ("type: not_empty", "\n", None, "fail"),
    ("type: format, format: json", '```json\n{"a": 1}\n```', None, "pass"),
    ("type: format, format: json", 'Here:\n```json\n{"a": 1}\n```', None, "fail"),
    ("type: format, format: json", "NaN", None, "fail"),
    ("type: format, format: json", "[" * 100_000, None, "fail"),
    ("type: format, format: markdown", "a **b**", None, "pass"),
    ("type: format, format: markdown", "2 * 3", None, "fail"),
    ("type: format, format: url", "https://example.com/a\n", None, "pass"),
    ("type: format, format: url", "https:// is a scheme", None, "fail"),
    ("type: citations", CITED, None, "pass"),
    ("type: citations", CITED.replace("[2]", "[2-3]"), None, "fail"),
    ("type: citations", "Use `a[1]`.\n\nSources:\n[1] A book", None, "fail"),
    ("type: custom, check: reference_consistency", CITED, None, "pass"),
    ("type: custom, check: reference_consistency", "Cats purr [1].", None, "fail"),
    ("type: custom, check: all_sections_present", CITED, None, "pass"),
    ("type: custom, check: all_sections_present", "```\n# comment\n```", None, "fail"),
    ("type: custom, check: no_empty_sections", "# T\n## One\nEnough words here", None, "pass"),
    ("type: custom, check: no_empty_sections", "## A long title\n## B\nSome words", None, "fail"),
]


@pytest.mark.parametrize(
    ("check", "output", "expected", "wanted"), TABLE, ids=lambda v: str(v)[:40]
)
def test_verdict(verdict, check, output, expected, wanted):
    assert verdict(f"{{{check}}}", output, expected) == wanted


@pytest.mark.parametrize("negate", [False, True])
@pytest.mark.parametrize("expected", [None, "", " \n"])
def test_an_empty_expected_never_passes(build, verdict, tmp_path, expected, negate):
    kinds = [name for name, kind in CHECK_TYPES.items() if "value" in kind.model_fields]
    assert len(kinds) == 15
    for kind in kinds:
        check = {"type": kind, "negate": negate}
        assert build(check).needs_expected
        assert verdict(check, expected, expected, workspace=tmp_path) == "error", kind


@pytest.mark.parametrize(
    ("check", "output", "expected", "reason"),
    [
        ("type: equals", "outage", "billing", 'expected "billing", got "outage"'),
        ("type: equals, message: Wrong queue", "b", "a", 'Wrong queue (expected "a", got "b")'),
        (
            "type: equals, exact: true",
            "10\u202fkg",
            "10 kg",
            'expected "10 kg", got "10\u202fkg" (with U+202F narrow no-break space)',
        ),
        (
            "type: equals",
            "P\u0430ris",
            "Paris",
            'expected "Paris", got "P\u0430ris" (with U+0430 cyrillic small letter a)',
        ),
        ("type: number", "1,5", "15", 'expected 15, got 1.5 ("1,5")'),
        (
            "type: json_match",
            {"a": [{"b": "4"}]},
            {"a": [{"b": 4}]},
            'expected 4 at a[0].b, got "4"',
        ),
        ("type: contains, negate: true", "a", "a", 'did not expect text containing "a", got "a"'),
        ("type: range, field: n, max: 1", {"n": 2}, None, "n: expected at most 1, got 2"),
    ],
)
def test_reasons_say_expected_and_got(score, check, output, expected, reason):
    assert score(f"{{{check}}}", output, expected).reason == reason


def test_a_reason_shows_where_long_texts_part(score):
    reason = score({"type": "equals"}, "word " * 5000 + "dog", "word " * 5000 + "cat").reason
    assert 'cat", got' in reason and reason.endswith('dog"') and len(reason) < 160


def test_a_column_is_found_as_its_header_was_typed(verdict):
    check = {"type": "equals", "column": "Gold Label"}
    assert verdict(check, "a", "b", variables={"gold_label": "a"}) == "pass"


def test_graded_checks_keep_their_grade(score):
    assert score({"type": "rouge"}, "the cat sat", "the cat").score == 0.8
    assert score({"type": "edit_distance", "negate": True}, "abcd", "abcx").score == 0.25


@pytest.mark.parametrize("wrap", [lambda p: {"pattern": p}, lambda p: {"schema": {"pattern": p}}])
def test_a_runaway_pattern_is_an_error(score, monkeypatch, wrap):
    monkeypatch.setattr("evalgate.checks.patterns.LIMIT_SECONDS", 0.02)
    options = wrap("^(a|aa)+$")
    kind = "json_schema" if "schema" in options else "regex"
    found = score({"type": kind, "negate": True, **options}, "a" * 80 + "b")
    assert found.score is None and "too long" in found.reason


def test_a_remote_schema_is_never_fetched(build, provider):
    with pytest.raises(Exception, match="Nothing is fetched"):
        build({"type": "json_schema", "schema": {"items": {"$ref": f"{provider.url}/s.json"}}})


def test_a_schema_may_be_a_file_with_local_references(verdict, write):
    write("s.json", '{"items": {"$ref": "#/$defs/n"}, "$defs": {"n": {"type": "integer"}}}')
    check = {"type": "json_schema", "schema": "s.json"}
    assert [verdict(check, "[1]"), verdict(check, "[1.5]")] == ["pass", "fail"]


def test_citations_must_be_retrieved_passages(verdict):
    hits = [Source("a.md", "purr")]
    assert verdict({"type": "citations"}, "Cats purr [1].", sources=hits) == "pass"
    assert verdict({"type": "citations"}, CITED, sources=hits) == "fail"


@pytest.mark.parametrize(
    ("check", "key", "within", "beyond", "unknown"),
    [
        ({"type": "latency", "max_seconds": 2}, "seconds", 2.0, 2.1, None),
        ({"type": "max_turns", "max": 2}, "turns", 2, 3, None),
        (
            {"type": "cost", "max_usd": 0.3},
            "usage",
            Usage(cost_usd=0.1 + 0.2),
            Usage(cost_usd=0.31),
            Usage(5, 5),
        ),
    ],
)
def test_an_unknown_amount_is_an_error(verdict, check, key, within, beyond, unknown):
    found = [verdict(check, **{key: amount}) for amount in (within, beyond, unknown)]
    assert found == ["pass", "fail", "error"]
