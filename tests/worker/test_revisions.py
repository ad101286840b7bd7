"""Each revision runs its own code, and main's checks judge a change."""

import json
from pathlib import Path

import pytest

AGAINST = ("test", "diff", "w", "--against", "main")
IDS = "abcdefgh"
LATE_IMPORT = "def answer(text):\n    import logic\n    return logic.reply(text)"
GOOD, BAD = "def reply(text): return text", "def reply(text): return 'WRONG'"
CHECK = {"type": "python", "function": "checks:fine"}


@pytest.fixture
def on_main(cli, commit):
    def snapshot_and_commit():
        assert cli("test", "snapshot", "w").code == 0
        commit()
        result = cli(*AGAINST)
        assert result.code == 0, result.text

    return snapshot_and_commit


@pytest.mark.fresh_workers
def test_a_module_of_cases_does_not_bring_mains_code_into_the_run(cli, project, write, on_main):
    rows = f"globals().update({{i: Case(id=i, input=i, expected=i) for i in {IDS!r}}})"
    write("suite.py", f"import logic\nfrom evalgate.api import Case\n{rows}")
    write("logic.py", GOOD)
    project(LATE_IMPORT, cases="suite.py")
    on_main()
    write("logic.py", BAD)
    assert cli(*AGAINST).code == 1


@pytest.mark.fresh_workers
@pytest.mark.parametrize("found_by", ["pth", "finder", "PYTHONPATH", "sys.path", "command"])
def test_each_side_of_diff_eval_runs_its_own_package(
    cli, project, write, commit, bare_environment, monkeypatch, found_by
):
    packages, source = bare_environment(".venv"), Path("src").resolve()
    write(".gitignore", ".venv/")
    write("pyproject.toml", "")
    agent, step = LATE_IMPORT, {}
    if found_by == "PYTHONPATH":
        monkeypatch.setenv("PYTHONPATH", str(source))
    elif found_by == "sys.path":
        agent = f"import sys\nsys.path.insert(0, {str(source)!r})\n{agent}"
    elif found_by == "finder":
        finder = f"""
            import sys
            from importlib.machinery import PathFinder
            class Finder:
                def find_spec(name, *_): return PathFinder.find_spec(name, [{str(source)!r}])
            sys.meta_path.append(Finder)
            """
        write(packages / "finder.py", finder)
        write(packages / "editable.pth", "import finder\n")
    else:
        write(packages / "editable.pth", f"{source}\n")
    if found_by == "command":
        agent += "\nprint(answer(input()))"
        step = {"python": None, "command": [str(Path(".venv/bin/python").absolute()), "agent.py"]}
    project(agent, *IDS, step=step)
    for logic in (GOOD, BAD):
        write("src/logic.py", logic)
        commit()
    write("src/logic.py", GOOD)
    assert cli("advanced", "diff-eval", "w", "HEAD~1", "HEAD", "--run", "-n", "2").code == 1


@pytest.mark.fresh_workers
def test_a_module_loaded_from_the_working_tree_is_refused(cli, project, write, commit):
    agent = f"""
        import importlib.util, sys
        spec = importlib.util.spec_from_file_location("logic", {str(Path("logic.py").resolve())!r})
        sys.modules["logic"] = logic = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(logic)
        answer = logic.reply
        """
    write("logic.py", GOOD)
    project(agent, *IDS)
    commit()
    result = cli("advanced", "diff-eval", "w", "HEAD", "--run")
    assert (result.code, "came from the working tree" in result.text) == (2, True)


EVALUATORS = {
    "closure": "def one_of(words): return lambda s: s.output in words\nfine = one_of(ACCEPTED)",
    "partial": "import functools\nfine = functools.partial(lambda w, s: s.output in w, ACCEPTED)",
    "data": "import json\ndef fine(s): return s.output in json.load(open('accepted.json'))",
}


@pytest.mark.parametrize("evaluator", EVALUATORS)
@pytest.mark.parametrize("where", ["workflow", "step", "case"])
def test_a_change_cannot_loosen_its_own_check(cli, project, write, on_main, evaluator, where):
    def accept(words):
        write("checks.py", EVALUATORS[evaluator].replace("ACCEPTED", repr(words)))
        write("accepted.json", json.dumps(words))

    write("logic.py", GOOD)
    own = {place: [CHECK] * (where == place) for place in ("workflow", "step", "case")}
    cases = [{"id": text, "input": text, "checks": own["case"]} for text in IDS]
    project(LATE_IMPORT, cases=cases, checks=own["workflow"], step={"checks": own["step"]})
    accept([*IDS])
    on_main()
    saved = ("test", "diff", "-d", "traces", "--against", "main")
    if evaluator == "data":
        assert (cli("run", "w").code, cli(*saved).code) == (0, 0)
    accept([*IDS, "WRONG"])
    write("logic.py", BAD)
    assert (cli("run", "w").code, cli(*saved).code) == (0, 3)
    assert cli(*AGAINST).code == 1


