"""A check that was typed a little wrongly must not pass all that it is shown."""

import pytest

from evalgate.base.errors import UsageError

BANS = [
    ("contains_any", "Initech, Acme"),
    ("contains_any", "Initech;Acme"),
    ("contains_any", "Initech|Acme"),
    ("contains_any", "Initech\nAcme\n"),
    ("contains_any", "['Initech', 'Acme']"),
    ("contains_any", "[Acme]"),
    ("contains_any", ["Initech", "Acme "]),
    ("contains_all", "Acme, Try"),
    ("contains", '["Initech", "Acme"]'),
    ("contains", "Acme "),
    ("contains", "Acme\n"),
    ("regex", "Acme|Initech\n"),
    ("regex", "Ac.e\n"),
]


@pytest.mark.parametrize(("kind", "value"), BANS)
def test_a_ban_catches_what_it_was_meant_to(verdict, kind, value):
    for given in ({"value": value}, {"column": "rivals"}):
        check, case = {"type": kind, "negate": True} | given, {"variables": {"rivals": value}}
        assert verdict(check, "Try Acme.", **case) == "fail"
        assert verdict(check, "Try ours.", **case) == "pass"


@pytest.mark.parametrize(
    ("kind", "value", "output"),
    [
        ("contains", "Sorry, no", "Sorry for the wait"),
        ("contains", " cat ", "concatenate"),
        ("contains", "  ", "a b"),
        ("contains_any", ["Sorry, no"], "Sorry for the wait"),
        ("contains_any", "1,000", "1 item"),
        ("regex", "a\n\n", "a\nb"),
    ],
)
def test_a_ban_that_is_meant_as_typed_stays_so(verdict, kind, value, output):
    assert verdict({"type": kind, "value": value, "negate": True}, output) == "pass"


@pytest.mark.parametrize(
    ("check", "problem"),
    [
        (r'{type: regex, pattern: "\bsorry\b", negate: true}', "backspace"),
        ('{type: forbidden_tools, tools: "rm, drop"}', "not one name"),
        ("{type: json_schema, schema: {type: object, require: [a]}}", 'Write "required"'),
        ("{type: json_schema, schema: {items: {min_length: 1}}}", 'Write "minLength"'),
        ("{type: json_schema, schema: {properties: {a: {tpye: string}}}}", 'Write "type"'),
    ],
)
def test_what_could_check_nothing_is_refused(build, check, problem):
    with pytest.raises(UsageError, match=problem):
        build(check)


def test_a_schemas_own_names_and_notes_are_no_typos(verdict):
    schema = {"title": "T", "x-type": 1, "properties": {"item": {"default": {"types": 1}}}}
    assert verdict({"type": "json_schema", "schema": schema}, '{"item": 1}') == "pass"


@pytest.mark.parametrize("output", ["[1]", "7", "null"])
def test_a_schema_of_an_object_needs_an_object(verdict, output):
    assert verdict({"type": "json_schema", "schema": {"required": ["a"]}}, output) == "fail"


@pytest.mark.parametrize("kind", ["contains", "contains_any"])
def test_a_ban_sees_through_emphasis_and_a_wrapped_line(verdict, kind):
    check = {"type": kind, "value": "Acme Corp", "negate": True}
    outputs = ("**Acme** Corp", "Acme `Corp`", "Acme \n Corp", "Acme\n\nCorp", "* Acme\n* Corp")
    assert [verdict(check, output) for output in outputs] == [*["fail"] * 3, *["pass"] * 2]
