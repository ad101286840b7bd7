"""tRPC-Agent's `pipeline.json`, in its flat or nested form, as a workflow for `improve`."""

import json
import os
from pathlib import Path
from typing import Any

from evalgate.base.errors import UsageError
from evalgate.base.files.located import Located
from evalgate.base.files.text import display_path, read_text
from evalgate.commands.init.conversion import YOUR_AGENT, Conversion, slug
from evalgate.commands.init.shapes import listed, mapping, take_mapping
from evalgate.project.cases.documents import read_value
from evalgate.project.cases.evalset_metrics import listed_metrics, normalised, read_metrics
from evalgate.project.folder import Project

_GATE = ("min_improvement", "allow_new_fails", "protected_case_ids", "max_cost_usd")
_SEARCH = {
    "max_metric_calls": "max_calls",
    "max_candidate_proposals": "max_proposals",
    "max_iterations_without_improvement": "patience",
    "score_threshold": "target",
    "timeout_seconds": "max_duration_seconds",
    "seed": "seed",
}
_JUDGES = ("judge_model", "judge_models", "models_aggregator", "judge_model_options")
_ALWAYS_SO = ("reject_on_validation_pass_rate_drop", "reject_critical_regression")


def from_pipeline(project: Project, path: Path, data: dict[str, Any]) -> Conversion:
    """Convert it. The evalsets stay where they are; prompts are copied into `prompts/`."""
    new = Conversion(project, path, path.stem)
    config = mapping(normalised(data), "it", display_path(path))
    if config.pop("config_version", None) is not None:
        config = _flattened(new, config)
    if (mode := config.pop("mode", None)) not in ("trace", "live"):
        raise UsageError(f'"mode" is "{mode}". Write trace or live.', config.place())
    gate = take_mapping(config, "gate")
    improve: dict[str, Any] = {"allow_new_fails": False}  # the other tool's default
    evaluate = config.pop("evaluate", None)
    if optimizer := config.pop("optimizer_config_path", None):
        theirs = _add_search(new, _file(new, optimizer), improve)
        evaluate = evaluate or theirs
    improve |= {key: config.pop(key) for key in ("seed", "output_dir") if key in config}
    improve |= {key: gate.pop(key) for key in (*_GATE, "max_duration_seconds") if key in gate}
    metrics = _add_metrics(new, evaluate)

    def evalset(*keys: str) -> dict[str, str]:
        if (given := next(filter(None, [config.pop(key, None) for key in keys]), None)) is None:
            raise UsageError(f'"{keys[0]}" is missing. Add it.', config.place())
        file = _file(new, given)
        beside = os.path.relpath(project.root / metrics, file.parent)
        return {"path": new.from_root(file), "metrics": beside}

    order = slice(None, None, 1 if mode == "trace" else -1)
    improve["train"] = evalset(*("train_baseline_evalset", "live_train_evalset")[order])
    improve["held_out"] = evalset(*("val_baseline_evalset", "live_val_evalset")[order])
    name = config.pop("target_prompt_name", None) or "system"
    prompts = config.pop("prompts", None) or {name: config.pop("baseline_prompt_path", None)}
    improve["prompts"] = [_add_prompt(new, role, file) for role, file in prompts.items()]
    new.next = f"evalgate advanced improve {new.name}"
    if mode == "trace":
        improve["candidate_answers"] = [evalset(f"{s}_candidate_evalset") for s in ("train", "val")]
        candidate = config.pop("candidate_prompt_path", None)
        new.next += f" --candidate {display_path(_file(new, candidate)) if candidate else 'FILE'}"
    else:
        new.workflow["steps"] = [
            {"id": "agent", "python": YOUR_AGENT, "role": improve["prompts"][0]}
        ]
        instead = f"Write {YOUR_AGENT}(input, context). The prompt is in context.prompts."
        new.lose('"call_agent", which is code', instead=instead)
        for role in improve["prompts"][1:]:
            new.lose(f'tuning the prompt "{role}"', instead="Add a step with that `role`.")
        del improve["prompts"][1:]
    new.workflow |= {"cases": improve["held_out"], "improve": improve}
    new.lose_rest(gate, "gate.")
    new.lose_rest(config)
    return new


