import shutil
import subprocess
from pathlib import Path

import pytest

from evalgate.base.errors import UsageError
from evalgate.base.files.yaml import read_yaml
from evalgate.ci.recipe import github_recipe

REPOSITORY = Path(__file__).parents[2]
AWKWARD = "a: b #c"


def test_the_example_is_the_recipe_that_the_package_carries():
    example = (REPOSITORY / "examples/ci/github.yml").read_text()
    assert example == github_recipe("triage", ".", ["ANTHROPIC_API_KEY"])


def test_every_job_gets_the_names_and_keys_as_they_were_given(write):
    text = github_recipe(AWKWARD, "my evals/", ["A_KEY", "B_KEY"], install="pip install '.[x]'")
    for job in read_yaml(write("r.yml", text))["jobs"].values():
        install, action = job["steps"][2:4]
        assert (action["with"]["workflow"], action["with"]["root"]) == (AWKWARD, "my evals")
        assert action["env"] == {name: f"${{{{ secrets.{name} }}}}" for name in ("A_KEY", "B_KEY")}
        assert install == {"run": "pip install '.[x]'"}


@pytest.mark.parametrize("given", [("${{ secrets.A }}",), ("a", ".", ["A }} ${{ B"])])
def test_a_name_cannot_become_an_expression(given):
    with pytest.raises(UsageError):
        github_recipe(*given)


@pytest.mark.skipif(not shutil.which("actionlint"), reason="actionlint is not on PATH")
def test_actionlint_accepts_the_recipe_and_its_use_of_the_action(write, remote):
    write("vendor/evalgate/action.yml", (REPOSITORY / "action.yml").read_text())
    write(".github/workflows/a.yml", github_recipe("triage", ".", ["ANTHROPIC_API_KEY"]))
    write(".github/workflows/b.yml", github_recipe(AWKWARD, "evals", install="uv sync"))
    done = subprocess.run(["actionlint"], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "")


def test_gitlabs_recipe_sets_nothing_for_other_jobs():
    names = read_yaml(REPOSITORY / "examples/ci/gitlab.yml")
    assert all(name.lstrip(".").startswith("evalgate") for name in names)
