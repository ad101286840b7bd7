import pickle
from dataclasses import replace
from datetime import date

import openpyxl
import pytest

from evalgate.spec import Case

CLEAN = 'input,expected,first_name\n"Half of 3, please?",1.5,Łucja\nLate?,no,Bo\n'


def contents(cases):
    return [replace(case, place="") for case in cases]


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", ",,\n"),
        "\n" + CLEAN.replace("\n", "\n,,\n\n"),
        "Support cases, March\n\n" + CLEAN,
        "Questions,,\n" + CLEAN,
        "Exported,2026-01-02\nBy,a script\n\n" + CLEAN,
        "```csv\n" + CLEAN + "```\n",
        CLEAN.replace("input,expected,first_name", " INPUT ,Expected,First Name"),
        CLEAN.replace("input,expected,first_name", "Input,ExpectedOutput,FirstName"),
        CLEAN.replace("Late?", "input,expected,first_name\nLate?"),
        'input, expected, first_name\n"Half of 3, please?", 1.5, Łucja\nLate?, no, Bo',
        "input;expected;first_name\nHalf of 3, please?;1.5;Łucja\nLate?;no;Bo\n",
        "sep=;\ninput;expected;first_name\nHalf of 3, please?;1.5;Łucja\nLate?;no;Bo\n",
        "first_name\tinput\texpected\nŁucja\tHalf of 3, please?\t1.5\nBo\tLate?\tno\n",
        ',input,expected,first_name\n0,"Half of 3, please?",1.5,Łucja\n1,Late?,no,Bo\n',
    ],
)
def test_a_table_as_saved_gives_the_cases_of_a_clean_one(load, saved):
    clean = load("clean.csv", CLEAN)
    assert [(case.input, case.expected, case.variables) for case in clean] == [
        ("Half of 3, please?", "1.5", {"first_name": "Łucja"}),
        ("Late?", "no", {"first_name": "Bo"}),
    ]
    assert contents(load("saved.csv", saved)) == contents(clean)


@pytest.mark.parametrize(
    ("rows", "inputs"),
    [
        ('"a fine film\t1\nawful\t0\nso bad"\t0\n', ['"a fine film', "awful", 'so bad"']),
        ('"Emma" is by?\tAusten\n"Say ""hi"""\thi\n', ['"Emma" is by?', 'Say "hi"']),
        ('"two\nlines"\t1\nb\t"also\ntwo"\n', ["two\nlines", "b"]),
    ],
)
def test_a_quote_in_a_tsv_file_joins_no_whole_rows(load, rows, inputs):
    assert [case.input for case in load("a.tsv", f"Reviews\n\ntext\tlabel\n{rows}")] == inputs


@pytest.mark.parametrize(
    "table",
    [
        "| input | expected |\n|:---|---|\n| a | b |\n",
        "| input | expected |\n|:-:|-|\n| a | b |\n",
        "+---+---+\n| input | expected |\n+===+===+\n| a | b |\n+---+---+\n",
        "input\texpected\n---\t---\na\tb\n",
    ],
)
def test_the_rule_in_a_markdown_table_is_no_case(load, table):
    assert [case.input.strip() for case in load("a.txt", table)] == ["a"]


@pytest.mark.parametrize(
    "table",
    [
        "input\n---\n",
        "input,expected\n---,empty\n",
        "input,expected,note\nWhy #REF!?,#1,#N/A\n",
        "question,Is it answerable?\nWhere is my card today?,Yes.\n",
        "sentence,label\nIt rains.,statement\n",
    ],
)
def test_a_row_that_is_only_like_a_rule_an_error_or_a_case_is_read(load, table):
    assert len(load("a.csv", table)) == 1


def test_a_decimal_comma_stays_whole(load):
    (case,) = load("a.csv", "q;expected\nHalf of 3?;1,5\n")
    assert (case.input, case.expected, case.variables) == (None, "1,5", {"q": "Half of 3?"})


def test_text_is_kept_as_typed_and_places_count_lines(load):
    first, second = load("a.csv", 'input\n" {{ 7*7 }} ""q"" \\\n=1;2"\n\n[nut; bolt]\n')
    assert (first.input, first.place) == (' {{ 7*7 }} "q" \\\n=1;2', "a.csv:2")
    assert (second.input, second.place) == ("[nut; bolt]", "a.csv:5")


@pytest.mark.parametrize(
    "text", ["topic,kind\ncats,question\ndogs,answer\n", ",topic,kind\n0,cats,question\n1,a,b\n"]
)
def test_a_row_that_holds_a_column_name_is_not_the_header(load, text):
    cases = load("a.csv", text)
    assert (len(cases), cases[0].variables) == (2, {"topic": "cats", "kind": "question"})


def test_usual_names_are_found_and_expected_is_no_variable(load):
    (case,) = load("a.csv", 'case_id,question,label,tags,split\n007,Why?,x,"a, b",test\n')
    assert case == Case(
        id="007",
        input="Why?",
        expected="x",
        tags=("a", "b"),
        split="test",
        variables={"question": "Why?"},
        place="a.csv:2",
    )
    assert pickle.loads(pickle.dumps(case)) == case


