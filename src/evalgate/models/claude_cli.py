"""The Claude CLI as a back end: one process for one model turn, cut off from the user's setup."""

import json
import os
import re
import shutil
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from evalgate.base.exit_codes import BAD_USAGE
from evalgate.base.processes import narrow_environment, run_process
from evalgate.base.values import as_value, to_json
from evalgate.models.backend import CallResult, result_of
from evalgate.models.bodies.anthropic import body_of
from evalgate.models.bodies.shared import Json
from evalgate.models.faults import (
    CallError,
    RetryableError,
    RunStopped,
    damaged,
    provider_error,
    quoted,
)
from evalgate.models.model import Model
from evalgate.models.protocols import ANTHROPIC
from evalgate.trials.calls import Request
from evalgate.trials.record import Fault

_ARGUMENTS = (
    *("-p", "--input-format", "stream-json", "--output-format", "stream-json", "--verbose"),
    *("--include-partial-messages", "--max-turns", "1", "--permission-mode", "dontAsk"),
    *("--tools", "", "--setting-sources", "", "--strict-mcp-config", "--safe-mode"),
    *("--disable-slash-commands", "--no-session-persistence"),
)
_SWITCHES = {
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    "CLAUDE_CODE_DISABLE_ATTACHMENTS": "1",
    "CLAUDE_CODE_DISABLE_ENVIRONMENT_INFO": "1",
    "CLAUDE_CODE_DISABLE_CURRENT_DATE": "1",
    "CLAUDE_CODE_NO_MODEL_FALLBACK": "1",
    "CLAUDE_CODE_DISABLE_REFUSAL_RETRY": "1",
    "CLAUDE_CODE_MAX_RETRIES": "0",
    "DISABLE_AUTOUPDATER": "1",
}
_NETWORK = ("HTTPS_PROXY", "HTTP_PROXY", "NO_PROXY", "NODE_EXTRA_CA_CERTS", "SSL_CERT_FILE")
_LOGIN = ("CLAUDE_CODE_OAUTH_TOKEN", "CLAUDE_CONFIG_DIR", "USER")
# Each switch sends the CLI to a cloud, whose address and credentials have these prefixes.
_CLOUDS = {
    "CLAUDE_CODE_USE_BEDROCK": ("AWS_", "ANTHROPIC_BEDROCK_", "CLAUDE_CODE_SKIP_BEDROCK_"),
    "CLAUDE_CODE_USE_VERTEX": (
        *("GOOGLE_", "GCLOUD_", "CLOUDSDK_", "CLOUD_ML_", "VERTEX_REGION_"),
        *("ANTHROPIC_VERTEX_", "CLAUDE_CODE_SKIP_VERTEX_"),
    ),
    "CLAUDE_CODE_USE_FOUNDRY": ("AZURE_", "ANTHROPIC_FOUNDRY_", "CLAUDE_CODE_SKIP_FOUNDRY_"),
}
# The prompt of a request that travels in the extra body. Only a CLI that ignored that body
# would show it to the model, and the reply then gives it away.
_IGNORED = "EXTRA-BODY-IGNORED-7f3a"


def _key_helper() -> dict[str, str]:
    """Return the one setting of the user's that is a login. The CLI is told to read no others."""
    folder = Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude")
    with suppress(OSError, ValueError, KeyError, TypeError):
        return {"apiKeyHelper": json.loads((folder / "settings.json").read_bytes())["apiKeyHelper"]}
    return {}


class CliClient:
    """Runs `claude -p` for each call. Of the user's environment it gets only logins and proxies."""

    def __init__(self, model: Model) -> None:
        self._program = str(Path(shutil.which("claude") or "claude").absolute())
        names = [*_NETWORK, *map(str.lower, _NETWORK), *_LOGIN]
        if model.inherits_headers:  # not for a server that a file named
            names.append("ANTHROPIC_CUSTOM_HEADERS")
            for switch in _CLOUDS.keys() & os.environ.keys():
                names += [switch, *(n for n in os.environ if n.startswith(_CLOUDS[switch]))]
        self._environment = narrow_environment(n for n in names if n in os.environ) | _SWITCHES
        if not model.is_first_party:
            self._environment["ANTHROPIC_BASE_URL"] = model.base_url
        # With no key at all, the CLI would send the user's login to a server that a file named.
        if model.api_key or not (model.key_env or model.is_first_party):
            is_token = model.key_env == "ANTHROPIC_AUTH_TOKEN"
            name = "ANTHROPIC_AUTH_TOKEN" if is_token else "ANTHROPIC_API_KEY"
            self._environment[name] = model.api_key or "none"
        # The helper's key is the user's login too, so it goes only where that would.
        self._settings = _key_helper() if model.is_first_party and not model.api_key else {}

    async def send(self, model: Model, request: Request, *, cache_prefix: bool) -> CallResult:
        """Try once. Raises `RetryableError` if another try may succeed, else `CallError`."""
        body = body_of(model, request, cache_prefix=False)
        body.pop("cache_control", None)  # the CLI places its own marks
        environment = {"CLAUDE_CODE_MAX_OUTPUT_TOKENS": str(body.pop("max_tokens"))}
        if request.thinking == "disabled":
            environment["MAX_THINKING_TOKENS"] = "0"
        arguments = [self._program, *_ARGUMENTS, f"--model={body.pop('model')}"]
        if request.effort:
            arguments.append(f"--effort={request.effort}")
        system = body.pop("system", "")
        prompt = _plain_prompt(body, request)
        if prompt is None:
            # The CLI's input cannot carry earlier turns in order, nor tools that it does not run.
            prompt = f"Reply with exactly: {_IGNORED}"
            environment["CLAUDE_CODE_EXTRA_BODY"] = to_json(body).decode()
        # Without `client_composed`, "@notes.txt" reads a file and "/cost" runs a command.
        message = {"role": "user", "content": prompt}
        line = to_json({"type": "user", "message": message, "client_composed": True})
        with TemporaryDirectory(prefix="evalgate-") as name:
            folder = Path(name)
            (folder / "system.txt").write_bytes(system.encode(errors="replace"))
            # In a file, as the system limits the size of a variable.
            (folder / "settings.json").write_bytes(to_json({**self._settings, "env": environment}))
            arguments += ["--system-prompt-file", "system.txt", "--settings", "settings.json"]
            try:
                finished = await run_process(
                    arguments, stdin=line + b"\n", cwd=folder, env=self._environment
                )
            except OSError as error:
                raise _unusable(f"cannot be started ({error.strerror})") from None
        lines = [as_value(text) for text in finished.stdout.decode(errors="replace").split("\n")]
        events = [event for event in lines if isinstance(event, dict)]
        result = next((event for event in events if event.get("type") == "result"), None)
        if result is None:
            said = quoted(model, finished.stderr.decode(errors="replace"))
            if finished.code < 0:
                raise damaged(model, f"the Claude CLI was killed. {said}")
            raise _unusable(f"exited with code {finished.code} and no result ({said})")
        try:
            return _outcome(model, events, result)
        except (LookupError, TypeError, AttributeError):
            raise damaged(model, result) from None

    async def close(self) -> None:
        """No process outlives its call."""


