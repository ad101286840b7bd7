"""Where a case's values name its pictures and PDFs."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from evalgate.base.values import as_text, as_value
from evalgate.trials.calls import Attachment, Message
from evalgate.trials.chats import file_part, is_chat, read_chat
from evalgate.trials.content_parts import file_of, is_content

# A case's files, each under the path, URL or data URL by which the case names it.
Attachments = Mapping[str, Attachment]
# The name of a file that the input does not name but is the text of, as a folder's PDF is.
TEXT_OF = ""


def structured(value: Any) -> Any:
    """Return the chat or content parts that a table's cell holds as JSON; else the value."""
    if isinstance(value, str) and value.startswith("[") and value.rstrip().endswith("]"):
        listed = as_value(value)
        return listed if is_chat(listed) or is_content(listed) else value
    return value


def swap_files(
    value: Any,
    files: Attachments,
    bare: Callable[[str, Attachment], str],
    in_part: Callable[[str, Attachment], str] | None = None,
) -> Any:
    """Return a copy of a value with other names for its files. Each callback gets the old name.

    `bare` renames a text that is a file's name, and `in_part` the file of a content part.
    """
    if isinstance(value, str):
        return bare(value, files[value]) if value and value in files else value
    if (name := file_of(value)) and name in files:
        new = (in_part or bare)(name, files[name])
        return value if new == name else file_part(files[name].media_type, new)
    if isinstance(value, Mapping):
        return {key: swap_files(item, files, bare, in_part) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [swap_files(item, files, bare, in_part) for item in value]
    return value


def files_in(value: Any, files: Attachments) -> list[Attachment]:
    """Return the files that a value names, in order."""
    found: list[Attachment] = []

    def collect(name: str, file: Attachment) -> str:
        found.append(file)
        return name

    swap_files(structured(value), files, collect)
    return found


def messages_in(given: Any, files: Attachments) -> list[Message]:
    """Return an input as messages: a chat's own, or else one from the user. Never none."""
    if TEXT_OF in files:
        return [Message("user", attachments=[files[TEXT_OF]])]
    given = structured(given)
    if is_chat(given) or is_content(given):
        chat = given if is_chat(given) else [{"role": "user", "content": given}]
        return read_chat(chat, files.get) or [Message("user")]
    text = as_text(swap_files(given, files, label) if files else given)
    return [Message("user", text, attachments=files_in(given, files) if files else [])]


def readable_input(given: Any, files: Attachments, *, last: bool = False) -> Any:
    """Return a chat or content parts as text, or with `last` the final message; else the input."""
    if not is_chat(given) and not is_content(given):
        return given
    messages = messages_in(given, files)
    return messages[-1].content if last or len(messages) == 1 else transcript(messages)


def transcript(messages: Iterable[Message]) -> str:
    """Write messages for a person to read, each after its role."""
    lines = []
    for message in messages:
        calls = (f"{call.name}({as_text(call.arguments)})" for call in message.tool_calls)
        parts = [*(label("", file) for file in message.attachments), message.content, *calls]
        lines.append(f"{message.role}: {' '.join(filter(None, parts))}")
    return "\n".join(lines)


def label(_: str, file: Attachment) -> str:
    """Stand for a file in a text that is sent beside it."""
    return "[attached PDF]" if file.media_type == "application/pdf" else "[attached picture]"


def stored_name(name: str, file: Attachment) -> str:
    """Keep a file's name for a trace, unless the name is the data itself."""
    return file.path if name.startswith("data:") else name


def location(_: str, file: Attachment) -> str:
    """Name a file by its absolute path, or else by its URL."""
    return file.path or file.url
