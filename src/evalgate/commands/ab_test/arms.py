"""The two systems of an A/B test."""

from dataclasses import dataclass, replace
from pathlib import Path

from evalgate.base.errors import UsageError, suggest
from evalgate.base.files.text import read_text
from evalgate.base.values import pluralize
from evalgate.project.folder import Project
from evalgate.project.workflows import LoadedWorkflow
from evalgate.runner.options import RunOptions
from evalgate.runner.plan import Plan, make_plan
from evalgate.runner.system import System
from evalgate.spec import DEFAULT_VARIANT, Workflow


@dataclass(frozen=True)
class AbOptions:
    """What `advanced ab-test` takes beside the options of any run."""

    prompt_a: Path | None = None  # by default the role's own prompt
    prompt_b: Path | None = None
    role: str | None = None
    pairwise: bool = False
    rubric: str | None = None


def plan_arms(
    project: Project, workflow: str | LoadedWorkflow, options: RunOptions, given: AbOptions
) -> Plan:
    """Return a plan whose systems are A and B."""
    if options.shard or options.sample == "auto":
        raise UsageError("an A/B test takes its cases whole. For fewer, give --sample a count.")
    if not given.prompt_b and (given.prompt_a or given.role):
        raise UsageError("there is no second prompt. Name it with --prompt-b FILE.")
    alone = len(options.variants) == 1 and len(options.models) < 2 and not given.prompt_b
    if alone and options.variants != ["all"]:
        options = replace(options, variants=[DEFAULT_VARIANT, *options.variants])
    plan = make_plan(project, workflow, options)
    if given.prompt_b:
        if len(plan.systems) > 1:
            raise UsageError("--prompt-b makes the two arms. Give at most one --variant and -m.")
        plan.systems = _prompt_arms(plan, given, given.prompt_b)
    if len(plan.systems) != 2:
        variants = ", ".join(plan.workflow.variants) or "it has none"
        raise UsageError(
            f"an A/B test needs two different arms, and this gives {len(plan.systems)}. Give "
            f"--prompt-b FILE, two of -m, or one or two of --variant ({variants})."
        )
    a, b = plan.systems
    if a.record.digest == b.record.digest:
        raise UsageError(
            f"{a.variant} and {b.variant} have the same prompts, model and settings, so any "
            "difference would be noise. Change one."
        )
    return plan


def _prompt_arms(plan: Plan, given: AbOptions, second: Path) -> list[System]:
    (system,), first = plan.systems, given.prompt_a
    role = _role(plan.workflow, given.role, [path for path in (first, second) if path])

    def arm(name: str, path: Path) -> System:
        in_root = plan.project.root / path
        text = read_text(in_root if not path.exists() and in_root.exists() else path)
        return system.with_prompts(name, {role: text})

    names = [first.stem if first else system.variant, second.stem]
    names = names if names[0] != names[1] else ["a", "b"]
    return [arm(names[0], first) if first else system, arm(names[1], second)]


def _role(workflow: Workflow, chosen: str | None, files: list[Path]) -> str:
    roles = {step.role for step in workflow.steps if step.role}
    if not roles:
        problem = "no step has a role, so there is no prompt to replace. Add `role: NAME` to one."
        raise UsageError(problem, workflow.place)
    if chosen:
        if chosen not in roles:
            raise UsageError(f'no step has the role "{chosen}". {suggest(chosen, roles)}')
        return chosen
    # router.md, router.v2.md and router.terse.md are all the router's.
    named = {role for role in roles for path in files if path.name.startswith(f"{role}.")}
    if len(candidates := named or roles) > 1:
        raise UsageError(
            f"these prompts could be for {pluralize(len(candidates), 'role')}: "
            f"{', '.join(sorted(candidates))}. Choose one with --role."
        )
    return min(candidates)
