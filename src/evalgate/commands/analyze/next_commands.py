"""Commands that a report offers, quoted so that they can be pasted into a shell."""

import re
import shlex
from collections.abc import Callable
from pathlib import Path
from typing import get_args

from evalgate.base.files.text import display_path, read_text
from evalgate.project.folder import CONFIG_NAMES, Project
from evalgate.spec.models import Backend
from evalgate.trials import Trial
from evalgate.trials.runs import split_variant

_LONGEST_INPUT = 200
_WIDTH = 75
_WORD = re.compile(r"""(?:'[^']*'|"[^"]*"|[^\s'"])+""")
_QUOTED = re.compile(r"(?<=`)(evalgate [^`\n]*?)((?: -[^`\n]*)?)(?=`)")
_NEED_A_PREFIX = set(get_args(Backend)) - {"anthropic", "claude-cli"}


def command(project: Project, *words: str) -> str:
    """Return an evalgate command, with `--root` if the project is not the current folder."""
    return with_root(shlex.join(["evalgate", *words]), project.root)


def with_root(line: str, root: Path) -> str:
    """Add `--root` to an evalgate command that needs it, and has none."""
    words = _WORD.findall(line)
    takes_it = words[:1] == ["evalgate"] and words[1:3] != ["advanced", "trace"]
    if not takes_it or "--root" in words or root == Path.cwd().resolve():
        return line
    end = words.index("--") if "--" in words else len(words)
    return " ".join([*words[:end], "--root", shlex.quote(display_path(root)), *words[end:]])


def with_root_in(text: str, root: Path) -> str:
    """Add `--root` to each command that a text quotes, before any option that awaits a value."""
    return _QUOTED.sub(lambda m: m[0] if "--root" in m[2] else with_root(m[1], root) + m[2], text)


def folded(line: str) -> str:
    """Show a command within the page, continued as a shell allows."""
    lines = ["$"]
    for word in _WORD.findall(line):
        if len(lines[-1]) + len(word) > _WIDTH:
            lines[-1] += " \\"
            lines.append("   ")
        lines[-1] += f" {word}"
    return "\n".join(lines)


def workflow_argument(project: Project, file: Path) -> str:
    """Return what names this workflow on a command line with no `-w`."""
    return display_path(file) if project.workflows_dir else file.stem


def reproduce(
    project: Project, trial: Trial, find: Callable[[str], Path | None], trace: str | None
) -> str:
    """Return the command that runs a trial's case again, or else the one that shows the trial."""
    case = trial.case
    text = case.input if isinstance(case.input, str) else ""
    can_type = 0 < len(text) <= _LONGEST_INPUT and text.isprintable()
    can_run = trial.run.kind != "imported" and (can_type or not case.ad_hoc)
    if not (can_run and (workflow := find(trial.workflow))):
        return show_trial(trial, trace) if trace else ""
    words = ["run", workflow_argument(project, workflow)]
    words += ["-i", "-"] if case.ad_hoc else ["--case", case.id]
    variant, model = split_variant(trial.variant, trial.run.models)
    if variant != "default":
        words += ["--variant", variant]
    if model := model or _other_model(project, trial, workflow):
        words += ["-m", model]
    if project.prompts_dir:
        words += ["--prompts", display_path(project.prompts_dir)]
    # After -i, text that happens to name a file would be read as that file.
    piped = f"printf %s {shlex.quote(text)} | " if case.ad_hoc else ""
    return piped + command(project, *words)


def _other_model(project: Project, trial: Trial, workflow: Path) -> str:
    """Return the trial's model if no file names it, as after a run with -m."""
    backend, model = trial.system.backend, trial.system.model
    if not model or "+" in model or "+" in backend:
        return ""
    files = (workflow, *(project.root / name for name in CONFIG_NAMES))
    written = "".join(read_text(path) for path in files if path.is_file())
    aliases = [alias for alias in ("haiku", "sonnet", "opus") if alias in model]
    if any(
        re.search(rf"[\s:'\"/]{re.escape(name)}(?![\w.:-])", written) for name in (model, *aliases)
    ):
        return ""
    return f"{backend}:{model}" if backend in _NEED_A_PREFIX else model


def show_trial(trial: Trial, trace: str) -> str:
    """Return the command that draws the timeline of this trial's case."""
    return shlex.join(["evalgate", "advanced", "trace", trace, "--case", trial.case.id])
