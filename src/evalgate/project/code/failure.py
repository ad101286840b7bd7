"""The ways in which a call of users' code ends with no result."""

from typing import Literal

from evalgate.base.redaction import redact

# `arguments`: a tool's did not fit. `refused`: the code could not be loaded as it should be.
FailureKind = Literal["crash", "timeout", "arguments", "refused"]
_LONGEST = 2000


class CodeFailure(Exception):
    """A function raised, hung or ended its worker. Secrets in the message are masked."""

    def __init__(
        self,
        kind: FailureKind,
        message: str = "",
        seconds: float = 0.0,
        cause: str = "",
        type: str = "",
    ) -> None:
        """`cause` is what `worker.blame` found outside the function, if anything.

        `type` is the name of the exception's class.
        """
        text = redact(message)  # before it is cut
        super().__init__(text if len(text) <= _LONGEST else f"{text[:_LONGEST]}…{text[-60:]}")
        self.kind, self.seconds, self.cause, self.type = kind, seconds, cause, type
