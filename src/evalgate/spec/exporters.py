"""Where finished trials are sent, in `evalgate.yaml`."""

from typing import Literal

from evalgate.spec.base import Spec


class Exporter(Spec):
    type: Literal["otel", "langfuse"]
    url: str | None = None
    include_text: bool = False
