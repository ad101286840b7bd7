"""Passes on what users' code prints: to stderr, with secrets masked."""

import json
import os
import re
import sys
from contextlib import suppress

from evalgate.base.redaction import redact, register_variables
from evalgate.worker.wire import VARIABLES_MARK

_VARIABLES = re.compile(f"{VARIABLES_MARK}(.*)\n")
_LONGEST_LINE = 1 << 20


def relay_output(pipe: int) -> None:
    """Copy a worker's output until it ends. Only whole lines go out, so no secret is split."""
    held = b""
    with os.fdopen(pipe, "rb", buffering=0) as source:
        while chunk := source.read(1 << 16):
            held += chunk
            end = max(held.rfind(b"\n"), held.rfind(b"\r")) + 1
            if end := end or (len(held) > _LONGEST_LINE) * len(held):
                _show(held[:end])
                held = held[end:]
    _show(held)


def _show(printed: bytes) -> None:
    text = printed.decode(errors="replace")
    with suppress(OSError, ValueError):  # the worker must not block on a closed stderr
        for variables in _VARIABLES.findall(text):
            register_variables(json.loads(variables))
    with suppress(OSError, ValueError):
        sys.stderr.write(redact(_VARIABLES.sub("", text)))
        sys.stderr.flush()