def _flattened(new: Conversion, config: Located) -> Located:
    """Rewrite the nested form as the flat one."""
    parts = {key: take_mapping(config, key) for key in ("execution", "inputs", "run")}
    parts |= {key: take_mapping(config, key) for key in ("case_labels", "gate", "budget")}
    execution, inputs, run, labels, gate, budget = parts.values()
    scenarios = take_mapping(take_mapping(config, "trace_inputs"), "candidates")
    candidate = take_mapping(scenarios, execution.pop("candidate_scenario", "improve"))
    for key in _ALWAYS_SO:
        if gate.get(key) is True:
            del gate[key]
    if gate.get("required_metrics") == "all":
        del gate["required_metrics"]
    flat = {
        "mode": "trace" if execution.pop("mode", None) == "trace" else "live",
        "train_baseline_evalset": inputs.pop("train_evalset", None),
        "val_baseline_evalset": inputs.pop("validation_evalset", None),
        "optimizer_config_path": inputs.pop("optimizer_config", None),
        "prompts": _paths(config.pop("prompts", None), config.place()),
        "seed": run.pop("seed", None),
        "output_dir": run.pop("runs_dir", None),
        "gate": {
            "min_improvement": gate.pop("min_validation_score_delta", 0.01),
            "allow_new_fails": not gate.pop("reject_new_hard_fail", True),
            "protected_case_ids": labels.pop("critical_case_ids", None),
            **{key: budget.pop(key, None) for key in ("max_cost_usd", "max_duration_seconds")},
        },
    }
    if flat["mode"] == "trace":
        flat["train_candidate_evalset"] = candidate.get("train_evalset")
        flat["val_candidate_evalset"] = candidate.get("validation_evalset")
        paths = _paths(candidate.get("prompts"), config.place()).values()
        flat["candidate_prompt_path"] = next(iter(paths), None)
    for key, part in parts.items():
        new.lose_rest(part, f"{key}.")
    return config.holding({**config, **normalised(flat), "prompts": flat["prompts"]})


def _paths(prompts: Any, place: str) -> dict[str, Any]:
    named = (mapping(one, "prompts", place) for one in listed(prompts))
    return {str(one.get("name", "system")): one.get("path") for one in named}


def _file(new: Conversion, name: Any) -> Path:
    for folder in (new.source.parent, new.project.root):
        if (folder / str(name)).is_file():
            return folder / str(name)
    raise UsageError(f'there is no file "{name}". Check the path.', display_path(new.source))


def _add_prompt(new: Conversion, name: str, file: Any) -> str:
    role = slug(str(name))
    target = f"prompts/{role}.md"
    if file is None and not (new.project.root / target).exists():
        new.lose(f'the prompt "{name}", which code names', instead=f"Save it as {target}.")
    elif file and (path := _file(new, file)).resolve() != (new.project.root / target).resolve():
        new.files[target] = read_text(path)
    return role


def _add_search(new: Conversion, path: Path, improve: dict[str, Any]) -> Any:
    """Carry over the optimiser's settings, and return its metrics."""
    config = mapping(normalised(read_value(path)), "it", display_path(path))
    optimize = take_mapping(config, "optimize")
    algorithm = take_mapping(optimize, "algorithm")
    algorithm.pop("name", None)
    improve |= {ours: algorithm.pop(key) for key, ours in _SEARCH.items() if key in algorithm}
    if algorithm.pop("reflection_lm", None):
        instead = "Name a model as `improve.proposer`."
        new.lose('"optimize.algorithm.reflection_lm"', config.place(), instead)
    new.lose_rest(algorithm, "optimize.algorithm.")
    new.lose_rest(optimize, "optimize.")
    evaluate = config.pop("evaluate", None)
    new.lose_rest(config)
    return evaluate


def _add_metrics(new: Conversion, evaluate: Any) -> str:
    """Write the metrics that can run to a file, less their judges' keys, and return its name."""
    place, kept = display_path(new.source), []
    settings = mapping(evaluate, "evaluate", place)
    for metric in listed_metrics(settings, place):
        name = f'metric "{metric.get("metric_name")}"'
        try:
            read_metrics({"metrics": [metric]}, place)
        except UsageError:
            new.lose(name, place, "Write it as a check in the workflow.")
            continue
        kept.append(metric)
        for holder in (metric, metric.get("llm_judge") or {}):
            for key in [key for key in _JUDGES if holder.pop(key, None)]:
                new.lose(f'"{key}" of the {name}', place, "Name a model as `judge_model`.")
    if not kept:
        raise UsageError("none of its metrics can be run here. Add one that can.", place)
    new.workflow["trials"] = runs if (runs := settings.pop("num_runs", 1)) != 1 else None
    new.lose_rest(
        {k: v for k, v in settings.items() if k not in ("metrics", "criteria")}, "evaluate."
    )
    new.files[file := f"cases/{new.name}.metrics.json"] = (
        json.dumps({"metrics": kept}, indent=2) + "\n"
    )
    return file
