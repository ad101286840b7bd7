"""Parts of a request that every protocol needs."""

import base64
import hashlib
from pathlib import Path
from typing import Any

from evalgate.base.values import as_text
from evalgate.models.faults import CallError
from evalgate.trials.calls import Attachment, Request
from evalgate.trials.record import Fault

Json = dict[str, Any]
PDF = "application/pdf"


def system_text(request: Request, *, with_schema: bool) -> str:
    """Return all system text, and the schema in words for a server that may not enforce it."""
    parts = [request.system, *(m.content for m in request.messages if m.role == "system")]
    if with_schema and request.schema:
        parts.append(f"Reply with only JSON that fits this JSON Schema:\n{as_text(request.schema)}")
    return "\n\n".join(filter(None, parts))


def never_blank(text: str) -> str:
    """Claude and Gemini refuse a message with nothing in it."""
    return text if text.strip() else "(empty)"


def file_content(attachment: Attachment) -> bytes:
    """Read an attached file. Raises `CallError` unless it is still what its digest says."""
    try:
        content = Path(attachment.path).read_bytes()
    except OSError as error:
        raise _unusable(attachment, f"cannot be read ({error.strerror}). Restore it.") from None
    if attachment.digest not in ("", hashlib.sha256(content).hexdigest()):
        raise _unusable(attachment, "has changed since its case was read. Run again.")
    return content


def as_base64(attachment: Attachment) -> str:
    """Return an attached file's content as a request carries it."""
    return base64.b64encode(file_content(attachment)).decode()


def as_url(attachment: Attachment) -> str:
    """Return a file's content as a data URL, or else its web address."""
    if not attachment.path:
        return attachment.url
    return f"data:{attachment.media_type};base64,{as_base64(attachment)}"


def pdf_fields(attachment: Attachment) -> Json:
    """Return a PDF as OpenAI takes it. The model sees the name, which the reply's key does not."""
    return {"filename": "document.pdf", "file_data": as_url(attachment)}


def _unusable(attachment: Attachment, problem: str) -> CallError:
    return CallError(Fault("provider", f"the attached file {attachment.path} {problem}"))
