"""Where each back end is found, and which variables hold its address and key."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from evalgate.spec.models import Backend, NamedModel


class Provider(NamedTuple):
    """Of several variables, the first that is set counts."""

    key_variables: tuple[str, ...]
    url_variable: str
    url: str  # its usual address; empty where that depends on the account or the region
    price_list: str  # its id in genai-prices


_ANTHROPIC = Provider(
    ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"),
    "ANTHROPIC_BASE_URL",
    "https://api.anthropic.com",
    "anthropic",
)
_OPENAI = Provider(("OPENAI_API_KEY",), "OPENAI_BASE_URL", "https://api.openai.com/v1", "openai")
PROVIDERS: dict[Backend, Provider] = {
    "anthropic": _ANTHROPIC,
    "claude-cli": _ANTHROPIC,
    "bedrock": Provider(("AWS_BEARER_TOKEN_BEDROCK",), "ANTHROPIC_BEDROCK_BASE_URL", "", "aws"),
    "vertex": Provider((), "ANTHROPIC_VERTEX_BASE_URL", "", "google"),
    "foundry": Provider(("ANTHROPIC_FOUNDRY_API_KEY",), "ANTHROPIC_FOUNDRY_BASE_URL", "", "azure"),
    "openai": _OPENAI,
    "openai-responses": _OPENAI,
    "azure": Provider(
        ("AZURE_OPENAI_API_KEY", "AZURE_OPENAI_AD_TOKEN"), "AZURE_OPENAI_ENDPOINT", "", "azure"
    ),
    "gemini": Provider(
        ("GEMINI_API_KEY", "GOOGLE_API_KEY"),
        "GOOGLE_GEMINI_BASE_URL",
        "https://generativelanguage.googleapis.com",
        "google",
    ),
}
_REGIONAL_OPENAI = re.compile(r"https://[\w.-]+\.api\.openai\.com/v1")


def variable(*names: str) -> str:
    """Return the value of the first of these variables that is set, or nothing."""
    return next(filter(None, (os.environ.get(name, "").strip() for name in names)), "")


def is_makers_url(url: str) -> bool:
    """Whether a base URL is Anthropic's, OpenAI's or Google's own API."""
    usual = any(url == provider.url for provider in PROVIDERS.values() if provider.url)
    return usual or bool(_REGIONAL_OPENAI.fullmatch(url))


def key_variable(backend: Backend) -> str | None:
    """Return the variable that holds the key or, if none is set, the one to ask for."""
    names = PROVIDERS[backend].key_variables
    return next(filter(variable, names), names[0] if names else None)


def region_of(named: NamedModel) -> str:
    """Return the cloud region of a model on Bedrock or Vertex, if it is known."""
    if named.backend == "bedrock":
        return named.region or variable("AWS_REGION", "AWS_DEFAULT_REGION")
    if named.backend == "vertex":
        return named.region or variable("CLOUD_ML_REGION", "GOOGLE_CLOUD_LOCATION") or "global"
    return ""


def project_of(named: NamedModel) -> str:
    """Return the Google Cloud project of a model on Vertex, if it is known."""
    if named.backend != "vertex":
        return ""
    return named.project or variable("ANTHROPIC_VERTEX_PROJECT_ID", "GOOGLE_CLOUD_PROJECT")


def usual_url(backend: Backend, region: str) -> str:
    """Return the address that the environment gives a back end, or nothing."""
    provider = PROVIDERS[backend]
    if url := variable(provider.url_variable) or provider.url:
        return url
    if backend == "bedrock" and region:
        return f"https://bedrock-runtime.{region}.amazonaws.com"
    if backend == "vertex":
        hosts = {"global": "aiplatform", "us": "aiplatform.us.rep", "eu": "aiplatform.eu.rep"}
        return f"https://{hosts.get(region, f'{region}-aiplatform')}.googleapis.com/v1"
    if backend == "foundry" and (resource := variable("ANTHROPIC_FOUNDRY_RESOURCE")):
        return f"https://{resource}.services.ai.azure.com/anthropic"
    return ""


def has_anthropic_login() -> bool:
    """Whether the SDK has a profile or a workload identity to try, found without loading it."""
    if variable("ANTHROPIC_PROFILE", "ANTHROPIC_FEDERATION_RULE_ID"):
        return True
    folder = Path(variable("ANTHROPIC_CONFIG_DIR") or "~/.config/anthropic").expanduser()
    return any(os.access(folder / n, os.R_OK) for n in ("active_config", "configs/default.json"))
