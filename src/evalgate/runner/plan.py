"""A run's plan: its systems and cases, with every mistake in them found before any call."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from evalgate.base.errors import UsageError, suggest
from evalgate.base.values import as_text, digest
from evalgate.checks import PreparedCheck, Subject
from evalgate.checks.base import variable
from evalgate.checks.finding import CheckError
from evalgate.project.cases.attachments import AttachmentFinder
from evalgate.project.code.functions import is_built_in
from evalgate.project.folder import Project
from evalgate.project.generated import load_generated
from evalgate.project.workflows import LoadedWorkflow, load_workflow
from evalgate.runner.case_choice import narrowed, parse_shard, sampled, sharded
from evalgate.runner.column_use import ColumnUse
from evalgate.runner.default_prompt import require_fair_question
from evalgate.runner.inputs import require_sendable
from evalgate.runner.options import RunOptions, flag_of
from evalgate.runner.system import System
from evalgate.runner.system_choice import build_systems, kept_models, with_generated
from evalgate.runner.trial import AD_HOC
from evalgate.spec import PROTECTED, Case, Step, Workflow
from evalgate.spec.case import has_label

_LONE_BRACES = re.compile(r"(?<!\{)\{ ?(\w+) ?\}(?!\})")
_CONFLICTS = (
    *(("input", other) for other in ("cases", "case_ids", "tags", "split", "sample", "shard")),
    ("replay", "reuse"),
    ("replay", "batch"),
    ("resume", "trace"),
    ("cluster", "batch"),
)


@dataclass
class Plan:
    """What a run will do. `cases` are those of `all_cases` that the options chose."""

    project: Project
    loaded: LoadedWorkflow
    options: RunOptions
    systems: list[System]
    cases: list[Case]
    all_cases: list[Case]
    notes: list[str]
    calls_per_minute: dict[str, float]  # by step id
    shard: tuple[int, int] | None = None
    selection: str = ""

    @property
    def workflow(self) -> Workflow:
        """The workflow to run, with generated rules applied."""
        return self.loaded.workflow

    @property
    def seed(self) -> int:
        """An automatic sample differs from change to change, so that no case is always spared."""
        if self.options.seed is None and self.options.sample == "auto":
            return int(self.systems[0].record.digest[:8], 16)
        return self.options.seed or 0

    @property
    def uses_recording(self) -> bool:
        """Whether the workflow's recording stands in for its model."""
        live = self.options.models or self.options.replay
        return self.workflow.recording is not None and not live

    def always_runs(self, case: Case) -> bool:
        """Whether the case is protected, or has a tag that the workflow's `always_run` names."""
        return has_label(case.tags, PROTECTED, *self.workflow.always_run)

    def answer_files(self) -> Iterator[Path]:
        """Yield the files that say what is expected, so that they can be kept from the model."""
        places = {re.sub(r":[0-9]+$", "", case.place) for case in self.all_cases} - {"", AD_HOC}
        files = {self.loaded.path, *map(Path, places)}
        yield from files
        for folder in {file.parent for file in files}:
            yield from folder.glob("*.expected.*")

    def require_checks(self) -> None:
        """Refuse cases that nothing would check, or that lack what a check needs."""
        use = ColumnUse(self.loaded, self.systems[0])
        for case in self.cases:
            checks = self.systems[0].checklist.for_case(case)
            place = case.place or self.workflow.place
            needy = [checker for checker in checks.left_out if checker.check.required]
            own = case.checks or any(turn.checks for turn in case.turns)
            if needy and case.place != AD_HOC and not (own and _are_shared(needy, case)):
                problem = (
                    f'case "{case.id}" has no `expected`, which the check "{needy[0].name}" needs.'
                )
                other = ", ".join(case.other_variables)
                naming = (
                    f", or name its column ({other}) as in `cases: {{path: FILE, expected: NAME}}`"
                )
                raise UsageError(f"{problem} Fill it in{naming if other else ''}.", place)
            if not any(checker.check.required for checker in checks.everything):
                has_expected = any(turn.expected is not None for turn in case.turns or (case,))
                kind = "equals" if has_expected else "judge, rubric: It answers the question."
                fix = f"Add `checks: [{{type: {kind}}}]` to the workflow, or use `run --no-gate`."
                where = self.workflow.place if case is self.cases[0] else place
                raise UsageError(f'nothing checks case "{case.id}". {fix}', where)
            if not self.loaded.judged_by:  # a new column's check may be new too
                use.require_expectations_read(case)


def _are_shared(checkers: list[PreparedCheck], case: Case) -> bool:
    """A case with checks of its own may do without the workflow's."""
    own = (*case.checks, *(check for turn in case.turns for check in turn.checks))
    return not any(checker.check in own for checker in checkers)