def test_named_columns_win_and_an_output_is_only_recorded(load):
    text = "text,Ticket Body,category,expected,output\nx,Hi,greet,old,wave\n"
    (case,) = load("a.csv", text, input="ticket body", expected="category")
    assert (case.input, case.expected, case.recorded.output) == ("Hi", "greet", "wave")
    assert case.variables == {"text": "x", "ticket_body": "Hi"}


def test_a_cell_may_hold_checks(load):
    (case,) = load("a.csv", 'input,checks\nHi,"[{type: contains, value: 007}]"\n')
    assert [(c.type, c.options, c.place) for c in case.checks] == [
        ("contains", {"value": "007"}, "a.csv:2")
    ]


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ("question,text\na,b\n", 'a.csv:1: "input" could be "question" or "text". Say which'),
        ("input,expcted\na,b\n", 'a.csv:1: unknown key "expcted". Did you mean "expected"?'),
        ("input,expected\nHi, you,b\n", "a.csv:2: cell 3 is under no column name"),
        ('input,expected\na,b\n"open,c\nd,e\n', "a.csv:3: a cell opens with a quote"),
        ("input,Input\na,b\n", 'a.csv:1: two columns are named "input"'),
        ("Where is my card?,card\nHi,greet\n", "a.csv:1: this row does not look like a header"),
        ("hello,greeting\nbye,end\nhi,greeting", "a.csv:1: this row does not look like a header"),
        ("Is it wet?,question\nIt is.,claim\n", "a.csv:1: this row does not look like a header"),
        ("why,question\nhow,question\n", "a.csv:1: this row does not look like a header"),
        ("input,expected\na,b\nc, #N/A\n", 'a.csv:3: "expected" holds #N/A, which a spreadsheet'),
        ("text;label\n#BEZUG!;b\n", 'a.csv:2: "text" holds #BEZUG!'),
        ("input,__expected\na,#NAME?\n", 'a.csv:2: "__expected" holds #NAME?'),
        ("id,input\na,x\nTotal: 1,\n", "a.csv:3: this row has no input"),
        ("id,input\na,x\na,y\n", 'a.csv:3: the id "a" is used twice. It is first used at a.csv:2'),
        ("input,checks\na,polite\n", 'a.csv:2: the column "checks" must hold JSON'),
        ("input\ncafé\n".encode("cp1252"), "a.csv:2: the file is not UTF-8"),
        ("input\ncafé\n".encode("utf-16"), "a.csv:1: the file is not UTF-8"),
        ("input,expected\n", "a.csv: there are no cases"),
        ("", "a.csv: the file is empty"),
    ],
)
def test_a_doubtful_table_is_refused_with_its_cause(refusal, content, said):
    assert refusal("a.csv", content).startswith(said)


def test_a_named_column_must_exist(refusal):
    said = refusal("a.csv", "text,category\na,b\n", expected="categry")
    assert 'no column "categry" to use as expected. Did you mean "category"?' in said


def save_workbook(**sheets):
    workbook = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = workbook.create_sheet(name)
        for row in rows:
            sheet.append(row)
    workbook.save("a.xlsx")


def test_a_workbook_gives_text_as_its_cells_show_it(load):
    rows = [[], ["Cases"], ["ID", "Input", "Expected"], ["007", "a", 3], [8, "b", date(2026, 1, 2)]]
    save_workbook(about=[["Written for the support team"]], cases=[*rows, [9, "c", 0.1 + 0.2]])
    assert [(case.id, case.expected, case.place) for case in load("a.xlsx")] == [
        ("007", "3", "a.xlsx:4"),
        ("8", "2026-01-02", "a.xlsx:5"),
        ("9", "0.3", "a.xlsx:6"),
    ]


def test_a_merged_label_belongs_to_each_of_its_rows(load):
    workbook = openpyxl.Workbook()
    for row in [["input", "expected"], ["a", "x"], ["b"], ["c", "y"]]:
        workbook.active.append(row)
    workbook.active.merge_cells("B2:B3")
    workbook.save("a.xlsx")
    assert [case.expected for case in load("a.xlsx")] == ["x", "x", "y"]


def test_a_workbooks_error_is_refused_and_the_same_text_is_kept(load, refusal):
    save_workbook(one=[["input", "expected"], ["a", "#N/A"]])
    assert refusal("a.xlsx").startswith('a.xlsx:2: "expected" holds #N/A')
    workbook = openpyxl.load_workbook("a.xlsx")
    workbook["one"]["B2"].data_type = "s"
    workbook.save("a.xlsx")
    assert [(case.expected, type(case.expected)) for case in load("a.xlsx")] == [("#N/A", str)]


def test_one_of_several_sheets_must_be_named(load, refusal):
    save_workbook(old=[["input"], ["a"]], new=[["input"], ["b"]])
    assert "several sheets hold a table: old, new" in refusal("a.xlsx")
    assert [case.input for case in load("a.xlsx", sheet="new")] == ["b"]
    assert "not a readable workbook" in refusal("b.xlsx", "input\na\n")


def test_a_long_number_in_a_workbook_has_only_the_digits_that_it_shows(load):
    save_workbook(one=[["input"], [1.23456789012345e17], [999999999999999]])
    assert [case.input for case in load("a.xlsx")] == ["123456789012345000", "999999999999999"]
