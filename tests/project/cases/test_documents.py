import json

import pytest

from evalgate.spec import Case

ROWS = [{"id": 1, "input": "a", "expected": "x"}, {"id": "b", "input": {"k": [1]}, "size": 2}]


@pytest.mark.parametrize(
    ("name", "content", "lines"),
    [
        ("a.jsonl", "\ufeff" + "\r\n\r\n".join(map(json.dumps, ROWS)), [1, 3]),
        ("a.json", json.dumps(ROWS, indent=1), [2, 7]),
        ("a.json", json.dumps({"name": "n", "cases": ROWS}, indent=1), [4, 9]),
        ("a.yaml", "- {id: 1, input: a, expected: x}\n- {id: b, input: {k: [1]}, size: 2}", [1, 2]),
    ],
)
def test_each_format_gives_the_same_cases_with_their_lines(load, name, content, lines):
    cases = load(name, content)
    assert [(case.id, case.input, case.expected, case.variables) for case in cases] == [
        ("1", "a", "x", {}),
        ("b", {"k": [1]}, None, {"size": 2}),
    ]
    assert [case.place for case in cases] == [f"{name}:{line}" for line in lines]


def test_yaml_keeps_text_as_typed(load):
    text = "- {id: 007, input: a, expected: no}\n- {id: 1.10, input: b, answer: 1.50, checks: []}"
    assert [(c.id, c.expected) for c in load("a.yaml", text)] == [("007", "no"), ("1.10", "1.50")]


def test_files_and_inline_cases_mix(load):
    load("a.csv", "input\none\n")
    given = Case(input="three")
    cases = load(["a.csv", {"input": "two", "parts": ["nut", "bolt"]}, given])
    assert [case.input for case in cases] == ["one", "two", "three"]
    assert cases[1].variables == {"parts": ["nut", "bolt"]}
    assert (given.id, len(cases[2].id)) == ("", 12)


def test_a_conversation_has_checks_on_its_turns(load):
    text = "turns:\n- I am Ann\n- input: Who am I?\n  checks: [{type: contains, value: Ann}]\n"
    (case,) = load("a.yaml", text)
    assert [turn.input for turn in case.turns] == ["I am Ann", "Who am I?"]
    assert case.turns[1].checks[0].place == "a.yaml:4"


@pytest.mark.parametrize(
    ("name", "content", "said"),
    [
        ("a.yaml", "- input: a\n- input: b\n  cheks: []", 'a.yaml:3: unknown key "cheks"'),
        ("a.jsonl", '{"input": "a", "tgas": ["x"]}', 'a.jsonl:1: unknown key "tgas"'),
        ("a.jsonl", '{"input": "a"}\n{"input": ', "a.jsonl:2: not valid JSON"),
        ("a.jsonl", '{"input": "a"}\n7', "a.jsonl:2: a case is a mapping"),
        ("a.jsonl", '{"input": "a", "checks": [{}]}', 'a.jsonl:1: "type" is missing'),
        ("a.json", '[\n{"input": "a"},\n]', "a.json:3: not valid JSON: trailing comma"),
        ("a.json", '{"input":' + "[" * 99 + "]" * 99 + "}", "a.json:1: nested more than 64"),
        ("a.yaml", "checks: [{type: equals}]\ncases: [{input: a}]", 'a.yaml: "checks" beside'),
        ("a.yaml", "{input: a, turns: [b]}", "a.yaml:1: a case has either turns"),
        ("a.yaml", "{input: a, files: {../x: y}}", 'a.yaml:1: the file "../x" lies outside'),
        ("a.parquet", "x", "a.parquet: cases are read from"),
        ("absent.csv", None, 'w.yaml:3: there is no cases file "absent.csv"'),
        ([], None, "w.yaml:3: there are no cases"),
    ],
)
def test_bad_cases_are_refused_at_their_place(refusal, name, content, said):
    assert refusal(name, content).startswith(said)


def test_ids_outlast_moves_and_edits_of_what_is_expected(load):
    before = load("a.csv", "input,expected\na,1\nb,2\n")
    after = load("a.csv", "question,expected\nnew,0\nb,2\na,9\n")
    assert [case.id for case in before] == [after[2].id, after[1].id]
    assert before[1].digest == after[1].digest
    assert before[0].digest != after[2].digest


def test_rows_that_ask_the_same_keep_their_ids_in_any_order(load):
    one = {case.expected: case.id for case in load("a.csv", "input,expected\na,1\na,2\n")}
    other = {case.expected: case.id for case in load("a.csv", "input,expected\na,2\na,1\n")}
    assert one == other
    assert one["1"] != one["2"]


def test_exact_copies_are_all_kept(load):
    first, second = load("a.csv", "input\na\na\n")
    assert second.id == f"{first.id}-2"


def test_a_folder_holds_inputs_answers_and_files_of_cases(load, refusal, write):
    write("cases/memo.md", "Long text\n---\nmore\n")
    write("cases/memo.expected.txt", "short\n")
    write("cases/deep/one.yaml", "input: hi\n")
    write("cases/README.md", "About these cases")
    write("cases/.DS_Store", "x")
    assert [(case.id, case.input, case.expected) for case in load("cases")] == [
        ("deep/one", "hi", None),
        ("memo", "Long text\n---\nmore\n", "short"),
    ]
    write("cases/mmeo.expected.txt", "short\n")
    assert "it has no input beside it" in refusal("cases")


def test_a_file_editing_case_gets_its_file_and_a_check(load, write):
    text = "{instruction: Rename, file_name: a.py, initial_content: x=1, expected_output: y=1}"
    write("edits/rename.yaml", text)
    (case,) = load("edits")
    assert (case.id, case.input, case.files) == ("rename", "Rename", {"a.py": "x=1"})
    assert [(c.type, c.options) for c in case.checks] == [("files", {"value": {"a.py": "y=1"}})]
    assert case.variables == {"file_name": "a.py"}


def test_ids_and_digests_are_those_that_released_snapshots_hold(load):
    text = """
    - {input: a, expected: 1.50, tags: [x], checks: [{type: contains, value: b}]}
    - {input: a, expected: {k: 1}, output: z}
    - {turns: [a, {input: b, expected: c}], history: [{role: system, content: s}]}
    - {turns: [a, {input: b, expected: d}], history: [{role: system, content: s}]}
    - {input: [{role: user, content: hi}], files: {a.txt: b}, size: 2}
    """
    assert [(case.id, case.digest) for case in load("a.yaml", text)] == [
        ("53dac01bbfa4-077f35", "2fb5a06e33c9d68b"),
        ("53dac01bbfa4-361763", "51d6cae13fba27c9"),
        ("bf4662ab88cb-7e4a02", "d328692b5208b06c"),
        ("bf4662ab88cb-5881a3", "4a337088f1032ee9"),
        ("35bb1c380fa4", "c0dd94141af2ffb8"),
    ]


def test_steps_never_see_what_is_expected_in_any_spelling(load):
    row = {
        "vars": {"q": 1, "expected": 2, "expectedSource": 3, "Expected_tool": 4, "expectedly": 5}
    }
    assert list(load("a.json", json.dumps(row))[0].shown_variables) == ["q", "expectedly"]


@pytest.mark.parametrize("name", ["a.jsonl", "a.json", "a.csv"])
def test_a_file_that_git_lfs_has_not_fetched_is_named_as_such(refusal, name):
    pointer = "version https://git-lfs.github.com/spec/v1\noid sha256:2e\nsize 1503\n"
    assert refusal(name, pointer).endswith("Fetch the file: git lfs pull.")
