"""Translates eddgate's workflows and configuration into ours. Nothing else knows that form."""

from typing import Any, Literal

from pydantic import Field

from evalgate.base.errors import UsageError
from evalgate.base.files.located import Located
from evalgate.base.secret_values import SECRET_WORD
from evalgate.spec import Spec, parse
from evalgate.spec.base import Names, snake_case
from evalgate.spec.check import OnFail

_JUDGES = {"groundedness": "groundedness", "relevance": "relevance", "custom": "judge"}


class _Settings(Spec):
    default_model: str | None = None
    topology: Literal["pipeline", "single", "parallel"] = "pipeline"
    on_validation_fail: OnFail = "block"


class _Identity(Spec):
    role: str | None = None
    model: str | None = None
    constraints: Names = ()


class _Context(Spec):
    state: Any = None
    memory: Any = None
    identity: _Identity = Field(default_factory=_Identity)
    tools: Names = ()


class _Rule(Spec):
    type: str
    spec: dict[str, Any] = Field(default_factory=dict)
    message: str | None = None


class _Validation(Spec):
    rules: tuple[_Rule, ...] = ()


class _Evaluation(Spec):
    enabled: bool = True
    type: Literal["groundedness", "relevance", "custom"]
    threshold: float = 0.7
    on_fail: OnFail = "flag"
    max_retries: int = 2
    model: str | None = None
    rubric: str | None = None
    source_context: str | None = None


class _LongStep(Spec):
    type: (
        Literal["classify", "retrieve", "generate", "validate", "transform"]
        | Literal["human_approval", "record_decision"]
        | None
    ) = None
    context: _Context = Field(default_factory=_Context)
    validation: _Validation = Field(default_factory=_Validation)
    evaluation: _Evaluation | None = None


def translate_workflow(data: Located, step_type_models: dict[str, str]) -> Located:
    """Return a workflow in our form. One that is already in it comes back unchanged."""
    short = data.holding({key: value for key, value in data.items() if key != "config"})
    settings = parse(_Settings, data["config"] or {}, data.place()) if "config" in data else None
    if settings:
        short.setdefault("model", _model(settings.default_model))
        short.setdefault("topology", settings.topology)
    if isinstance(steps := data.get("steps"), list):
        short["steps"] = [
            _step(step, settings, step_type_models) if isinstance(step, Located) else step
            for step in steps
        ]
    return short


def _step(data: Located, settings: _Settings | None, step_type_models: dict[str, str]) -> Located:
    long_keys = _LongStep.model_fields.keys() - {"place"}
    long = parse(_LongStep, data.holding({k: v for k, v in data.items() if k in long_keys}))
    step = data.holding({snake_case(k): v for k, v in data.items() if k not in long_keys})
    identity = long.context.identity
    model = _model(step.get("model") or step_type_models.get(long.type or "") or identity.model)
    step["model"] = model
    if settings:
        step.setdefault("on_fail", settings.on_validation_fail)
    if long.type == "human_approval":
        step["approval"] = True
    elif long.type == "record_decision":
        step["decision"] = True
    else:
        if identity.role:  # in this form the role's prompt file is optional
            step.setdefault("role", identity.role)
            step.setdefault("system", f"Your role: {identity.role.replace('_', ' ')}.")
        step.setdefault("constraints", identity.constraints)
        step.setdefault("tools", long.context.tools)
    checks = [_rule_check(rule, data) for rule in long.validation.rules]
    if long.evaluation and long.evaluation.enabled:
        checks.append(_judge(long.evaluation, model, data))
    if checks:
        step["checks"] = [*(step.get("checks") or ()), *checks]
    return step


def _rule_check(rule: _Rule, step: Located) -> Located:
    options = dict(rule.spec)
    if rule.type == "length":  # it measures the whole output, whatever `field` says
        options.pop("field", None)
    if rule.type == "schema":  # its keys are the user's field names, which must stay as typed
        bounds: dict[str, Any] = {
            key: options.pop(key) for key in ("minItems", "maxItems") if key in options
        }
        types = {k: v for k, v in options.items() if k not in ("minLength", "maxLength")}
        options = {"fields": types, **bounds}
    return _placed({"type": rule.type, **options, "message": rule.message}, rule, step)


def _judge(evaluation: _Evaluation, step_model: str | None, step: Located) -> Located:
    check = {
        "type": _JUDGES[evaluation.type],
        "threshold": evaluation.threshold,
        "on_fail": evaluation.on_fail,
        "max_retries": evaluation.max_retries,
        "model": _model(evaluation.model) or step_model,
    }
    if evaluation.type == "custom":
        check["rubric"] = evaluation.rubric or "The answer is correct, complete and clear."
    if evaluation.type == "groundedness":
        check["source"] = evaluation.source_context
    return _placed(check, evaluation, step)


def _placed(check: dict[str, Any], written: Spec, step: Located) -> Located:
    line = written.place.rpartition(":")[2]
    return Located(check, file=step.file, line=int(line) if line.isdigit() else step.line)


def _model(name: Any) -> Any:
    """Turn `vendor/id` into our spelling."""
    if isinstance(name, str) and name.startswith(("anthropic/", "openai/")):
        return name.removeprefix("anthropic/").replace("openai/", "openai:", 1)
    return name


def _without_secrets(variables: dict[str, Any]) -> dict[str, Any]:
    """A value that may be a secret is left to the environment, so that no file gets a copy."""
    return {
        name: None if SECRET_WORD.search(name) or "@" in str(value) else value
        for name, value in variables.items()
    }


def translate_config(data: Any) -> dict[str, Any]:
    """Rewrite `eddgate.config.yaml` with the keys of `evalgate.yaml`."""
    try:
        return _config(data)
    except (AttributeError, KeyError, TypeError) as error:
        problem = f"this is not an eddgate configuration ({error}). Write an evalgate.yaml."
        raise UsageError(problem, "eddgate.config.yaml") from None


def _config(data: Any) -> dict[str, Any]:
    models = data.get("model") or {}
    overrides = {kind: _model(name) for kind, name in (models.get("overrides") or {}).items()}
    config = {"model": _model(models.get("default")), "step_type_models": overrides}
    provider = models.get("provider") or {}
    if provider.get("baseUrl") or provider.get("type", "anthropic") != "anthropic":
        # Its literal key is never read: the usual variable takes its place.
        backend = "anthropic" if provider.get("type") == "anthropic" else "openai"
        endpoint = {
            "base_url": provider.get("baseUrl"),
            "api_key_env": f"{backend.upper()}_API_KEY",
        }
        config["models"] = {
            name: {"backend": backend, "model": name.removeprefix("openai:"), **endpoint}
            for name in (config["model"], *overrides.values())
            if name
        }
    config["mcp_servers"] = {
        server["name"]: {
            **{key: server.get(key) for key in ("command", "url", "allowedRoles")},
            **({"transport": "sse"} if server.get("transport") == "sse" else {}),
            "env": _without_secrets(server.get("env") or {}),
        }
        for server in (data.get("mcp") or {}).get("servers") or ()
    }
    config["exporters"] = [
        {"type": output["type"], "url": (output.get("config") or {}).get("baseUrl")}
        for output in (data.get("trace") or {}).get("outputs") or ()
        if output["type"] in ("otel", "langfuse")
    ]
    return config | {"language": data.get("language")}
