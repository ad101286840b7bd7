"""Whether a model is still served, and until when."""

import asyncio
import re
from dataclasses import dataclass
from datetime import date, datetime

from evalgate.base.redaction import register_secret
from evalgate.models.faults import CallError, RetryableError
from evalgate.models.model import Model
from evalgate.models.support import require_access
from evalgate.trials.record import Fault

_TIMEOUT = 15


@dataclass(frozen=True)
class Lifecycle:
    """What the provider says of a model's life."""

    stage: str  # active, deprecated or retired
    retires: date | None = None


def retirement(model: Model) -> date | None:
    """Return the day on which the installed SDK says that the model retires. No network."""
    if model.family != "claude":
        return None
    from anthropic.resources.messages import DEPRECATED_MODELS

    if not (day := DEPRECATED_MODELS.get(model.id)):
        return None
    return datetime.strptime(re.sub(r"(?<=\d)(st|nd|rd|th)", "", day), "%B %d, %Y").date()


async def describe_model(model: Model) -> Lifecycle | None:
    """Ask the provider, at no cost. None where it cannot say. Raises `CallError`."""
    if model.backend != "anthropic":
        return None
    require_access(model)
    from evalgate.models.anthropic_sdk import SdkTransport, translated_errors

    register_secret(model.api_key)
    client = SdkTransport(model)
    try:
        with translated_errors(model):
            found = await asyncio.wait_for(client.sdk.models.retrieve(model.id), _TIMEOUT)
    except (RetryableError, TimeoutError) as failure:
        message = f"{model.address} did not answer ({str(failure) or 'timed out'})."
        raise CallError(Fault("provider", message)) from None
    except CallError as error:
        # Other servers seldom have this route, so their 404 says nothing about the model.
        if error.fault.kind == "provider" and not model.is_first_party:
            return None
        raise
    finally:
        await client.close()
    stage, retires = getattr(found, "lifecycle", None), getattr(found, "retires_at", None)
    day = retires.date() if isinstance(retires, datetime) else None
    return Lifecycle(stage, day) if stage else None
