from pathlib import Path

import pytest

from evalgate.base.errors import UsageError
from evalgate.project.cases import load_cases


@pytest.fixture
def load():
    """Load `source`, first saving `content` under that name, byte for byte."""

    def load_source(source, content=None, **columns):
        if content is not None:
            Path(source).write_bytes(content if isinstance(content, bytes) else content.encode())
        source = {"path": source, **columns} if columns else source
        return load_cases(source, Path.cwd(), Path.cwd(), "w.yaml:3")

    return load_source


@pytest.fixture
def refusal(load):
    def message(*arguments, **columns):
        with pytest.raises(UsageError) as refused:
            load(*arguments, **columns)
        return str(refused.value)

    return message
