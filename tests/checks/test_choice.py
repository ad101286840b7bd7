import pytest

OPEN = {"type": "choice"}
LISTED = {"type": "choice", "choices": ["billing", "outage", "card_lost", "card", "no"]}
CITIES = {"type": "choice", "choices": ["Lyon", "Paris", "Nice"]}


def chosen(score, check, output, expected):
    found = score(check, output, expected)
    assert found.passed == (found.labels[0] == found.labels[1])
    return found.labels[1]


@pytest.mark.parametrize(
    "output",
    [
        *("B", "b", "**B**", "(B)", "B.", "[B]", "`B`", "B) Paris", "(B) Paris", "B. Paris"),
        *("Answer: B", "**Answer:** B", "ANSWER: $B$", "The answer is (B).", "Option B"),
        *("B is correct.", "I would choose B because A is too far.", "答案是B。", "Ｂ"),
        "The correct answer is:\n\n**B) Paris**",
        "A) Lyon is wrong\nB) Paris is the capital\nC) Nice is wrong\n\nAnswer: B",
        "The answer is A.\nWait, no.\nFinal answer: B",
        "B\n\nA city on the Seine, it is not C.",
        r"So \boxed{\text{B}}",
        "<answer>B</answer>",
        "Lyon is too small. Therefore, option B is correct.",
        "The best answer is B because A and C are wrong.",
        "Perhaps A. Wait, no.\nAnswer: B",
        '```json\n{"reason": "not A", "answer": "B"}\n```',
        {"choice": "B"},
    ],
)
def test_a_letter_is_read_however_it_is_dressed(score, output):
    assert chosen(score, OPEN, output, "B") == "B"
    assert chosen(score, OPEN, output, "(a)") == "B"


@pytest.mark.parametrize(
    "output",
    [
        *("", None, "A or B", "B or C", "A, B", "Answer: B and C", "B/C", "(A) Lyon (B) Paris"),
        *("Not B", "B is wrong", "The answer is not B", "I don't think the answer is B."),
        *("B?", "If the answer is B, then", "B) is incorrect", "Both", "A cat sat.", "I am unsure"),
        "The answer is a city.",
        "A: B",
        "Many think the answer is B, but it is C.",
        "Answer: B. No wait, C.",
        "B\nActually, C",
        "The answer is B, but C is also correct.",
        "Here is a quiz.\nB) Paris\nHave fun with it.",
        "Answer: B\nAnswer: C",
        "A) Lyon\nB) Paris\nC) Nice",
        '["A", "B"]',
        {"A": 0.1, "B": 0.9},
    ],
)
def test_an_unclear_output_chooses_no_letter(score, verdict, output):
    assert chosen(score, OPEN, output, "B") == ""
    assert verdict(OPEN | {"negate": True}, output, "A") == "fail"


@pytest.mark.parametrize("check", [OPEN, LISTED])
@pytest.mark.parametrize(
    ("output", "passes"),
    [
        ("Card lost.", True),
        ("**card_lost**", True),
        ("Label: card-lost", True),
        ('The intent is "card_lost".', True),
        ("card_lost\n\nThe customer cannot find it.", True),
        ("card_lost - they cannot find it", True),
        ('{"intent": "card_lost", "confidence": 0.9}', True),
        ("card", False),
        ("card_lost_abroad", False),
        ("not card_lost", False),
        ("card_lost or billing", False),
        ("card_lost, billing", False),
        ("card_lost\nbilling", False),
        ("card_lost: no\nbilling: yes", False),
        ("billing\nMessage: where is it\nLabel: card_lost", False),
        ("This is billing rather than card_lost.", False),
        ("It isn't a card_lost matter.", False),
        ("Do you mean card_lost?", False),
        ("It is anything but card_lost.", False),
        ("It has nothing to do with card_lost.", False),
        ("Unrelated to card_lost.", False),
        ("card_lost. Actually, billing.", False),
    ],
)
def test_a_label_is_read_with_or_without_the_list(score, check, output, passes):
    assert (chosen(score, check, output, "card_lost") == "card_lost") == passes


def test_the_list_lets_it_read_prose_and_the_text_of_an_option(score, verdict):
    assert verdict(OPEN, "This one is about an outage.", "outage") == "fail"
    assert verdict(LISTED, "This one is about an outage.", "outage") == "pass"
    assert verdict(LISTED, "billing", "biling") == "error"
    assert chosen(score, CITIES, "It is Paris.", "B") == "B"
    assert chosen(score, CITIES, "A) Paris", "B") == chosen(score, CITIES, "D", "B") == ""
    assert chosen(score, {"type": "choice", "choices": {"x": "cat", "y": "dog"}}, "Dog", "y") == "y"


def test_yes_and_no_need_no_list(score):
    outputs = ("Yes, it is.", "No.", "Yes and no.", "No idea", "I cannot say yes.")
    assert [chosen(score, OPEN, output, "Yes") for output in outputs] == ["yes", "no", "", "", ""]


