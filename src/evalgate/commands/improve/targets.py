"""Which prompts are tuned, and the files that they live in."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from evalgate.base.errors import UsageError, suggest
from evalgate.base.files.text import display_path, read_text
from evalgate.commands.improve.candidate import Candidate
from evalgate.commands.improve.edits import PromptEdit
from evalgate.commands.improve.fixed import damage, fixed_passages
from evalgate.project.folder import Project
from evalgate.runner.plan import Plan


class Targets:
    """The prompts to tune, by role. Raises UsageError if there is none, or a role is unknown."""

    def __init__(self, plan: Plan, roles: Sequence[str]) -> None:
        system, workflow = plan.systems[0], plan.workflow
        self._project, self._place = plan.project, workflow.place
        self._paths = plan.loaded.prompt_paths(workflow.variants.get(system.variant))
        prompts = system.prompts
        if not workflow.steps:  # recorded answers: only the user knows which prompt gave them
            files = plan.project.prompt_files(plan.loaded.path)
            for role in roles:
                _require_role(role, files, workflow.place)
            self._paths = {role: files[role] for role in roles}
            prompts = {role: read_text(path) for role, path in self._paths.items()}
        if not prompts:
            fix = "Give a step `role: NAME`" if workflow.steps else "Pass --role NAME"
            problem = f"there is no prompt to improve. {fix}, with its prompt in prompts/NAME.md."
            raise UsageError(problem, workflow.place)
        for role in roles:
            _require_role(role, prompts, workflow.place)
        self.prompts = {role: prompts[role] for role in roles or prompts}
        for role, text in self.prompts.items():
            fixed_passages(text, display_path(self._paths[role]) if role in self._paths else role)

    def require_files(self) -> None:
        """Raise UsageError unless every prompt has a file that `--apply` could write."""
        for role in self.prompts.keys() - self._paths.keys():
            problem = f'--apply cannot write "{role}", which has no file of its own.'
            raise UsageError(f"{problem} Move it to prompts/{role}.md.", self._place)

    def users_candidate(self, given: Sequence[str]) -> Candidate:
        """Read each FILE or ROLE=FILE."""
        texts: dict[str, str] = {}
        for each in given:
            role, path = self._role_and_file(each)
            if role in texts:
                raise UsageError(f'two candidates are for "{role}". Judge one at a time.', path)
            texts[role] = text = read_text(path)
            if problem := damage(self.prompts[role], text) if text.strip() else "it is empty":
                raise UsageError(f'this cannot replace the "{role}" prompt: {problem}.', path)
        if all(text.strip() == self.prompts[role].strip() for role, text in texts.items()):
            raise UsageError("this is the prompt in use. Name an edited copy.", given[0])
        return Candidate("user", self.prompts | texts)

    def _role_and_file(self, given: str) -> tuple[str, Path]:
        role, equals, file = given.partition("=")
        if equals and not Path(given).exists():
            _require_role(role, self.prompts, "--candidate")
            return role, Path(file).expanduser()
        path = Path(given)
        role = path.name.partition(".")[0] if len(self.prompts) > 1 else next(iter(self.prompts))
        if role not in self.prompts:
            problem = f"say which prompt this replaces, as in --candidate ROLE={given}."
            raise UsageError(f"{problem} Roles: {', '.join(self.prompts)}.", given)
        return role, path

    def edits(self, prompts: Mapping[str, str], *, validated: bool) -> list[PromptEdit]:
        """Return an edit for each of these prompts that differs from the one in use."""
        return [
            edit_of(self._project, role, self._paths.get(role), self.prompts[role], text, validated)
            for role, text in prompts.items()
            if text != self.prompts[role]
        ]


def _require_role(role: str, prompts: Collection[str], place: str) -> None:
    if role not in prompts:
        raise UsageError(f'there is no prompt "{role}" to improve. {suggest(role, prompts)}', place)


def edit_of(
    project: Project, role: str, path: Path | None, before: str, after: str, validated: bool
) -> PromptEdit:
    """A built-in prompt is never changed: the project gets a copy, which hides it."""
    if path and project.is_builtin(path):
        own = (project.prompts_dir or project.root / "prompts") / path.name
        return PromptEdit(role, before, after, display_path(own), validated, is_new_file=True)
    return PromptEdit(role, before, after, display_path(path) if path else None, validated)
