"""Anthropic's SDK, for what needs it: the clouds, logins, batches and the list of models."""

import asyncio
import json
import logging
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import Any

import anthropic
import httpx2

from evalgate.base.errors import describe_error
from evalgate.base.exit_codes import BAD_USAGE
from evalgate.base.redaction import register_secret
from evalgate.base.values import to_json
from evalgate.models.bodies.shared import Json
from evalgate.models.client import Response, environment_headers, extra_headers
from evalgate.models.faults import (
    CallError,
    Cause,
    RetryableError,
    RunStopped,
    damaged,
    provider_error,
    quoted,
)
from evalgate.models.model import Model
from evalgate.models.providers import variable
from evalgate.trials.record import Fault

_FOUNDRY = "https://ai.azure.com/.default"  # the scope of its tokens
_LOGINS = {
    "bedrock": "Log in to AWS, or set AWS_BEARER_TOKEN_BEDROCK.",
    "vertex": "Run `gcloud auth application-default login`, or set GOOGLE_APPLICATION_CREDENTIALS.",
    "foundry": "Run `az login`, or set ANTHROPIC_FOUNDRY_API_KEY.",
    "anthropic": "Check the profile or workload identity, or set ANTHROPIC_API_KEY.",
}


class SdkTransport:
    """The SDK signs and routes each request. Our own parsers read the replies."""

    def __init__(self, model: Model) -> None:
        self._model = model
        with translated_errors(model):
            self.sdk = _sdk_client(model)

    async def post(self, path: str, body: Json) -> Response:
        """Return the whole response. Raises `RunStopped` if the login fails."""
        # The SDK rewrites a Messages body for each cloud, and leaves bytes as they are.
        sent: Json = {"content": to_json(body)}
        if self._model.family == "claude":
            sent = {"body": json.loads(sent["content"])}
        with translated_errors(self._model):
            try:
                response = await self.sdk.post(path, cast_to=httpx2.Response, **sent)
            except anthropic.APIStatusError as error:
                response = error.response
        return Response(response.status_code, response.headers.raw, response.content)

    async def submit_batch(self, bodies: dict[str, Json]) -> str:
        """Submit requests by their names, and return the batch's id."""
        entries = [{"custom_id": name, "params": body} for name, body in bodies.items()]
        with translated_errors(self._model):
            response = await self.sdk.post(
                "/v1/messages/batches",
                cast_to=httpx2.Response,
                content=to_json({"requests": entries}),
            )
        match _parsed(self._model, response.content):
            case {"id": str(batch_id)}:
                return batch_id
        raise damaged(self._model, response.text)

    async def batch_results(self, batch_id: str) -> dict[str, Json] | None:
        """Return None while the batch runs, and no results if the provider has dropped it."""
        batches = self.sdk.messages.batches
        with translated_errors(self._model):
            try:
                if (await batches.retrieve(batch_id)).processing_status != "ended":
                    return None
                return {
                    line.custom_id: line.result.to_dict(mode="json", warnings=False)
                    async for line in await batches.results(batch_id)
                }
            except anthropic.NotFoundError:
                return {}
            except (ValueError, AttributeError) as error:
                raise damaged(self._model, str(error)) from None

    async def close(self) -> None:
        """Close every connection."""
        await self.sdk.close()


def _sdk_client(model: Model) -> Any:
    # The SDK adds the environment's headers by itself, though they may be for another server.
    omitted = dict.fromkeys(map(str.lower, environment_headers()), anthropic.omit)
    options: Json = {
        "base_url": model.base_url,
        "default_headers": omitted | extra_headers(model),
        "max_retries": 0,
        "timeout": httpx2.Timeout(None, connect=10),
        "open_telemetry": False,
        "http_client": anthropic.DefaultAsyncHttpxClient(follow_redirects=False),
    }
    key = model.api_key or None
    if model.backend == "bedrock":
        return anthropic.AsyncAnthropicBedrock(api_key=key, aws_region=model.region, **options)
    if model.backend == "vertex":
        options |= {"region": model.region, "project_id": model.project}
        return anthropic.AsyncAnthropicVertex(access_token=key, **options)
    if model.backend == "foundry":
        login = _entra_login() if model.uses_login else None
        return anthropic.AsyncAnthropicFoundry(
            api_key=key, azure_ad_token_provider=login, **options
        )
    if model.uses_login:
        options["base_url"] = variable("ANTHROPIC_BASE_URL") or None  # else the profile's own
        return anthropic.AsyncAnthropic(**options)
    # Given no key, the SDK would look for one of the user's and send it to this server.
    return anthropic.AsyncAnthropic(api_key=key or "none", **options)


def _entra_login() -> Callable[[], Awaitable[str]]:
    """Return a source of Entra ID tokens. Azure's default chain would ask a metadata address."""
    from azure import identity

    logging.getLogger("azure").setLevel(logging.CRITICAL)  # it logs the failure that it raises
    logins: list[Any] = [identity.EnvironmentCredential(), identity.AzureCliCredential()]
    if variable("AZURE_FEDERATED_TOKEN_FILE"):
        logins.insert(1, identity.WorkloadIdentityCredential())
    fetch = identity.get_bearer_token_provider(identity.ChainedTokenCredential(*logins), _FOUNDRY)
    one_at_a_time = asyncio.Lock()  # the others then find the token kept

    async def token() -> str:
        async with one_at_a_time:
            found: str = await asyncio.to_thread(fetch)
        register_secret(found)
        return found

    return token


@contextmanager
def translated_errors(model: Model) -> Iterator[None]:
    """Raise what goes wrong in the SDK as `CallError` or `RetryableError`."""
    try:
        yield
    except anthropic.APIStatusError as error:
        raise provider_error(model, error.status_code, error.body, error.response.headers) from None
    except (anthropic.APIConnectionError, httpx2.TransportError) as error:
        cause = error if isinstance(error, httpx2.TransportError) else error.__cause__
        if not isinstance(cause, httpx2.TransportError):  # of the service that gives credentials
            raise RetryableError("unreachable", quoted(model, str(error))) from None
        unsent = isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout | httpx2.ProxyError)
        kind: Cause = "unreachable" if unsent else "damaged"
        raise RetryableError(kind, quoted(model, describe_error(cause))) from None
    except (CallError, RetryableError, TimeoutError):
        raise
    except Exception as error:  # each cloud's login library has errors of its own
        if model.api_key or not (model.uses_login or model.backend in ("bedrock", "vertex")):
            raise
        message = f'model "{model.name}" cannot log in ({quoted(model, str(error))}).'
        raise RunStopped(Fault("auth", f"{message} {_LOGINS[model.backend]}"), BAD_USAGE) from None


def _parsed(model: Model, content: bytes) -> Any:
    try:
        return json.loads(content)
    except (ValueError, RecursionError):
        raise damaged(model, content.decode(errors="replace")) from None
