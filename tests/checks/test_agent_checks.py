import pytest

from evalgate.trials import ToolCall


def get(**arguments):
    return {"name": "get", "arguments": arguments}


def calls(*made):
    return [ToolCall(one) if isinstance(one, str) else ToolCall(**one) for one in made]


@pytest.mark.parametrize(
    ("wanted", "made", "passing"),
    [
        (["a", "b"], ["a", "b"], "exact in_order any_order subset"),
        (["a", "b"], ["a", "x", "b"], "in_order subset"),
        (["a", "b"], ["b", "a"], "any_order subset"),
        (["a", "b"], ["b", "x", "a"], "subset"),
        (["ping", "ping"], ["ping"], ""),
        ([get(id=4)], [get(id=4, force=True)], ""),
        (["get", get(id=1)], [get(id=1), get(id=2)], "any_order subset"),
        ([get(id=1), get(id=1)], [get(id=1), get(id=2)], ""),
        ([get()], ["get"], "exact in_order any_order subset"),
        ("a, b", ["a", "b"], "exact in_order any_order subset"),
        ([], [], "exact any_order"),
        ([], ["a"], ""),
    ],
)
def test_each_way_of_matching(verdict, wanted, made, passing):
    def passes(match):
        check = {"type": "tool_calls", "match": match}
        return verdict(check, expected=wanted, tool_calls=calls(*made)) == "pass"

    assert " ".join(filter(passes, ("exact", "in_order", "any_order", "subset"))) == passing


@pytest.mark.parametrize(
    "leeway", [{"tolerance": 0.01}, {"ignore": ["at.lat"]}, {"ignore_arguments": True}]
)
def test_arguments_may_be_given_leeway(score, leeway):
    check = {"type": "tool_calls", "value": [get(at={"lat": 1.0})]}
    made = calls(get(at={"lat": 1.01}))
    reason = "wrong arguments for get: expected 1.0 at at.lat, got 1.01"
    assert score(check, tool_calls=made).reason == reason
    assert score(check | leeway, tool_calls=made).passed


@pytest.mark.parametrize(
    ("name", "called"),
    [
        ("drop", "drop"),
        ("drop_*", "drop_table"),
        ("mcp:db:drop.table", "drop_table"),
        ("drop", "db__drop"),
        ("python:tools:drop", "drop"),
        ("file_read", "read_file"),
    ],
)
def test_a_forbidden_tool_is_known_under_each_of_its_names(verdict, name, called):
    check = {"type": "forbidden_tools", "tools": name}
    assert verdict(check, tool_calls=calls("look", called)) == "fail"
    assert verdict(check, tool_calls=calls("look", "raindrop")) == "pass"


def test_files_are_compared_as_text(score, verdict, tmp_path):
    check = {"type": "files", "value": {"a.py": "if x:\n    y\n"}, "absent": "old.py"}
    assert verdict(check) == "error"
    assert verdict(check, workspace=tmp_path) == "fail"
    (tmp_path / "a.py").write_bytes(b"if x:\r\n    y")
    assert verdict(check, workspace=tmp_path) == "pass"
    (tmp_path / "a.py").write_bytes(b"if x:\n  y")
    reason = r'expected "if x:\n    y" in a.py, got "if x:\n  y"'
    assert score(check, workspace=tmp_path).reason == reason
    (tmp_path / "old.py").touch()
    assert "old.py" in score(check, workspace=tmp_path).reason


def test_a_link_out_of_the_folder_is_not_read(score, write, tmp_path):
    (tmp_path / "work").mkdir()
    (tmp_path / "work/a").symlink_to(write("private", "hidden"))
    found = score({"type": "files", "value": {"a": "hidden"}}, workspace=tmp_path / "work")
    assert not found.passed and "hidden" not in found.reason
