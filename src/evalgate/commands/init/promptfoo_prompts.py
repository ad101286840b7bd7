"""promptfoo's prompts as a system prompt and a template."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from evalgate.base.errors import UsageError
from evalgate.base.files.text import display_path, read_text
from evalgate.base.files.yaml import parse_yaml
from evalgate.base.template import Template
from evalgate.base.values import as_value
from evalgate.commands.init.conversion import Conversion, slug, unused
from evalgate.commands.init.shapes import listed
from evalgate.project.cases.promptfoo_tests import FILE, names_code
from evalgate.trials.chats import as_written, is_chat, read_chat

_PATH = re.compile(r"[^\s{]+\.(txt|md|j2|jinja2?|jsonl?|ya?ml|csv|py|[cm]?js|ts)(:\w+)?|\S+/\*+")
_SEPARATOR = re.compile(r"^---\s*$", re.MULTILINE)
_FILLED_IN = re.compile(r"\{\{.*?\}\}|\{%.*?%\}", re.DOTALL)
_ELSEWHERE = ("langfuse://", "portkey://", "helicone://", "exec:")


class Prompt(NamedTuple):
    """One prompt. With no template, a step is given the case's input or variables."""

    label: str
    place: str
    system: str = ""
    template: str = ""


def as_jinja(text: str) -> str:
    """Rename the filter that Nunjucks spells differently."""
    return _FILLED_IN.sub(lambda tag: re.sub(r"\|\s*dump\b(\(\d*\))?", "| tojson", tag[0]), text)


def read_prompts(new: Conversion, given: Any, place: str, around: tuple[str, str]) -> list[Prompt]:
    """Return at least one prompt, each with a label of its own. `around` is prefix and suffix."""
    prompts: dict[str, Prompt] = {}
    if isinstance(given, dict) and not given.keys() & {"id", "raw"}:  # paths, with their labels
        given = [{"id": path, "label": label} for path, label in given.items()]
    for item in listed(given):
        fields = dict(item) if isinstance(item, dict) else {"raw": item}
        raw, name = fields.pop("raw", None), fields.pop("id", None)
        label = fields.pop("label", None) or fields.pop("display", None)
        new.lose_rest(fields, "prompts.", item)
        for stem, text, at in _texts(new, raw or name, place):
            label_here = unused(slug(str(label or stem)) or f"prompt-{len(prompts) + 1}", prompts)
            system, template = _split(new, text, label_here, at)
            template = as_jinja(around[0] + template + around[1])
            if problem := _unusable(template):
                new.lose(f'prompt "{label_here}"', at, problem)
            else:
                prompts[label_here] = Prompt(label_here, at, system, template)
    return list(prompts.values()) or [Prompt("", place)]


def _texts(new: Conversion, given: Any, place: str) -> Iterator[tuple[str, Any, str]]:
    """Yield each prompt's name, its text or chat, and its place."""
    name = given.strip().removeprefix(FILE) if isinstance(given, str) else ""
    is_file = name and (given.startswith(FILE) or _PATH.fullmatch(name))
    if name.startswith(_ELSEWHERE) or (is_file and (names_code(name) or name.endswith(".csv"))):
        new.lose(f'prompt "{name}"', place, "Write it out as the step's `prompt`.")
    elif not is_file:
        yield "", as_value(given) if is_chat(as_value(given)) else given, place
    else:
        for path in _matching(new.source.parent, name, place):
            yield from ((path.stem, one, display_path(path)) for one in _in_file(path))


def _matching(folder: Path, name: str, place: str) -> list[Path]:
    pattern = Path(name)
    paths = [pattern] if pattern.is_absolute() else sorted(folder.glob(name))
    paths = [one for path in paths for one in (sorted(path.iterdir()) if path.is_dir() else [path])]
    if not paths:
        raise UsageError(f'there is no prompt file "{name}". Check the path.', place)
    return paths


def _in_file(path: Path) -> list[Any]:
    text, suffix = read_text(path), path.suffix.lower()
    if suffix == ".jsonl":
        return [as_value(line) for line in text.splitlines() if line.strip()]
    if suffix == ".json":
        # Templates stand outside quotes there, where they make the JSON invalid until filled in.
        quoted = re.sub(r"(:\s*)\{\{\s*(\w+)\s*\|\s*dump\s*\}\}", r'\1"{{ \2 }}"', text)
        return [next((chat for t in (text, quoted) if is_chat(chat := as_value(t))), text)]
    if suffix in (".yaml", ".yml"):
        return [chat if is_chat(chat := parse_yaml(text, display_path(path))) else text]
    pieces = _SEPARATOR.split(text) if suffix == ".txt" else [text]
    return [piece.strip() for piece in pieces if piece.strip()]


def _split(new: Conversion, prompt: Any, label: str, place: str) -> tuple[str, str]:
    """A step has one plain system prompt and one message, so the rest of a chat joins that."""
    if not is_chat(prompt):
        if re.match(r'\s*\[.*"role"\s*:', str(prompt), re.DOTALL):
            instead = "It is sent as one text. Split it into the step's `system` and `prompt`."
            new.lose(f'the messages of prompt "{label}", which a template builds', place, instead)
        return "", str(prompt)
    messages = read_chat(prompt, as_written)
    is_plain = messages[0].role == "system" and not _FILLED_IN.search(messages[0].content)
    system = messages.pop(0).content if is_plain and len(messages) > 1 else ""
    texts = []
    for message in messages:
        files = [tag for one in message.attachments for tag in _FILLED_IN.findall(one.url)]
        if len(files) < len(message.attachments):
            new.lose(f'the fixed picture in prompt "{label}"', place, "Give it to each case.")
        speaker = "" if message.role == "system" or message is messages[-1] else f"{message.role}: "
        texts.append("\n".join(filter(None, [*files, speaker + message.content])))
    if len(messages) > 1:
        instead = "They are joined into the one message of the step's `prompt`."
        new.lose(f'the roles of the messages in prompt "{label}"', place, instead)
    return system, "\n\n".join(texts)


def _unusable(template: str) -> str:
    try:
        names = Template(template).required
    except UsageError as error:
        return f"Rewrite it in Jinja: {error}"
    if "_conversation" in names:
        return "It uses _conversation. Write the cases with `turns`."
    return "It reads the environment. Use the workflow's `data`." if "env" in names else ""
