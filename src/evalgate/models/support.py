"""What a back end needs and what it cannot take, found before any money is spent."""

import shutil

from evalgate.base.errors import UsageError
from evalgate.models.model import Model
from evalgate.trials.calls import Request

# Limits and recorded replies rest on these, so `params` may not replace them.
_OWN_FIELDS = frozenset(
    {"model", "messages", "system", "tools", "stream", "n", "max_tokens", "max_completion_tokens"}
)
_SAMPLING = frozenset({"temperature", "top_p", "top_k", "seed"})
_LEAST_THINKING = 1024


def require_access(model: Model) -> None:
    if problem := _access_problem(model):
        raise UsageError(f'model "{model.name}" {problem}', model.place)


def require_settings(model: Model, request: Request) -> None:
    if problem := _settings_problem(model, request):
        raise UsageError(f'model "{model.name}" {problem}', model.place)


def _access_problem(model: Model) -> str | None:
    key = model.api_key
    if model.needs_key and not key:
        if not model.key_env:
            return 'needs a key. Name its variable with "api_key_env" in evalgate.yaml.'
        other_way = {
            "ANTHROPIC_API_KEY": ", or install the Claude CLI and log in",
            "OPENAI_API_KEY": ", or point OPENAI_BASE_URL at your own server",
        }.get(model.key_env, "")
        return f"needs a key. Set {model.key_env}{other_way}."
    if not (key.isascii() and key.isprintable()):
        return f"cannot use {model.key_env}: it holds a character that no key has. Set it again."
    if model.backend == "claude-cli" and not shutil.which("claude"):
        return "needs the Claude CLI, but `claude` is not on PATH. Install it."
    return None


def _settings_problem(model: Model, request: Request) -> str | None:
    if taken := sorted(_OWN_FIELDS & request.params.keys()):
        return f'cannot take "{taken[0]}" in params. Remove it; max_tokens is a key of the step.'
    if model.backend == "openai":
        if searches_web(request):
            return "has no web search. Use a Claude model, or a search tool from an MCP server."
        if request.thinking is not None:
            return 'has no "thinking" setting. Use "effort", or the server\'s own switch in params.'
        return None
    if model.is_first_party and (sampling := sorted(_SAMPLING & request.params.keys())):
        return f'takes no "{sampling[0]}". Remove it from params.'
    if isinstance(request.thinking, int) and not (
        _LEAST_THINKING <= request.thinking < model.max_tokens(request)
    ):
        return f'needs "thinking" to be at least {_LEAST_THINKING} and below max_tokens.'
    return None


def searches_web(request: Request) -> bool:
    return any(tool.schema is None for tool in request.tools)