def test_run_and_diff_show_the_confusion_table(cli, write, tmp_path):
    answers = {"a": "spam", "b": "**Spam**", "c": "ham", "d": "Label: ham", "e": "spam", "f": "?"}
    write("answers.json", str(answers).replace("'", '"'))
    write("agent.py", "import json\ndef run(key): return json.load(open('answers.json'))[key]")
    cases = [
        {"id": key, "input": key, "expected": "spam" if key < "d" else "ham"} for key in answers
    ]
    write("w.yaml", f"steps: [{{id: s, python: 'agent:run'}}]\nchecks: [{OPEN}]\ncases: {cases}")
    table = (
        "expected got ham spam (other) precision recall "
        "ham 1 1 1 50.0% 33.3% spam 1 2 0 66.7% 66.7%"
    )
    ran = cli("run", "w.yaml", "-n", "2", "--report", "r.md", "--report", "r.html")
    assert table in ran.text
    assert all("66.7%" in (tmp_path / name).read_text() for name in ("r.md", "r.html"))
    assert cli("test", "snapshot", "w.yaml").code == 0
    assert table in cli("test", "diff", "w.yaml").text
    (found,) = cli("test", "diff", "w.yaml", "--json").json["confusion"]
    assert found["labels"][0] == {
        "label": "ham",
        "cases": 3,
        "precision": 0.5,
        "recall": pytest.approx(1 / 3),
        "chosen": {"ham": 1, "spam": 1},
        "other": 1,
    }


def test_many_labels_are_listed_from_the_worst(cli, write):
    cases = [{"input": n, "expected": f"l{n}", "output": f"l{n or 1}"} for n in range(20)]
    write("w.yaml", f"checks: [{OPEN}]\ncases: {cases}")
    text = cli("run", "w.yaml").text
    assert "got instead l0 1 - 0.0% l1 (1) l1 1 50.0% 100.0%" in text and "other 5" in text


@pytest.mark.parametrize(
    ("output", "label"),
    [
        ("Shipping. It has billing aspects too.", ""),
        ("Category: shipping (with some billing in it)", ""),
        ("Certainly. This one is about billing.", "billing"),
    ],
)
def test_a_label_that_is_only_mentioned_beside_another_answer_is_not_chosen(score, output, label):
    assert chosen(score, LISTED, output, "billing") == label


def test_a_decimal_is_not_the_label_that_it_starts_with(score):
    assert chosen(score, OPEN, "4.5", "4") == "4.5"


@pytest.mark.parametrize(
    ("output", "expected", "label"),
    [
        ("C. elegans", "C", ""),
        ("D. simulans is a fruit fly.", "D", ""),
        ("C. S. Lewis wrote it.", "C", ""),
        ("C. elegans has 302 neurons.\nAnswer: B", "C", "B"),
        ("A. First, we look at the map.", "A", ""),
        ("1. First, read the review.", "1", ""),
        ("1. Read the review.\n2. Weigh it.\n\n0", "1", "0"),
        ("C. mitochondria", "C", "C"),
        ("C. mitochondria is the correct answer", "C", "C"),
        ("1. The review is negative.", "1", "1"),
    ],
)
def test_an_initial_or_a_lists_number_is_no_label(score, output, expected, label):
    check = {"type": "choice", "choices": ["0", "1"]} if expected.isdigit() else OPEN
    assert chosen(score, check, output, expected) == label


OPTIONS = ["C. neoformans", "B. Franklin", "The photosynthesis", "C. auris"]
LETTERED = dict(zip("ABCD", OPTIONS, strict=True))
LINES = "\n".join(f"{letter}. {text}" for letter, text in LETTERED.items())


@pytest.mark.parametrize(
    ("check", "case"),
    [
        (OPEN, {"input": f"What feeds C. vulgaris?\n{LINES}"}),
        (OPEN, {"input": [{"role": "user", "content": LINES}]}),
        (OPEN, {"input": " ".join(f"({letter}) {text}" for letter, text in LETTERED.items())}),
        (OPEN, {"variables": LETTERED}),
        (OPEN, {"variables": {"choices": OPTIONS}}),
        (OPEN | {"choices": OPTIONS}, {}),
    ],
)
def test_the_questions_options_tell_an_initial_from_a_letter(verdict, check, case):
    for output in ("C. neoformans", "Answer: C. auris", "C. vulgaris needs light"):
        assert verdict(check, output, "C", **case) == "fail"
    for output in ("C. photosynthesis is how", "C. Light feeds it.", "C. because of light"):
        assert verdict(check, output, "C", **case) == "pass"
    assert verdict(check, "A. C. neoformans", "A", **case) == "pass"
    as_text = verdict(check, "C. neoformans", "A", **case)
    assert as_text == ("pass" if "choices" in check else "fail")


@pytest.mark.parametrize(
    "output",
    ["C. neoformans", "_C. jejuni_", "Answer: C.\xa0glabrata", {"answer": "C. auris"}],
)
def test_with_no_options_what_may_be_a_species_is_never_the_letter(score, verdict, output):
    assert verdict(OPEN, output, "C") == "error"
    assert "shows no options" in score(OPEN, output, "C").reason
    assert verdict(OPEN, output, "A") == verdict(OPEN | {"negate": True}, output, "A") == "fail"


@pytest.mark.parametrize(
    "output", ["C. water", "C. osmosis", "C. Canada", "C) neoformans", "C. auris\n\nAnswer: C"]
)
def test_with_no_options_a_letter_before_other_words_is_read(verdict, output):
    assert verdict(OPEN, output, "C") == "pass"


@pytest.mark.parametrize(
    ("output", "options", "expected"),
    [
        ("C. nucleus", {"text": ["wall", "cell", "Nucleus"], "label": ["A", "B", "C"]}, "pass"),
        ("C. nucleus", "a) wall b) cell c) nucleus", "pass"),
        ("C. auris", "a) C. auris b) cell c) nucleus", "error"),
        ("C. auris", "a) Candida auris b) cell c) nucleus", "error"),
    ],
)
def test_an_option_in_any_layout_is_no_species(verdict, output, options, expected):
    assert verdict(OPEN, output, "C", variables={"listed": options}) == expected
