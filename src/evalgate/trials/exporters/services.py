"""The services that take spans: any OTLP collector, and Langfuse."""

import logging
import os
import time
from collections.abc import Sequence
from typing import Any, Protocol
from urllib.parse import urlsplit

import httpx2
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.exporter.otlp.proto.http import trace_exporter
from opentelemetry.sdk.trace.export import SpanExportResult

from evalgate.base.errors import UsageError
from evalgate.base.redaction import redact, register_secret
from evalgate.base.values import digest, shorten
from evalgate.spec.exporters import Exporter
from evalgate.trials import Trial
from evalgate.trials.exporters.spans import Spans, measured_scores

TIMEOUT_SECONDS = 10
_BUSY = (429, 502, 503, 504)
_PAUSES = (1, 4, 0)  # seconds, where the service names no wait
_LONGEST_PAUSE = 120
_LANGFUSE_CLOUD = "https://cloud.langfuse.com"
_SCORES_A_POST = 100


class Service(Protocol):
    """A place that takes trials. `name` is what messages call it."""

    name: str

    def send(self, trials: Sequence[Trial]) -> None:
        """Deliver all of these, or raise a `UsageError` that says why not."""

    def close(self) -> None:
        """Release its connections."""


class _LastLogMessage(logging.Handler):
    """The OpenTelemetry exporter says why it failed only in its log."""

    text = ""

    def emit(self, record: logging.LogRecord) -> None:
        self.text = record.getMessage()


class Collector:
    """An OpenTelemetry collector, reached by OTLP over HTTP."""

    def __init__(self, exporter: Exporter) -> None:
        url = os.environ.get("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")
        if exporter.url or not url:
            base = _address(exporter, "OTEL_EXPORTER_OTLP_ENDPOINT")
            url = f"{base.removesuffix('/v1/traces')}/v1/traces"
        self.name = _host(url, exporter)
        self._include_text = exporter.include_text
        self._otlp = trace_exporter.OTLPSpanExporter(url, headers=_headers(exporter))
        self._complaint = _LastLogMessage()
        logging.getLogger(trace_exporter.__name__).addHandler(self._complaint)

    def send(self, trials: Sequence[Trial]) -> None:
        """Deliver the trials' spans, or raise `UsageError`."""
        spans = [span for trial in trials for span in Spans(trial, self._include_text).all]
        if self._otlp.export(spans) is not SpanExportResult.SUCCESS:
            raise _refused(self.name, self._complaint.text)

    def close(self) -> None:
        """Release its connections."""
        self._otlp.shutdown()  # type: ignore[no-untyped-call]
        logging.getLogger(trace_exporter.__name__).removeHandler(self._complaint)


class Langfuse:
    """It has a client of its own: OpenTelemetry's would add headers meant for another service."""

    def __init__(self, exporter: Exporter) -> None:
        url = _address(exporter, "LANGFUSE_BASE_URL", "LANGFUSE_HOST", default=_LANGFUSE_CLOUD)
        self.name = _host(url, exporter)
        self._include_text = exporter.include_text
        keys = (
            _secret(exporter.public_key_env, exporter),
            _secret(exporter.secret_key_env, exporter),
        )
        self._client = httpx2.Client(
            base_url=url.partition("/api/public")[0] + "/api/public",
            auth=keys,
            headers={"x-langfuse-ingestion-version": "4", **_headers(exporter)},
            timeout=TIMEOUT_SECONDS,
        )

    def send(self, trials: Sequence[Trial]) -> None:
        """Deliver the trials' spans and then their scores, or raise `UsageError`."""
        traces = [Spans(trial, self._include_text, for_langfuse=True) for trial in trials]
        body = encode_spans([span for trace in traces for span in trace.all]).SerializeToString()
        protobuf = {"content-type": "application/x-protobuf"}
        self._require(self._post("/otel/v1/traces", content=body, headers=protobuf))
        scores = [
            {
                "id": digest([trace.trace_id, score.name]),  # sent again, it replaces itself
                "traceId": trace.trace_id,
                "observationId": trace.root_id,
                "name": score.name,
                "value": score.score,
                "dataType": "NUMERIC",
                "comment": trace.text(score.reason),
            }
            for trial, trace in zip(trials, traces, strict=True)
            for score in measured_scores(trial)
        ]
        for start in range(0, len(scores), _SCORES_A_POST):
            self._send_scores(scores[start : start + _SCORES_A_POST])

    def _send_scores(self, scores: list[dict[str, Any]]) -> None:
        """Send a list, as the rate limit counts requests. An older server takes one at a time."""
        response = self._post("/scores", json=scores)
        if response.status_code == 400:
            for score in scores:
                self._require(self._post("/scores", json=score))
        else:
            self._require(response)

    def _post(self, path: str, **request: Any) -> httpx2.Response:
        for pause in _PAUSES:
            try:
                response = self._client.post(path, **request)
            except httpx2.HTTPError as error:
                raise _refused(self.name, str(error) or type(error).__name__) from None
            asked = response.headers.get("retry-after", "").partition(".")[0]
            wait = int(asked) if asked.isdecimal() else pause
            if response.status_code not in _BUSY or not pause or wait > _LONGEST_PAUSE:
                break
            time.sleep(wait)
        return response

    def _require(self, response: httpx2.Response) -> None:
        status = response.status_code
        if status in _BUSY:
            raise _refused(self.name, f"status {status}", "It is busy or over its rate limit.")
        if status == 207:
            raise _refused(self.name, response.text, "It took only some of the scores.")
        if not response.is_success:
            raise _refused(self.name, f"status {status}")

    def close(self) -> None:
        """Release its connections."""
        self._client.close()


def _address(exporter: Exporter, *variables: str, default: str = "") -> str:
    if url := exporter.url or next(filter(None, map(os.environ.get, variables)), default):
        return url.strip().rstrip("/")
    problem = f"the {exporter.type} exporter has no address. Give it a url, or set {variables[0]}."
    raise UsageError(problem, exporter.place)


def _host(url: str, exporter: Exporter) -> str:
    """Name a service in messages without the credentials that its address may hold."""
    try:
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname:
            return f"{parts.hostname}:{parts.port}" if parts.port else parts.hostname
    except ValueError:
        pass
    problem = f"the {exporter.type} exporter's address is not valid."
    raise UsageError(f"{problem} Write it as https://HOST or http://HOST:PORT.", exporter.place)


def _headers(exporter: Exporter) -> dict[str, str]:
    return {header: _secret(name, exporter) for header, name in exporter.headers_env.items()}


def _secret(variable: str, exporter: Exporter) -> str:
    if not (value := os.environ.get(variable, "").strip()):
        # Someone may have pasted the secret itself in place of its variable's name.
        name = variable if variable.isidentifier() and variable.isupper() else "that it names"
        problem = f"the {exporter.type} exporter needs the environment variable {name}. Set it."
        raise UsageError(problem, exporter.place)
    register_secret(value)
    return value


def _refused(name: str, why: str, advice: str = "Check its address and keys.") -> UsageError:
    reason = shorten(redact(why), 200).rstrip(".")
    return UsageError(f"{name} did not take them ({reason}). {advice}")