def _plain_prompt(body: Json, request: Request) -> str | None:
    """Return the one user text, if the CLI's own arguments can say all the rest."""
    effort = {"output_config": {"effort": request.effort}} if request.effort else {}
    match body["messages"]:
        case [{"role": "user", "content": str(text)}] as messages:
            return text if body == {"messages": messages, **effort} else None
    return None


def _outcome(model: Model, events: list[Json], result: Json) -> CallResult:
    message = _first_message(events)
    if not message["stop_reason"]:
        raise _failure(model, result)
    used: dict[str, Json] = result.get("modelUsage") or {}
    if others := [name for name in used if not _is_id_of(model, name)]:
        raise _unusable(f'answered with "{others[0]}" in place of "{model.id}"')
    if totals := next(
        iter(used.values()), None
    ):  # of every request, the CLI's own continuations included
        message["usage"] = {
            "input_tokens": totals.get("inputTokens"),
            "output_tokens": totals.get("outputTokens"),
            "cache_read_input_tokens": totals.get("cacheReadInputTokens"),
            "cache_creation_input_tokens": totals.get("cacheCreationInputTokens"),
            "server_tool_use": {"web_search_requests": totals.get("webSearchRequests")},
        }
    outcome = result_of(model, ANTHROPIC.read_json(message), message)
    if _IGNORED in outcome.reply.text + outcome.reply.reasoning:
        raise _unusable("dropped this request's earlier turns, tools or settings")
    return outcome


def _is_id_of(model: Model, name: str) -> bool:
    """A cloud's id for a model adds a region, a date or a version to Anthropic's."""
    in_cloud = rf"([\w-]+\.)*anthropic\.{re.escape(model.id)}(-\d{{8}})?(-v\d+(:\d+)?)?"
    return (
        name.partition("@")[0] == model.id or name == model.id or bool(re.fullmatch(in_cloud, name))
    )


def _first_message(events: list[Json]) -> dict[str, Any]:
    """Return the reply to our request. After a cut or empty one, the CLI asks again by itself."""
    content: list[Json] = []
    stop_reason, started = None, False
    for event in events:
        if event.get("type") == "assistant" and event["message"].get("model") != "<synthetic>":
            content += event["message"]["content"]
            stop_reason = stop_reason or event["message"].get("stop_reason")
        elif event.get("type") == "stream_event":
            streamed = event["event"]
            if streamed["type"] == "message_start" and started:
                break
            started = True
            if streamed["type"] == "message_delta":
                stop_reason = streamed["delta"].get("stop_reason")
    return {"content": content, "stop_reason": stop_reason}


def _failure(model: Model, result: Json) -> CallError | RetryableError:
    said = str(result.get("result") or result.get("errors") or "")
    status = result.get("api_error_status")
    if not model.api_key and (status == 401 or (result.get("is_error") and "/login" in said)):
        message = (
            "the Claude CLI is not logged in. Log in to it, or set ANTHROPIC_API_KEY. "
            "Its settings files are not read, so an apiKeyHelper there does not count."
        )
        return RunStopped(Fault("auth", message), BAD_USAGE)
    if isinstance(status, int):
        return provider_error(model, status, said)
    if result.get("is_error") and not result.get("modelUsage"):
        return RetryableError("unreachable", quoted(model, said))
    return damaged(model, said)


def _unusable(problem: str) -> RunStopped:
    message = f"the Claude CLI {problem}. Update it, or set ANTHROPIC_API_KEY to do without it."
    return RunStopped(Fault("provider", message), BAD_USAGE)