def make_plan(project: Project, workflow: str | LoadedWorkflow, options: RunOptions) -> Plan:
    """Load a workflow and choose its systems and cases. No model is called."""
    for pair in _CONFLICTS:
        if all(getattr(options, name) for name in pair):
            first, second = map(flag_of, pair)
            raise UsageError(f"{first} and {second} do not go together. Drop one.")
    loaded = load_workflow(project, workflow) if isinstance(workflow, str) else workflow
    generated = load_generated(project, loaded.workflow)
    loaded = with_generated(loaded, generated)
    if other := loaded.judged_by:
        judged_by = with_generated(other, load_generated(other.project, other.workflow))
        loaded = replace(loaded, judged_by=judged_by)
    if not loaded.functions and any(map(_runs_in_worker, loaded.workflow.steps)):
        loaded.project.code.start_early()  # it boots while the cases are read
    if options.input is None:
        all_cases = loaded.load_cases(options.cases, options.columns)
    else:
        all_cases = [ad_hoc_case(options.input)]
        if str(options.input).startswith("data:image/"):  # a caller's text never names a file
            AttachmentFinder(project.root).attach(all_cases, project.root, None)
    systems = build_systems(loaded, options)
    notes = [*loaded.notes, *generated.notes, *kept_models(loaded.workflow, options)]
    if not loaded.workflow.steps:
        notes.append("The workflow has no steps, so nothing ran: only recorded outputs are scored.")
    use = ColumnUse(loaded, systems[0])
    notes += use.header_doubts(all_cases)
    cases = narrowed(all_cases, options)
    plan = Plan(
        project, loaded, options, systems, cases, all_cases, notes, generated.calls_per_minute
    )
    _choose(plan)
    for case in plan.cases:
        use.require_no_error_values(case)
    for system in systems:
        check_cases(system, plan.cases)
    for checker in (c for case in plan.cases if options.batch for c in systems[0].checkers(case)):
        if checker.check.type == "latency":
            raise UsageError(
                "a batch says nothing about latency. Drop --batch.", checker.check.place
            )
    if options.input is not None and (left := systems[0].checklist.for_case(cases[0]).left_out):
        names = ", ".join(checker.name for checker in left)
        notes.append(f"Skipped, as a single input has no `expected`: {names}.")
    return plan


def _runs_in_worker(step: Step) -> bool:
    return bool(step.python and not is_built_in(step.python))


def ad_hoc_case(text: str) -> Case:
    """Return a case for an input given directly. The same text always gets the same id."""
    return Case(id=f"input-{digest(text)[:8]}", input=text, place=AD_HOC)


def _choose(plan: Plan) -> None:
    options, total = plan.options, len(plan.cases)
    if options.sample and options.sample != "auto":
        plan.cases = sampled(plan.cases, options.sample, plan.seed, plan.always_runs)
        plan.notes.append(f"Sampled {len(plan.cases):,} of {total:,} cases (seed {plan.seed}).")
    plan.selection = digest(sorted(case.id for case in plan.cases))
    if options.shard:
        plan.shard = parse_shard(options.shard)
        plan.cases = sharded(plan.cases, plan.shard)


def check_cases(system: System, cases: list[Case]) -> None:
    """Refuse a case that the workflow's templates or steps cannot take."""
    templates = [template for prepared in system.prepared_steps for template in prepared.templates]
    needed = {
        n: t for t in templates for n in sorted(t.required - {"steps", "history", *system.data})
    }
    for case in cases:
        require_sendable(case, system.prepared_steps)
        require_fair_question(case, system)
        for name, template in needed.items():
            has_input = case.input is not None or case.turns
            if name not in case.shown_variables and not (name == "input" and has_input):
                known = [
                    *case.shown_variables,
                    *system.data,
                    "steps",
                    *(["input"] if has_input else []),
                ]
                problem = f'the prompt uses "{name}", which case "{case.id}" does not have.'
                if name == "messages":
                    problem += " To keep a chat whole, write cases: {path: FILE, input: messages}."
                raise UsageError(f"{problem} {suggest(name, known)}", template.place)
        if not system.prepared_steps and not all(turn.recorded for turn in case.turns or (case,)):
            problem = f'the workflow has no steps, and case "{case.id}" has no recorded output.'
            raise UsageError(f"{problem} Add `steps: [{{id: answer}}]`.", system.workflow.place)
        for checker in system.checkers(case):
            if checker.column or checker.templates:
                _require_values(checker, case)
            elif checker.check.negate and checker.check.type != "regex":
                _refuse_lone_braces(checker, case)


def _refuse_lone_braces(checker: PreparedCheck, case: Case) -> None:
    """A ban on `{rival}` is a ban on those seven characters, which every answer would pass."""
    for name in _LONE_BRACES.findall(as_text(checker.check.model_extra)):
        if name in (*case.variables, "input", "expected"):
            fix = f"For the case's value write {{{{ {name} }}}}, and for the braces use `regex`."
            raise UsageError(f'"{{{name}}}" is taken literally. {fix}', checker.check.place)


def _require_values(checker: PreparedCheck, case: Case) -> None:
    # In a conversation, what `expected` is depends on the turn.
    given = case.turns[-1] if case.turns else case
    subject = Subject(None, given.input, given.expected, case.variables, spellings=case.spellings)
    try:
        if checker.column:
            variable(subject, checker.column)
        if not (case.turns and checker.needs_expected):
            checker.options_for(subject)
    except CheckError as error:
        raise UsageError(f'case "{case.id}": {error}', checker.check.place) from None
