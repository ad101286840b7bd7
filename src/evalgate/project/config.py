"""Loads `evalgate.yaml`, or eddgate's configuration where there is none."""

from pathlib import Path

from evalgate.base.errors import UsageError
from evalgate.base.files.text import display_path
from evalgate.base.files.yaml import read_yaml
from evalgate.project.eddgate import translate_config
from evalgate.project.folder import CONFIG_NAMES
from evalgate.spec import Config, parse


def load_config(root: Path) -> Config:
    """Read evalgate.yaml, or else eddgate's settings. With neither, return the defaults."""
    ours, theirs = (root / name for name in CONFIG_NAMES)
    if (misnamed := ours.with_suffix(".yml")).is_file():
        problem = f"settings are read from {ours.name} only. Move them there."
        raise UsageError(problem, display_path(misnamed))
    if ours.exists():
        return parse(Config, read_yaml(ours) or {}, display_path(ours))
    if theirs.exists():
        return parse(Config, translate_config(read_yaml(theirs) or {}), display_path(theirs))
    return Config()
