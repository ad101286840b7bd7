"""What can go wrong with a call, and what each provider's error means for the run."""

import re
import time
from collections.abc import Mapping
from email.utils import mktime_tz, parsedate_tz
from typing import Any, Literal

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

    def __init__(self, fault: Fault, exit_code: int = 3) -> None:
        super().__init__(fault)
        self.exit_code = exit_code


Cause = Literal["rate_limit", "server", "unreachable", "timeout", "damaged"]


class RetryableError(Exception):
    """One try failed, and another may succeed."""

    def __init__(self, cause: Cause, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.cause = cause
        self.retry_after = retry_after

    @property
    def may_be_billed(self) -> bool:
        return self.cause in ("timeout", "damaged")


_STATUS_OF_TYPE = {
    "invalid_request_error": 400,
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
    "request_too_large": 413,
    "rate_limit_error": 429,
}
_QUOTA = re.compile(
    r"enforced_spend_limit_reached|insufficient_quota|credit balance is too low|usage limit",
    re.IGNORECASE,
)
_TOO_LONG = re.compile(
    r"prompt is too long|context_length_exceeded|maximum context length|exceed\w* .*context",
    re.IGNORECASE,
)


def provider_error(
    model: Model, status: int, body: Any, headers: Mapping[str, str] | None = None
) -> CallError | RetryableError:
    """Interpret an error. One that came inside an HTTP 200 is known by its type or code."""
    body, headers = as_value(body), headers or {}
    error = body.get("error", body) if isinstance(body, dict) else body
    details = error if isinstance(error, dict) else {}
    if status == 200:
        code = details.get("code")
        status = (
            code if isinstance(code, int) else _STATUS_OF_TYPE.get(str(details.get("type")), 500)
        )
    whole = as_text(body)[:4000]
    said = f"HTTP {status}: {quoted(model, details.get('message') or error)}"
    if status == 402 or _QUOTA.search(whole):
        message = f'the quota for "{model.name}" is spent ({said}). Raise it or add credit.'
        return RunStopped(Fault("rate_limit", message))
    if status == 401 or (status == 403 and "moderation" not in whole):
        fix = f"Check {model.key_env}." if model.api_key else "No key was sent. Give it one."
        return RunStopped(Fault("auth", f"{model.address} denied access ({said}). {fix}"), 2)
    if status in (404, 405) or 300 <= status < 400:
        message = f'{model.address} does not serve "{model.id}" ({said}).'
        return RunStopped(Fault("provider", f"{message} Check the model's name and address."), 2)
    # Where the output cap is what does not fit, a setting is wrong and not the system.
    if status == 413 or (status == 400 and _TOO_LONG.search(whole) and "max_tokens" not in whole):
        message = f'the prompt is too long for "{model.name}" ({said})'
        return CallError(Fault("truncation", message), "failed")
    if status == 429:
        return RetryableError("rate_limit", said, _retry_after(headers))
    if (status in (408, 409) or status >= 500) and headers.get("x-should-retry") != "false":
        return RetryableError("server", said, _retry_after(headers))
    return CallError(Fault("provider", f'"{model.name}" rejected the request ({said})'))


def damaged(model: Model, body: Any) -> RetryableError:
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
