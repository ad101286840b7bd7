"""YAML as plain values with line numbers, within limits, and with text kept as typed."""

import json
from functools import lru_cache
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.composer import MaxDepthExceededError
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from evalgate.base.errors import UsageError
from evalgate.base.files.located import Located, SpelledList
from evalgate.base.files.text import display_path, read_text

LIMIT_MB = 16
MAX_DEPTH = 64
MAX_ALIASED_VALUES = 200_000
MAX_ALIASED_TEXT = 64_000_000
_REMEMBERED_LENGTH = 32_000  # nodes take many times the memory of their text
_TOO_DEEP = f"nested more than {MAX_DEPTH} levels deep. Flatten it."
_TAG = "tag:yaml.org,2002:"


def read_yaml(path: Path) -> Any:
    """Return a file's plain values. Raises UsageError, with the line."""
    return parse_yaml(read_text(path, LIMIT_MB), display_path(path))


def parse_yaml(text: str, file: str) -> Any:
    """Return plain values; each mapping is a `Located`."""
    try:
        root = _remembered_nodes(text) if len(text) <= _REMEMBERED_LENGTH else _nodes(text)
    except MaxDepthExceededError as error:
        raise UsageError(_TOO_DEEP, f"{file}:{error.problem_mark.line + 1}") from None
    except MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        problem = " ".join(filter(None, (error.context, error.problem))).splitlines()[0]
        fix = "Check the indentation, and quote text that holds a colon or starts with {{."
        raise UsageError(f"not valid YAML: {problem}. {fix}", f"{file}:{mark.line + 1}") from None
    except YAMLError as error:
        raise UsageError(f"not valid YAML: {str(error).splitlines()[0]}", file) from None
    return None if root is None else _Builder(file).build(root, 0)


def _nodes(text: str) -> Node | None:
    parser = YAML(typ="safe", pure=True)
    parser.max_depth = MAX_DEPTH
    root: Node | None = parser.compose(text)
    return root


# Parsing is slow, and a command reads a workflow several times. Each reader gets its own values.
_remembered_nodes = lru_cache(maxsize=64)(_nodes)


class _Builder:
    def __init__(self, file: str) -> None:
        self.file = file
        self.seen: set[int] = set()
        self.aliased_values = self.aliased_text = 0

    def refuse(self, problem: str, node: Node) -> UsageError:
        return UsageError(problem, f"{self.file}:{node.start_mark.line + 1}")

    def build(self, node: Node, depth: int) -> Any:
        if depth > MAX_DEPTH:
            raise self.refuse(_TOO_DEEP, node)
        if id(node) in self.seen:
            self.aliased_values += 1
            self.aliased_text += len(node.value)
            if self.aliased_values > MAX_ALIASED_VALUES or self.aliased_text > MAX_ALIASED_TEXT:
                raise self.refuse("aliases expand past the limit. Use fewer of them.", node)
        self.seen.add(id(node))
        if not str(node.tag).startswith(_TAG) or "python" in str(node.tag):
            raise self.refuse(f"the tag {node.tag} is not supported. Quote the text.", node)
        if isinstance(node, SequenceNode):
            return self.sequence(node, depth)
        if isinstance(node, MappingNode):
            return self.mapping(node, depth)
        return _scalar(str(node.tag).removeprefix(_TAG), node.value)

    def sequence(self, node: SequenceNode, depth: int) -> list[Any]:
        items = [self.build(item, depth + 1) for item in node.value]
        spelled = {
            index: node.value[index].value
            for index, item in enumerate(items)
            if isinstance(item, bool | float) and json.dumps(item) != node.value[index].value
        }
        if not spelled:
            return items
        found = SpelledList(items)
        found.as_typed = spelled
        return found

    def mapping(self, node: MappingNode, depth: int) -> Located:
        found = Located(file=self.file, line=node.start_mark.line + 1)
        for key_node, value_node in node.value:
            if not isinstance(key_node, ScalarNode):
                raise self.refuse("a key must be text. Quote text that starts with {{.", key_node)
            key, value = key_node.value, self.build(value_node, depth + 1)
            if key == "<<":
                for merged in value if isinstance(value, list) else [value]:
                    if not isinstance(merged, dict):
                        raise self.refuse("only a mapping can be merged with <<.", key_node)
                    found.update({k: v for k, v in merged.items() if k not in found})
                continue
            if key in found.key_lines:
                raise self.refuse(f'the key "{key}" is given twice. Keep one.', key_node)
            found[key] = value
            found.key_lines[key] = key_node.start_mark.line + 1
            if isinstance(value, int | float):
                found.as_typed[key] = value_node.value
        return found


def _scalar(kind: str, text: str) -> Any:
    """Dates, and numbers with a spelling of their own such as 007 or 0x1F, stay text."""
    try:
        match kind:
            case "null":
                return None
            case "bool":
                return text.lower() == "true"
            case "int" if str(int(text)) == text:
                return int(text)
            case "float":
                return float(text)
    except ValueError:
        pass
    return text
