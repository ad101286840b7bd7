"""promptfoo's providers as models, or as an HTTP step."""

import re
from typing import Any, NamedTuple

from evalgate.base.files.located import Located
from evalgate.base.values import as_value
from evalgate.commands.init.conversion import Conversion
from evalgate.commands.init.promptfoo_prompts import as_jinja
from evalgate.commands.init.shapes import listed, mapping, take_mapping
from evalgate.project.cases.promptfoo_tests import FILE, file_value, names_code

_BACKENDS = {
    r"openai:responses:": "openai-responses",
    r"openai:(chat:|(?!\w+:)|(?=ft:))": "openai",
    r"anthropic:(messages:|(?!\w+:))": "anthropic",
    r"(google|palm):(?!\w+:)": "gemini",
    r"azure(openai)?:chat:": "azure",
    r"bedrock:(?=.*anthropic\.)": "bedrock",
    r"vertex:(?=claude)": "vertex",
}
# Those that speak OpenAI's protocol: the address, and the variable with the key.
_COMPATIBLE = {
    "ollama": ("http://127.0.0.1:11434/v1", None),
    "openrouter": ("https://openrouter.ai/api/v1", "OPENROUTER_API_KEY"),
    "groq": ("https://api.groq.com/openai/v1", "GROQ_API_KEY"),
    "deepseek": ("https://api.deepseek.com/v1", "DEEPSEEK_API_KEY"),
    "mistral": ("https://api.mistral.ai/v1", "MISTRAL_API_KEY"),
    "togetherai": ("https://api.together.xyz/v1", "TOGETHER_API_KEY"),
    "xai": ("https://api.x.ai/v1", "XAI_API_KEY"),
}
_MAX_TOKENS = ("max_tokens", "max_completion_tokens", "max_output_tokens", "maxOutputTokens")
_PARAMS = ("temperature", "top_p", "top_k", "seed", "frequency_penalty", "presence_penalty")
_VARIABLE = re.compile(r"\{\{\s*env\.(\w+)\s*\}\}|\$\{(\w+)\}")
_SECRET_HEADER = re.compile(r"auth|key|token|secret|cookie", re.IGNORECASE)
_PROMPT = re.compile(r"\{\{\s*prompt\s*\}\}")


class PromptfooProvider(NamedTuple):
    """A model with its settings, or else the `http` of a step."""

    label: str
    place: str
    settings: dict[str, Any]
    http: dict[str, Any] | None = None

    def step(self, prompt: str) -> dict[str, Any]:
        """Return an HTTP step's keys, with the prompt's template where the body asks for it."""

        def filled(value: Any) -> Any:
            if isinstance(value, str):
                return _PROMPT.sub(lambda found: prompt or found[0], as_jinja(value))
            if isinstance(value, dict):
                return {key: filled(item) for key, item in value.items()}
            return list(map(filled, value)) if isinstance(value, list) else value

        return {"http": filled(self.http)}


def read_providers(new: Conversion, given: Any, place: str) -> list[PromptfooProvider]:
    """Return the providers that carry over, and record the others. No key is ever copied."""
    providers = []
    for item in listed(given):
        if isinstance(item, str) and item.startswith(FILE) and not names_code(item):
            in_file = file_value(item, place, (new.source.parent, new.project.root))
            inner = [one for one in listed(in_file) if isinstance(one, dict)]
            providers += read_providers(new, inner, place)
            continue
        fields = mapping({"id": item} if isinstance(item, str) else item, "providers", place)
        if "id" not in fields and len(fields) == 1:  # {ID: {config: ...}}
            fields = fields.holding(
                {**take_mapping(fields, name := next(iter(fields))), "id": name}
            )
        name, config = str(fields.pop("id", "")), take_mapping(fields, "config")
        label = str(fields.pop("label", None) or re.sub(r"^\w+:((chat|messages):)?", "", name))
        if re.match(r"https?(:|$)", name):
            http = _http(new, name, config)
            found = PromptfooProvider(label, fields.place(), {}, http) if http else None
        else:
            settings = _model(new, name, label, config)
            found = PromptfooProvider(label, fields.place(), settings) if settings else None
        if found:
            providers.append(found)
            new.lose_rest(config, f"{name}: config.")
            new.lose_rest(fields, f"{name}: ")
        else:
            instead = "Use a `python`, `command` or `http` step, or a model in evalgate.yaml."
            new.lose(f'provider "{name}"', fields.place(), instead)
    return providers


