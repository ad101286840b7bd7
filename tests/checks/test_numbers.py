import pytest

from evalgate.checks.numeric_answers import final_number

READ = [
    ("3 apples, so 18.", "18"),
    ("a loss of -$1,250.50", "-1250.5"),
    ("x = −4", "-4"),
    ("x = - 4", "-4"),
    ("- 5", "5"),
    ("Total - 5", "5"),
    ("well...5", "5"),
    ("about .5", "0.5"),
    ("0,125", "0.125"),
    ("1.234,5 €", "1234.5"),
    ("1\u202f234\u202f567", "1234567"),
    ("12,34,567", "1234567"),
    ("2.5e-3", "0.0025"),
    ("3/4 of it", "0.75"),
    (r"\$70{,}000", "70000"),
    ("40 m^2 of CO2", "40"),
    ("40 cm², or so", "40"),
    (r"$9.8\,\text{m/s}^{2}$", "9.8"),
    ("44 kg of CO2 or H2O or B12 or COVID-19", "44"),
    ("答案是42。", "42"),
    ("It costs Rs.500", "500"),
    ("Step 1: the total is ４２", "42"),
    ("Step 1: المجموع ٤٢", "42"),
    ("The answer is **42**.", "42"),
    ("**Total:** **$1,200**", "1200"),
    ("*42*", "42"),
    ("It is 5!", "5"),
    ("6 * 7 = 42", "42"),
    ("5 -> 8", "8"),
    ("<<6*7=42>>42 eggs", "42"),
    ("<answer>42</answer>", "42"),
    ("(that is, 42)", "42"),
    ("$15/hour", "15"),
    ("a 5-year-old", "5"),
    ("negative 5", "-5"),
    ("In 2020 45 came", "45"),
    ("$1.5 million", "1500000"),
    ("3万", "30000"),
    ("1 1/2 cups", "1.5"),
    ("1½", "1.5"),
    ("2**10", "1024"),
    ("2¹⁰", "1024"),
    ("3 x 10^8 m/s", "300000000"),
    ("-2^2", "-4"),
    (r"\boxed{\frac{1}{2}}", "0.5"),
    (r"\boxed{-\dfrac34}", "-0.75"),
    (r"\boxed{2^{10}}", "1024"),
    (r"1\frac{1}{2}", "1.5"),
    (r"\boxed{9,\!500}", "9500"),
    (r"\boxed{42} (checked in 2 ways)", "42"),
    (r"\boxed{1}? No, that forgets one: \boxed{2}", "2"),
    (r"\boxed{x = 5 \text{ cm}^2}", "5"),
    (r"\boxed{\textbf{90}^\circ}", "90"),
    (r"\boxed{\sqrt{2}\sqrt{2}}", "2"),
    (r"\boxed{\sqrt[3]{27}}", "3"),
    (r"\boxed{\frac{\pi}{2}}", r"\pi/2"),
    (r"\[ 1.5 \times 10^{-3} \]", "0.0015"),
    ({"work": "1\n2", "answer": 42}, "42"),
    ('{"answer": "42"}', "42"),
    ("[42]", "42"),
    ("It is 42 [1].", "42"),
    ("**Final answer:** 42 (checked in 2 ways)", "42"),
    ("Answer: 42\n\nThat took 3 steps.", "42"),
    ("Answer: 41\nWait, it is 42.", "42"),
    ("It rose from 5 to 7.", "7"),
    (r"$\therefore 42$", "42"),
    ("5 hundred", "500"),
    ("$5 bn", "5e9"),
    ("2 hours (120 minutes)", "120"),
    ("The confidence is high.\nConfidence: 95%", "95"),
    ("2 boxes hold them. That is all (about 40).", "40"),
    ("1.\nShe has 40 left.", "40"),
    ("1\n2\n3", "3"),
]
NOT_ONE_NUMBER = [
    "pages 5-7",
    "2024-01-15",
    "1/2/2020",
    "at 3:45",
    "3 or 4",
    "5 to 7",
    "between 5 and 7",
    "x = 4 or x = -4",
    "It is not 5",
    "It cannot be 5",
    "5 minus 3",
    "3 : 4",
    "1_000",
    "0x1F",
    r"\boxed{[0,1)}",
    r"\boxed{(1,2)}",
    r"\boxed{5 \text{ or more}}",
    "(1, 2)",
    "x + 5",
    "x - 5",
    "x-5",
    "5 + x",
    "2x",
    "5/n",
    "2^n",
    "e^2",
    "5 apples + 3",
    "x > 5",
    r"x \le 5",
    "4 ± 1",
    "log 100",
    "f(3)",
    r"\log_2 8",
    "the square root of 16",
    r"0.\overline{3}",
    "3万5000",
    "9^9^9^9",
    "(" * 500 + "1" + ")" * 500 + "+",
    r"\boxed{2} and \boxed{3}",
    r"\boxed{(1, 2)}",
    r"\boxed{x=2, y=3}",
    r"\boxed{5!}",
    r"\boxed{3+4i}",
    r"\boxed{2xy}",
    r"7, so \boxed{\text{none}}",
    r"7, so \boxed{4",
]


@pytest.mark.parametrize(("output", "number"), READ)
def test_numbers_are_read_as_people_write_them(score, output, number):
    assert score({"type": "number"}, output, number).reason == ""


@pytest.mark.parametrize("output", NOT_ONE_NUMBER, ids=lambda text: text[:30])
def test_a_fragment_is_never_the_number(output):
    assert final_number(output).value is None


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        (r"\boxed{2^{10}}", "10"),
        (r"\boxed{\frac{\sqrt{3}}{2}}", r"\frac{\pi}{2}"),
        (r"1\frac{1}{2}", "5.5"),
        ("Step 1: the total is ４２", "1"),
        ("3 million", "3"),
        ("2π", "2"),
    ],
)
def test_the_whole_expression_is_compared(verdict, output, expected):
    assert verdict({"type": "number"}, output, expected) == "fail"


