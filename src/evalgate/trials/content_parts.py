"""The parts of a message's content, as OpenAI, Anthropic, Gemini and Inspect write them."""

from collections.abc import Mapping
from typing import Any

from evalgate.base.values import as_text

_TEXT = ("text", "input_text", "output_text", "refusal")
_FILES = ("image", "image_url", "input_image", "document", "file", "input_file", "pdf")
_GEMINI_FILES = ("inline_data", "inlineData", "file_data", "fileData")
_OTHER_MEDIA = ("audio", "input_audio", "audio_url", "video", "video_url")
# The keys under which a part, or a mapping inside it, names its file.
_PLACES: tuple[str, ...] = (
    "image_url",
    "image",
    "document",
    "file",
    "source",
    "path",
    "url",
    "file_url",
)
_PLACES += ("file_uri", "fileUri", *_GEMINI_FILES)
_MEDIA_TYPES = ("media_type", "mime_type", "mimeType")


def is_content(value: Any) -> bool:
    """Tell whether a value is a list of content parts: texts and files, with at least one typed."""
    if not isinstance(value, list) or not any(isinstance(part, Mapping) for part in value):
        return False
    return all(
        text_of(part) is not None or file_of(part) is not None or is_other_media(part)
        for part in value
    ) and any(isinstance(part, Mapping) and ("type" in part or file_of(part)) for part in value)


def text_of(part: Any) -> str | None:
    """Return a text part's text; None for any other part, a model's reasoning included."""
    if isinstance(part, str):
        return part
    if not isinstance(part, Mapping) or part.get("thought"):
        return None
    source = part.get("source")
    if isinstance(source, Mapping) and source.get("type") == "text":  # a plain-text document
        return as_text(source.get("data"))
    if part.get("type", "text") not in _TEXT:
        return None
    text = next((part[k] for k in ("text", "content", "refusal") if part.get(k) is not None), None)
    return text if isinstance(text, str) else None


def file_of(part: Any) -> str | None:
    """Return the path, URL or data URL of a part's picture or document; else None."""
    if not isinstance(part, Mapping):
        return None
    if part.get("type") in _FILES or ("type" not in part and any(map(part.get, _GEMINI_FILES))):
        return _named_file(part) if text_of(part) is None else None
    return None


def is_other_media(part: Any) -> bool:
    """Tell whether a part is sound or video, or a file that only one provider's account holds."""
    if not isinstance(part, Mapping):
        return False
    kind = part.get("type")
    return kind in _OTHER_MEDIA or (kind in _FILES and "file_id" in as_text(part))


def _named_file(part: Mapping[str, Any]) -> str | None:
    media_type = next(filter(None, map(part.get, _MEDIA_TYPES)), None)
    if media_type and isinstance(data := part.get("data") or part.get("base64"), str):
        return data if data.startswith("data:") else f"data:{media_type};base64,{data}"
    for value in map(part.get, _PLACES):
        if found := _named_file(value) if isinstance(value, Mapping) else value:
            return found if isinstance(found, str) else None
    return None
