import os
from pathlib import Path

import pytest

from evalgate.base.values import to_json


@pytest.fixture
def save():
    """Write trials or plain values as JSON Lines. Each file is newer than the last."""
    clock = iter(range(1_000_000, 2_000_000, 10))

    def save_lines(name, *lines):
        path = Path(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(b"".join(to_json(line) + b"\n" for line in lines))
        os.utime(path, (now := next(clock), now))
        return path

    return save_lines


@pytest.fixture
def small_blocks(monkeypatch):
    """Make a few lines behave like a file of many megabytes."""
    monkeypatch.setattr("evalgate.trials.lines.BLOCK_BYTES", 300)
