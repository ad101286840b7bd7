import sys

from evalgate.models import caller


def test_loading_a_back_end_is_not_charged_to_a_step(cli, write, provider, monkeypatch):
    open_backend = caller.open_backend

    def announced(model):
        print("loading", file=sys.stderr)
        return open_backend(model)

    monkeypatch.setattr(caller, "open_backend", announced)
    write("workflows/two.yaml", "{model: haiku, steps: [{id: a}, {id: b}]}")
    said = cli("run", "two", "-i", "Hello").stderr
    assert said.index("loading") < said.index("running")
