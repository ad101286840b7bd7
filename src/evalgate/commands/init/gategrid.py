"""A gategrid matrix as a workflow: profiles and models as variants, and its gate as rules."""

from itertools import product
from pathlib import Path
from typing import Any

from evalgate.base.errors import UsageError
from evalgate.base.files.located import Located
from evalgate.base.files.text import display_path
from evalgate.base.files.yaml import read_yaml
from evalgate.commands.init.conversion import YOUR_AGENT, Conversion, slug, unused
from evalgate.commands.init.gategrid_code import read_cases, read_evaluators
from evalgate.commands.init.shapes import listed, mapping, take_mapping
from evalgate.project.folder import Project
from evalgate.report.wording import percent
from evalgate.spec.workflow import DEFAULT_VARIANT

_BACKENDS = {"openai": "openai", "anthropic": "anthropic", "google": "gemini"}
_METRICS = {"tokens_spent": "tokens"}
# Each bound's metric, if it names one, and its operator.
_BOUNDS = {
    "pass_rate_min": ("pass_rate", ">="),
    "metric_mean_min": ("", ">="),
    "metric_mean_max": ("", "<="),
}
_WRITES = ("str_replace", "file_write")


def from_gategrid(project: Project, path: Path, data: dict[str, Any]) -> Conversion:
    """Convert it, with the profiles, models, case sets and cases in its eval root."""
    matrix = mapping(data, "it", display_path(path))
    root = path.parent.parent if path.parent.name == "matrices" else path.parent
    new = Conversion(project, path, str(matrix.pop("name", None) or path.stem))
    gate = take_mapping(matrix, "gate")
    gated = gate.pop("baseline", None)
    profiles = _named(root, "profiles", matrix)
    profiles = dict(sorted(profiles.items(), key=lambda item: item[0] != gated))
    models = {name: _model(new, name, one) for name, one in _named(root, "models", matrix).items()}
    _add_variants(new, root, profiles, {name: one for name, one in models.items() if one})
    in_sets = (listed(one.get("cases")) for one in _named(root, "case_sets", matrix).values())
    ids = [*listed(matrix.pop("cases", None)), *(name for names in in_sets for name in names)]
    if rows := read_cases(new, root, list(dict.fromkeys(map(str, ids)))):
        new.add_cases(rows)
    new.workflow["checks"] = read_evaluators(new, root)
    _add_run(new, take_mapping(matrix, "run"))
    new.workflow["rules"] = _rules(new, gate)
    new.lose_rest(matrix)
    return new


def _named(root: Path, kind: str, matrix: Located) -> dict[str, Located]:
    found = {}
    for name in map(str, listed(matrix.pop(kind, None))):
        path = root / kind / f"{name}.yaml"
        if not path.is_file():
            problem = f'there is no "{display_path(path)}". Keep the matrix in its eval root.'
            raise UsageError(problem, matrix.place(kind))
        found[name] = mapping(read_yaml(path), name, display_path(path))
        found[name].pop("name", None)
    return found


def _model(new: Conversion, name: str, model: Located) -> str:
    if (backend := _BACKENDS.get(str(provider := model.pop("provider", None)))) is None:
        new.lose(f'model "{name}", of the provider "{provider}"', model.place())
        return ""
    named = {"backend": backend, "model": model.pop("model_name", None)}
    named |= {key: model.pop(key, None) for key in ("base_url", "api_key_env")}
    new.lose_rest(model, f"{name}: ")
    return new.add_model(name, named)


def _add_variants(
    new: Conversion, root: Path, profiles: dict[str, Located], models: dict[str, str]
) -> None:
    """The gated profile and the first model are the default; every other pair is a variant."""
    if not profiles:
        raise UsageError("the matrix has no profile. Name one.", display_path(new.source))
    steps, settings = {}, {}
    given_data = {name: take_mapping(profile, "data") for name, profile in profiles.items()}
    has_prompts = any("system_prompt" in data for data in given_data.values())
    for number, (name, profile) in enumerate(profiles.items()):
        data = given_data[name]
        steps[name] = _step(new, root, name, profile, data, has_model=bool(models))
        prompt = f"prompts/{new.name}{f'.{slug(name)}' if number else ''}.md"
        if has_prompts:
            new.files[prompt] = str(data.pop("system_prompt", ""))
        settings[name] = {"data": data, "prompts": has_prompts and number and {new.name: prompt}}
        new.lose_rest(profile, f"{name}: ")
    first = next(iter(steps.values()))
    for name in [name for name, step in steps.items() if step != first]:
        instead = "Its adapter or tools differ from the first's. Convert a matrix of it alone."
        new.lose(f'profile "{name}"', profiles[name].place(), instead)
        del settings[name]
    new.workflow["steps"] = [{"id": "agent", **first} | ({"role": new.name} if has_prompts else {})]
    new.workflow["model"] = next(iter(models.values()), None)
    variants: dict[str, Any] = {}
    for name, model in product(settings, models or [""]):
        label = slug(f"{name}-{model}" if len(models) > 1 else name)
        given = settings[name] | {"model": len(models) > 1 and models[model]}
        variants[label if variants else DEFAULT_VARIANT] = {k: v for k, v in given.items() if v}
    if len(variants) == 1:
        new.workflow["data"] = variants[DEFAULT_VARIANT].get("data")
    else:
        new.workflow["variants"] = variants
        new.next += " --variant all"