@pytest.mark.parametrize(
    "output",
    [
        "The answer is 20, which is 2 more than 18.",
        "So the answer is 20 because each of the 18 counts.",
        "The answer is 20.\n\nShe had 2 and got 18.",
        "The answer is 18.\n\nChecking again: so she has 20.",
        "She has **20 apples** after 18 days.",
        "**Step 18:** she has 20",
        "With **18** boxes she has 20.",
        "That is **18** + 2 = 20",
        "#### 20\n\nThat covers all 18.",
        "#### 18. Conclusion\nShe has 20.",
        "<answer>20</answer> checked 18 times",
        "If the answer is 18, one is left over. It is 20.",
        "The answer is 18. Wait, it is 20.",
        "20\n\nExplanation: she had 2 and got 18.",
        "18\n\nChecking again: so she has 20.",
        "She has 20.\n\n**Confidence:** 18%",
        "She has 20. I am 18% sure.",
        "She has 20 (up from 18).",
        "She has 18 (so 20 with the spare ones).",
        '{"answer": 20, "steps": 18}',
        '{"total": 20, "note": "see line 18"}',
    ],
)
def test_the_number_that_is_set_apart_is_the_answer(verdict, output):
    assert [verdict({"type": "number"}, output, n) for n in (20, 18)] == ["pass", "fail"]


@pytest.mark.parametrize(
    "output",
    [
        *("It is less than 18.", "3 out of 18", "2 hours and 18 minutes", "18 and a half"),
        *("It is not **18**.", "It is 17 or **18**.", '{"apples": 20, "days": 18}'),
    ],
)
def test_a_bound_or_a_part_of_an_amount_is_not_the_answer(verdict, output):
    assert verdict({"type": "number"}, output, 18) == "fail"


@pytest.mark.parametrize(
    ("output", "right"),
    [
        ("I can't solve problem 18", "fail"),
        ("I can’t work out 18.", "fail"),
        ("Question #18 is too vague.", "fail"),
        ("Answer: I am unable to answer number 18", "fail"),
        ("She has 18 eggs. There is not enough information to go on.", "fail"),
        ("Step 18: done", "fail"),
        ("18 (or maybe 20)", "fail"),
        ("18 is the answer to problem 3.", "pass"),
        ("I can't determine it exactly, but it should be 18.", "pass"),
        ("We cannot find x at once. Adding gives 18.", "pass"),
        ("It is 18. I can't give further details.", "pass"),
        ("For this problem 18 is right.", "pass"),
        ("Question 18.", "pass"),
    ],
)
def test_a_refusal_or_the_questions_own_number_is_no_answer(verdict, output, right):
    assert verdict({"type": "number"}, output, 18) == right


@pytest.mark.parametrize(
    "output",
    [
        *(
            "at least 5",
            "At most $5.",
            "Answer: up to 5",
            "It takes over 5 hours",
            "No more than 5",
        ),
        *(
            "less than or equal to 5",
            "a minimum of 5",
            "at least **5**",
            "**5** at most",
            "至少5个",
        ),
        *(
            "5 or more",
            "5 days or fewer",
            "5+",
            "Answer: 5 (or more)",
            "5, at least.",
            "ages 5 and up",
        ),
        *(
            "Not 5",
            "It isn’t exactly 5",
            "anything but 5",
            "neither 4 nor 5",
            "5 is not the answer",
        ),
        *(
            "I don't think it's 5",
            "It ranges from $3 to $5",
            "between 3 kg and 5 kg",
            "3 through 5",
        ),
        *(
            "Answer: > 5",
            ">5",
            "From 3 to 5",
            "3 days to 5 days",
            "max 5",
            "It can't possibly be 5",
        ),
        *("4 days or 5 days", "4, or maybe 5", r"\boxed{5 \text{ at most}}", {"answer": "under 5"}),
        *("There must be at least 5", "It can take at most 5", "The company takes up to 5"),
        *("It comes in sizes up to 5", "Max 5", "He needs more than 5"),
    ],
)
def test_a_bound_a_range_or_a_denial_is_not_the_number(verdict, output):
    assert verdict({"type": "number"}, output, 5) == "fail"
    assert verdict({"type": "number", "negate": True}, output, 7) == "fail"


@pytest.mark.parametrize(
    "output",
    [
        *(
            "It adds up to 5.",
            "Round that up to 5",
            "The maximum is 5",
            "It reaches a maximum of 5",
        ),
        *(
            "about 5",
            "> 5",
            "Answer: 5 (or 500 cents)",
            "What he did not take is 5",
            "Maximum: 5",
            "She has 5 more than Tom",
            "5 min",
            "Left over: 5",
            "It fell from $8 to $5",
        ),
        *(
            "She needs at least 4.2, so 5.",
            "It is not 4 but 5",
            "At least **4.2**, so 5",
            "Moreover 5",
        ),
        *("300 seconds, or 5 minutes", "Why not? 5", "5 at most stores", r"at least \boxed{5}"),
        *("So she needs at least 5 buses.", "He must sell at least **5** cakes to break even."),
        *("He can buy at most 5.", "She can fit a maximum of 5", "Tom owes Max $5."),
        *("He hands over $5.", "Rounding 4.2 up to 5.", "That brings her total of pens up to 5."),
        "It takes up to 5 days. Answer: 5",
    ],
)
def test_a_number_near_the_words_of_a_bound_is_still_read(verdict, output):
    assert verdict({"type": "number"}, output, 5) == "pass"
