"""Writes values as YAML that a person can edit, and that reads back unchanged."""

import io
import json
import re
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.nodes import ScalarNode
from ruamel.yaml.representer import SafeRepresenter

from evalgate.base.values import to_json

# YAML reads these as line breaks, or drops them, unless they are escaped.
_NEEDS_ESCAPES = re.compile("[\\r\\x85\\u2028\\u2029\\ufeff]")


class _Representer(SafeRepresenter):
    def represent_text(self, text: str) -> ScalarNode:
        is_block = "\n" in text and not text[0].isspace() and not text.endswith("\n\n")
        style = '"' if _NEEDS_ESCAPES.search(text) else "|" if is_block else None
        style = style or ('"' if "\n" in text else None)
        return self.represent_scalar("tag:yaml.org,2002:str", text, style)


_Representer.add_representer(str, _Representer.represent_text)


def as_yaml(value: Any) -> str:
    """Write a JSON value in block style, with its keys in their order."""
    writer, stream = YAML(typ="safe", pure=True), io.StringIO()
    writer.Representer = _Representer
    writer.default_flow_style = writer.representer.sort_base_mapping_type_on_output = False
    writer.width = 2**31
    writer.dump(json.loads(to_json(value)), stream)  # plain types, and no anchors
    return stream.getvalue()