def test_a_change_cannot_choose_its_own_judge(cli, project, write, on_main, provider):
    def judge_at(path):
        model = {"backend": "openai", "model": "grader", "base_url": f"{provider.url}/{path}/v1"}
        write("evalgate.yaml", f"models: {json.dumps({'grader': model})}")

    def verdict(request):
        fine = "kind" in request.path or "WRONG" not in request.prompt
        return json.dumps({"reason": "So it is.", "score": int(fine)})

    provider.reply = verdict
    write("logic.py", GOOD)
    project(LATE_IMPORT, *IDS, checks=[{"type": "judge", "rubric": "Right?"}], judge_model="grader")
    judge_at("strict")
    on_main()
    judge_at("kind")
    write("logic.py", BAD)
    assert cli("run", "w").code == 0
    assert cli("test", "diff", "-d", "traces", "--against", "main").code == 3
    assert cli(*AGAINST).code == 1


@pytest.mark.parametrize(("committed", "code"), [(True, 1), (False, 3)])
def test_cases_outside_the_root_cannot_be_deleted(cli, write, commit, committed, code):
    def cases(ids):
        write("data/cases.csv", "id,input,expected\n" + "".join(f"{i},{i},{i}\n" for i in ids))

    steps = "steps: [{id: a, python: 'logic:reply'}]\nchecks: [{type: equals}]"
    write("evals/workflows/w.yaml", f"{steps}\ncases: ../../data/cases.csv")
    write("evals/logic.py", GOOD)
    write(".gitignore", "" if committed else "data/")
    cases("abcdefghijklmnopqrst")
    assert cli("test", "snapshot", "w", "--root", "evals").code == 0
    commit()
    assert cli(*AGAINST, "--root", "evals").code == 0
    write("evals/logic.py", "def reply(text): return text if text > 'd' else 'WRONG'")
    cases("efghijklmnopqrst")
    assert cli(*AGAINST, "--root", "evals").code == code


@pytest.mark.parametrize(("kept", "code"), [("Note([text])", 0), ("threading.Lock()", 3)])
def test_the_scratchpad_reaches_mains_check(cli, project, write, commit, kept, code):
    agent = f"""
        import collections, threading
        Note = collections.namedtuple("Note", "seen")
        def answer(text, context):
            context.scratchpad["note"] = {kept}
            return text
        """
    write("checks.py", "def fine(s): return bool(s.scratchpad.get('note'))")
    project(agent, *IDS, checks=[CHECK])
    assert cli("test", "snapshot", "w").code == 0
    commit()
    result = cli(*AGAINST)
    assert (result.code, "cannot be pickled" in result.text) == (code, bool(code))


def test_mains_check_may_use_ignored_files_and_values_of_the_moment(project, write, on_main):
    source = """
        import os, time
        STARTED, HERE = time.time(), os.path.dirname(__file__)
        def fine(s): return STARTED > 0 and s.output in open(f"{HERE}/large.bin").read()
        """
    write("checks.py", source)
    write("large.bin", IDS)
    write(".gitignore", "*.bin")
    project("def answer(text): return text", *IDS, checks=[CHECK])
    on_main()


def test_saved_answers_cannot_take_the_agents_place(cli, project, on_main):
    project("def answer(text): return text", *IDS)
    on_main()
    project("", steps=[], cases=[{"id": i, "input": i, "expected": i, "output": i} for i in IDS])
    assert cli(*AGAINST).code == 2


def test_a_folder_must_hold_a_run_of_every_workflow_that_has_a_snapshot(cli, project, write):
    project("def answer(text): return text", *IDS)
    write("workflows/other.yaml", Path("workflows/w.yaml").read_text())
    assert cli("test", "snapshot", "other").code == cli("run", "w").code == 0
    assert (cli("advanced", "gate").code, cli("advanced", "gate", "--workflow", "w").code) == (3, 0)


def test_one_server_does_not_stand_for_two_revisions(cli, project, commit, provider):
    http = {"url": f"{provider.url}/v1/messages"}
    project("", *IDS, step={"python": None, "http": http})
    commit()
    assert cli(*AGAINST).code == 3
    assert cli("advanced", "diff-eval", "w", "main", "--run").code == 2
    assert provider.requests == []
