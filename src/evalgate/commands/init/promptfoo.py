"""A promptfooconfig.yaml as a workflow: prompts and providers as variants, tests as cases."""

from functools import reduce
from itertools import product
from pathlib import Path
from typing import Any

from evalgate.base.errors import UsageError
from evalgate.base.files.located import Located
from evalgate.base.files.text import display_path
from evalgate.commands.init.conversion import YOUR_AGENT, Conversion, slug, unused
from evalgate.commands.init.promptfoo_cases import CaseConverter
from evalgate.commands.init.promptfoo_prompts import Prompt, read_prompts
from evalgate.commands.init.promptfoo_providers import PromptfooProvider, read_providers
from evalgate.commands.init.shapes import listed, mapping, take_mapping
from evalgate.project.cases.promptfoo_tests import FILE, file_value
from evalgate.project.folder import Project
from evalgate.spec.workflow import DEFAULT_VARIANT

_STEP = "answer"
_ONLY_REFERRED_TO = ("assertionTemplates", "definitions", "$schema")
_MAX_REFERENCES = 10  # one inside another


def from_promptfoo(project: Project, path: Path, data: dict[str, Any]) -> Conversion:
    """Convert it. Whatever is not understood is recorded as lost, by its key."""
    stem = path.stem.replace("promptfooconfig", "").strip("._-")
    new = Conversion(project, path, stem or "promptfoo")
    config = mapping(_resolved(data, data, display_path(path), 0), "it", display_path(path))
    folders = path.parent, project.root
    new.workflow["description"] = str(config.pop("description", None) or "").strip()
    if isinstance(named := config.get("defaultTest"), str):
        config["defaultTest"] = file_value(FILE + named.removeprefix(FILE), config.place(), folders)
    default = take_mapping(config, "defaultTest")
    options = default["options"] = take_mapping(default, "options")
    around = str(options.pop("prefix", "")), str(options.pop("suffix", ""))
    graders = read_providers(new, options.pop("provider", None), options.place("provider"))
    new.workflow["judge_model"] = graders[0].settings.get("model") if graders else None
    prompts = read_prompts(new, config.pop("prompts", None), config.place("prompts"), around)
    targets = [*listed(config.pop("providers", None)), *listed(config.pop("targets", None))]
    _add_variants(new, prompts, read_providers(new, targets, config.place("providers")))
    CaseConverter(new, default, prompts).convert(config)
    evaluating = take_mapping(config, "evaluateOptions")
    new.workflow["trials"] = evaluating.pop("repeat", None)
    new.lose_rest(evaluating, "evaluateOptions.")
    new.lose_rest({k: v for k, v in config.items() if k not in _ONLY_REFERRED_TO}, origin=config)
    return new


def _resolved(value: Any, whole: Any, file: str, depth: int) -> Any:
    """Put what each `$ref: "#/..."` names in its place."""
    if isinstance(value, list):
        return [_resolved(item, whole, file, depth) for item in value] if _refers(value) else value
    if not isinstance(value, dict) or not _refers(value):
        return value
    pointer = str(value.get("$ref"))
    if pointer.startswith("#/") and pointer.split("/")[1] in whole:  # not a JSON Schema's own
        try:
            if depth == _MAX_REFERENCES:
                raise LookupError
            target = reduce(_below, pointer.split("/")[1:], whole)
        except (LookupError, TypeError, ValueError):
            problem = f'"$ref: {pointer}" leads nowhere, or in a circle. Correct it.'
            raise UsageError(problem, mapping(value, "$ref", file).place()) from None
        return _resolved(target, whole, file, depth + 1)
    items = {key: _resolved(item, whole, file, depth) for key, item in value.items()}
    return value.holding(items) if isinstance(value, Located) else items


def _refers(value: Any) -> bool:
    if isinstance(value, dict):
        return "$ref" in value or any(map(_refers, value.values()))
    return isinstance(value, list) and any(map(_refers, value))


def _below(value: Any, key: str) -> Any:
    return value[int(key) if isinstance(value, list) else key]


def _add_variants(
    new: Conversion, prompts: list[Prompt], providers: list[PromptfooProvider]
) -> None:
    """The first prompt and provider are the default; every other pair is a variant."""
    models = [provider for provider in providers if "model" in provider.settings]
    for other in providers if models else providers[1:]:
        if other not in models:
            instead = "Give it a workflow of its own, with an `http` step."
            new.lose(f'provider "{other.label}"', other.place, instead)
    step: dict[str, Any] = {"id": _STEP}
    new.workflow["steps"] = [step]
    if not models and providers:
        step |= providers[0].step(prompts[0].template)
        for prompt in prompts[1:] if "http" in step else ():
            new.lose(f'prompt "{prompt.label}"', prompt.place, "Give it a workflow of its own.")
        if prompts[0].system:
            new.lose("the system message", prompts[0].place, "Put it in the step's `body`.")
        return
    if not models:
        step["python"] = YOUR_AGENT
        instead = f"Write {YOUR_AGENT} in agent.py, or give the step a `model`."
        new.lose("the system under test, as no provider carried over", instead=instead)
    paths = [f"prompts/{new.name}{f'.{p.label}' if n else ''}.md" for n, p in enumerate(prompts)]
    if any(prompt.system for prompt in prompts):
        step["role"] = new.name
        new.files |= {path: prompt.system for path, prompt in zip(paths, prompts, strict=True)}
    step |= {"prompt": prompts[0].template} if prompts[0].template else {}
    variants: dict[str, Any] = {}
    for (number, prompt), model in product(
        enumerate(prompts), models or [PromptfooProvider("", "", {})]
    ):
        variant = dict(model.settings)
        if number:
            variant |= {"prompts": {new.name: paths[number]}} if "role" in step else {}
            variant["steps"] = {_STEP: {"prompt": prompt.template}}
        labels = [prompt.label] * (len(prompts) > 1) + [model.label] * (len(models) > 1)
        variants[unused(slug("-".join(labels)), variants) if variants else DEFAULT_VARIANT] = (
            variant
        )
    if len(variants) == 1:
        new.workflow |= variants[DEFAULT_VARIANT]
    else:
        new.workflow |= {"model": variants[DEFAULT_VARIANT].get("model"), "variants": variants}
        new.next += " --variant all"