def _step(
    new: Conversion, root: Path, name: str, profile: Located, data: Located, *, has_model: bool
) -> dict[str, Any]:
    """gategrid's own adapters run a model with tools, as a model step does."""
    adapter, place = str(profile.pop("runtime_adapter", None) or ""), profile.place()
    if not has_model or (adapter and not adapter.startswith("gategrid")):
        target = adapter if adapter and not adapter.startswith("gategrid") else YOUR_AGENT
        instead = f"The step names {target}. Give it run(input, context), returning a StepResult."
        new.lose(f'adapter "{adapter}"', place, instead)
        return {"python": target}
    tools = []
    for tool in map(str, listed(data.pop("tools", None))):
        if tool.startswith("builtin:"):
            tools.append(tool.removeprefix("builtin:"))
        else:
            function = f"python:{new.from_root(root / tool)}:{Path(tool).stem}"
            new.lose(f'tool "{tool}"', place, f"Free it of gategrid, then list {function}.")
    if set(tools) & set(_WRITES) and "write" not in new.project.config.tools.allow:
        instead = "Add `tools: {allow: [write]}` to evalgate.yaml."
        new.lose("the tools' right to write, which only you can grant", place, instead)
    variables = listed(data.pop("env_pass_through", None))
    if server := take_mapping(data, "mcp"):
        command = [
            *listed(server.pop("command", None)),
            *map(str, listed(server.pop("args", None))),
        ]
        reached = (
            {"command": command, "env": variables} if command else {"url": server.pop("url", None)}
        )
        reached |= {"timeout": server.pop("timeout")} if "timeout" in server else {}
        server.pop("transport", None)
        new.lose_rest(server, "data.mcp.")
        same = (k[1] for k, v in new.settings.items() if k[0] == "mcp_servers" and v == reached)
        known = next(same, None) or unused(slug(name), set(new.project.config.mcp_servers))
        new.settings["mcp_servers", known] = reached
        tools.append(f"mcp:{known}")
    return {"tools": tools} if tools else {}


def _add_run(new: Conversion, run: Located) -> None:
    if run.pop("max_retries", 0):
        instead = "A pass on a retry would hide failures. Use --trials, or `on_fail: retry`."
        new.lose('"run.max_retries"', run.place("max_retries"), instead)
    if sample := take_mapping(run, "sample"):
        new.workflow["always_run"] = sample.pop("always_include_tags", None)
        share = sample.get("share")
        size = sample.get("max_cells") or (
            percent(share) if isinstance(share, float | int) else "N"
        )
        instead = f"Pass --sample {size} --seed {sample.get('seed', 0)}."
        new.lose('"run.sample"', run.place("sample"), instead)
    new.lose_rest(run, "run.")


def _rules(new: Conversion, gate: Located) -> list[dict[str, Any]]:
    regression, rules = take_mapping(gate, "regression"), []
    regression.pop("baseline", None)
    bounds, limits = take_mapping(regression, "bounds"), take_mapping(gate, "limits")
    if "like_for_like" in {*bounds, *limits} or "min_like_for_like_share" in regression:
        share = regression.pop("min_like_for_like_share", 1.0)
        rules.append({"metric": "overlap", "condition": f">= {share}"})
    for scopes, suffix in ((bounds, "_delta"), (limits, "")):
        for scope in ("overall", "like_for_like"):
            given = take_mapping(scopes, scope)
            if (most := given.pop("max_regressed_cells", None)) is not None:
                rules.append({"metric": "cases_broken", "condition": f"<= {most}"})
            for key, (metric, operator) in _BOUNDS.items():
                if metric and key + suffix in given:
                    given[key + suffix] = {metric: given[key + suffix]}
                for name, bound in take_mapping(given, key + suffix).items():
                    rule = {"metric": _METRICS.get(name, name), "condition": f"{operator} {bound}"}
                    rule |= {"compare": "change"} if suffix else {}
                    is_usual = scope == ("like_for_like" if suffix else "overall")
                    rules.append(rule if is_usual else rule | {"scope": scope})
                    if not metric and name not in _METRICS:
                        instead = "Its rule is kept. Have your step or a check report it."
                        new.lose(f'metric "{name}"', given.place(key + suffix), instead)
            new.lose_rest(given, f"gate: {scope}.")
        new.lose_rest(scopes, "gate: ")
    new.lose_rest(regression, "gate.regression.")
    new.lose_rest(gate, "gate.")
    return rules
