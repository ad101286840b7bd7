"""A project that runs at once, with the example workflow."""

import json

from evalgate.base.files.text import display_path, read_text, write_text
from evalgate.commands.schema import workflow_schema
from evalgate.project.folder import CONFIG_NAMES, Project
from evalgate.report.model import Report, Section

SCHEMA = "workflows/workflow.schema.json"
_COPIED = (
    "workflows/example.csv",
    "workflows/example.recording.jsonl",
    "prompts/example-router.md",
    "prompts/example-router.edited.md",
)
_CONFIG = """\
# Every key is optional. Name environment variables here, never secrets.
model: sonnet # for workflows that name none

# models:
#   local: {backend: openai, model: llama3.2, base_url: "http://127.0.0.1:11434/v1"}
"""
_FOR_EDITORS = "# yaml-language-server: $schema=workflow.schema.json\n"
_INPUT = "I was charged twice for my March subscription.\n"


def init_project(project: Project) -> Report:
    """Write what is missing. A user's file is never replaced."""
    builtin = project.builtin_dir
    example = read_text(builtin / "workflows/example.yaml")
    files = {
        "workflows/example.yaml": _FOR_EDITORS + example,
        **{name: read_text(builtin / name) for name in _COPIED},
        "input.txt": _INPUT,
    }
    if not (project.root / CONFIG_NAMES[1]).exists():  # ours would hide eddgate's
        files[CONFIG_NAMES[0]] = _CONFIG
    kept = [name for name in files if (project.root / name).exists()]
    files[SCHEMA] = json.dumps(workflow_schema(), indent=1) + "\n"  # ours, so always refreshed
    written = [name for name in files if name not in kept]
    for name in written:
        write_text(project.root / name, files[name])
    rows = [
        ["kept" if name in kept else "wrote", display_path(project.root / name)] for name in files
    ]
    return Report(
        "init",
        "The example workflow is ready. It replays a recording, so it needs no key.",
        sections=[Section(rows=rows)],
        next="evalgate test snapshot example",
        data={"written": written, "kept": kept},
    )
