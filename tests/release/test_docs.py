"""The manual's examples are real.

A block whose first line is `# PATH` is a file. `console` blocks, and `python` blocks that are no
file, are run. Every other command must parse, and every other YAML block must load.
"""

import re
import runpy
import shlex
import tomllib
from pathlib import Path

import pytest

from evalgate.base.files.located import Located
from evalgate.base.files.yaml import parse_yaml
from evalgate.checks import CheckBuilder
from evalgate.cli.main import build
from evalgate.commands.accept.acceptance import Acceptance
from evalgate.project.code import ProjectCode
from evalgate.project.eddgate import translate_workflow
from evalgate.spec import Config, Workflow, parse
from evalgate.spec.generated import GeneratedRule

REPOSITORY = Path(__file__).parents[2]
PAGES = [*REPOSITORY.glob("*.md"), *sorted(REPOSITORY.glob("docs/*.md"))]
PAGES += sorted(REPOSITORY.glob("examples/**/README.md"))
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda p: str(p.relative_to(REPOSITORY)))


def blocks(page, *languages):
    found = re.findall(r"^```(\w*)\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL)
    return [(language, text) for language, text in found if language in languages]


def commands(text):
    for line in text.replace("\\\n", " ").splitlines():
        for part in line.removeprefix("$ ").split(" | "):
            if found := re.match(r"\s*(?:\w+=\S+ )*evalgate ([^>&;]*)", part):
                yield shlex.split(found[1], comments=True)


@each_page
def test_every_command_parses(page):
    for _, text in blocks(page, "sh", "bash", "console"):
        for words in commands(text):
            command = build()
            while words and words[0] in getattr(command, "commands", ()):
                command = command.commands[words.pop(0)]
            if "--install-completion" not in words:
                assert not command.make_context("evalgate", words)._protected_args, text


@each_page
def test_every_yaml_block_loads(page):
    for _, text in blocks(page, "yaml"):
        data = parse_yaml(text, page.name)
        if isinstance(data, list):
            first = data[0]
            key = "checks" if "type" in first else "rules" if "metric" in first else "cases"
            data = Located({key: data}, file=page.name)
        if data.keys() <= Config.model_fields.keys():
            parse(Config, data)
        elif "workflow" in data:
            parse(GeneratedRule, data)
        elif "reason" in data:
            parse(Acceptance, data)
        elif "jobs" not in data:
            data.setdefault("name", "example")
            workflow = parse(Workflow, translate_workflow(data, {}))
            checks = [*workflow.checks, *(check for s in workflow.steps for check in s.checks)]
            CheckBuilder(ProjectCode(Path())).build(
                [check for check in checks if check.type != "python"]
            )


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each_page
def test_every_link_leads_somewhere(page):
    text = re.sub(r"`[^`]*`", "", page.read_text("utf-8"))
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)", text):
        target = page.parent / name if name else page
        assert target.exists(), name
        assert not anchor or anchor in anchors(target), f"{name}#{anchor}"


@pytest.mark.parametrize(
    "name", ["README.md", "docs/concepts.md", "docs/your-agent.md", "docs/python-api.md"]
)
def test_the_walk_throughs_run(name, cli, write):
    for language, text in blocks(REPOSITORY / name, "python", "yaml", "console"):
        if file := re.match(r"# ([\w/.-]+\.(py|yaml))\n", text):
            write(file[1], text)
        elif language == "python":
            runpy.run_path(str(write("example_program.py", text)))
        elif language == "console":
            for line, shown in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", text, re.MULTILINE):
                words = shlex.split(line, comments=True)
                if words[0] == "cp":
                    Path(words[2]).write_bytes(Path(words[1]).read_bytes())
                    continue
                result = cli(*words[1:])
                assert result.code == int(shown.startswith("FAIL")), result
                assert result.stdout.startswith(shown.partition("\n")[0])


def test_the_command_reference_is_current():
    page = runpy.run_path(str(REPOSITORY / "scripts/command_reference.py"))["page"]()
    assert page == (REPOSITORY / "docs/commands.md").read_text("utf-8"), (
        "run scripts/command_reference.py"
    )


@pytest.mark.parametrize("name", ["docs/architecture.md", "CONTRIBUTING.md"])
def test_every_path_for_contributors_exists(name):
    text = (REPOSITORY / name).read_text("utf-8")
    paths = re.findall(r"[` ]((?:\w+/)+[\w.]*|\w+\.py)(?=[` ])", text)
    folders = (REPOSITORY, REPOSITORY / "src/evalgate")
    assert paths
    assert [path for path in paths if not any((at / path).exists() for at in folders)] == []


def test_the_architecture_has_the_layers_that_are_enforced():
    settings = tomllib.loads((REPOSITORY / "pyproject.toml").read_text("utf-8"))
    layers = settings["tool"]["importlinter"]["contracts"][0]["layers"]
    page = (REPOSITORY / "docs/architecture.md").read_text("utf-8")
    rows = re.findall(r"^\| (`.*?) \|", page, re.MULTILINE)
    assert [" | ".join(re.findall(r"`(\w+)", row)) for row in rows] == layers


def test_the_readme_lists_every_page():
    table = (REPOSITORY / "README.md").read_text("utf-8").partition("## Manual")[2]
    pages = (f"docs/{page.name}" for page in REPOSITORY.glob("docs/*.md"))
    assert [page for page in pages if f"({page})" not in table] == []