def _model(new: Conversion, name: str, label: str, config: Located) -> dict[str, Any]:
    vendor, _, rest = name.partition(":")
    named: dict[str, Any] = {}
    if vendor in _COMPATIBLE and not rest.startswith("embedding"):
        url, key = _COMPATIBLE[vendor]
        model = rest.removeprefix("chat:").removeprefix("completion:")
        named = {"backend": "openai", "model": model, "base_url": url, "api_key_env": key}
    for pattern, backend in _BACKENDS.items():
        if not named and (start := re.match(pattern, name)):
            named = {"backend": backend, "model": name[start.end() :]}
    if not named.get("model") or "{{" in name:
        return {}
    if "{{" not in (url := str(config.get("apiBaseUrl", "{{"))):
        named["base_url"] = url.removesuffix("/")
        del config["apiBaseUrl"]
    if variable := _VARIABLE.fullmatch(str(config.get("apiKey"))):
        config["apiKeyEnvar"] = variable[1] or variable[2]
        del config["apiKey"]
    elif config.pop("apiKey", None):
        instead = "A key is never copied. Name its variable as the model's `api_key_env`."
        new.lose(f'"{name}: config.apiKey"', config.place("apiKey"), instead)
    named["api_key_env"] = config.pop("apiKeyEnvar", named.get("api_key_env"))
    if named["backend"] in ("bedrock", "vertex"):
        named |= {"region": config.pop("region", None), "project": config.pop("projectId", None)}
    named["headers"] = _headers(new, config)
    as_they_are = [key for key in _PARAMS if key in config]
    if named["backend"] == "openai" and isinstance(config.get("response_format"), dict):
        as_they_are.append("response_format")
    limits = [config.pop(key) for key in _MAX_TOKENS if key in config]
    settings = {
        "model": new.add_model(label, named),
        "max_tokens": limits[0] if limits else None,
        "effort": config.pop("reasoning_effort", None),
        "stop": config.pop("stop", None),
        "params": {key: config.pop(key) for key in as_they_are},
    }
    return {key: value for key, value in settings.items() if value}


def _http(new: Conversion, name: str, config: Located) -> dict[str, Any]:
    url = _with_variables(str(config.pop("url", name)))
    body, method = as_value(config.pop("body", None)), str(config.pop("method", "POST")).upper()
    if "{{" in url or not isinstance(body, dict | list) or method not in ("POST", "PUT"):
        return {}
    http = {"url": url, "method": method, "headers": _headers(new, config), "body": body}
    for key in ("transformResponse", "responseParser"):
        if path := re.fullmatch(r"json\b\.?([\w.\[\]]*)", str(config.get(key)).strip()):
            http["output"] = path[1]
            del config[key]
    return {key: value for key, value in http.items() if value}


def _headers(new: Conversion, config: Located) -> dict[str, str]:
    headers = {k: _with_variables(str(v)) for k, v in take_mapping(config, "headers").items()}
    for name, value in headers.items():
        if _SECRET_HEADER.search(name) and "${" not in value:
            variable = re.sub(r"\W", "_", name).upper() + "_HEADER"
            headers[name] = f"${{{variable}}}"
            instead = f"A key is never copied. Set {variable}."
            new.lose(f'the value of the header "{name}"', config.place("headers"), instead)
    return headers


def _with_variables(text: str) -> str:
    return _VARIABLE.sub(lambda found: f"${{{found[1] or found[2]}}}", text)
