import pytest

from evalgate.base.values import to_json


@pytest.fixture
def save(tmp_path):
    def save_trials(*trials, name="traces/t.jsonl"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(b"".join(to_json(trial) + b"\n" for trial in trials))
        return path

    return save_trials
