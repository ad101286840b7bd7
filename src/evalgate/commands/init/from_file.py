"""`init --from`: a project made from promptfoo's, gategrid's or tRPC-Agent's file."""

from pathlib import Path

from evalgate.base.errors import UsageError
from evalgate.base.files.text import display_path, require_file
from evalgate.base.files.yaml import LIMIT_MB
from evalgate.commands.init.gategrid import from_gategrid
from evalgate.commands.init.pipeline import from_pipeline
from evalgate.commands.init.promptfoo import from_promptfoo
from evalgate.project.cases.documents import read_value
from evalgate.project.folder import Project
from evalgate.report.model import Report

_READ = "--from takes a promptfooconfig.yaml, a gategrid matrix or tRPC-Agent's pipeline.json."


def init_from(project: Project, path: Path) -> Report:
    """Tell the tool by the file's keys, write the project, and list what did not carry over."""
    require_file(path, LIMIT_MB)
    if path.suffix.lower() not in (".yaml", ".yml", ".json"):
        raise UsageError(f"only YAML and JSON are read. {_READ}", display_path(path))
    data, path = read_value(path), path.absolute()
    keys = set(data) if isinstance(data, dict) else set()
    if "profiles" in keys:
        return from_gategrid(project, path, data).finish("gategrid")
    if keys & {"config_version", "configVersion"} or {"mode", "evaluate"} <= keys:
        return from_pipeline(project, path, data).finish("tRPC-Agent")
    if keys & {"providers", "targets", "defaultTest"} or {"prompts", "tests"} <= keys:
        return from_promptfoo(project, path, data).finish("promptfoo")
    raise UsageError(
        f"this is none of the files that can be converted. {_READ}", display_path(path)
    )
