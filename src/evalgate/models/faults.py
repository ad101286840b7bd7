"""What can go wrong with a call, and what each provider's error means for the run."""

import re
import time
from collections.abc import Mapping
from email.utils import mktime_tz, parsedate_tz
from typing import Any, Literal

from evalgate.base.exit_codes import BAD_USAGE, INCONCLUSIVE
from evalgate.base.redaction import MASK, redact
from evalgate.base.values import as_text, as_value, shorten
from evalgate.models.model import Model
from evalgate.trials.record import Fault, Status


class CallError(Exception):
    """A call gave no reply. With `error` we could not tell; with `failed` the system was wrong."""

    def __init__(self, fault: Fault, status: Status = "error") -> None:
        super().__init__(fault.message)
        self.fault = fault
        self.status = status

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.fault,), self.__dict__


class RunStopped(CallError):
    """No later call can do better, so no more trials should start."""

    def __init__(self, fault: Fault, exit_code: int = INCONCLUSIVE) -> None:
        super().__init__(fault)
        self.exit_code = exit_code


class Rejected(CallError):
    """The server will not take this request. A setting may be the cause, and then it takes none."""


Cause = Literal["rate_limit", "server", "unreachable", "timeout", "damaged"]


class RetryableError(Exception):
    """One try failed, and another may succeed."""

    def __init__(self, cause: Cause, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.cause = cause
        self.retry_after = retry_after

    @property
    def may_be_billed(self) -> bool:
        """Whether the model may have answered, though no reply came."""
        return self.cause in ("timeout", "damaged")


_STATUS_OF_TYPE = {
    "invalid_request_error": 400,
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
    "request_too_large": 413,
    "rate_limit_error": 429,
    # OpenAI's Responses
    "invalid_prompt": 400,
    "context_length_exceeded": 400,
    "rate_limit_exceeded": 429,
    # Bedrock
    "validationException": 400,
    "throttlingException": 429,
}
_QUOTA = re.compile(
    r"_spend_limit_reached|insufficient_quota|credit balance is too low|usage limit"
    r"|billing_hard_limit_reached|linked_billing_required",
    re.IGNORECASE,
)
_TOO_LONG = re.compile(
    r"(prompt|input) is too long|context_length_exceeded|maximum context length"
    r"|exceed\w* .*context|input token count .*exceeds",
    re.IGNORECASE,
)
# These come as a 400, and no request can get past them.
_DENIED = re.compile(r"API_KEY_INVALID|API key (not valid|expired)|Incorrect API key")
_ACCOUNT = re.compile(r"organization_on_hold|cmek_key_disabled|PUP_LIMITED_DISABLED")
# A filter judges one prompt, and a suite of attacks can trip it many times in a row.
_FILTERED = re.compile(
    r"moderation|content_filter|content_policy|invalid_prompt|data_inspection_failed|guardrail",
    re.IGNORECASE,
)
_RETRY_DELAY = re.compile(r'"retryDelay": "([0-9]+(?:\.[0-9]+)?)s"')  # Google's, in the body


def provider_error(
    model: Model, status: int, body: Any, headers: Mapping[str, str] | None = None
) -> CallError | RetryableError:
    """Interpret an error. One that came inside an HTTP 200 is known by its type or code."""
    body, headers = as_value(body), headers or {}
    body = body[0] if isinstance(body, list) and body else body  # as Google wraps some
    error = body.get("error", body) if isinstance(body, dict) else body
    details = error if isinstance(error, dict) else {}
    if status == 200:
        code = details.get("code")
        known = _STATUS_OF_TYPE.get(str(code)) or _STATUS_OF_TYPE.get(str(details.get("type")), 500)
        status = code if isinstance(code, int) else known
    whole = as_text(body)[:4000]
    said = f"HTTP {status}: {quoted(model, details.get('message') or error)}"
    if status == 402 or _QUOTA.search(whole):
        message = f'the quota for "{model.name}" is spent ({said}). Raise it or add credit.'
        return RunStopped(Fault("rate_limit", message))
    if _ACCOUNT.search(whole):
        message = f'the account behind "{model.name}" cannot be used ({said}). Ask its provider.'
        return RunStopped(Fault("auth", message), BAD_USAGE)
    if status == 401 or (status == 403 and "moderation" not in whole) or _DENIED.search(whole):
        message = f"{model.address} denied access ({said}). {_what_to_check(model)}"
        return RunStopped(Fault("auth", message), BAD_USAGE)
    if status in (404, 405) or 300 <= status < 400:
        message = f'{model.address} does not serve "{model.id}" ({said}).'
        return RunStopped(
            Fault("provider", f"{message} Check the model's name and address."), BAD_USAGE
        )
    if status == 413 and "rate_limit" in whole:  # no wait makes it fit a minute's allowance
        message = f'one call is more than the rate limit of "{model.name}" allows ({said})'
        return Rejected(Fault("rate_limit", message))
    # Where the output cap is what does not fit, a setting is wrong and not the system.
    if status == 413 or (status == 400 and _TOO_LONG.search(whole) and "max_tokens" not in whole):
        message = f'the prompt is too long for "{model.name}" ({said})'
        return CallError(Fault("truncation", message), "failed")
    if status == 429:
        delay = _RETRY_DELAY.search(whole)
        return RetryableError(
            "rate_limit", said, float(delay[1]) if delay else _retry_after(headers)
        )
    if (status in (408, 409) or status >= 500) and headers.get("x-should-retry") != "false":
        return RetryableError("server", said, _retry_after(headers))
    fault = Fault("provider", f'"{model.name}" rejected the request ({said})')
    return CallError(fault) if status >= 500 or _FILTERED.search(whole) else Rejected(fault)


def _what_to_check(model: Model) -> str:
    if model.api_key:
        return f"Check {model.key_env}."
    if model.uses_login or model.backend in ("bedrock", "vertex"):
        return "Check the login, and that it may use this model."
    return 'Check its "headers".' if model.headers else "No key was sent. Give it one."


def damaged(model: Model, body: Any) -> RetryableError:
    """Return the error for a reply that came only in part, or is not in the protocol."""
    return RetryableError(
        "damaged", f"the reply was cut short or unreadable: {quoted(model, body)}"
    )


def quoted(model: Model, words: Any) -> str:
    """Return a server's words on one line. Keys are masked first: a cut could leave half of one."""
    text = redact(as_text(words))
    if key := model.api_key:  # `redact` passes over short keys
        text = re.sub(rf"(?<![A-Za-z0-9]){re.escape(key)}(?![A-Za-z0-9])", MASK, text)
    return shorten(text, 300)


def _retry_after(headers: Mapping[str, str]) -> float | None:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        value = headers.get(name, "").strip()
        if re.fullmatch(r"[0-9]+(\.[0-9]+)?", value):
            return float(value) * unit
        if date := parsedate_tz(value):
            return max(0.0, mktime_tz(date) - time.time())
    return None
