from pathlib import Path

import pytest


def splits_of(colours, rows, header="id,input,expected"):
    colours.write("workflows/colours.csv", "\n".join([header, *rows]))
    return colours.improve("--dry-run", "--json", "--seed", len(rows)).json["splits"]


def test_a_case_keeps_its_split_whatever_else_changes(colours):
    rows = [f"c{n},item {n},red" for n in range(300)]
    whole = splits_of(colours, rows)
    assert 70 < list(whole.values()).count("held-out") < 110
    assert splits_of(colours, rows[:100][::-1]).items() <= whole.items()


def test_copies_of_an_input_share_a_split_even_if_an_unused_column_differs(colours):
    rows = [f"{t}{n},{t}  {n},red,note {t}" for n in range(40) for t in ("item", "ITEM")]
    splits = splits_of(colours, rows, "id,input,expected,note")
    assert all(splits[f"item{n}"] == splits[f"ITEM{n}"] for n in range(40))


def test_with_only_train_and_val_the_val_cases_are_held_out(colours):
    colours.lay_out(train=30, validation=8, held_out=0)
    splits = colours.improve("--dry-run", "--json").json["splits"]
    assert {case for case, split in splits.items() if split == "held-out"} == {
        f"c{n}" for n in range(100, 108)
    }
    assert "validation" in splits.values()


def replace_in(name, old, new):
    return lambda colours: Path(name).write_text(Path(name).read_text().replace(old, new))


@pytest.mark.parametrize(
    ("change", "flags", "message"),
    [
        (replace_in("workflows/colours.csv", "item 200", "Item 3"), (), 'same input as "c3"'),
        (replace_in("workflows/colours.csv", "c0,train", "c0,trian"), (), 'Did you mean "train"'),
        (replace_in("workflows/colours.yaml", "role: painter,", ""), (), "no prompt to improve"),
        (replace_in("prompts/painter.md", "Name", "<!-- fixed -->"), (), "painter.md:1: this mark"),
        (lambda colours: colours.lay_out(held_out=5), (), "it takes 6"),
        (lambda colours: colours.lay_out("protected_case_ids: [c2000]"), (), 'no case "c2000"'),
        (lambda colours: colours.lay_out("max_cals: 3"), (), 'Did you mean "max_calls"'),
        (
            replace_in("workflows/colours.yaml", "painter,", "inline, system: Hi"),
            ("--apply",),
            "no file",
        ),
        (lambda colours: colours.lay_out("candidate_answers: colours.csv"), (), "with no steps"),
        (lambda colours: colours.lay_out("max_cost_usd: 1"), ("-m", "openai:x"), "no known price"),
        (None, ("--max-calls", "9"), "Allow at least 24"),
        (None, ("--role", "paintr"), 'Did you mean "painter"'),
        (None, ("--candidate", "missing.md"), "no such file"),
        (None, ("--candidate", "prompts/painter.md"), "the prompt in use"),
        (None, ("--output-dir", "prompts/painter.md"), "no folder"),
        (None, ("--split", "train"), "splits the cases itself"),
        (None, ("--apply", "--unvalidated"), "for suggestions"),
    ],
)
def test_bad_input_is_refused_before_any_call(colours, change, flags, message):
    if change:
        change(colours)
    result = colours.improve(*flags)
    assert (result.code, colours.provider.requests) == (2, [])
    assert message in result.text
