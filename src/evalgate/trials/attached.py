"""Where a case's values name its pictures and PDFs."""

from collections.abc import Callable, Mapping
from typing import Any

from evalgate.base.values import as_value
from evalgate.trials.calls import Attachment
from evalgate.trials.chats import file_part, is_chat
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


def location(_: str, file: Attachment) -> str:
    """Name a file by its absolute path, or else by its URL."""
    return file.path or file.url
