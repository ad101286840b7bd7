"""Pieces of content that several protocols share."""

import base64
import hashlib
import mimetypes
import re
from typing import Any

from evalgate.base.values import as_value
from evalgate.trials.calls import Attachment

_OPENED = re.compile(r"\s*<think>(.*?)(?:</think>\s*|\Z)", re.DOTALL)
# Some chat templates put the opening tag in the prompt, so the reply holds only the closing one.
_CLOSED = re.compile(r"(?<![`'\"])</think>\s*|</think>(?![`'\"])\s*")
_DATA_URL = re.compile(r"data:([^;,]*)[^,]*,")


def split_reasoning(text: str, reasoning: str) -> tuple[str, str]:
    """Move a reply's opening `<think>` section from its text to its reasoning."""
    if "think>" not in text:
        return text, reasoning
    if opened := _OPENED.match(text):
        return text[opened.end() :], reasoning + opened[1]
    is_json = as_value(text) is not text
    if "<think>" not in text and not is_json and (closed := _CLOSED.search(text)):
        return text[closed.end() :], reasoning + text[: closed.start()]
    return text, reasoning


def parts_of(content: Any) -> list[dict[str, Any]]:
    """Return a message's content as a list of parts, where plain text is short for one part."""
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


def text_of(content: Any) -> str:
    """Return the text parts of a request's content, one to a line."""
    return "\n".join(part["text"] for part in parts_of(content) if part.get("text"))


def arguments_of(arguments: Any) -> Any:
    """Decode a tool call's arguments. Those that are not JSON stay text, for the tool to refuse."""
    return as_value(arguments or {})


def inline_file(media_type: str, data: str) -> Attachment:
    """Refer to a file that a request holds as base64, of either alphabet, or as a data URL."""
    if head := _DATA_URL.match(data):
        media_type, data = head[1], data[head.end() :]
    content = base64.urlsafe_b64decode(data + "==")
    return Attachment(media_type, hashlib.sha256(content).hexdigest())


def linked_file(media_type: str, url: str) -> Attachment:
    """Refer to a file that a request names by URL. `media_type` is used if the URL shows none."""
    if url.startswith("data:"):
        return inline_file(media_type, url)
    return Attachment(mimetypes.guess_type(url.partition("?")[0])[0] or media_type, url=url)


def output_tokens(stated: int | None, prompt: int | None, total: int | None) -> int | None:
    """Count reasoning too: Gemini and xAI bill it, but show it only in the total."""
    if stated is None or prompt is None or total is None:
        return stated
    return max(stated, total - prompt)
