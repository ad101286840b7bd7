"""Edits `evalgate.yaml` in place. Only the lines of the one key change, so comments stay."""

import io
import json
import re
import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode

from evalgate.base.errors import UsageError
from evalgate.base.files.text import display_path, read_text, write_text
from evalgate.base.files.yaml import parse_yaml
from evalgate.project.config import load_config
from evalgate.project.folder import CONFIG_NAMES
from evalgate.spec import Config, parse
from evalgate.spec.base import snake_case


def set_key(root: Path, keys: Sequence[str], value: Any) -> None:
    """Set a key such as ["tools", "timeout"]; None removes it. An invalid result is not written."""
    path = root / CONFIG_NAMES[0]
    file = display_path(path)
    # Our file hides eddgate's, so a new one starts with what that one set.
    text = read_text(path) if path.exists() else _block(_settings_of(load_config(root)))
    before = parse_yaml(text, file) or {}
    if not isinstance(before, dict):
        raise UsageError("this should be a mapping, such as `model: sonnet`.", file)
    keys = [next((key for key in before if snake_case(key) == keys[0]), keys[0]), *keys[1:]]
    wanted = _with(before, keys, value)
    parse(Config, _plain(wanted), file)
    text = text if text.endswith("\n") or not text else text + "\n"
    edited = _edited(text, YAML(typ="safe", pure=True).compose(text), keys, wanted)
    if not _reads_as(edited, wanted):  # as where the key comes from an anchor
        raise UsageError(f'"{".".join(keys)}" cannot be edited safely here. Edit it by hand.', file)
    crlf = path.exists() and b"\r\n" in path.read_bytes()
    write_text(path, edited.replace("\n", "\r\n") if crlf else edited)


def _settings_of(config: Config) -> dict[str, Any]:
    return config.model_dump(mode="json", exclude_defaults=True)


def _with(data: Any, keys: Sequence[str], value: Any) -> dict[str, Any]:
    """Return a copy with the key set. A mapping that is left empty goes too."""
    copy = dict(data) if isinstance(data, dict) else {}
    first, *rest = keys
    copy[first] = (_with(copy.get(first), rest, value) or None) if rest else value
    if copy[first] is None:
        del copy[first]
    return copy


def _edited(text: str, node: Node | None, keys: Sequence[str], wanted: dict[str, Any]) -> str:
    """Rewrite the entry of `keys[0]` in the mapping `node`, which should come to hold `wanted`."""
    if not isinstance(node, MappingNode):
        return text + _block(wanted)
    if node.flow_style:
        return text[: node.start_mark.index] + _inline(wanted) + text[node.end_mark.index :]
    key, indent = keys[0], " " * node.value[0][0].start_mark.column
    lines = textwrap.indent(_block({key: wanted[key]}), indent) if key in wanted else ""
    entry = next(((name, value) for name, value in node.value if name.value == key), None)
    if entry is None:
        end = _line_end(text, _end(text, node))
        return text[:end] + lines + text[end:]
    name, value = entry
    if keys[1:] and key in wanted and isinstance(value, MappingNode):
        return _edited(text, value, keys[1:], wanted[key])
    start, end = name.start_mark.index - len(indent), _end(text, value, name)
    comment = text[end : _line_end(text, end)]
    return text[:start] + lines.replace("\n", comment, 1) + text[_line_end(text, end) :]


def _end(text: str, node: Node, name: Node | None = None) -> int:
    """Return where a value's own text ends: its mark takes in the comments that follow."""
    if name and (node.value == "" or node.start_mark.index < name.end_mark.index):
        empty_or_alias = re.compile(r"""[ \t]*:(?:[ \t]+(?:\*\S+|""|''))?""")
        found = empty_or_alias.match(text, name.end_mark.index)
        return found.end() if found else int(name.end_mark.index)
    if isinstance(node, ScalarNode) or getattr(node, "flow_style", False):
        return len(text[: node.end_mark.index].rstrip())
    last = node.value[-1]
    return _end(text, last[1], last[0]) if isinstance(node, MappingNode) else _end(text, last)


def _line_end(text: str, position: int) -> int:
    return text.index("\n", position) + 1


def _block(data: dict[str, Any]) -> str:
    lines = []
    for key, value in data.items():
        if isinstance(value, dict) and value:
            lines.append(f"{_inline(key)}:\n{textwrap.indent(_block(value), '  ')}")
        else:
            lines.append(f"{_inline(key)}: {_inline(value)}\n")
    return "".join(lines)


def _inline(value: Any) -> str:
    writer, written = YAML(typ="safe", pure=True), io.StringIO()
    writer.default_flow_style, writer.width = True, 1 << 20
    writer.representer.sort_base_mapping_type_on_output = False
    writer.dump([_plain(value)], written)
    return written.getvalue().strip()[1:-1]


def _plain(value: Any) -> Any:
    return json.loads(json.dumps(value))


def _reads_as(text: str, wanted: dict[str, Any]) -> bool:
    try:
        return bool((parse_yaml(text, "") or {}) == _plain(wanted))
    except UsageError:
        return False
