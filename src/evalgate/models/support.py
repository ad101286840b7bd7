"""What a back end needs and what it cannot take, found before any money is spent."""

import re
import shutil
from importlib.util import find_spec
from pathlib import Path

from evalgate.base.errors import UsageError, missing_extra
from evalgate.base.variables import fill_headers
from evalgate.models.model import Model
from evalgate.models.providers import variable
from evalgate.trials.calls import Attachment, Request

# Limits and recorded replies rest on these, so `params` may not replace them.
_OWN_FIELDS = frozenset(
    {"model", "messages", "system", "tools", "stream", "n", "max_tokens", "max_completion_tokens"}
    | {"max_output_tokens", "maxOutputTokens", "candidate_count", "candidateCount", "background"}
    | {"input", "instructions", "contents", "systemInstruction", "system_instruction"}
)
_SAMPLING = frozenset({"temperature", "top_p", "top_k", "seed"})
_LEAST_THINKING = 1024
_CLAUDE = re.compile(r"claude-(haiku|sonnet|opus|fable|mythos)-(\d\d?)(?:-(\d))?(?!\d)")
_NO_ADDRESS = {
    "bedrock": 'needs a region. Set AWS_REGION, or "region" in evalgate.yaml.',
    "foundry": 'needs an address. Set ANTHROPIC_FOUNDRY_RESOURCE, or "base_url" in evalgate.yaml.',
    "azure": 'needs an address. Set AZURE_OPENAI_ENDPOINT, or "base_url" in evalgate.yaml.',
}
_LOGIN_PACKAGES = {"bedrock": "boto3", "vertex": "google.auth", "foundry": "azure.identity"}
_COMMON_MEDIA = ("image/png", "image/jpeg", "image/webp", "application/pdf")
_MORE_MEDIA = {"gemini": ("image/heic", "image/heif")}


def require_access(model: Model) -> None:
    """Raise `UsageError` unless the model has an address, credentials and its packages."""
    if problem := _access_problem(model):
        raise UsageError(f'model "{model.name}" {problem}', model.place)
    if not model.api_key and not _is_installed(_LOGIN_PACKAGES.get(model.backend)):
        raise missing_extra(f'logging in for "{model.name}"', model.backend)
    fill_headers(dict(model.headers), model.place)


def require_settings(model: Model, request: Request) -> None:
    """Raise `UsageError` for a setting or an attached file that the model is known to refuse."""
    if problem := _settings_problem(model, request) or attachment_problem(model, request):
        raise UsageError(f'model "{model.name}" {problem}', model.place)


def attachment_problem(model: Model, request: Request) -> str | None:
    """Say which attached file the model cannot take, and why; None if it takes them all."""
    for message in request.messages:
        for attachment in message.attachments:
            if why := _why_not(model, attachment, message.role):
                name = attachment.path or attachment.url.partition("?")[0] or attachment.media_type
                return f"cannot take {name}: {why}."
    return None


def searches_web(request: Request) -> bool:
    """Whether the request offers the provider's own web search."""
    return any(tool.schema is None for tool in request.tools)


def _access_problem(model: Model) -> str | None:
    key = model.api_key
    if not model.base_url or (model.backend == "bedrock" and not (model.region or key)):
        return _NO_ADDRESS[model.backend]
    if model.backend == "vertex" and not model.project:
        return 'needs a project. Set GOOGLE_CLOUD_PROJECT, or "project" in evalgate.yaml.'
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
    certificates = variable("SSL_CERT_FILE")
    if certificates and model.base_url.startswith("https:") and not Path(certificates).is_file():
        return f"cannot use SSL_CERT_FILE: there is no file {certificates}. Set it again."
    if model.backend == "claude-cli" and not shutil.which("claude"):
        return "needs the Claude CLI, but `claude` is not on PATH. Install it."
    return None


def _is_installed(package: str | None) -> bool:
    try:
        return not package or find_spec(package) is not None
    except ModuleNotFoundError:  # its parent is missing
        return False


def _settings_problem(model: Model, request: Request) -> str | None:
    nested = request.params.get("generationConfig") or request.params.get("generation_config")
    given = {*request.params, *(nested if isinstance(nested, dict) else ())}
    if taken := sorted(_OWN_FIELDS & given):
        return f'cannot take "{taken[0]}" in params. Remove it; max_tokens is a key of the step.'
    if searches_web(request) and model.family != "claude" and model.backend != "openai-responses":
        return (
            "has no web search. Use a Claude model, an openai-responses: model, "
            "or a search tool from an MCP server."
        )
    if model.family == "claude":
        return _claude_problem(model, request)
    if model.family == "gemini":
        if request.effort and request.thinking is not None:
            return 'takes "effort" or "thinking", not both. Remove one.'
        return 'has no effort "max". Use "high".' if request.effort == "max" else None
    if request.thinking is not None:
        return 'has no "thinking" setting. Use "effort", or the server\'s own switch in params.'
    if request.stop and model.backend == "openai-responses":
        return 'has no "stop" setting. Remove it.'
    return None


def _claude_problem(model: Model, request: Request) -> str | None:
    if model.is_first_party and (sampling := sorted(_SAMPLING & request.params.keys())):
        return f'takes no "{sampling[0]}". Remove it from params.'
    if request.effort in ("none", "minimal"):
        return f'has no effort "{request.effort}". Its lowest is "low".'
    thinking = request.thinking
    if thinking is not None and (known := _CLAUDE.search(model.id)):
        line, version = known[1], (int(known[2]), int(known[3] or 0))
        always_thinks = line in ("fable", "mythos") or (line != "haiku" and version >= (5, 5))
        if isinstance(thinking, int) and version >= (4, 7):
            return 'takes no number for "thinking". Remove it, and use "effort".'
        if thinking == "disabled" and always_thinks:
            return 'always thinks. Remove "thinking", and use "effort: low" to think less.'
        if thinking == "adaptive" and version < (4, 6):
            return 'has no adaptive thinking. Give "thinking" a number of tokens.'
    if isinstance(thinking, int) and not _LEAST_THINKING <= thinking < model.max_tokens(request):
        return f'needs "thinking" to be at least {_LEAST_THINKING} and below max_tokens.'
    return None


def _why_not(model: Model, attachment: Attachment, role: str) -> str | None:
    media = (*_COMMON_MEDIA, *_MORE_MEDIA.get(model.family, ("image/gif",)))
    linked_picture = not attachment.path and attachment.media_type == "image/*"
    if role != "user":
        return f"only a user's message can hold a file, and this is the {role}'s"
    if attachment.media_type not in media and not (linked_picture and model.family != "gemini"):
        return f"it is {attachment.media_type}. Convert it to one of {', '.join(media)}"
    if attachment.path:
        return None
    if not attachment.url:
        return "the recording holds only its digest. Give the case the file's path"
    in_cloud = model.family == "claude" and model.backend in ("bedrock", "vertex")
    as_chat = model.backend in ("openai", "azure") and attachment.media_type == "application/pdf"
    if in_cloud or as_chat:
        return f"{model.backend} does not fetch it by URL. Save the file, and give its path"
    return None
