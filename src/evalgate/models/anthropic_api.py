"""The Anthropic SDK as a back end."""

import json
import os
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import aiohttp
import anthropic
import httpx2

from evalgate.base.values import to_json
from evalgate.models.anthropic_reply import outcome_of
from evalgate.models.anthropic_request import Json, body_of
from evalgate.models.backend import CallResult, limit_headers
from evalgate.models.faults import RetryableError, damaged, provider_error, quoted
from evalgate.models.model import Model
from evalgate.trials.calls import Request

_LONGEST_UNSTREAMED = 21_333  # tokens; the SDK's own line, past which idle connections get dropped


class Client:
    def __init__(self, model: Model) -> None:
        self._model = model
        self._messages_url = f"{model.base_url}/v1/messages"
        # Given no key, the SDK would look for one of the user's and send it to this server.
        key = model.api_key or "none"
        is_token = model.key_env == "ANTHROPIC_AUTH_TOKEN"
        self.sdk = anthropic.AsyncAnthropic(
            api_key=None if is_token else key,
            auth_token=key if is_token else None,
            base_url=model.base_url,
            default_headers=_without_environment_headers(model),
            max_retries=0,
            timeout=httpx2.Timeout(None, connect=10),
            open_telemetry=False,
            http_client=anthropic.DefaultAioHttpClient(follow_redirects=False, verify=_tls()),
        )

    async def send(self, model: Model, request: Request, *, cache_prefix: bool) -> CallResult:
        body = body_of(model, request, cache_prefix=cache_prefix)
        with translated_errors(model):
            if body["max_tokens"] > _LONGEST_UNSTREAMED:
                response, message = await self._stream(model, body)
            else:
                # Bytes in and out: the SDK's typed layers cost more CPU than the call itself.
                response = await self.sdk.post(
                    self._messages_url, cast_to=httpx2.Response, content=to_json(body)
                )
                message = _parsed(model, response.content)
        outcome = outcome_of(model, message)
        outcome.limits = limit_headers(response.headers.raw)
        return outcome

    async def _stream(self, model: Model, body: Json) -> tuple[httpx2.Response, Json]:
        body = json.loads(to_json(body))
        needed = {name: body.pop(name) for name in ("model", "max_tokens", "messages")}
        async with self.sdk.messages.stream(**needed, extra_body=body) as stream:
            try:
                message = await stream.get_final_message()
            except (AssertionError, RuntimeError, ValueError, LookupError) as error:
                raise damaged(model, str(error) or "no events") from None
        return stream.response, message.to_dict(mode="json", exclude_none=True, warnings=False)

    async def submit_batch(self, bodies: dict[str, Json]) -> str:
        entries = [{"custom_id": name, "params": body} for name, body in bodies.items()]
        with translated_errors(self._model):
            response = await self.sdk.post(
                f"{self._messages_url}/batches",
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
        await self.sdk.close()


@cache
def _tls() -> ssl.SSLContext:
    """Reading the certificates costs more than a small run, and a server makes many of those."""
    return httpx2.create_ssl_context()


@contextmanager
def translated_errors(model: Model) -> Iterator[None]:
    try:
        yield
    except anthropic.APIStatusError as error:
        raise provider_error(model, error.status_code, error.body, error.response.headers) from None
    except (anthropic.APIConnectionError, httpx2.TransportError, aiohttp.ClientError) as error:
        root: BaseException = error
        while root.__cause__ and not isinstance(root, aiohttp.ClientError):
            root = root.__cause__
        unsent = isinstance(root, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError)
        raise RetryableError(
            "unreachable" if unsent else "damaged", quoted(model, str(root))
        ) from None


def _parsed(model: Model, content: bytes) -> Any:
    try:
        return json.loads(content)
    except (ValueError, RecursionError):
        raise damaged(model, content.decode(errors="replace")) from None


def _without_environment_headers(model: Model) -> dict[str, Any]:
    """The SDK adds these to every request; they may hold secrets meant for the usual server."""
    if model.key_env in ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"):
        return {}
    lines = os.environ.get("ANTHROPIC_CUSTOM_HEADERS", "").splitlines()
    return {line.partition(":")[0].strip(): anthropic.omit for line in lines if ":" in line}
