"""Tells a provider's error, as a model's SDK raises it, from a crash of the step's own."""

import traceback

_SDKS = (
    *("anthropic", "openai", "google.genai", "google.api_core", "litellm", "pydantic_ai"),
    *("groq", "mistralai", "cohere", "ollama", "together", "fireworks"),
)
_NO_REPLY = {"APITimeoutError": "timeout", "APIConnectionError": "provider"}
_BEDROCK_CALLS = ("Converse", "InvokeModel")
_LONGEST_CHAIN = 20


def outside_cause(error: BaseException | None, depth: int = _LONGEST_CHAIN) -> str:
    """Return `rate_limit`, `provider`, `timeout` or `auth` if a provider caused this error.

    `deadline` is a time limit of the step's own, which a slow provider may have caused.
    """
    if error is None or not depth:
        return ""
    if isinstance(members := getattr(error, "exceptions", None), tuple) and members:
        causes = [outside_cause(member, depth - 1) for member in members]
        return causes[0] if all(causes) else ""
    own = "deadline" if type(error).__name__ == "TimeoutError" else ""
    earlier = error.__cause__ or error.__context__
    return _from_sdk(error) or outside_cause(earlier, depth - 1) or own


def _from_sdk(error: BaseException) -> str:
    if str(getattr(error, "operation_name", "")).startswith(_BEDROCK_CALLS):
        said = getattr(error, "response", {}).get("ResponseMetadata", {})
        return _by_status(said.get("HTTPStatusCode"))
    names = [kind.__name__ for kind in type(error).__mro__ if _is_sdk(kind.__module__)]
    if names == ["OpenAIError"] == [type(error).__name__] or _lacks_key(error):
        return "auth"
    if not names or (
        type(error).__module__.startswith("google.api_core") and not _in_gemini(error)
    ):
        return ""
    status = getattr(error, "status_code", None) or getattr(error, "code", None)
    return next((_NO_REPLY[name] for name in names if name in _NO_REPLY), _by_status(status))


def _by_status(status: object) -> str:
    if not isinstance(status, int):
        return ""
    known = {401: "auth", 408: "timeout", 429: "rate_limit"}
    return known.get(status, "provider" if status >= 500 else "")


def _is_sdk(module: str) -> bool:
    return any(module == sdk or module.startswith(f"{sdk}.") for sdk in _SDKS)


def _passed_through(error: BaseException) -> list[tuple[str, str]]:
    frames = (frame for frame, _ in traceback.walk_tb(error.__traceback__))
    return [(str(frame.f_globals.get("__name__")), frame.f_code.co_name) for frame in frames]


def _lacks_key(error: BaseException) -> bool:
    """Anthropic's SDK raises a plain `TypeError`."""
    return any(_is_sdk(m) and f == "_validate_headers" for m, f in _passed_through(error)[-1:])


def _in_gemini(error: BaseException) -> bool:
    """Google's clients share their errors, and a tool may use the one for storage."""
    packages = ("google.ai.generativelanguage", "google.cloud.aiplatform")
    return any(module.startswith(packages) for module, _ in _passed_through(error))
