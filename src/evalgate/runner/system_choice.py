"""Which systems a run takes: variants x models."""

from dataclasses import replace

from evalgate.base.errors import UsageError, suggest
from evalgate.project.generated import Generated
from evalgate.project.workflows import LoadedWorkflow
from evalgate.runner.options import RunOptions
from evalgate.runner.system import System, build_system, keeps_own_model
from evalgate.spec import DEFAULT_VARIANT, Variant, Workflow, parse


def build_systems(loaded: LoadedWorkflow, options: RunOptions) -> list[System]:
    """Return a system for each variant and model that the options choose."""
    workflow = loaded.workflow
    variants = {DEFAULT_VARIANT: Variant()} | workflow.variants
    models = list(dict.fromkeys(options.models))
    asked = parse(Variant, {"effort": options.effort, "thinking": options.thinking}, "an option")
    systems = []
    for name in _variant_names(workflow, options):
        for model in models or [""]:
            changes = {"model": model, "effort": asked.effort, "thinking": asked.thinking}
            variant = variants[name].model_copy(update={k: v for k, v in changes.items() if v})
            # One other model is a change to the variant, to be tested against its snapshot.
            label = f"{name}@{model}" if len(models) > 1 else name
            prompts = loaded.prompts(variant)
            systems.append(build_system(loaded, label, variant, prompts))
    return systems


def system_names(workflow: Workflow, options: RunOptions) -> list[str]:
    """Return the `variant` of each system that `build_systems` gives, and load nothing."""
    names, models = _variant_names(workflow, options), list(dict.fromkeys(options.models))
    return [f"{name}@{model}" for name in names for model in models] if len(models) > 1 else names


def _variant_names(workflow: Workflow, options: RunOptions) -> list[str]:
    variants = [*dict.fromkeys([DEFAULT_VARIANT, *workflow.variants])]
    names = list(dict.fromkeys(options.variants)) or [DEFAULT_VARIANT]
    if names == ["all"] and "all" not in variants:
        return variants
    for name in (name for name in names if name not in variants):
        raise UsageError(f'there is no variant "{name}". {suggest(name, variants)}', workflow.place)
    return names


def kept_models(workflow: Workflow, options: RunOptions) -> list[str]:
    """Return a note that names the steps which `-m` leaves alone, if there are any."""
    kept = [
        step.id for step in workflow.steps if options.models and keeps_own_model(step, workflow)
    ]
    return [f"Steps that name their own model keep it: {', '.join(kept)}."] if kept else []


def with_generated(loaded: LoadedWorkflow, generated: Generated) -> LoadedWorkflow:
    """Return the workflow with generated guidance and checks added to its steps."""
    steps = tuple(
        step.model_copy(
            update={
                "constraints": (*step.constraints, *generated.guidance.get(step.id, ())),
                "checks": (*step.checks, *generated.checks.get(step.id, ())),
            }
        )
        for step in loaded.workflow.steps
    )
    return replace(loaded, workflow=loaded.workflow.model_copy(update={"steps": steps}))
