"""A step that is an HTTP endpoint: JSON in, a path to the answer out."""

from typing import Any

import httpx2

from evalgate.base.errors import UsageError, describe_error
from evalgate.base.files.text import MEGABYTE
from evalgate.base.processes import OUTPUT_LIMIT_MB
from evalgate.base.template import fill_in
from evalgate.base.values import as_text, as_value, at_path, shorten, to_json
from evalgate.base.variables import fill, fill_environment
from evalgate.runner.inputs import described_files, for_code
from evalgate.runner.prepared_step import PreparedStep
from evalgate.runner.state import StepFault, TrialState
from evalgate.runner.steps import Repairs
from evalgate.runner.steps.history import note_lost_history
from evalgate.runner.steps.result import as_result, record_result, time_limit
from evalgate.runner.steps.streamed import is_streamed, joined_answer
from evalgate.spec.step import Http
from evalgate.trials import Attempt

# These say nothing about the answer's quality.
_NO_VERDICT = {
    **dict.fromkeys((401, 403, 407), "auth"),
    **dict.fromkeys((408, 504), "timeout"),
    **dict.fromkeys((502, 503, 529), "provider"),
    429: "rate_limit",
}


def target(http: Http) -> tuple[str, dict[str, str]]:
    """Return the address and headers, with the environment variables that they name."""
    url = fill(http.url, http.place)
    fill(http.url.partition("?")[2], http.place, secret=True)  # a query is where keys go
    if not url.startswith(("http://", "https://")):
        raise UsageError("the url must start with http:// or https://.", http.place)
    return url, fill_environment(http.headers, http.place)


async def perform(
    state: TrialState, prepared: PreparedStep, attempt: Attempt, repairs: Repairs
) -> None:
    """Call the endpoint and record its answer. No reply, or no 2xx status, raises `StepFault`."""
    http = prepared.step.http
    assert http
    body = _body(state, prepared, repairs)
    async with time_limit(prepared.step, attempt):
        try:
            status, content_type, text = await _send(state.services.http, http, body)
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            problem = f"no reply from the endpoint: {describe_error(error)}"
            raise StepFault("provider", problem, "error") from None
    if not 200 <= status < 300:
        problem = f"the endpoint answered {status}: {shorten(text, 2000)}"
        kind = _NO_VERDICT.get(status)
        raise StepFault(kind or "crash", problem, "error" if kind else "failed")
    record_result(as_result(_answer(http, content_type.lower(), text)), state, prepared, attempt)
    if prepared.body is not None:
        note_lost_history(state, prepared, attempt, 'Put "{{ history }}" in its `body`.')


def _answer(http: Http, content_type: str, text: str) -> Any:
    if is_streamed(content_type, text):
        return joined_answer(content_type, text, http.output)
    try:
        return at_path(as_value(text), http.output) if http.output else as_value(text)
    except LookupError:
        problem = f'the reply has no "{http.output}": {shorten(text, 200)}'
        raise StepFault("crash", problem) from None


def _body(state: TrialState, prepared: PreparedStep, repairs: Repairs) -> Any:
    case = state.job.case
    if prepared.body is not None:
        values = for_code(state.template_values(), case, remote=True)
        return fill_in(prepared.body, values, case.spellings)
    plain = state.input is not None and not prepared.template and not prepared.step.depends_on
    body = {"input": for_code(state.input, case, remote=True) if plain else state.prompt(prepared)}
    if case.attachments:
        body["attachments"] = described_files(state, remote=True)
    if state.history:
        body["history"] = state.earlier_turns
    return body | ({"feedback": repairs[-1][1]} if repairs else {})


async def _send(client: httpx2.AsyncClient, http: Http, body: Any) -> tuple[int, str, str]:
    url, headers = target(http)
    if http.method == "GET":
        fields = body if isinstance(body, dict) else {"input": body}
        address = httpx2.URL(url).copy_merge_params({k: as_text(v) for k, v in fields.items()})
        reply = client.stream("GET", address, headers=headers)
    else:
        all_headers = httpx2.Headers({"content-type": "application/json"})
        all_headers.update(headers)
        reply = client.stream(http.method, url, headers=all_headers, content=to_json(body))
    async with reply as response:
        parts, size = [], 0
        async for part in response.aiter_text():
            parts.append(part)
            if (size := size + len(part)) > OUTPUT_LIMIT_MB * MEGABYTE:
                raise StepFault("crash", f"the reply is over the limit of {OUTPUT_LIMIT_MB} MB.")
        return response.status_code, response.headers.get("content-type", ""), "".join(parts)
