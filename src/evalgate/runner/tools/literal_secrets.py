"""Finds secrets that were typed into a server's settings, where variables should stand."""

import re

from evalgate.base.redaction import redact_known
from evalgate.base.variables import REFERENCE
from evalgate.spec.tools import McpServer

_NAME = r"(?:key|token|secret|password|passwd|pwd|credentials?|auth|authorization|cookie|sig)"
_SCHEME = r"(?:bearer|basic|token)"
_SIGNS = re.compile(
    rf"""
    -{_NAME}\ (?![-\0])\S | -(?:api|access|auth){_NAME}\ (?![-\0])\S      # --api-key VALUE
    | {_NAME}"?(?:=|:\ |:(?={_SCHEME})|":\ ?)"?(?!{_SCHEME}\ \0)[^\0\s&"]  # ?token=VALUE
    | -(?:key|token):[^\0\s]                                               # X-Api-Key:VALUE
    | \bbearer\ (?!\0)\S
    | ://[^/\s:@]*:[^/\s@\0]+@                                             # user:password@host
    | (?<![\w-])(?:sk-|sk_|pcsk_|gh[pousr]_|github_pat_|glpat-|xox[a-z]-)[\w-]{{16}}
    | (?<![@\#a-z0-9])(?<!sha256:)(?=[a-z]*[0-9])[a-z0-9]{{32}}            # but not a pinned commit
    """,
    re.IGNORECASE | re.VERBOSE,
)


def address_holds_secret(server: McpServer) -> bool:
    """Whether a server's URL or command seems to hold a secret itself, not a variable's name."""
    address = REFERENCE.sub("\0", server.url or " ".join(server.argv))
    return redact_known(address) != address or bool(_SIGNS.search(address))


def is_reference(value: str) -> bool:
    """Tell whether a header's or variable's value is ${NAME}, with at most a scheme before it."""
    return bool(re.fullmatch(rf"(?:[A-Za-z-]{{1,10}} )?{REFERENCE.pattern}", value))
